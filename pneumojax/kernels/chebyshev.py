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


def clenshaw(times: Callable[[Array, int], Array], signals: list[Array]) -> list[Array]:
    """Clenshaw's partial sums, of which the last is `Σ_j T_j(L) signals[j]`.

    That takes one product for each degree, where a recurrence for each signal would take many.
    """
    sums = [signals[-1]]
    for step, signal in enumerate(reversed(signals[:-1])):
        product = times(sums[-1], step) * (1 if step == len(signals) - 2 else 2)
        sums.append(signal + product - (sums[-2] if step else 0))
    return sums
