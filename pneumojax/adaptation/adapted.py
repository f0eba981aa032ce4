"""A fitted adaptation: its graph, and a correction for the result and for each control."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pneumojax.adaptation import choice
from pneumojax.adaptation.candidates import METHODS, UNADAPTED
from pneumojax.adaptation.correction import Inputs
from pneumojax.adaptation.local_graph import KINDS, LocalGraph
from pneumojax.core.steps import RESULT, Arrays
from pneumojax.metrics.decision import Decided, logits_of


class Rows(NamedTuple):
    """What an adaptation reads of each row: the model's answer, features and a hash of content."""

    base: Decided
    views: Sequence[np.ndarray]
    hashes: np.ndarray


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
    def of_images(
        cls, graph: LocalGraph, rows: Rows, offsets: np.ndarray
    ) -> tuple["Adapted", dict[str, Inputs]]:
        """The part that needs no label, and these rows' inputs. Identical rows count once."""
        hashes, first, same = np.unique(rows.hashes, return_index=True, return_inverse=True)
        offsets = offsets - offsets.mean()
        logits = logits_of(rows.base.probabilities[first]) + offsets
        state, located = graph.fit([view[first] for view in rows.views], logits, hashes)
        inputs = {kind: graph.inputs(state, located, logits, kind).take(same) for kind in KINDS}
        return cls(graph, state | {"offsets": offsets}), inputs

    def with_labels(self, site: choice.Site) -> "Adapted":
        fitted = {name: choice.fit(site, method, site.labelled) for name, method in METHODS.items()}
        return dataclasses.replace(self, corrections=fitted)

    @property
    def changes(self) -> bool:
        return "mix" in self.corrections[RESULT]

    def result(self, rows: Rows) -> Decided:
        return self._decide(rows, [RESULT])[RESULT]

    def with_controls(self, rows: Rows) -> dict[str, Decided]:
        return self._decide(rows, [*METHODS]) | {UNADAPTED: rows.base}

    def _decide(self, rows: Rows, names: list[str]) -> dict[str, Decided]:
        logits = logits_of(rows.base.probabilities) + self.state["offsets"]
        located = self.graph.locate(self.state, rows.views, rows.hashes)
        kinds = {METHODS[name].graph for name in names}
        inputs = {kind: self.graph.inputs(self.state, located, logits, kind) for kind in kinds}
        return {
            name: choice.apply(self.corrections[name], inputs[METHODS[name].graph], rows.base)
            for name in names
        }
