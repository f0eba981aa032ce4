"""CGNet's graph step: each feature vector becomes a sum over itself and its `k` neighbours."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from pneumojax import graphs, kernels
from pneumojax.data.dataset import Features, seeded_hashes

ByK = Callable[[int], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Reconstruction(graphs.GraphConfig):
    """`(A + I) F / k` over a k-NN graph. In no scope does a result depend on the rows' order."""

    def fit(
        self, train: Features, labels: np.ndarray, key: Array
    ) -> tuple[dict[str, np.ndarray], Features]:
        k, state = self.checked_neighbors(len(train)), self.state(train, key)
        return state, self.prepare({"seed": state["seed"]}, train)(k)

    def apply(self, state: dict[str, np.ndarray], held_out: Features) -> Features:
        return self.prepare(state, held_out)(self.neighbors or 0)

    def state(self, train: Features, key: Array) -> dict[str, np.ndarray]:
        seed = {"seed": np.array(jax.random.key_data(key))[-1:]}
        return seed | {"bank": train.vectors} if self.scope == "bank" else seed

    def prepare(
        self, state: dict[str, np.ndarray], features: Features, first: np.ndarray | None = None
    ) -> Callable[[int], Features]:
        """Search once, and return the reconstruction as a function of any `k` up to this one's.

        Args:
            first: A key that orders the batches ahead of the hash, for the sorted control alone.
        """
        hashes = seeded_hashes(features.digests, int(state["seed"][0]))
        order, back = self.arrange(hashes, first)
        x, hashes = features.vectors[order], hashes[order]
        if self.scope == "batch":
            vectors = self._batches(x, hashes)
        else:
            vectors = self._whole(x, hashes, state.get("bank"))
        return lambda k: features.with_vectors(vectors(k)[back])

    def nearest(
        self, state: dict[str, np.ndarray], features: Features, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first neighbours, in the bank or among `features`, and their shares of its
        sum. Both are `[rows, most]`, and a share is zero where the neighbours have run out."""
        order, back = self.arrange(seeded_hashes(features.digests, int(state["seed"][0])))
        bank, size = state.get("bank"), self.batch_size if self.scope == "batch" else len(order)
        found, shares = np.zeros((len(order), most), int), np.zeros((len(order), most))
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            k = min(self.neighbors or 0, len(rows) - 1 if bank is None else len(bank))
            if count := min(k, most):
                x, span = features.vectors[rows], np.s_[start : start + size, :count]
                near = kernels.nearest_neighbors(x, count, reference=bank, metric=self.metric)
                found[span] = rows[near.indices] if bank is None else near.indices
                shares[span] = 1 / (k + 1)
        return found[back], shares[back]

    def arrange(
        self, hashes: np.ndarray, first: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the graph's order, and each row's place in it."""
        if self.scope != "batch":
            order = np.argsort(hashes)
            return order, np.argsort(order)
        # Copies count once, or their order would decide which one falls in the next batch.
        _, order, back = np.unique(hashes, return_index=True, return_inverse=True)
        if first is None:
            return order, back
        moved = np.argsort(first[order], kind="stable")
        return order[moved], np.argsort(moved)[back]

    def _whole(self, x: np.ndarray, hashes: np.ndarray, bank: np.ndarray | None) -> ByK:
        pool = x if bank is None else bank
        if not (most := min(self.neighbors or 0, len(pool) - (bank is None))):
            return lambda k: x
        find = self._finder(x, hashes, most, bank)
        return lambda k: np.asarray(graphs.aggregate(x, pool, find(min(k, most))))

    def _finder(self, x: np.ndarray, hashes: np.ndarray, most: int, bank: np.ndarray | None) -> ByK:
        found = kernels.nearest_neighbors(x, most, reference=bank, metric=self.metric)
        return lambda k: np.asarray(found.indices)[:, :k]

    def _batches(self, x: np.ndarray, hashes: np.ndarray) -> ByK:
        return graphs.ranked_batches(x, self.batch_size, self.metric)


@dataclasses.dataclass(frozen=True)
class RandomGraph(Reconstruction):
    """The control: as many neighbours from the same scope, drawn by each row's seeded hash."""

    def _finder(self, x: np.ndarray, hashes: np.ndarray, most: int, bank: np.ndarray | None) -> ByK:
        return lambda k: graphs.random_neighbors(hashes, k, None if bank is None else len(bank))

    def _batches(self, x: np.ndarray, hashes: np.ndarray) -> ByK:
        spans = (slice(at, at + self.batch_size) for at in range(0, len(x), self.batch_size))
        parts = [self._whole(x[span], hashes[span], None) for span in spans]
        return lambda k: np.concatenate([part(k) for part in parts])
