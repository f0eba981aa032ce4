"""Transforms, a classifier, and transforms of its scores: everything after the network."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pneumojax.classifiers import Classifier, SitePrior
from pneumojax.core.errors import InputError
from pneumojax.core.steps import NO_GRAPH, RESULT, SORTED, Arrays, Neighbors, ask
from pneumojax.data import Features
from pneumojax.transforms import Transform

if TYPE_CHECKING:
    from pneumojax.pipeline.experiment import Experiment

ChainState = dict[str, Arrays]
CLASSIFIER = "classifier"
DECISION = "decision"  # In a chain's state, beside its steps.
TRAINING_ROWS = "training rows"  # In a run's state, beside its steps: their places in rows.csv.


@dataclasses.dataclass(frozen=True)
class Chain:
    """
    Attributes:
        is_baseline: Its output is the sites' class shares, which no decision rule may move.
        sorts_batches: Its batches are ordered by class. That leaks labels, so it is only a control.
    """

    transforms: dict[str, Transform]
    classifier: Classifier
    is_baseline: bool = False
    sorts_batches: bool = False

    @property
    def after(self) -> dict[str, Transform]:
        """The transforms of the classifier's scores."""
        return {n: step for n, step in self.transforms.items() if ask(step, "follows_classifier")}

    @property
    def before(self) -> dict[str, Transform]:
        return {n: step for n, step in self.transforms.items() if n not in self.after}

    @property
    def steps(self) -> dict[str, Any]:
        return {**self.before, CLASSIFIER: self.classifier, **self.after}

    def declares(self, method: str) -> Any:
        """The first true answer of any step."""
        return next(filter(None, (ask(step, method) for step in self.steps.values())), None)

    @property
    def graphs(self) -> list[str]:
        """The steps that join rows: those that say how to run without a graph."""
        return [name for name, step in self.steps.items() if NO_GRAPH in ask(step, "controls")]

    @property
    def learns(self) -> bool:
        """Whether it needs the training rows' features, beside a network's output."""
        return bool(self.before or self.declares("learns"))

    @property
    def attributes(self) -> list[str]:
        return [name for step in self.steps.values() for name in ask(step, "reads_attributes")]

    @property
    def batches(self) -> tuple[int, int] | None:
        return self.declares("batches")

    def check(
        self, training_sites: np.ndarray, unlabelled_sites: np.ndarray, held_out: Mapping[str, int]
    ) -> None:
        for step in self.steps.values():
            more = unlabelled_sites if ask(step, "takes_unlabelled") else unlabelled_sites[:0]
            ask(step, "check", np.r_[training_sites, more], held_out)

    def predict(self, state: ChainState, rows: Features) -> np.ndarray:
        *_, (_, scored) = self._inputs(state, rows)
        return scored.scores  # type: ignore[return-value]

    def neighbors(self, state: ChainState, rows: Features, most: int) -> Neighbors | None:
        """Those of the first step that has any."""
        for name, given in itertools.islice(self._inputs(state, rows), len(self.steps)):
            if found := ask(self.steps[name], "neighbors", state.get(name, {}), given, most):
                return Neighbors(*found)
        return None

    def _inputs(self, state: ChainState, first: Features) -> Iterator[tuple[str, Features]]:
        """What each step is given, and then the result."""
        rows = first
        for name, step in self.steps.items():
            yield name, rows
            if name == CLASSIFIER:
                rows = dataclasses.replace(first, scores=classify(step, state.get(name, {}), rows))
            else:
                rows = step.apply(state.get(name, {}), rows)
        yield RESULT, rows

    def new_sites(self, state: ChainState, sites: np.ndarray) -> np.ndarray:
        each = [ask(step, "new_sites", state.get(n, {}), sites) for n, step in self.steps.items()]
        return np.any(each, 0)

    def controls(self) -> dict[str, "Chain"]:
        return self._variants({n: ask(step, "controls") for n, step in self.steps.items()})

    def comparisons(self, training_rows: int) -> dict[str, "Chain"]:
        """With a second graph in the chain they would show nothing, so there are then none."""
        if len(self.graphs) > 1:
            return {}
        declared = {n: ask(step, "comparisons", training_rows) for n, step in self.steps.items()}
        return self._variants(declared)

    def _variants(self, declared: dict[str, dict[str, Any]]) -> dict[str, "Chain"]:
        """A chain for each name that any step declares, with every such step replaced."""
        found = {}
        for control in dict.fromkeys(name for names in declared.values() for name in names):
            steps = {name: declared[name].get(control, step) for name, step in self.steps.items()}
            classifier = steps.pop(CLASSIFIER)
            kept = {name: step for name, step in steps.items() if step is not None}
            found[control] = Chain(kept, classifier, sorts_batches=control == SORTED)
        return found


def classify(classifier: Classifier, state: Arrays, rows: Features) -> np.ndarray:
    found = np.asarray(classifier.predict(state, rows), float)
    if found.ndim != 2 or len(found) != len(rows) or not np.allclose(found.sum(1), 1, atol=1e-3):
        raise InputError(
            f"The classifier {type(classifier).__name__} gave NaN, or something other than a row "
            "of probabilities for each input. Check the transforms before it."
        )
    return found


def own_chain(experiment: "Experiment") -> Chain:
    transforms = {name: experiment.part("transform", name) for name in experiment.transforms}
    classifier = experiment.part("classifier", experiment.classifier)
    changed = bool(Chain(transforms, classifier).before) or experiment.texture != "none"
    return Chain(transforms, ask(classifier, "placed", changed))


def chains(experiment: "Experiment", sites: bool = True) -> dict[str, Chain]:
    """The run's own chain, and the controls that are stored with it.

    Args:
        sites: Whether the data has several sites.
    """
    own = own_chain(experiment)
    baseline = {"site_only": Chain({}, SitePrior(), is_baseline=True)} if sites else {}
    return {RESULT: own, **own.controls(), **baseline}
