"""PyTorch's two bicubic interpolations, by which a transformer's positions fit any image size."""

import numpy as np


def bicubic(old: int, new: int, antialias: bool) -> np.ndarray:
    """The matrix `[new, old]` that resamples one axis, with corners not aligned."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    if antialias:  # The kernel widens as the axis shrinks, and loses what falls outside.
        weights = _keys((centres - np.arange(old)) / max(1, old / new), -0.5)
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    taps = np.arange(-2, old + 2)
    edges_repeated = np.eye(old)[taps.clip(0, old - 1)]
    return (_keys(centres - taps, -0.75) @ edges_repeated).astype(np.float32)


def _keys(offsets: np.ndarray, a: float) -> np.ndarray:
    """The cubic convolution kernel of Keys (1981)."""
    x = np.abs(offsets)
    near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.select([x <= 1, x < 2], [near, far])
