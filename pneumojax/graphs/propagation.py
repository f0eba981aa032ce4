"""Scores smoothed over a graph."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.graphs.adjacency import Adjacency, Matrix, as_matrix
from pneumojax.graphs.aggregation import aggregate
from pneumojax.graphs.graph import Graph

STRONGEST = 0.999  # It takes 16,000 passes over the edges, and 0.5 takes 23.


def propagate(
    graph: Adjacency,
    scores: Real[ArrayLike, "n *classes"],
    strength: Real[ArrayLike, ""],
    *,
    reference: Real[ArrayLike, "sources *classes"] | None = None,
) -> Float[Array, "n *classes"]:
    """The solution of `z = (1 - strength) scores + strength P z`, for the row-normalised `P`.

    Weights must not be negative. A node that receives nothing keeps its scores.

    Args:
        graph: As for `laplacian`, so a `Graph` is made symmetric.
        strength: From 0 to 0.999. It may be traced, and then gives NaN outside that range.
        reference: For a `Graph` on other rows: their `z`, which these rows do not change.

    >>> pair = Graph(jnp.array([[1], [0]]), jnp.ones((2, 1)))
    >>> propagate(pair, jnp.array([3.0, 0.0]), 0.5).round(3).tolist()
    [2.0, 1.0]
    """
    if not isinstance(strength, jax.core.Tracer) and not _in_range(strength):
        raise ValueError(f"strength must be from 0 to {STRONGEST}; got {strength}.")
    z = jnp.asarray(scores) * 1.0
    rows = z.reshape(len(z), -1)
    if reference is None:
        matrix, n = as_matrix(graph)
    elif isinstance(graph, Graph):
        n = len(graph.indices)
    else:
        raise ValueError("`reference` needs a Graph whose indices point into its rows.")
    if len(z) != n:
        raise ValueError(f"The graph has {n} nodes; got {len(z)} rows of scores.")
    if reference is None:
        return _solved(matrix, rows, strength).reshape(z.shape)
    own, share = _shares(graph.weights.sum(1, keepdims=True), strength)  # type: ignore[union-attr]
    received = aggregate(graph, jnp.reshape(reference, (jnp.shape(reference)[0], -1)))
    return (own * rows + share * received).reshape(z.shape)


def _in_range(strength: Any) -> Any:
    return (strength >= 0) & (strength <= STRONGEST + 1e-7)


def _shares(degrees: Any, strength: ArrayLike) -> tuple[Array, Array]:
    """What a node takes of its own scores, and of the sum that it receives."""
    s = jnp.where(_in_range(strength), strength * (degrees > 0), jnp.nan)
    return 1 - s, s / jnp.where(degrees > 0, degrees, 1)


@jax.jit
def _solved(matrix: Matrix, z: Array, strength: Array) -> Array:
    own, share = _shares(matrix @ jnp.ones((len(z), 1), z.dtype), strength)
    # Each pass multiplies the error by the strength at most, for the transposed system too.
    rate = jnp.clip(jnp.nan_to_num(lax.stop_gradient(strength)), 1e-9, STRONGEST)
    passes = jnp.ceil(np.log(jnp.finfo(z.dtype).eps) / jnp.log(rate)).astype(int)

    def solve(times: Callable[[Array], Array], right: Array) -> Array:
        return lax.fori_loop(0, passes, lambda _, x: x + right - times(x), right)

    return lax.custom_linear_solve(lambda x: x - share * (matrix @ x), own * z, solve, solve)
