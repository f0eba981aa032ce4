"""Transforms followed by a classifier: everything after the network."""

import dataclasses

import jax
import numpy as np
from jax import Array

from pneumojax.classifiers import KNN, Classifier, GraphClassifier, Logistic, SitePrior
from pneumojax.core.errors import InputError
from pneumojax.data import Features
from pneumojax.graphs import GraphConfig
from pneumojax.pipeline.experiment import GCNS, Experiment
from pneumojax.transforms import RandomGraph, Reconstruction, Transform

ChainState = dict[str, dict[str, np.ndarray]]
RESULT, SITE_ONLY = "result", "site_only"
DECISION = "decision"  # In a chain's state, beside its steps.
TRAINING_ROWS = "training rows"  # In a run's state, beside its steps: their places in rows.csv.


@dataclasses.dataclass(frozen=True)
class Chain:
    transforms: dict[str, Transform]
    classifier: Classifier

    def check(self, training_sites: np.ndarray, held_out_rows: dict[str, int]) -> None:
        """Refuse, before any training, what these rows are too few or too many for."""
        if isinstance(self.classifier, GraphClassifier | KNN):
            self.classifier.check(training_sites)
        if isinstance(graph := self.transforms.get("graph"), Reconstruction):
            k = graph.checked_neighbors(len(training_sites))
            for name, count in held_out_rows.items():
                if graph.scope == "cohort" and k >= count:
                    raise InputError(
                        f"Under scope cohort, graph.k must be below the {count} {name} rows; "
                        f"got {k}."
                    )

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> ChainState:
        state = {}
        for step, (name, transform) in enumerate(self.transforms.items()):
            state[name], train = transform.fit(train, labels, transform_key(key, step))
        return state | {"classifier": self.classifier.fit(train, labels, classifier_key(key))}

    def transform(self, state: ChainState, held_out: Features, until: str = "") -> Features:
        for name, transform in self.transforms.items():
            if name == until:
                break
            held_out = transform.apply(state.get(name, {}), held_out)
        return held_out

    def predict(self, state: ChainState, held_out: Features) -> np.ndarray:
        return classify(
            self.classifier, state.get("classifier", {}), self.transform(state, held_out)
        )


def classify(classifier: Classifier, state: dict[str, np.ndarray], rows: Features) -> np.ndarray:
    found = np.asarray(classifier.predict(state, rows), float)
    if found.ndim != 2 or len(found) != len(rows) or not np.allclose(found.sum(1), 1, atol=1e-3):
        raise InputError(
            f"The classifier {type(classifier).__name__} gave NaN, or something other than a row "
            "of probabilities for each input. Check the transforms before it."
        )
    return found


def transform_key(key: Array, step: int) -> Array:
    return jax.random.fold_in(jax.random.split(key)[0], step)


def classifier_key(key: Array) -> Array:
    """Chains that differ in their transforms give the classifier the same key."""
    return jax.random.split(key)[1]


def chains(experiment: Experiment, sites: bool = True) -> dict[str, Chain]:
    """The run's own chain, and the controls that are stored with it.

    Args:
        sites: Whether the data has several sites.
    """
    graph, steps = experiment.graph, experiment.transforms
    transforms: dict[str, Transform] = {
        name: Reconstruction(**vars(graph)) if name == "graph" else getattr(experiment, name)
        for name in steps
    }

    def classifier(graph: GraphConfig, random: bool = False) -> Classifier:
        if experiment.classifier == "softmax" and (steps or experiment.texture != "none"):
            return Logistic()  # The network's own output would ignore them.
        if experiment.classifier not in GCNS:
            return getattr(experiment, experiment.classifier)
        by_site = experiment.classifier == "site_gcn"
        return GraphClassifier(graph, experiment.gcn, by_site, random)

    variants = {RESULT: Chain(transforms, classifier(graph))}
    if experiment.has_graph:
        others = {name: step for name, step in transforms.items() if name != "graph"}
        drawn = transforms | ({"graph": RandomGraph(**vars(graph))} if "graph" in steps else {})
        variants["no_graph"] = Chain(others, classifier(GraphConfig(k=1, order=0)))
        variants["random_graph"] = Chain(drawn, classifier(graph, random=True))
    return variants | ({SITE_ONLY: Chain({}, SitePrior())} if sites else {})
