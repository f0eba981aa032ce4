"""Classifiers that only look up training rows: by their features, or by their site."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

import numpy as np
from jax import Array

from pneumojax.classifiers.known_sites import site_hashes, site_numbers
from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.data.dataset import Features
from pneumojax.training.search import nearest


@dataclasses.dataclass(frozen=True)
class KNN:
    """A class's probability is its share of the votes."""

    k: int = setting(3, "Training rows that vote", 1)
    metric: Literal["euclidean", "cosine", "correlation", "hamming"] = setting(
        "euclidean", "The distance between features"
    )

    def check(self, training_sites: np.ndarray, held_out: Mapping[str, int]) -> None:
        if self.k > (count := len(training_sites)):
            raise InputError(f"knn.k must be at most the {count} training rows; got {self.k}.")

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> dict[str, np.ndarray]:
        return {"bank": train.vectors, "labels": labels}

    def predict(self, state: dict[str, np.ndarray], held_out: Features) -> np.ndarray:
        x, bank, labels = held_out.vectors, state["bank"], state["labels"]
        if self.metric == "hamming":
            found = np.stack([(bank != row).sum(1).argsort(stable=True)[: self.k] for row in x])
        else:
            found, _ = nearest(x, self.k, bank, self.metric)
        return np.eye(labels.max() + 1)[labels[found]].mean(1)


@dataclasses.dataclass(frozen=True)
class SitePrior:
    """The classes' shares among the training rows of the site or, for a new site, among all."""

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> dict[str, np.ndarray]:
        known, site = np.unique(site_hashes(train.sites), return_inverse=True)
        counts = np.zeros((len(known), labels.max() + 1))
        np.add.at(counts, (site, labels), 1)
        return {"sites": known, "counts": counts}

    def predict(self, state: dict[str, np.ndarray], held_out: Features) -> np.ndarray:
        counts = np.vstack([state["counts"], state["counts"].sum(0)])
        return (counts / counts.sum(1, keepdims=True))[site_numbers(state["sites"], held_out.sites)]

    def new_sites(self, state: dict[str, np.ndarray], sites: np.ndarray) -> np.ndarray:
        return site_numbers(state["sites"], sites) < 0
