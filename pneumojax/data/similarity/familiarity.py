"""How far an image lies from a set of training images, by its coarse layout.

A network's features would not do: training teaches them to ignore what the classes share.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pneumojax.data.dataset import THUMBNAIL, Rows

SIDE = 16
RIDGE = 0.1  # Added to the variance in every direction, as a share of its mean.
QUANTILE, MARGIN = 0.99, 1.1
AT_ONCE = 8192
SMALLEST_COHORT, USUAL_SHIFT = 20, 0.07

Describe = Callable[[np.ndarray], np.ndarray]  # From some rows to a vector for each.


def layouts(thumbnails: np.ndarray) -> np.ndarray:
    """Vectors of length 1, which brightness and contrast do not change."""
    cells = thumbnails.reshape(-1, SIDE, THUMBNAIL // SIDE, SIDE, THUMBNAIL // SIDE)
    x = cells.mean((2, 4)).reshape(len(cells), -1)
    x -= x.mean(1, keepdims=True)
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)


def fit(train: Rows, validation: Rows, describe: Describe = layouts) -> dict[str, np.ndarray]:
    """A Mahalanobis distance from the training rows, scaled by the farthest validation rows."""
    x = describe(train[:: -(-len(train) // AT_ONCE)])
    variances, directions = np.linalg.eigh(np.cov(x.T, bias=True))
    whitening = directions / np.sqrt(variances + RIDGE * variances.mean() + 1e-12)
    state = {"mean": x.mean(0), "whitening": whitening}
    usual = distances(state, validation, describe)
    # A few rows understate the spread.
    limit = (MARGIN + 2 / len(usual)) * np.quantile(np.where(usual < np.inf, usual, 0), QUANTILE)
    return state | {"whitening": (whitening / max(limit, 1e-3)).astype(np.float32)}


def _whitened(
    state: dict[str, np.ndarray], thumbnails: Rows, describe: Describe
) -> Iterator[tuple[Any, Any]]:
    for at in range(0, len(thumbnails), AT_ONCE):
        x = describe(thumbnails[at : at + AT_ONCE])
        yield (x - state["mean"]) @ state["whitening"], x.any(1)


def distances(
    state: dict[str, np.ndarray], thumbnails: Rows, describe: Describe = layouts
) -> np.ndarray:
    """An image above 1 is unfamiliar. A blank one has no layout, and is infinitely far."""
    parts = _whitened(state, thumbnails, describe)
    return np.concatenate([np.where(has, np.linalg.norm(x, axis=1), np.inf) for x, has in parts])


def shift(state: dict[str, np.ndarray], thumbnails: Rows, describe: Describe = layouts) -> float:
    """The squared distance of a cohort's mean from the training mean, over the cohort's variance.

    What the sampling of either mean adds is taken off, so it is near zero for any random sample.
    """
    total, squares, n = np.zeros(len(state["mean"])), 0.0, len(thumbnails)
    for x, _ in _whitened(state, thumbnails, describe):
        total, squares = total + x.sum(0), squares + np.sum(x**2)
    apart = total @ total / n**2
    variance = (squares - n * apart) / (n - 1) + 1e-12
    return float(apart / variance - 1 / n - 1 / state.get("count", [np.inf])[0])
