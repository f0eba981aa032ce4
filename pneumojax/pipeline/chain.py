"""Transforms followed by a classifier: everything after the network."""

import dataclasses

import jax
import numpy as np
from jax import Array

from pneumojax.classifiers import Classifier
from pneumojax.data import Features
from pneumojax.pipeline.experiment import Experiment
from pneumojax.transforms import RandomGraph, Transform

ChainState = dict[str, dict[str, np.ndarray]]
RESULT = "result"


@dataclasses.dataclass(frozen=True)
class Chain:
    transforms: dict[str, Transform]
    classifier: Classifier

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> ChainState:
        # Chains that differ in their transforms give the classifier the same key.
        transform_key, classifier_key = jax.random.split(key)
        state = {}
        for step, (name, transform) in enumerate(self.transforms.items()):
            state[name], train = transform.fit(
                train, labels, jax.random.fold_in(transform_key, step)
            )
        return state | {"classifier": self.classifier.fit(train, labels, classifier_key)}

    def predict(self, state: ChainState, held_out: Features) -> np.ndarray:
        for name, transform in self.transforms.items():
            held_out = transform.apply(state.get(name, {}), held_out)
        return self.classifier.predict(state["classifier"], held_out)


def chains(experiment: Experiment) -> dict[str, Chain]:
    """The run's own chain and, if it has a graph, the two controls that are stored with it."""
    transforms: dict[str, Transform] = {
        name: getattr(experiment, name) for name in experiment.transforms
    }
    variants = {RESULT: transforms}
    if "graph" in transforms:
        variants["no_graph"] = {name: step for name, step in transforms.items() if name != "graph"}
        variants["random_graph"] = transforms | {"graph": RandomGraph(**vars(experiment.graph))}
    classifier = getattr(experiment, experiment.classifier)
    return {name: Chain(steps, classifier) for name, steps in variants.items()}
