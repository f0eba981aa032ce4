"""Graph builders: what joins the rows that `Reconstruction` then sums.

A builder is a frozen dataclass with `graph(x, k, reference)`, which returns a `Graph` on the rows
of `reference` or, if that is `None`, of `x`. It may also have `combine(graph, x, reference)`, in
place of `graphs.reconstruct`, and `describe(k)`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from pneumojax import graphs
from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.core.steps import Arrays
from pneumojax.graphs import Graph
from pneumojax.training import search

ByK = Callable[[int], Graph]


@dataclasses.dataclass(frozen=True)
class Nearest:
    """Each row's `k` nearest. One search serves every `k` up to the greatest."""

    metric: Literal["euclidean", "cosine", "correlation"] = setting(
        "euclidean", "The distance by which reconstruction finds neighbours", key="graph.metric"
    )
    weights: Literal["equal", "similarity", "mutual"] = setting(
        "equal",
        "Reconstruction's neighbours count alike, by nearness, or only if that is mutual",
        key="graph.weights",
    )

    def graph(self, x: np.ndarray, k: int, reference: np.ndarray | None) -> Graph:
        return self.up_to(x, k, reference, {} if reference is None else self.learn(reference, k))(k)

    def describe(self, k: int) -> str:
        kind = {"equal": "", "similarity": "weighted ", "mutual": "mutual "}[self.weights]
        return f"{k} {kind}nearest neighbours"

    def plain_metric(self) -> str | None:
        """Its metric, if its graph is that of `kernels.reconstruct_features`."""
        return self.metric if self.weights == "equal" else None

    def learn(self, bank: np.ndarray, k: int) -> Arrays:
        if self.weights != "mutual":
            return {}
        return {"reach": search.nearest(bank, k, None, self.metric)[1]}

    def up_to(self, x: np.ndarray, most: int, reference: np.ndarray | None, state: Arrays) -> ByK:
        found, distances = search.nearest(x, most, reference, self.metric)
        reach = state.get("reach", distances)

        def graph(k: int) -> Graph:
            near, far = found[:, :k], distances[:, :k]
            weights: Any = np.ones_like(far)
            if self.weights == "mutual":
                # The row would be among its neighbour's own k nearest, but for rounding.
                weights = weights * (far <= (1 + 1e-5) * reach[:, :k][near, -1])
            elif self.weights == "similarity":
                weights = _inverse_squares(far)
            return Graph(near, weights, None if reference is None else len(reference))

        return graph


_inverse_squares = jax.jit(graphs.inverse_squares)


def graphs_up_to(
    builder: Any, x: np.ndarray, most: int, reference: np.ndarray | None, state: Arrays
) -> ByK:
    """A builder's graph as a function of any `k` up to `most`."""
    if hasattr(builder, "up_to"):
        return builder.up_to(x, most, reference, state)
    return lambda k: _checked(builder, builder.graph(x, k, reference), x, reference)


def _checked(builder: Any, graph: Any, x: np.ndarray, reference: np.ndarray | None) -> Graph:
    pool = len(x if reference is None else reference)
    if isinstance(graph, Graph):
        indices, weights = np.asarray(graph.indices), np.asarray(graph.weights, np.float32)
        fits = indices.ndim == 2 and len(indices) == len(x) and indices.shape == weights.shape
        if fits and indices.size and 0 <= indices.min() <= indices.max() < pool:
            return Graph(indices, weights, None if reference is None else pool)
    raise InputError(
        f"{type(builder).__name__}.graph must return a Graph with a row for each of the {len(x)} "
        f"rows of x, and indices among the {pool} rows of `reference` or, with none, of x."
    )


def shuffled(graph: Graph, seeds: np.ndarray) -> Graph:
    """The same weights, on distinct neighbours that each row's seed draws.

    Stored controls were fitted on these draws, so they are NumPy's and not `random_graph`'s.
    """
    n, k = graph.indices.shape
    choices = graph.sources or n - 1
    drawn = np.stack([np.random.default_rng(s).choice(choices, k, k > choices) for s in seeds])
    if not graph.sources:
        drawn += drawn >= np.arange(n)[:, None]
    return dataclasses.replace(graph, indices=drawn.astype(np.int32))
