"""CGNet's grid of batch sizes and neighbours, on features of chest_xray's size."""

import dataclasses
from typing import Any

import numpy as np

from pneumojax.benchmarks.cases.base import OURS, Case, normal
from pneumojax.core.errors import InputError

NEIGHBORS = {
    32: (4, 8, 12, 16, 24, 28),
    64: (8, 16, 24, 28, 32, 48, 56),
    96: range(12, 85, 12),
    128: range(16, 113, 16),
    156: range(16, 145, 16),
}
CELLS = tuple((size, k) for size, ks in NEIGHBORS.items() for k in ks)
HIDDEN, MINIBATCH = 32, 128


@dataclasses.dataclass(frozen=True)
class Grid(Case):
    """For each seed and cell, a side reconstructs three splits, trains GNet and predicts.

    It returns the test probabilities of the first seed and cell. The sides draw their own batches
    and weights, so the error is the share of those rows that are classified wrongly.
    """

    rows: int
    width: int = 256
    seeds: int = 5
    epochs: int = 40
    timing = "job"
    tolerance = 0.1

    @property
    def name(self) -> str:
        grid = f"{len(CELLS)} cells x {self.seeds} seeds"
        return f"CGNet grid, {grid}, {self.rows}x{self.width}, {self.epochs} epochs"

    @property
    def sides(self) -> dict[str, str]:
        return {OURS: "jax_features.grid", "pytorch": "torch_grid.grid"}

    @property
    def splits(self) -> dict[str, slice]:
        """In the shares of chest_xray, once a tenth of its training rows is held out."""
        first, second = (round(self.rows * share) for share in (0.804, 0.8935))
        return {
            "train": slice(first),
            "validation": slice(first, second),
            "test": slice(second, self.rows),
        }

    def check(self) -> None:
        if self.rows < 300 or self.epochs < 20 or self.width < 32:
            raise InputError("The grid needs 300 rows, 20 epochs and a width of 32, at the least.")

    def inputs(self) -> tuple[Any, ...]:
        labels = (np.arange(self.rows) % 4 > 0).astype(int)
        centres = np.outer(labels, normal(self.width)).astype(np.float32)
        return normal(self.rows, self.width) + centres, labels

    def work(self) -> tuple[int, int]:
        """Two products of each training row with one column. The rows can stay in the cache."""
        values = self.seeds * len(CELLS) * self.splits["train"].stop * self.width
        return 4 * values * self.epochs + 2 * values * MINIBATCH, 8 * values

    def error(self, result: Any) -> float:
        return float(np.mean(result.argmax(1) != self.inputs()[1][self.splits["test"]]))


def cases(scale: float) -> list[Case]:
    return [Grid(max(300, round(5856 * scale)))]
