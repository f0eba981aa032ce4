"""The contract of a transform."""

from typing import Protocol

import numpy as np
from jax import Array

from pneumojax.data import Features


class Transform(Protocol):
    """A frozen configuration. All that it learns is in its state, a dictionary of arrays."""

    def fit(
        self, train: Features, labels: np.ndarray, key: Array
    ) -> tuple[dict[str, np.ndarray], Features]:
        """The state, and the training rows transformed."""

    def apply(self, state: dict[str, np.ndarray], held_out: Features) -> Features:
        """Transform rows that took no part in `fit`."""
