"""Lining up pairs of square maps by an affine motion, with Lucas and Kanade's method.

A motion is a 3 × 3 matrix that takes a place (row, column, 1) of the first map to the second.
Places run from -1 to 1 across a map, so one motion serves every resolution.
"""

import functools

import numpy as np

ZOOM = 2  # Maps are enlarged first, since linear interpolation would blur their finest detail.


def motion(degrees: float = 0, zoom: float = 1, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    cos, sin = zoom * np.cos(np.deg2rad(degrees)), zoom * np.sin(np.deg2rad(degrees))
    return np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]], [0, 0, 1]], np.float32)


@functools.cache
def disc(side: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The pixels within a radius of the centre: their flat positions, and their places `[3, n]`.

    Corners are left out because a turned picture has lost them.
    """
    places = (2 * np.indices((side, side), np.float32).reshape(2, -1) + 1) / side - 1
    inside = np.flatnonzero(np.hypot(*places) <= radius)
    return inside, np.vstack([places[:, inside], np.ones(len(inside), np.float32)])


@functools.cache
def _enlarger(side: int) -> np.ndarray:
    """Lanczos's kernel as a matrix, with a rim of zeros for places that fall outside."""
    apart = (np.arange(ZOOM * side)[:, None] + 0.5) / ZOOM - 0.5 - np.arange(side)
    weights = np.sinc(apart) * np.sinc(apart / 3) * (np.abs(apart) < 3)
    return np.pad(weights / weights.sum(1, keepdims=True), ((1, 2), (0, 0))).astype(np.float32)


def enlarged(maps: np.ndarray) -> np.ndarray:
    matrix = _enlarger(maps.shape[1])
    return matrix @ maps @ matrix.T


def sample(large: np.ndarray, motions: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each `enlarged` map at its own moved places, `[maps, places]`, and zero outside it.

    `ndimage.map_coordinates` takes one map at a time, and several times as long.
    """
    width = large.shape[1]
    half = np.float32((width - 3) / 2)
    at = ((half * motions[:, :2]) @ places + (half + 0.5)).clip(0, width - 2)
    corner = np.floor(at)
    down, across = (at - corner).swapaxes(0, 1)
    index = (corner[:, 0] * width + corner[:, 1]).astype(np.intp)
    index = index + width**2 * np.arange(len(large))[:, None]
    a, b, c, d = (large.ravel()[offset:].take(index) for offset in (0, 1, width, width + 1))
    upper = a + across * (b - a)
    return upper + down * (c + across * (d - c) - upper)


def sampler(side: int, motions: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The matrix that takes a flat map to its samples under all the motions, side by side."""
    pixels = enlarged(np.eye(side**2, dtype=np.float32).reshape(-1, side, side))
    return np.hstack([sample(pixels, one[None], places) for one in motions])


def effects(maps: np.ndarray, radius: float) -> np.ndarray:
    """How the pixels of `disc` change with each of a motion's six numbers, `[maps, 6, pixels]`."""
    count, side = maps.shape[:2]
    inside, places = disc(side, radius)
    slopes = np.stack(np.gradient(maps, 2 / side, axis=(1, 2)), 1).reshape(count, 2, 1, side**2)
    return (slopes.take(inside, 3) * places).reshape(count, 6, len(inside))


def aligned(
    first: np.ndarray, second: np.ndarray, motions: np.ndarray, steps: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Better motions for pairs of maps `[n, side, side]`, and each pair's correlation by them."""
    count, side = first.shape[:2]
    inside, places = disc(side, radius)
    target, changes = first.reshape(count, side**2).take(inside, 1), effects(first, radius)
    inverse = np.linalg.inv(changes @ changes.mT + 10 * np.eye(6, dtype=np.float32))
    large = enlarged(second)
    moved = sample(large, motions, places)
    for _ in range(steps):
        errors = (target - moved) * (moved != 0)  # What one picture lacks says nothing.
        step = (inverse @ (changes @ errors[..., None])).reshape(count, 2, 3)
        motions = motions + motions[:, :, :2] @ step
        moved = sample(large, motions, places)
    ab, aa, bb = (np.vecdot(*two) for two in ((target, moved), (target, target), (moved, moved)))
    return motions, ab / np.sqrt(aa * bb + 1)
