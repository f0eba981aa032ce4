"""The files that a table's cells name, also where they leave out a folder or the suffix."""

import collections
import functools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath

from pneumojax.core.errors import InputError
from pneumojax.data.imaging import decoding, volumes
from pneumojax.data.readers import walking

ENDING = re.compile(rf"({'|'.join(map(re.escape, decoding.SUFFIXES))}|\.nii(\.gz)?)$")


class Tree:
    """The files below a table's folder. They are listed once, and only if a cell needs it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_depth: dict[int, dict[str, list[str]]] = {}

    @functools.cached_property
    def files(self) -> Collection[str]:
        return dict.fromkeys(walking.walk(self.root))

    def fitting(self, cell: str) -> list[str]:
        """The files whose path ends in the cell, with or without their suffix, in any case."""
        if (depth := cell.count("/") + 1) not in self._by_depth:
            index = self._by_depth[depth] = collections.defaultdict(list)
            for file in self.files:
                end = "/".join(file.lower().rsplit("/", depth)[-depth:])
                for key in {end, ENDING.sub("", end)}:
                    index[key].append(file)
        return self._by_depth[depth].get(cell.lower(), [])

    def located(self, cells: Sequence[str], table: str) -> list[str]:
        """Each cell's path. One that no file fits stays as it is, for decoding to report."""

        def path(cell: str) -> str:
            numbered = cell.isdecimal() and (self.root / cell).is_dir()
            if numbered and len(own := self.fitting(cell)) == 1:
                return own[0]  # The image 1.png, and not the class folder 1.
            if self.holds(cell) or PurePath(cell).is_absolute() or cell.startswith("../"):
                return cell
            if (part := volumes.SLICE.fullmatch(cell)) and not self.fitting(cell):
                return f"{path(part[1])}#{part[2]}"
            found = self.fitting(cell.removeprefix("./"))
            if len(found) > 1:
                raise InputError(
                    f"{cell} in {table} could be {found[0]} or {found[1]}. Write its whole path."
                )
            return found[0] if found else cell

        return list(map(functools.cache(path), cells))

    def holds(self, cell: str) -> bool:
        if cell in vars(self).get("files", ()):
            return True
        return os.path.exists(f"{self.root}/{cell}")  # noqa: PTH110 (A Path takes twice as long.)
