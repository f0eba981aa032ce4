"""Refusing folders as classes where something says that they are something else."""

import collections
import re
from pathlib import Path, PurePosixPath

from pneumojax.core.errors import InputError
from pneumojax.data import classes
from pneumojax.data.annotations import Listing, split_name, tidy
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import columns, tables

MEND = "List the images in a manifest.csv, with `path`, `label` and any `patient` and `split`."
NO_CLASS = re.compile(
    rf"(images?|imgs?|files?|data|scans?|batch|part|chunk|shard|disk|fold|study|series|site|sub"
    rf"|hospital|{columns.PERSON})[ _.-]?(id)?[ _.-]?\d+|[\d.]{{12,}}|\d{{5,}}|masks?|images?"
)
LABEL_NAME = r"(?i)label|class|target|finding|diagnos"
MOST_TABLES = 20


def check(root: Path, listed: Listing, others: list[Path], config: DataConfig) -> None:
    found = [file for file in others if file.suffix.lower() in tables.SUFFIXES]
    for path in sorted(found, key=lambda file: len(file.parts))[:MOST_TABLES]:
        if why := _objection(path, listed, config):
            raise InputError(
                f"{path} lists the images of {root}, and {why}, so the folders alone would "
                f"misread them. {MEND} If the table does not matter, move it away."
            )
    names = sorted({tidy(label) for label in listed.annotations["labels"]})
    plain = [name for name in names if classes.is_telling(name)]
    odd = [name for name in names if NO_CLASS.fullmatch(name) or _names_a_split(name)]
    if odd and (len(odd) > 1 or not plain or not odd[0].isdecimal()):
        raise InputError(
            f"The folders {', '.join(odd[:3])}{', …' * (len(odd) > 3)} of {root} stand where "
            f"classes should, and their names say that they are none. {MEND}"
        )


def _names_a_split(name: str) -> bool:
    return any(split_name(word) for word in re.split(r"[\W_]+", name)) and "-test" not in name


def _objection(path: Path, listed: Listing, config: DataConfig) -> str:
    """What a table says of the images that their folders do not."""
    try:
        table = tables.read_table(path, lambda name: not re.search(r"\d|\.\w{3,4}$", name))
    except InputError:  # It is some other text.
        return ""
    cells = [(name, table.iloc[:, at].tolist()) for at, name in enumerate(table.columns)]
    if "predicted" in table.columns:  # Our own output.
        return ""
    rows = _rows_named(cells, listed)
    if not rows:
        return ""
    cells = [(name, [values[at] for at in rows]) for name, values in cells]
    given = {c: [listed.annotations[c][row] for row in rows.values()] for c in ("labels", "splits")}

    def agrees(values: list[str], column: str) -> bool:
        pairs = set(zip(map(tidy, values), given[column], strict=True))
        return any(given[column]) and len(pairs) == len(set(given[column]))

    names = set(listed.annotations["labels"])
    confirmed = any(classes.is_telling(tidy(name)) for name in names) or any(
        agrees(values, "labels") and len(set(values)) == len(names) for _, values in cells
    )
    for name, values in cells:
        if columns.is_ignored(name, config):
            continue
        repeats = len(set(values)) < len(set(zip(values, rows.values(), strict=True)))
        if columns.is_split(name, values) and not agrees(values, "splits"):
            return f"gives their split under {name!r}"
        # Labels may be finer or coarser than the folders, but cannot cut across them.
        pairs = len(set(zip(map(tidy, values), given["labels"], strict=True)))
        across = pairs > max(len(set(map(tidy, values))), len(set(given["labels"])))
        disagrees = not (confirmed or agrees(values, "labels"))
        if re.search(LABEL_NAME, name) and (
            disagrees or (across and columns.holds("labels", name))
        ):
            return f"gives their labels under {name!r}"
        if repeats and (
            columns.names_people(name, values) or columns.groups_people(name, values, given)
        ):
            return f"seems to give their patients under {name!r}"
    return "" if confirmed else "does not have their folders as its labels"


def _rows_named(cells: list[columns.Column], listed: Listing) -> dict[int, int]:
    """The image of each line of a table, by the column that names most of them, if half do."""
    by_name = collections.defaultdict(list)
    for row, name in enumerate(listed.annotations["ids"]):
        path = PurePosixPath(name.lower())
        # A bare number could be any column's value.
        for key in {path.name, *([] if path.stem.isdecimal() else [path.stem])}:
            by_name[key].append((f"/{path}", row))

    def image(cell: str) -> int | None:
        path = "/" + cell.lower().replace("\\", "/").lstrip("./")
        found = by_name.get(path.rpartition("/")[2], [(path, None)])
        exact = (row for own, row in found[:100] if own.endswith(path) or path.endswith(own))
        return next(exact, found[0][1])

    best: dict[int, int] = {}
    for _, values in cells:
        rows = {at: own for at, cell in enumerate(values) if (own := image(cell)) is not None}
        best = max(best, rows, key=lambda found: len(set(found.values())))
    lines = len(cells[0][1])
    return best if 2 * len(set(best.values())) >= min(lines / 2, len(listed.files)) else {}
