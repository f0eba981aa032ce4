"""A directed graph in which every node has `k` slots for neighbours."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Real

MAX_EDGES = 2**28  # In a graph of the pipeline.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Graph:
    """Node `i` receives from `indices[i, j]` with the weight `weights[i, j]`. Both are `[n, k]`.

    A node with fewer neighbours has weights of zero. Edges that repeat add up. Lists of one width
    are summed many times faster than a list of edges, and keep their shape under `jit`.

    Attributes:
        sources: How many rows the indices point into, if those are not the `n` nodes themselves.
    """

    indices: Any
    weights: Any
    sources: int | None = dataclasses.field(default=None, metadata={"static": True})

    def with_weights(self, weights: Real[ArrayLike, "..."]) -> "Graph":
        """The same edges with other weights, which are broadcast to `[n, k]`."""
        given = jnp.broadcast_to(jnp.asarray(weights), self.indices.shape)
        return dataclasses.replace(self, weights=given.astype(jnp.result_type(given, float)))

    def to_dense(self) -> Float[Array, "n sources"]:
        """The adjacency matrix, with a row for each receiver."""
        n = len(self.indices)
        empty = jnp.zeros((n, self.sources or n), jnp.result_type(self.weights, float))
        return empty.at[jnp.arange(n)[:, None], self.indices].add(self.weights)

    def to_jraph(self, nodes: Any = None) -> jraph.GraphsTuple:
        """The same edges, with their weights as `edges [n × k, 1]`.

        In a graph on other rows, the `n` receivers are followed by the `sources` senders.
        """
        n, k = self.indices.shape
        return jraph.GraphsTuple(
            nodes=nodes,
            edges=jnp.reshape(self.weights, (-1, 1)),
            senders=jnp.ravel(self.indices) + (n if self.sources else 0),
            receivers=jnp.arange(n).repeat(k),
            globals=None,
            n_node=np.array([n + (self.sources or 0)]),
            n_edge=np.array([n * k]),
        )

    @classmethod
    def from_jraph(cls, graph: jraph.GraphsTuple, k: int | None = None) -> "Graph":
        """By default, as wide as the most edges that a node receives.

        Args:
            k: The width, which is needed under `jit`. If a node receives more, its weights are NaN.
        """
        n, order = node_count(graph), jnp.argsort(graph.receivers, stable=True)
        counts = jnp.bincount(graph.receivers, length=n)
        k = max(1, int(counts.max())) if k is None else k
        slots = jnp.arange(k)[None]
        edges = (
            jnp.append(order, 0).at[(counts.cumsum() - counts)[:, None] + slots].get(mode="clip")
        )
        filled = slots < counts[:, None]
        weights = jnp.where(filled, jnp.append(edge_weights(graph), 0)[edges], 0)
        indices = jnp.where(filled, jnp.append(graph.senders, 0)[edges], jnp.arange(n)[:, None])
        return cls(indices, jnp.where(counts[:, None] > k, jnp.nan, weights))


def edge_weights(graph: jraph.GraphsTuple) -> Float[Array, " edges"]:
    """Its edge features as one weight each. An edge with none weighs 1."""
    count = len(graph.senders)
    if graph.edges is None:
        return jnp.ones(count)
    if getattr(graph.edges, "shape", None) not in ((count,), (count, 1)):
        raise ValueError("The edges of a GraphsTuple must be None, or one weight for each edge.")
    return jnp.ravel(graph.edges) * 1.0


def node_count(graph: jraph.GraphsTuple) -> int:
    if nodes := jax.tree.leaves(graph.nodes):
        return len(nodes[0])
    if isinstance(graph.n_node, jax.core.Tracer):
        raise ValueError("Under jit, a GraphsTuple needs `nodes`, whose shape gives their number.")
    return int(np.sum(graph.n_node))
