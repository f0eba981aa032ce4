"""A fitted adaptation: its graph, and a correction for the result and for each control."""

import dataclasses
from typing import NamedTuple

import numpy as np

from pneumojax.adaptation import choice
from pneumojax.adaptation.candidates import METHODS
from pneumojax.adaptation.correction import Inputs
from pneumojax.adaptation.local_graph import LocalGraph
from pneumojax.core.steps import RESULT, Arrays
from pneumojax.metrics.decision import Decided, logits_of


class Rows(NamedTuple):
    """What an adaptation reads of each row: the model's answer, features and a hash of content."""

    base: Decided
    vectors: np.ndarray
    hashes: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.base.take(rows), self.vectors[rows], self.hashes[rows])


@dataclasses.dataclass(frozen=True)
class Adapted:
    """
    Attributes:
        state: The graph's, with the `offsets` of the model's operating point.
        corrections: What `choice.fit` gave for each method.
    """

    graph: LocalGraph
    state: Arrays
    corrections: dict[str, Arrays] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_images(cls, graph: LocalGraph, rows: Rows, offsets: np.ndarray) -> "Adapted":
        """The part that needs no label. Identical rows count once."""
        base, vectors, hashes = rows.take(np.unique(rows.hashes, return_index=True)[1])
        state = {"offsets": offsets - offsets.mean()}
        logits = logits_of(base.probabilities) + state["offsets"]
        return cls(graph, state | graph.fit(vectors, logits, hashes))

    def with_labels(self, site: choice.Site) -> "Adapted":
        fitted = {name: choice.fit(site, method, site.labelled) for name, method in METHODS.items()}
        return dataclasses.replace(self, corrections=fitted)

    @property
    def changes(self) -> bool:
        return "mix" in self.corrections[RESULT]

    def inputs(self, rows: Rows) -> dict[str, Inputs]:
        logits = logits_of(rows.base.probabilities) + self.state["offsets"]
        return self.graph.inputs(self.state, rows.vectors, logits, rows.hashes)

    def decide(self, rows: Rows) -> dict[str, Decided]:
        inputs = self.inputs(rows)
        return {
            name: choice.apply(self.corrections[name], inputs[method.graph], rows.base)
            for name, method in METHODS.items()
        }
