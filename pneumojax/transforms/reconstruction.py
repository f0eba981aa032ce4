"""CGNet's graph step: each feature vector becomes a sum over itself and its `k` neighbours."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from pneumojax import graphs, kernels
from pneumojax.core import processes
from pneumojax.core.ahead import ahead
from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.core.steps import NO_GRAPH, RANDOM_GRAPH, SORTED, Arrays, Neighbors, Step
from pneumojax.data.dataset import Features, seeded_hashes
from pneumojax.graphs import Graph
from pneumojax.graphs.neighborhood import Neighborhood
from pneumojax.transforms import builders

SMALL_SET = 1000
ROWS_PER_CALL = 640  # Every split then gives the kernel one shape, which compiles once.
VALUES_AT_ONCE = 2**26


def paper_batches(training_rows: int) -> tuple[int, int]:
    """The paper's batch size and `k`: for its X-rays, or for its much smaller CT set."""
    return (128, 96) if training_rows >= SMALL_SET else (32, 28)


@dataclasses.dataclass(frozen=True)
class Reconstruction(Neighborhood, Step):
    """`(A + I) F / k` over a builder's graph. No result depends on the rows' order."""

    builder: Any = setting(builders.Nearest(), "What joins the rows", part="graph")
    own: float | None = setting(
        None, "Share of a row's own features in its reconstruction; none is 1 / (k + 1)", 0, 1
    )

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> tuple[Arrays, Features]:
        ((state, parts),) = self.fit_family([self], {"train": train}, labels, key, {})
        return state, parts["train"]

    def apply(self, state: Arrays, held_out: Features) -> Features:
        return next(self._reconstructed(state, held_out, [self.degree or 0]))

    def family(self) -> object:
        return dataclasses.replace(self, k=None, k_fraction=None)

    def fit_family(
        self,
        family: Sequence["Reconstruction"],
        parts: Mapping[str, Features],
        labels: np.ndarray,
        key: Array,
        batch_order: Mapping[str, np.ndarray],
    ) -> Iterator[tuple[Arrays, dict[str, Features]]]:
        """Each part is searched once, for all the family's values of `k`."""
        train = parts["train"]
        ks = [step.checked_degree(len(train)) for step in family]
        state = seed = {"seed": np.array(jax.random.key_data(key))[-1:]}
        if self.scope == "bank":
            learn: Any = getattr(self.builder, "learn", lambda *_: {})
            state = seed | {"bank": train.vectors} | learn(train.vectors, max(ks))
        by_part = [
            self._reconstructed(seed if name == "train" else state, rows, ks, batch_order.get(name))
            for name, rows in parts.items()
        ]
        for _ in ks:  # Each part's search compiles for its own shape, on one core.
            found = ahead(next, by_part, threads=2, depth=2 * (processes.count() == 1))
            yield state, dict(zip(parts, found, strict=True))

    def check(self, training_sites: np.ndarray, held_out: Mapping[str, int]) -> None:
        k = self.checked_degree(len(training_sites))
        for name, count in held_out.items():
            if self.scope == "cohort" and k >= count:
                raise InputError(
                    f"Under scope cohort, graph.k must be below the {count} {name} rows; got {k}."
                )

    def controls(self) -> dict[str, Any]:
        return {NO_GRAPH: None, RANDOM_GRAPH: RandomGraph(**vars(self))}

    def comparisons(self, training_rows: int) -> dict[str, Any]:
        size, k = paper_batches(training_rows)
        papers = Reconstruction(k=k, batch_size=size, scope="batch")
        return {"shuffled_batches": papers, SORTED: papers}

    def batches(self) -> tuple[int, int] | None:
        return (self.batch_size, self.degree or 0) if self.scope == "batch" else None

    def describe(self) -> str:
        where = {
            "bank": "among the training rows",
            "cohort": "among the rows evaluated together",
            "batch": f"within shuffled batches of {self.batch_size}",
        }[self.scope]
        name = type(self.builder).__name__
        words = getattr(self.builder, "describe", lambda k: f"{k} neighbours by {name}")
        return f"{words(self.degree)} {where} (scope {self.scope})"

    def neighbors(self, state: Arrays, rows: Features, most: int) -> Neighbors:
        hashes = seeded_hashes(rows.digests, int(state["seed"][0]))
        order, back = self._arranged(hashes, None)
        found, shares = np.zeros((len(order), most), int), np.zeros((len(order), most))
        for span in self._spans(len(order)):
            members = order[span]
            ks = [self.degree or 0]
            if graph := next(self._graphs(rows.vectors[members], hashes[members], ks, state)):
                weights = np.asarray(graph.weights) / (graph.indices.shape[1] + 1)
                first = np.argsort(-weights, 1, kind="stable")[:, :most]
                near = np.take_along_axis(graph.indices, first, 1)
                found[span, : first.shape[1]] = near if "bank" in state else members[near]
                shares[span, : first.shape[1]] = np.take_along_axis(weights, first, 1)
        return Neighbors(found[back], shares[back], "bank" in state)

    def _reconstructed(
        self, state: Arrays, rows: Features, ks: list[int], first: np.ndarray | None = None
    ) -> Iterator[Features]:
        hashes = seeded_hashes(rows.digests, int(state["seed"][0]))
        order, back = self._arranged(hashes, first)
        x, hashes = rows.vectors[order], hashes[order]
        if self.scope == "batch" and (metric := self._plain_metric()):
            found = _by_kernel(x, ks, self.batch_size, metric)
        else:
            spans = (self._summed(x[s], hashes[s], ks, state) for s in self._spans(len(x)))
            found = map(np.concatenate, zip(*spans, strict=True))
        return (rows.with_vectors(vectors[back]) for vectors in found)

    def _arranged(
        self, hashes: np.ndarray, first: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the graph's order, and each row's place in it.

        Args:
            first: A key that orders the batches ahead of the hash, for the sorted control alone.
        """
        if self.scope != "batch":
            order = np.argsort(hashes)
            return order, np.argsort(order)
        # Copies count once, or their order would decide which one falls in the next batch.
        _, order, back = np.unique(hashes, return_index=True, return_inverse=True)
        if first is None:
            return order, back
        moved = np.argsort(first[order], kind="stable")
        return order[moved], np.argsort(moved)[back]

    def _spans(self, rows: int) -> list[slice]:
        size = self.batch_size if self.scope == "batch" else rows
        return [slice(start, start + size) for start in range(0, rows, size)]

    def _plain_metric(self) -> Any:
        return self.own is None and getattr(self.builder, "plain_metric", lambda: None)()

    def _summed(
        self, x: np.ndarray, hashes: np.ndarray, ks: list[int], state: Arrays
    ) -> Iterator[np.ndarray]:
        combine = getattr(self.builder, "combine", graphs.reconstruct)
        for graph in self._graphs(x, hashes, ks, state):
            yield x if graph is None else np.asarray(combine(graph, x, state.get("bank")))

    def _graphs(
        self, x: np.ndarray, hashes: np.ndarray, ks: list[int], state: Arrays
    ) -> Iterator[Graph | None]:
        """The graph for each `k`, as far as the rows allow. A row with no companion has none."""
        bank = state.get("bank")
        if not (most := min(max(ks), len(x) - 1 if bank is None else len(bank))):
            yield from itertools.repeat(None, len(ks))
            return
        built = self._built(x, hashes, most, state)
        for graph in (built(min(k, most)) for k in ks):
            k = graph.indices.shape[1]
            factor = 1 if self.own is None else (1 - self.own) * (k + 1) / k
            yield dataclasses.replace(graph, weights=graph.weights * np.float32(factor))

    def _built(self, x: np.ndarray, hashes: np.ndarray, most: int, state: Arrays) -> builders.ByK:
        return builders.graphs_up_to(self.builder, x, most, state.get("bank"), state)


@dataclasses.dataclass(frozen=True)
class RandomGraph(Reconstruction):
    """The control: the same weights on neighbours that each row's seeded hash draws."""

    def _plain_metric(self) -> None:
        return None

    def _built(self, x: np.ndarray, hashes: np.ndarray, most: int, state: Arrays) -> builders.ByK:
        def unweighted(k: int) -> Graph:
            ones = np.ones((len(x), k), np.float32)
            return Graph(ones, ones, len(state["bank"]) if "bank" in state else None)

        # Equal weights are known without a search.
        real = unweighted if super()._plain_metric() else super()._built(x, hashes, most, state)
        return lambda k: builders.shuffled(real(k), hashes)


def _by_kernel(x: np.ndarray, ks: list[int], size: int, metric: Any) -> Iterator[np.ndarray]:
    rows, together = size * max(1, ROWS_PER_CALL // size), max(1, VALUES_AT_ONCE // x.size)
    padded = np.pad(x, ((0, -len(x) % rows), (0, 0)))
    for group in (ks[at : at + together] for at in range(0, len(ks), together)):
        k = np.array(group) if len(group) > 1 else group[0]
        parts = [
            kernels.reconstruct_features(
                padded[at : at + rows], k, batch_size=size, metric=metric, count=len(x) - at
            )
            for at in range(0, len(x), rows)
        ]
        by_k = (np.asarray(part).reshape(len(group), rows, -1) for part in parts)
        yield from (np.concatenate(one)[: len(x)] for one in zip(*by_k, strict=True))
