"""Chebyshev polynomials of a graph Laplacian, applied to node features."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.kernels import geometry

# A scaled Laplacian's product with a term. The term's number lets an operator use a stored product.
Times = Callable[[Array, Any], Array]


def plain_basis(laplacian: Array, x: Array, order: int) -> Array:
    """The definition of `chebyshev_basis`, with each polynomial as a matrix."""
    polynomials = [jnp.eye(len(x)), laplacian]
    for _ in range(order - 1):
        polynomials.append(2 * geometry.matmul(laplacian, polynomials[-1]) - polynomials[-2])
    return jax.vmap(geometry.matmul, (0, None))(jnp.stack(polynomials[: order + 1]), x)


def chebyshev_basis(
    laplacian: Any, x: Real[ArrayLike, "n features"], order: int
) -> Float[Array, "{order}+1 n features"]:
    """`T_0(L) x` to `T_order(L) x`, by `T_j = 2 L T_(j-1) - T_(j-2)`.

    Args:
        laplacian: Already scaled to eigenvalues within [-1, 1]: a dense or BCOO matrix `[n, n]`,
            or a function that multiplies by it, as `graphs.laplacian` returns.
        order: The highest degree; static under `jit`.

    >>> chebyshev_basis(jnp.array([[0.5]]), jnp.array([[1.0]]), 2).ravel().tolist()
    [1.0, 0.5, -0.5]
    """
    if order < 0:
        raise ValueError(f"order must be 0 or more, got {order}.")
    if callable(laplacian) and not isinstance(laplacian, tuple):  # `jit` takes only pytrees.
        return jnp.stack(recurrence(as_times(laplacian), geometry.as_rows(x), order))
    return _basis(laplacian, x, order)


@functools.partial(jax.jit, static_argnums=2)
def _basis(laplacian: Any, x: ArrayLike, order: int) -> Array:
    features = geometry.as_rows(x)
    n, width = features.shape
    if (shape := getattr(laplacian, "shape", (n, n))) != (n, n):
        raise ValueError(f"{n} nodes need a Laplacian of shape {(n, n)}, got {shape}.")
    # A product with a ragged last vector is slower than one with a few zero columns.
    padded = jnp.pad(features, ((0, 0), (0, -width % 8 if width > 8 else 0)))
    return jnp.stack([term[:, :width] for term in recurrence(as_times(laplacian), padded, order)])


def as_times(laplacian: Any) -> Times:
    if callable(laplacian):
        return lambda term, _: laplacian(term)
    if hasattr(laplacian, "todense"):
        return lambda term, _: laplacian @ term
    return lambda term, _: geometry.matmul(geometry.as_rows(laplacian), term)


def recurrence(times: Times, x: Array, order: int) -> list[Array]:
    """The terms for a Laplacian in any form."""
    terms = [x]
    for degree in range(order):
        product = times(terms[-1], degree)
        terms.append(2 * product - terms[-2] if degree else product)
    return terms


def clenshaw(times: Times, signals: Array) -> list[Array]:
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
