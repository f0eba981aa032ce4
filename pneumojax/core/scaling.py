"""Feature vectors with a mean of 0 and a deviation of 1 in each column."""

import numpy as np

from pneumojax.core.steps import Arrays


def standardiser(x: np.ndarray) -> Arrays:
    """Each column's `mean` and `scale`. A column that varies by rounding alone becomes zero."""
    mean, deviation = x.mean(0, np.float64), x.std(0, np.float64)
    return {"mean": mean, "scale": np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)}


def standardise(state: Arrays, x: np.ndarray, dtype: type = float) -> np.ndarray:
    found = x - state["mean"]
    found /= state["scale"]
    return found.astype(dtype, copy=False)
