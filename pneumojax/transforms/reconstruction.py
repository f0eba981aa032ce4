"""CGNet's graph step: each feature vector becomes a sum over itself and its `k` neighbours."""

import dataclasses
from typing import Literal

import jax
import numpy as np
from jax import Array

from pneumojax import graphs, kernels
from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.data.dataset import Features, seeded_hashes

MAX_EDGES = 2**28


@dataclasses.dataclass(frozen=True)
class Reconstruction:
    """`(A + I) F / k` over a k-NN graph. In no scope does a result depend on the rows' order."""

    k: int = setting(4, "Neighbours of each row", 1)
    k_fraction: float | None = setting(None, "k as a share of graph.batch_size, in its place", 0, 1)
    batch_size: int = setting(128, "Rows in a batch (the paper's N), under scope batch", 2, 8192)
    scope: Literal["bank", "cohort", "batch"] = setting(
        "bank", "Neighbours are training rows, the rows evaluated together, or a batch of those"
    )

    @property
    def neighbors(self) -> int:
        return self.k if self.k_fraction is None else round(self.k_fraction * self.batch_size)

    def check(self, training_rows: int) -> None:
        nodes, where = training_rows, "training rows"
        if self.scope == "batch" and self.batch_size <= nodes:
            nodes, where = self.batch_size, "rows of a batch (graph.batch_size)"
        if not 1 <= self.neighbors < nodes:
            raise InputError(
                f"graph.k must be from 1 to {nodes - 1}, below the {nodes} {where}; got "
                f"{self.neighbors}."
            )
        if self.neighbors * training_rows > MAX_EDGES:
            raise InputError(
                f"The graph would pass the limit of {MAX_EDGES:,} edges. Lower graph.k."
            )

    def fit(
        self, train: Features, labels: np.ndarray, key: Array
    ) -> tuple[dict[str, np.ndarray], Features]:
        self.check(len(train))
        state = {"seed": np.array(jax.random.key_data(key)[-1:])}
        if self.scope == "bank":
            state["bank"] = train.vectors
        return state, self._transform(train, int(state["seed"][0]), None)

    def apply(self, state: dict[str, np.ndarray], held_out: Features) -> Features:
        return self._transform(held_out, int(state["seed"][0]), state.get("bank"))

    def _transform(self, features: Features, seed: int, bank: np.ndarray | None) -> Features:
        hashes = seeded_hashes(features.digests, seed)
        if self.scope == "batch":
            # Copies count once, or their order would decide which one falls in the next batch.
            _, order, back = np.unique(hashes, return_index=True, return_inverse=True)
            vectors = self._batches(features.vectors[order], hashes[order])
        else:
            order = np.argsort(hashes)
            back = np.argsort(order)
            vectors = self._whole(features.vectors[order], hashes[order], bank)
        return features.with_vectors(vectors[back])

    def _whole(self, x: np.ndarray, hashes: np.ndarray, bank: np.ndarray | None) -> np.ndarray:
        k = min(self.neighbors, len(x) - 1) if bank is None else self.neighbors
        if not k:
            return x
        neighbors = self._find(x, hashes, k, bank)
        return np.asarray(graphs.aggregate(x, x if bank is None else bank, neighbors))

    def _find(
        self, x: np.ndarray, hashes: np.ndarray, k: int, bank: np.ndarray | None
    ) -> np.ndarray:
        return np.asarray(kernels.nearest_neighbors(x, k, reference=bank).indices)

    def _batches(self, x: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        return np.asarray(
            kernels.reconstruct_features(x, self.neighbors, batch_size=self.batch_size)
        )


@dataclasses.dataclass(frozen=True)
class RandomGraph(Reconstruction):
    """The control: as many neighbours from the same scope, drawn by each row's seeded hash."""

    def _find(
        self, x: np.ndarray, hashes: np.ndarray, k: int, bank: np.ndarray | None
    ) -> np.ndarray:
        return graphs.random_neighbors(hashes, k, None if bank is None else len(bank))

    def _batches(self, x: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        parts = (slice(at, at + self.batch_size) for at in range(0, len(x), self.batch_size))
        return np.concatenate([self._whole(x[part], hashes[part], None) for part in parts])
