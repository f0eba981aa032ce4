"""The settings of a graph, shared by feature reconstruction and the GCNs."""

import dataclasses
from typing import Literal

from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting

MAX_EDGES = 2**28


@dataclasses.dataclass(frozen=True)
class GraphConfig:
    k: int | None = setting(4, "Neighbours of each row; none keeps a GCN's sites complete", 1)
    k_fraction: float | None = setting(None, "k as a share of graph.batch_size, in its place", 0, 1)
    batch_size: int = setting(128, "Rows in a batch (the paper's N), under scope batch", 2, 8192)
    scope: Literal["bank", "cohort", "batch"] = setting(
        "bank", "Neighbours are training rows, the rows evaluated together, or a batch of those"
    )
    metric: Literal["euclidean", "cosine", "correlation"] = setting(
        "euclidean", "The distance by which reconstruction finds neighbours"
    )
    weights: Literal["equal", "similarity", "mutual"] = setting(
        "equal", "Reconstruction's neighbours count alike, by nearness, or only if that is mutual"
    )
    own: float | None = setting(
        None, "Share of a row's own features in its reconstruction; none is 1 / (k + 1)", 0, 1
    )
    order: int = setting(3, "Degree of a GCN's Chebyshev filters", 0, 16)
    a: float = setting(0.5, "Weight of feature similarity in a site's edges", 0, 1e6)
    b: float = setting(0.5, "Weight of score similarity in a site's edges", 0, 1e6)
    status: bool = setting(True, "Double a site's edges between training rows of one class")
    sigma: float | None = setting(
        None, "Width of a GCN's similarities; by default each distance's mean", 1e-6, 1e6
    )

    @property
    def neighbors(self) -> int | None:
        return self.k if self.k_fraction is None else round(self.k_fraction * self.batch_size)

    def checked_neighbors(self, training_rows: int) -> int:
        """`neighbors`, or an error if the rows cannot have that many."""
        k, nodes, where = self.neighbors, training_rows, "training rows"
        if self.scope == "batch" and self.batch_size <= nodes:
            nodes, where = self.batch_size, "rows of a batch (graph.batch_size)"
        if k is None or not 1 <= k < nodes:
            raise InputError(
                f"graph.k must be from 1 to {nodes - 1}, below the {nodes} {where}; got {k}."
            )
        if k * training_rows > MAX_EDGES:
            raise InputError(
                f"The graph would pass the limit of {MAX_EDGES:,} edges. Lower graph.k."
            )
        return k
