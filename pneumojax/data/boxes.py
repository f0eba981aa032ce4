"""Boxes around findings. A reader gives a row's as text, `x y width height` apart by semicolons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pneumojax.core.errors import InputError

FILE = "boxes.csv"
COLUMNS = ("x", "y", "width", "height")
UNITS = "Give x, y, width and height in the pixels of the image's file."
MOST_OVERSHOOT = 0.1  # Of an image's side. More shows that a box was drawn on a larger picture.


def as_fractions(
    texts: Sequence[str], shapes: np.ndarray, ids: np.ndarray, frame: int | None = None
) -> np.ndarray:
    """For each row, `[boxes, 4]`: left, top, right and bottom, from 0 to 1.

    Args:
        shapes: Each image's height and width.
        frame: The side of the images as their publisher drew on them. It applies if a box reaches
            past its image, which shows that the images were made smaller since.
    """
    found = np.empty(len(texts), object)
    found.fill(np.empty((0, 4)))
    drawn = {
        row: np.array([box.split() for box in text.split(";")], float).reshape(-1, 2, 2).cumsum(1)
        for row, text in enumerate(texts)
        if text
    }
    sides = shapes[:, ::-1]
    if frame and any((corners > sides[row] + 1).any() for row, corners in drawn.items()):
        sides = np.full_like(sides, frame)
    if drawn and all((np.diff(corners, axis=1) < 1.001).all() for corners in drawn.values()):
        raise InputError(f"No box is larger than a pixel, as if they were fractions. {UNITS}")
    for row, corners in drawn.items():
        inside = (corners / sides[row]).clip(0, 1)
        overshoot = abs(corners / sides[row] - inside).max()
        if overshoot > MOST_OVERSHOOT or (np.diff(inside, axis=1) <= 0).any():
            raise InputError(
                f"A box of {ids[row]} reaches outside its {sides[row][0]} × {sides[row][1]} "
                f"pixels. {UNITS}"
            )
        found[row] = inside.reshape(-1, 4)
    return found


def counts(boxes: np.ndarray) -> np.ndarray:
    return np.array([len(own) for own in boxes], int)


def as_table(paths: Sequence[str], boxes: np.ndarray, shapes: np.ndarray) -> pd.DataFrame:
    """A row for each box, in its image's pixels."""
    corners = np.concatenate(boxes.tolist()) * np.tile(shapes[:, ::-1], 2).repeat(counts(boxes), 0)
    corners[:, 2:] -= corners[:, :2]
    columns = dict(zip(COLUMNS, corners.T.round(2), strict=True))
    return pd.DataFrame({"path": np.repeat(paths, counts(boxes)), **columns})
