"""How far an image lies from a set of training images, by its coarse layout.

A network's features would not do: training teaches them to ignore what the classes share.
"""

import numpy as np

from pneumojax.data.dataset import THUMBNAIL, Rows

SIDE = 16
RIDGE = 0.1  # Added to the variance in every direction, as a share of its mean.
QUANTILE, MARGIN = 0.99, 1.1
AT_ONCE = 8192


def _layouts(thumbnails: np.ndarray) -> np.ndarray:
    """Vectors of length 1, which brightness and contrast do not change."""
    cells = thumbnails.reshape(-1, SIDE, THUMBNAIL // SIDE, SIDE, THUMBNAIL // SIDE)
    x = cells.mean((2, 4)).reshape(len(cells), -1)
    x -= x.mean(1, keepdims=True)
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)


def fit(train: Rows, validation: Rows) -> dict[str, np.ndarray]:
    """A Mahalanobis distance from the training rows, scaled by the farthest validation rows."""
    x = _layouts(train[:: -(-len(train) // AT_ONCE)])
    variances, directions = np.linalg.eigh(np.cov(x.T, bias=True))
    whitening = directions / np.sqrt(variances + RIDGE * variances.mean() + 1e-12)
    state = {"mean": x.mean(0), "whitening": whitening}
    usual = distances(state, validation)
    # A few rows understate the spread.
    limit = (MARGIN + 2 / len(usual)) * np.quantile(np.where(usual < np.inf, usual, 0), QUANTILE)
    return state | {"whitening": (whitening / max(limit, 1e-3)).astype(np.float32)}


def distances(state: dict[str, np.ndarray], thumbnails: Rows) -> np.ndarray:
    """An image above 1 is unfamiliar. A blank one has no layout, and is infinitely far."""
    found = []
    for at in range(0, len(thumbnails), AT_ONCE):
        x = _layouts(thumbnails[at : at + AT_ONCE])
        apart = np.linalg.norm((x - state["mean"]) @ state["whitening"], axis=1)
        found.append(np.where(x.any(1), apart, np.inf))
    return np.concatenate(found)
