"""The multi-site GCN, from features to a trained model."""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from pneumojax.benchmarks import reference
from pneumojax.benchmarks.cases.base import OURS, PAPER_ROWS, Case, normal, site_sizes
from pneumojax.core.errors import InputError

SIGMA = 0.5
SIGNS = np.array([-1, 1], np.float32)


@dataclasses.dataclass(frozen=True)
class Gcn(Case):
    """A side builds the graph, finds λmax and trains.

    It returns each layer's kernel `[order + 1, inputs, outputs]` and bias, λmax, and the logits.

    Attributes:
        k: The strongest edges that a node keeps. Without it, sites are complete.
        same_algebra: The peer is given our shortcuts.
    """

    rows: int
    k: int | None = None
    same_algebra: bool = False
    epochs: int = 200
    width: int = 30
    hidden: int = 32
    order: int = 3
    timing = "job"
    tolerance = 1e-3

    @property
    def sites(self) -> tuple[int, ...]:
        return site_sizes(self.rows)

    @property
    def name(self) -> str:
        edges = f"sparse, k={self.k}" if self.k else "dense"
        model = f"{self.hidden} hidden, order {self.order}, {self.epochs} epochs"
        return f"GCN {sum(self.sites)}x{self.width}, {edges}, {model}" + (
            ", peer given our algebra" * self.same_algebra
        )

    @property
    def sides(self) -> dict[str, str]:
        ours = {OURS: "jax_features.gcn"}
        if self.same_algebra:
            return ours | {"pytorch": "torch_gcn.with_our_algebra"}
        return ours if self.k else ours | {"pytorch": "torch_gcn.textbook", "pyg": "with_pyg.gcn"}

    def check(self) -> None:
        from pneumojax.classifiers import SiteGraphClassifier

        if self.width < 3:
            raise InputError("The correlation distance needs a width of 3 or more.")
        SiteGraphClassifier(k=self.k).check(self.inputs()[3], {})

    def inputs(self) -> tuple[Any, ...]:
        """Features, scores, labels and sites, sorted by site."""
        sites = np.repeat(np.arange(len(self.sites)), self.sites)
        labels, direction = np.arange(len(sites)) % 2, normal(self.width) / np.float32(3)
        x = normal(len(sites), self.width) + np.outer(SIGNS[labels], direction)
        return x, special.softmax(np.outer(x @ direction, SIGNS), 1), labels, sites

    def work(self) -> tuple[int, int]:
        """Each epoch reads the edges once for each degree, forward and backward."""
        edges = sum(size * min(size, self.k or size) for size in self.sites)
        visits = 2 * self.order * self.epochs * edges
        return 2 * visits, visits * (12 if self.k else 4)

    def error(self, result: Any) -> float:
        """Of the logits on the smallest site, against float64 with the side's weights."""
        *layers, largest, logits = result
        x, scores, labels, sites = self.inputs()
        rows = sites == np.argmin(self.sites)
        site = (column[rows] for column in (x, scores, labels, sites))
        adjacency = reference.site_adjacency(*site, similarity=(0.5, 0.5, SIGMA, SIGMA))  # type: ignore[misc]
        kept = reference.strongest_edges(adjacency, self.k or len(adjacency))
        laplacian = reference.normalized_laplacian(np.maximum(kept, kept.T))
        scaled = 2 * laplacian / largest - np.eye(len(laplacian))
        signal = ((x - x.mean(0, float)) / x.std(0, float))[rows]
        for kernel, bias in (layers[:2], layers[2:]):
            exact = (reference.chebyshev_basis(scaled, signal, self.order) @ kernel).sum(0) + bias
            signal = np.maximum(exact, 0)
        # The median, because float32 may settle a close call between two edges either way.
        return float(np.median(np.abs(np.diff(logits[rows] - exact))) / np.abs(exact).max())


def cases(scale: float) -> list[Case]:
    rows = round(PAPER_ROWS * scale)
    return [Gcn(rows), Gcn(rows, same_algebra=True), Gcn(10 * rows, k=20)]
