"""Graphs from feature vectors, and from other graphs."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax import kernels
from pneumojax.graphs.graph import Graph
from pneumojax.kernels.geometry import Metric, check_k


def knn_graph(
    x: Real[ArrayLike, "n features"],
    k: int,
    *,
    reference: Real[ArrayLike, "sources features"] | None = None,
    metric: Metric = "euclidean",
    weighting: Callable[[Array], Array] | None = None,
) -> Graph:
    """Each row receives from its `k` nearest, nearest first, among the others or in `reference`.

    Args:
        weighting: From the distances `[n, k]` to the weights, which are otherwise 1. Gradients
            reach the features through it. The choice of neighbours has none.

    >>> knn_graph(jnp.array([[0.0], [1.0], [3.0]]), 1).indices.tolist()
    [[1], [0], [1]]
    """
    indices, distances = kernels.nearest_neighbors(x, k, reference=reference, metric=metric)
    graph = Graph(indices, None, None if reference is None else jnp.shape(reference)[0])
    return graph.with_weights(1.0 if weighting is None else weighting(distances))


def inverse_squares(distances: Float[Array, "n k"]) -> Float[Array, "n k"]:
    """A `weighting` by the inverse squared distance, with a mean of 1 in each row."""
    squared = distances**2 + 1e-20
    inverse = lax.stop_gradient(squared.min(1, keepdims=True)) / squared
    return inverse / inverse.mean(1, keepdims=True)


@functools.partial(jax.jit, static_argnames=("n", "k", "sources"))
def random_graph(key: Array, n: int, k: int, *, sources: int | None = None) -> Graph:
    """Each of `n` nodes receives from `k` distinct others, or from `k` of `sources` rows."""
    choices = n - 1 if sources is None else sources
    check_k(k, choices)

    def add(drawn: Array, slot: Array) -> tuple[Array, None]:
        """Floyd's sampling, which needs no permutation of all the choices for each node."""
        top = choices - k + slot
        new = jax.random.randint(jax.random.fold_in(key, slot), (n,), 0, top + 1)
        return drawn.at[:, slot].set(jnp.where((drawn == new[:, None]).any(1), top, new)), None

    drawn, _ = lax.scan(add, jnp.full((n, k), -1), jnp.arange(k))
    if sources is None:
        drawn += drawn >= jnp.arange(n)[:, None]
    return Graph(drawn, jnp.ones((n, k)), sources)


@jax.jit
def both_ways(graph: Graph) -> tuple[Float[Array, "n k"], Float[Array, "n k"]]:
    """For each edge, the total weight in its direction, and the total in the opposite one."""
    if graph.sources:
        raise ValueError("A graph on reference rows has no edges that lead back.")
    indices, weights = jnp.asarray(graph.indices), jnp.asarray(graph.weights)
    nodes = jnp.arange(len(indices))[:, None]

    def slot(senders: Array) -> tuple[Array, Array]:
        forth = jnp.where(indices == senders[:, None], weights, 0).sum(1)
        return forth, jnp.where(indices[senders] == nodes, weights[senders], 0).sum(1)

    forth, back = lax.map(slot, indices.T)
    return forth.T, back.T


def mutual(graph: Graph) -> Graph:
    """The graph with a weight of zero on every edge that is not returned."""
    return graph.with_weights(jnp.where(both_ways(graph)[1] != 0, graph.weights, 0))
