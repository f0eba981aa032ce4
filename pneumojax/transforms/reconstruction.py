"""CGNet's graph step: each feature vector becomes a sum over itself and its `k` neighbours."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from pneumojax import graphs
from pneumojax.data.dataset import Features, seeded_hashes
from pneumojax.training import search

Arrays = dict[str, np.ndarray]
ByK = Callable[[int], np.ndarray]
Edges = Callable[[int], tuple[np.ndarray, np.ndarray]]  # From `k` to neighbours and their weights.


@dataclasses.dataclass(frozen=True)
class Reconstruction(graphs.GraphConfig):
    """`(A + I) F / k` over a k-NN graph. In no scope does a result depend on the rows' order."""

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> tuple[Arrays, Features]:
        k, state = self.checked_neighbors(len(train)), self.state(train, key)
        return state, self.prepare({"seed": state["seed"]}, train)(k)

    def apply(self, state: Arrays, held_out: Features) -> Features:
        return self.prepare(state, held_out)(self.neighbors or 0)

    def state(self, train: Features, key: Array) -> Arrays:
        seed = {"seed": np.array(jax.random.key_data(key))[-1:]}
        if self.scope != "bank":
            return seed
        state = seed | {"bank": train.vectors}
        if self.weights == "mutual":
            _, state["reach"] = search.nearest(
                train.vectors, self.neighbors or 0, None, self.metric
            )
        return state

    def prepare(
        self, state: Arrays, features: Features, first: np.ndarray | None = None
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
            vectors = self._whole(x, hashes, state)
        return lambda k: features.with_vectors(vectors(k)[back])

    def nearest(
        self, state: Arrays, features: Features, most: int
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
                near, weights = self._edges(x, rows, k, state)(k)
                found[span] = (rows[near] if bank is None else near)[:, :count]
                shares[span] = self._shares(weights)[:, :count]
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

    def _whole(self, x: np.ndarray, hashes: np.ndarray, state: Arrays) -> ByK:
        bank = state.get("bank")
        pool = x if bank is None else bank
        if not (most := min(self.neighbors or 0, len(pool) - (bank is None))):
            return lambda k: x
        edges = self._edges(x, hashes, most, state)

        def reconstruct(k: int) -> np.ndarray:
            neighbors, weights = edges(min(k, most))
            return np.asarray(graphs.aggregate(x, pool, neighbors, self._shares(weights)))

        return reconstruct

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        """Each neighbour's part of the sum. What a dropped neighbour loses, the row keeps."""
        k = weights.shape[1]
        return weights * (1 / (k + 1) if self.own is None else (1 - self.own) / k)

    def _edges(self, x: np.ndarray, hashes: np.ndarray, most: int, state: Arrays) -> Edges:
        found, distances = search.nearest(x, most, state.get("bank"), self.metric)
        among_pool = state.get("reach", distances)

        def edges(k: int) -> tuple[np.ndarray, np.ndarray]:
            near, far = found[:, :k], distances[:, :k]
            if self.weights == "mutual":
                # The row would be among its neighbour's own k nearest, but for rounding.
                return near, far <= (1 + 1e-5) * among_pool[:, :k][near, -1]
            if self.weights == "similarity":
                inverse = 1 / (far.astype(float) ** 2 + 1e-20)
                return near, inverse / inverse.mean(1, keepdims=True)
            return near, np.ones(near.shape)

        return edges

    def _batches(self, x: np.ndarray, hashes: np.ndarray) -> ByK:
        if self.weights == "equal" and self.own is None:
            return graphs.ranked_batches(x, self.batch_size, self.metric)
        return self._each_batch(x, hashes)

    def _each_batch(self, x: np.ndarray, hashes: np.ndarray) -> ByK:
        spans = (slice(at, at + self.batch_size) for at in range(0, len(x), self.batch_size))
        parts = [self._whole(x[span], hashes[span], {}) for span in spans]
        return lambda k: np.concatenate([part(k) for part in parts])


@dataclasses.dataclass(frozen=True)
class RandomGraph(Reconstruction):
    """The control: the same weights on neighbours that each row's seeded hash draws."""

    def _edges(self, x: np.ndarray, hashes: np.ndarray, most: int, state: Arrays) -> Edges:
        pool = len(state["bank"]) if "bank" in state else None
        real = None if self.weights == "equal" else super()._edges(x, hashes, most, state)
        return lambda k: (
            graphs.random_neighbors(hashes, k, pool),
            real(k)[1] if real else np.ones((len(x), k)),
        )

    def _batches(self, x: np.ndarray, hashes: np.ndarray) -> ByK:
        return self._each_batch(x, hashes)
