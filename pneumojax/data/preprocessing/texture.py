"""Three of Haralick's texture features: variance, sum average and sum variance."""

import numpy as np

from pneumojax.data.dataset import Rows

# To the next pixel at 0°, 45°, 90° and 135°.
STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))


def haralick(images: Rows) -> np.ndarray:
    """`[rows, 3]`: each feature's mean over four directions, with grey levels from 0 to 1.

    They are moments of the symmetric co-occurrence matrix, so they come from the pairs of pixels
    directly, and the matrix is never formed. Sum variance is taken about the sum average.
    """
    parts = []
    for start in range(0, len(images), 32):
        x = images[start : start + 32] / 255
        parts.append(np.mean([_moments(x, *step) for step in STEPS], 0))
    return np.concatenate(parts).astype(np.float32)


def _moments(x: np.ndarray, down: int, right: int) -> np.ndarray:
    height, width = x.shape[1:]
    here = x[:, : height - down, max(0, -right) : width - max(0, right)]
    there = x[:, down:, max(0, right) : width - max(0, -right)]
    total = here + there
    sum_variance = total.var((1, 2))
    variance = (sum_variance + ((here - there) ** 2).mean((1, 2))) / 4
    return np.stack([variance, total.mean((1, 2)), sum_variance], 1)
