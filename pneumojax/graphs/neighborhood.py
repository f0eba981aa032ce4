"""The settings that every graph step reads: how many neighbours a row has, and from where."""

import dataclasses
from typing import Literal

from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.graphs.graph import MAX_EDGES


@dataclasses.dataclass(frozen=True)
class Neighborhood:
    k: int | None = setting(
        4, "Neighbours of each row; none keeps a GCN's sites complete", 1, key="graph.k"
    )
    k_fraction: float | None = setting(
        None, "k as a share of graph.batch_size, in its place", 0, 1, key="graph.k_fraction"
    )
    batch_size: int = setting(
        128, "Rows in a batch (the paper's N), under scope batch", 2, 8192, key="graph.batch_size"
    )
    scope: Literal["bank", "cohort", "batch"] = setting(
        "bank",
        "Neighbours are training rows, the rows evaluated together, or a batch of those",
        key="graph.scope",
    )

    @property
    def degree(self) -> int | None:
        """`k`, however it was given."""
        return self.k if self.k_fraction is None else round(self.k_fraction * self.batch_size)

    def checked_degree(self, training_rows: int) -> int:
        k, nodes, where = self.degree, training_rows, "training rows"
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

    def takes_unlabelled(self) -> bool:
        return True

    def needs_company(self) -> bool:
        return self.scope != "bank"

    def idle(self) -> dict[str, str]:
        if self.k_fraction is not None:
            return {"k": "graph.k_fraction stands in its place"}
        return {} if self.scope == "batch" else {"batch_size": f"scope {self.scope} has no batches"}
