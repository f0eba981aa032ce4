"""The contract of a classifier."""

from typing import Protocol

import numpy as np
from jax import Array

from pneumojax.data import Features


class Classifier(Protocol):
    """A frozen configuration. All that it learns is in its state, a dictionary of arrays."""

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> dict[str, np.ndarray]:
        """Learn from class numbers. Every class from 0 to the highest occurs in `labels`."""

    def predict(self, state: dict[str, np.ndarray], held_out: Features) -> np.ndarray:
        """Probabilities, `[rows, classes]`."""
