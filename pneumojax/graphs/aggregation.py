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
from pneumojax.kernels.platforms import materialize, on_cpu
from pneumojax.kernels.reconstruction import reconstruction

SLOTS_AT_ONCE, FEW_FEATURES = 10, 2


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
    """A GPU fuses one gather with its sum. A CPU writes it out, which is slow for wide rows."""
    if not on_cpu() or x[0].size <= FEW_FEATURES:
        weights = jnp.expand_dims(graph.weights, range(2, x.ndim + 1))
        return jnp.sum(weights * selection.gather(x, graph.indices), 1)

    def add(total: Array, slots: list[Array]) -> Array:
        for indices, weights in zip(*(jnp.unstack(part, axis=1) for part in slots), strict=True):
            total += _by_row(weights, x) * selection.gather(x, indices)
        return materialize(total)

    def add_from(total: Array, first: Array) -> tuple[Array, None]:
        slots = [lax.dynamic_slice_in_dim(part, first, SLOTS_AT_ONCE, 1) for part in edges]
        return add(total, materialize(slots)), None

    edges, k = (graph.indices, graph.weights), graph.indices.shape[1]
    total = jnp.zeros((len(graph.indices), *x.shape[1:]), jnp.result_type(x, graph.weights))
    # The last two rounds' slots stay outside the loop, where they need not be copied.
    if looped := range(0, k, SLOTS_AT_ONCE)[:-2]:
        total, _ = lax.scan(add_from, total, jnp.array(looped))
    return add(total, [part[:, len(looped) * SLOTS_AT_ONCE :] for part in edges])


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
