"""Tables with a row for each box."""

import collections
import math
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from pneumojax.core.errors import InputError
from pneumojax.data import boxes
from pneumojax.data.annotations import BLANKS, bare, tidy
from pneumojax.data.readers import columns, tables
from pneumojax.data.readers.locating import Tree

NAMES = ("(bbox)?x(min|1)?|left", "y(min|1)?|top", "w|width", "h|height")


def by_image(table: pd.DataFrame, images: Iterable[str], path: Path) -> dict[str, str]:
    """The boxes of each image that has any, as `boxes.as_fractions` takes them."""
    at = [[n for n in table.columns if re.fullmatch(form, bare(n))] for form in NAMES]
    if any(len(fitting) != 1 for fitting in at):
        raise InputError(
            f"{path} needs one column each for {', '.join(boxes.COLUMNS)}.{_mend(path)}"
        )
    found = collections.defaultdict[str, dict[str, None]](dict)
    rows = table[[fitting[0] for fitting in at]].to_numpy().tolist()
    for line, image, cells in zip(table.index, images, rows, strict=True):
        if all(cell.lower() in BLANKS for cell in cells):
            continue
        try:
            numbers = [float(tidy(cell).replace(",", ".")) for cell in cells]
        except ValueError:
            numbers = [math.nan]
        if not (all(map(math.isfinite, numbers)) and min(numbers[2:]) > 0):
            raise InputError(
                f"Line {line} of {path} has the box {', '.join(cells)!r}. It takes four numbers, "
                "with a width and a height above 0."
            )
        found[image][" ".join(map(str, numbers))] = None
    return {image: ";".join(own) for image, own in found.items()}


def _mend(path: Path) -> str:
    return f" To pass it over, add --set {columns.ignoring(path.name)}."


def read(path: Path, ids: list[str], tree: Tree) -> tuple[list[str], list[str]]:
    """The boxes of each of a manifest's rows, and notes."""

    def known(cell: str) -> bool:
        return columns.holds("ids", cell) or bool(re.fullmatch("|".join(NAMES), bare(cell)))

    table = tables.read_table(path, known)
    if not (named := [name for name in table.columns if columns.holds("ids", name)]):
        raise InputError(
            f"{path} needs a `path` column that names the image of each box.{_mend(path)}"
        )
    cells = [cell.replace("\\", "/") for cell in tables.column(table, bare(named[0]))]
    found = by_image(table, map(posixpath.normpath, tree.located(cells, path.name)), path)
    own = [found.get(posixpath.normpath(name), "") for name in ids]
    others = len(found.keys() - set(map(posixpath.normpath, ids)))
    return own, [f"{path.name} has boxes for {others} images that are not listed."] * bool(others)
