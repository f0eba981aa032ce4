"""How well a heat map finds boxes. Both lie on a square grid that is stretched over the image."""

import numpy as np

SIDE = 128
SCORES = {"hit": "Hottest point inside a box", "overlap": "Overlap"}
_CENTERS = (np.arange(SIDE) + 0.5) / SIDE


def covered(boxes: np.ndarray) -> np.ndarray:
    """The grid's cells that any of `boxes [n, 4]` touches: left, top, right, bottom from 0 to 1."""
    found = np.zeros((SIDE, SIDE), bool)
    starts, ends = np.floor(boxes[:, :2] * SIDE + 1e-6), np.ceil(boxes[:, 2:] * SIDE - 1e-6)
    for left, top, right, bottom in np.c_[starts, ends].astype(int):
        found[top:bottom, left:right] = True
    return found


def center() -> np.ndarray:
    """A bell at the image's centre, which is above half its peak on a quarter of the image."""
    squares = np.add.outer((_CENTERS - 0.5) ** 2, (_CENTERS - 0.5) ** 2)
    return 0.5 ** (4 * np.pi * squares)


def scores(
    heat: np.ndarray, inside: np.ndarray, point: tuple[int, ...] | None = None
) -> tuple[float, float]:
    """Whether the hottest point is `inside`, and the intersection over the union of the cells
    `inside` and those above half the peak. An empty map finds nothing.

    Args:
        point: The hottest cell, if that is known. Otherwise all the hottest count equally.
    """
    if (peak := heat.max()) <= 0:
        return 0, 0
    hot = heat > peak / 2
    return float(inside[point or heat == peak].mean()), float(
        (hot & inside).sum() / (hot | inside).sum()
    )
