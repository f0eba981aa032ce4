"""Sums over a graph's edges."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.graphs.graph import Graph, edge_weights
from pneumojax.kernels import selection
from pneumojax.kernels.adjacency import reconstruction
from pneumojax.kernels.platforms import on_cpu

SLOTS_AT_ONCE, FEW_FEATURES = 4, 4  # Taking several slots pays only where rows are wider.


def plain_aggregate(graph: Graph, x: Array) -> Array:
    """The definition of `aggregate`."""

    def row(indices: Array, weights: Array) -> Array:
        return jnp.tensordot(weights, x[indices], 1, precision="highest")

    return jax.vmap(row)(graph.indices, graph.weights)


def aggregate(
    graph: Graph | jraph.GraphsTuple, x: Real[ArrayLike, "sources *features"] | None = None
) -> Float[Array, "n *features"] | jraph.GraphsTuple:
    """Row `i` is the sum over `j` of `weights[i, j] * x[indices[i, j]]`.

    A `GraphsTuple` with no `x` has its nodes summed, and comes back with the sums as its nodes.

    >>> aggregate(Graph(jnp.array([[1], [0]]), jnp.array([[2.0], [3.0]])), jnp.array([1.0, 10.0]))
    Array([20.,  3.], dtype=float32)
    """
    if isinstance(graph, Graph):
        rows = jnp.asarray(x) * 1.0
        if len(rows) != (count := graph.sources or len(graph.indices)):
            raise ValueError(f"The graph draws on {count} rows, and was given {len(rows)}.")
        return _by_slots(graph, rows)
    if x is None:
        return graph._replace(nodes=jax.tree.map(functools.partial(aggregate, graph), graph.nodes))
    sent = jnp.asarray(x)[graph.senders]
    return jraph.segment_sum(_by_row(edge_weights(graph), sent) * sent, graph.receivers, len(x))  # type: ignore[arg-type]


@jax.jit
def _by_slots(graph: Graph, x: Array) -> Array:
    """A GPU fuses one gather with its sum. A CPU would write it out, and take 20 times as long."""
    if not on_cpu():
        weights = jnp.expand_dims(graph.weights, range(2, x.ndim + 1))
        return jnp.sum(weights * selection.gather(x, graph.indices), 1)

    def add(total: Array, slot: tuple[Array, Array]) -> tuple[Array, None]:
        return total + _by_row(slot[1], x) * selection.gather(x, slot[0]), None

    empty = jnp.zeros((len(graph.indices), *x.shape[1:]), jnp.result_type(x, graph.weights))
    together = SLOTS_AT_ONCE if x[0].size > FEW_FEATURES else 1
    return lax.scan(add, empty, (graph.indices.T, graph.weights.T), unroll=together)[0]


def _by_row(values: Any, like: Array) -> Array:
    return jnp.reshape(values, (-1,) + (1,) * (like.ndim - 1))


@jax.jit
def reconstruct(
    graph: Graph,
    x: Real[ArrayLike, "n features"],
    reference: Real[ArrayLike, "sources features"] | None = None,
) -> Float[Array, "n features"]:
    """CGNet's `(A + I) F / k` on any graph, with neighbours in `reference` if it is given.

    A weight of 1 is a whole neighbour. What a row's weights lack of `k`, the row itself makes up.
    """
    k = graph.indices.shape[1]
    own = x * (k + 1 - graph.weights.sum(1, keepdims=True))
    return reconstruction(own, aggregate(graph, x if reference is None else reference), k)
