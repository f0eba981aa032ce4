"""Score propagation: a classifier's logits, smoothed over a graph of look-alike rows."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from pneumojax import graphs, training
from pneumojax.core.errors import InputError
from pneumojax.core.scaling import standardise, standardiser
from pneumojax.core.settings import setting
from pneumojax.core.steps import AUTO, NO_GRAPH, RANDOM_GRAPH, Arrays, Neighbors, Step
from pneumojax.data.dataset import Features, seeded_hashes
from pneumojax.graphs import Graph
from pneumojax.metrics.decision import logits_of
from pneumojax.training import search
from pneumojax.transforms import builders

MOST_NEIGHBORS = 100
_propagate = jax.jit(graphs.propagate)


@dataclasses.dataclass(frozen=True)
class Propagation(Step):
    """Rows are joined by the cosine of their standardised `graph_vectors`.

    Attributes:
        random: The control, whose neighbours each row's seeded hash draws.
    """

    k: int = setting(10, "Neighbours whose scores a row draws on", 1, MOST_NEIGHBORS)
    strength: float = setting(0.5, "The neighbours' share of a row's logits", 0, 0.99)
    features: str = setting(AUTO, "What the graph is of: auto, own, or an untrained backbone")
    scope: Literal["bank", "cohort"] = setting(
        "bank", "Scores come from the training rows, or from the rows evaluated together"
    )
    random: bool = dataclasses.field(default=False, metadata={"internal": True})

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> tuple[Arrays, Features]:
        ((state, parts),) = self.fit_family([self], {"train": train}, labels, key, {})
        return state, parts["train"]

    def apply(self, state: Arrays, held_out: Features) -> Features:
        searched = self._searched(state, held_out, self.k)
        return _scored(held_out, self._smoothed(state, held_out, searched))

    def family(self) -> object:
        return dataclasses.replace(self, k=1, strength=0, random=False)

    def fit_family(
        self,
        family: Sequence["Propagation"],
        parts: Mapping[str, Features],
        labels: np.ndarray,
        key: Array,
        batch_order: Mapping[str, np.ndarray],
    ) -> Iterator[tuple[Arrays, dict[str, Features]]]:
        """Each part is searched once, and all the family's graphs have one shape."""
        train, most = parts["train"], max(step.k for step in family)
        shared = seed = {"seed": np.array(jax.random.key_data(key))[-1:]}
        if self.scope == "bank":
            scaling = standardiser(vectors := train.for_graph())
            shared = seed | scaling | {"bank": standardise(scaling, vectors, np.float32)}
            within = self._searched(seed, train, most)
        near = {n: self._searched(shared, rows, most) for n, rows in parts.items() if n != "train"}
        for step in family:
            state, done = shared, dict(parts)
            if self.scope == "bank":
                state = shared | {"logits": step._smoothed(seed, train, within)}
                done["train"] = _scored(train, state["logits"])
            for name, found in near.items():
                done[name] = _scored(parts[name], step._smoothed(state, parts[name], found))
            yield state, done

    def follows_classifier(self) -> bool:
        return True

    def graph_features(self) -> str:
        return self.features

    def learns(self) -> bool:
        return self.scope == "bank"

    def takes_unlabelled(self) -> bool:
        return self.scope == "bank"

    def needs_company(self) -> bool:
        return self.scope == "cohort"

    def check(self, training_sites: np.ndarray, held_out: Mapping[str, int]) -> None:
        counts = {"training": len(training_sites)} if self.scope == "bank" else held_out
        for name, count in counts.items():
            if self.k >= count:
                raise InputError(
                    f"propagate.k must be below the {count} {name} rows; got {self.k}."
                )

    def controls(self) -> dict[str, Any]:
        return {NO_GRAPH: None, RANDOM_GRAPH: dataclasses.replace(self, random=True)}

    def describe(self) -> str:
        where = "the training rows" if self.scope == "bank" else "the rows evaluated together"
        return (
            f"scores propagated with strength {self.strength:g} from {self.k} nearest neighbours "
            f"among {where} (scope {self.scope})"
        )

    def neighbors(self, state: Arrays, rows: Features, most: int) -> Neighbors:
        first, back, near = self._searched(state, rows, self.k)
        shares = np.full(near.shape, self.strength / max(1, near.shape[1]))
        found = near if "bank" in state else first[near]
        return Neighbors(found[back, :most], shares[back, :most], "bank" in state)

    def _searched(self, state: Arrays, rows: Features, most: int) -> tuple[np.ndarray, ...]:
        """The distinct rows in the order of their content, each row's place among those, and their
        nearest: in the bank or, if there is none, among themselves."""
        first, back = rows.distinct()
        x, bank = rows.for_graph()[first], state.get("bank")
        x = standardise(standardiser(x) if bank is None else state, x, np.float32)
        if not (k := min(most, len(x) - 1 if bank is None else len(bank))):
            return first, back, np.zeros((len(x), 0), np.int32)
        return first, back, search.nearest(x, k, bank, "cosine")[0]

    def _smoothed(
        self, state: Arrays, rows: Features, searched: tuple[np.ndarray, ...]
    ) -> np.ndarray:
        (first, back, near), reference = searched, state.get("logits")
        if rows.scores is None:
            raise InputError("Propagation needs rows with a classifier's `scores`.")
        if not (width := near.shape[1]):
            return logits_of(rows.scores)
        k, sources = min(self.k, width), None if reference is None else len(reference)
        graph = Graph(near[:, :k], np.ones((len(near), k), np.float32), sources)
        if self.random:
            seeds = seeded_hashes(rows.digests[first], int(state["seed"][0]))
            graph = builders.shuffled(graph, seeds)
        graph = jax.tree.map(lambda x: np.pad(x, ((0, 0), (0, width - k))), graph)
        z = np.float32(logits_of(rows.scores[first]))
        return np.asarray(_propagate(graph, z, self.strength, reference=reference))[back]


def _scored(rows: Features, logits: np.ndarray) -> Features:
    return dataclasses.replace(rows, scores=training.probabilities(logits))
