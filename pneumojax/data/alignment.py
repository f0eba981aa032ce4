"""Lining up pairs of images that were cropped differently, by a shift and a stretch of each axis.

This is Lucas and Kanade's method, from a coarse band of detail to a fine one.
"""

import numpy as np
from scipy import ndimage

# The most that an edge may move, as a share of the image's side.
REACH = 0.25


def band(images: np.ndarray, sigma: float) -> np.ndarray:
    """The detail from `sigma` pixels to three times that, at unit strength."""
    eye = np.eye(images.shape[1], dtype=np.float32)
    fine, coarse = (
        ndimage.gaussian_filter1d(eye, s, 0, mode="nearest") for s in (sigma, 3 * sigma)
    )
    detail = fine @ images @ fine.T - coarse @ images @ coarse.T
    return detail / (detail.std((1, 2), keepdims=True) + 1e-3)


def moved(images: np.ndarray, motions: np.ndarray, cubic: bool = False) -> np.ndarray:
    """Resample `[n, side, side]` by `motions [n, axis, (shift, stretch)]`, in shares of the side.

    The axes move apart, so two matrix products do it. `map_coordinates` is far slower.
    """
    side = images.shape[1]
    at, ramp = np.arange(side, dtype=np.float32), np.linspace(-1, 1, side, dtype=np.float32)
    places = (at + side * (motions[..., :1] + motions[..., 1:] * ramp)).clip(0, side - 1)
    far = np.abs(places[..., None] - at)
    weights = np.maximum(1 - far, 0)
    if cubic:  # Keys's kernel, which keeps the finest detail.
        weights = np.where(
            far < 1, 1 + far**2 * (1.5 * far - 2.5), (1 - far) * np.maximum(2 - far, 0) ** 2 / 2
        )
        weights /= weights.sum(-1, keepdims=True)
    return weights[:, 0] @ images @ weights[:, 1].mT


def refined(a: np.ndarray, b: np.ndarray, motions: np.ndarray, steps: int) -> np.ndarray:
    """The motions of `b` that bring it nearer to `a`."""
    count, side = len(a), a.shape[1]
    edge = side // 16  # What lies at the edge of one crop is often missing from the other.
    ramp = np.linspace(-1, 1, side, dtype=np.float32)[edge:-edge]
    inner = np.s_[:, edge:-edge, edge:-edge]
    down, across = (slope[inner] for slope in np.gradient(a, axis=(1, 2)))
    effects = np.stack([down, down * ramp[:, None], across, across * ramp], 1)
    effects = effects.reshape(count, 4, len(ramp) ** 2)
    inverse = np.linalg.inv(effects @ effects.mT + np.eye(4, dtype=np.float32))
    for _ in range(steps):
        errors = (a - (moved(b, motions) if motions.any() else b))[inner]
        step = inverse @ (effects @ errors.reshape(count, len(ramp) ** 2, 1))
        motions = (motions + step.reshape(count, 2, 2) / side).clip(-REACH, REACH)
    return motions
