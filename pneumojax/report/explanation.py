"""The page of `explain`."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from pneumojax.metrics.localisation import SCORES
from pneumojax.report import html

MOST_ROWS = 40
METHODS = {"cam": "CAM", "gradcam": "Grad-CAM", "gradcam++": "Grad-CAM++"}


def _small(picture: Image.Image, side: int) -> str:
    picture.thumbnail((side, side))
    picture.save(content := io.BytesIO(), "jpeg", quality=88)
    return html.embed(content.getvalue(), "jpeg")


def write(
    folder: Path,
    about: Mapping[str, Any],
    table: pd.DataFrame,
    averages: Mapping[str, str],
    neighbors: pd.DataFrame | None,
    pictures: Mapping[str, np.ndarray],
) -> None:
    """Show the first rows of `table`, whose pictures are in `folder`.

    Args:
        averages: The file of each class's mean map.
        pictures: Of those `neighbors` that have one, by their `image`.
    """

    def stored(name: str) -> str:
        with Image.open(folder / name) as picture:
            return _small(picture, 800 if name.startswith("inner") else 480)

    rows = table.head(MOST_ROWS).to_dict("records")
    for number, row in enumerate(rows):
        row["pictures"] = {kind: stored(row[kind]) for kind in ("overlay", "inner") if kind in row}
        own = pd.DataFrame() if neighbors is None else neighbors[neighbors["row"] == number]
        row["neighbors"] = own.to_dict("records")
    html.write(
        folder / "report.html",
        "explanation",
        about=about,
        method=METHODS[about["method"]],
        rows=rows,
        scores=SCORES,
        total=len(table),
        averages=[
            (name, (table["explained"] == name).sum(), stored(file))
            for name, file in averages.items()
        ],
        graph=neighbors is not None,
        unseen=neighbors is not None and not set(neighbors["image"]) <= set(pictures),
        pictures={name: _small(Image.fromarray(image), 128) for name, image in pictures.items()},
    )
