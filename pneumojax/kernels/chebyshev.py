"""Chebyshev polynomials of a graph Laplacian, applied to node features."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from pneumojax.kernels import geometry


@functools.partial(jax.jit, static_argnames="order")
def chebyshev_basis(laplacian: ArrayLike, x: ArrayLike, order: int) -> Array:
    """`T_0(L) x` to `T_order(L) x`, as `[order + 1, n, f]`, by `T_j = 2 L T_(j-1) - T_(j-2)`.

    Args:
        laplacian: `[n, n]`, already scaled to eigenvalues within [-1, 1].
        x: Node features, `[n, f]`.
        order: The highest degree; static under `jit`.

    >>> chebyshev_basis(jnp.array([[0.5]]), jnp.array([[1.0]]), 2).ravel().tolist()
    [1.0, 0.5, -0.5]
    """
    matrix, features = geometry.as_rows(laplacian), geometry.as_rows(x)
    n, width = features.shape
    if matrix.shape != (n, n):
        raise ValueError(f"{n} nodes need a Laplacian of shape {(n, n)}, got {matrix.shape}.")
    if order < 0:
        raise ValueError(f"order must be 0 or more, got {order}.")
    # A product with a ragged last vector is slower than one with a few zero columns.
    padded = jnp.pad(features, ((0, 0), (0, -width % 8 if width > 8 else 0)))
    terms = recurrence(lambda term, _: geometry.matmul(matrix, term), padded, order)
    return jnp.stack([term[:, :width] for term in terms])


def recurrence(times: Callable[[Array, int], Array], x: Array, order: int) -> list[Array]:
    """The terms for a Laplacian in any form. `times` takes a term and its degree."""
    terms = [x]
    for degree in range(order):
        product = times(terms[-1], degree)
        terms.append(2 * product - terms[-2] if degree else product)
    return terms


def clenshaw(times: Callable[[Array, Array], Array], signals: Array) -> list[Array]:
    """Clenshaw's partial sums, of which the last is `Σ_j T_j(L) signals[j]`.

    That takes one product for each degree, where a recurrence for each signal would take many.
    It is a loop because XLA is slow to compile products with one column.
    """
    order = len(signals) - 1

    def add(sums: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], Array]:
        product = times(sums[0], step) * jnp.where(step == order - 1, 1, 2)
        total = signals[order - 1 - step] + product - sums[1]
        return (total, sums[0]), total

    if not order:
        return [signals[0]]
    start = (signals[-1], jnp.zeros_like(signals[-1]))
    return [signals[-1], *jax.lax.scan(add, start, jnp.arange(order))[1]]
