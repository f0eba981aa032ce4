"""Lists such as `train.txt` and `test.csv` beside class folders, and what a table names."""

import collections
import itertools
import re
from pathlib import Path, PurePosixPath

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import Listing, split_name
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import columns, tables


def applied(root: Path, listed: Listing, others: list[Path], config: DataConfig) -> Listing:
    """The rows with the split that the lists give, if the folders give none."""
    if any(listed.annotations["splits"]):
        return listed
    sides, used = collections.defaultdict[int, set[str]](set), []
    for path in others:
        words = re.split(r"[\W\d_]+|(?<=[a-z])(?=[A-Z]|list|set|file|image|val)", path.stem)
        named = {split_name(w) for w in words if re.fullmatch(columns.SIDE, w.lower())}
        wanted = tables.is_table(path) and not columns.is_ignored(path.name, config)
        if named and wanted and (rows := rows_named(_cells(path), listed, numbers=True)):
            used.append(path.name)
            for row in rows.values():
                sides[row] |= {"train"} if named == {"train", "validation"} else named
    found = ["/".join(sorted(sides[row])) for row in range(len(listed.files))]
    if not used or (len(used) == 1 and all(found)):
        return listed
    if unclear := [row for row, side in enumerate(found) if not split_name(side)]:
        raise InputError(
            f"A split seems to be given by {', '.join(used)} in {root}, but {len(unclear)} images, "
            f"such as {listed.annotations['ids'][unclear[0]]}, are not in just one list called "
            f"train, val or test. Mend the lists, or add --set data.ignore={','.join(used)}."
        )
    note = f"The split is taken from {', '.join(used)}."
    annotations = listed.annotations | {"splits": found}
    return listed._replace(annotations=annotations, notes=(*listed.notes, note))


def _cells(path: Path) -> list[columns.Column]:
    """A list may have no header, and spaces between its cells or within them."""
    try:
        if path.suffix.lower() == ".txt" and path.stat().st_size <= tables.MAX_BYTES:
            lines = [line.strip() for line in tables.text_of(path).splitlines() if line.strip()]
            rows = [[line, line.rpartition(" ")[0], *re.split(r"[\s,;]+", line)] for line in lines]
        else:
            table = tables.read_table(path, bool)  # From its first widest row, below any title.
            rows = [] if "predicted" in table else [list(table), *table.to_numpy().tolist()]
    except InputError:  # It is some other text.
        return []
    return [("", list(cells)) for cells in itertools.zip_longest(*rows, fillvalue="")]


def rows_named(
    cells: list[columns.Column], listed: Listing, numbers: bool = False
) -> dict[int, int]:
    """The image of each line of a table, by the column that names most of them, if half do.

    Args:
        numbers: Whether a padded number may name an image. Another could be any column's value.
    """
    by_name = collections.defaultdict(list)
    for row, name in enumerate(listed.annotations["ids"]):
        path = PurePosixPath(name.lower())
        bare = path.stem.isdecimal() and not (numbers and len(path.stem) > 3)
        for key in {path.name, *([] if bare else [path.stem])}:
            by_name[key].append((f"/{path.with_name(key)}", row))

    def image(cell: str) -> int | None:
        path = "/" + cell.lower().replace("\\", "/").lstrip("./")
        found = by_name.get(path.rpartition("/")[2], [(path, None)])
        exact = (row for own, row in found[:100] if own.endswith(path) or path.endswith(own))
        return next(exact, found[0][1])

    best: dict[int, int] = {}
    for _, values in cells:
        rows = {at: own for at, cell in enumerate(values) if (own := image(cell)) is not None}
        best = max(best, rows, key=lambda found: len(set(found.values())))
    lines = len(cells[0][1]) if cells else 0
    return best if 2 * len(set(best.values())) >= min(lines / 2, len(listed.files)) else {}
