"""Refusing folders as classes where something says that they are something else."""

import re
from pathlib import Path

from pneumojax.core.errors import InputError
from pneumojax.data import classes
from pneumojax.data.annotations import Listing, split_name, tidy
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import columns, split_lists, tables

MEND = "List the images in a manifest.csv, with `path`, `label` and any `patient` and `split`."
NO_CLASS = re.compile(
    rf"(images?|imgs?|files?|data|scans?|batch|part|chunk|shard|disk|fold|study|series|site|sub"
    rf"|hospital|{columns.PERSON})[ _.-]?(id)?[ _.-]?\d+|[\d.]{{12,}}|\d{{5,}}|.*masks?|images?"
    r"|(p|id)[ _.-]?\d{2,}|[a-z]{1,3}[ _.-]?0\d{2,}"
)
LABEL_NAME = r"(?i)label|class|target|finding|diagnos"
MOST_TABLES = 20


def check(root: Path, listed: Listing, others: list[Path], config: DataConfig) -> None:
    found = [file for file in others if tables.is_table(file)]
    found = [file for file in found if not columns.is_ignored(file.name, config)]
    for path in sorted(found, key=lambda file: len(file.parts))[:MOST_TABLES]:
        if why := _objection(path, listed, config):
            raise InputError(
                f"{path} lists the images of {root}, and {why}, so the folders alone would "
                f"misread them. {MEND} If the table does not matter, add --set "
                f"{columns.ignoring(path.name)}."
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
    words = re.split(r"[\W_]+|(?<=[a-z])(?=image|img|scan|file|dicom|xray|\d)", name)
    result = re.search(r"-test|test[ _-]?(pos|neg)", name)  # Of a test for the disease.
    return any(map(split_name, words)) and not result


def _objection(path: Path, listed: Listing, config: DataConfig) -> str:
    """What a table says of the images that their folders do not."""
    try:
        table = tables.read_table(path, lambda name: not re.search(r"\d|\.\w{3,4}$", name))
    except InputError:  # It is some other text.
        return ""
    cells = [(name, table.iloc[:, at].tolist()) for at, name in enumerate(table.columns)]
    if "predicted" in table.columns:  # Our own output.
        return ""
    rows = split_lists.rows_named(cells, listed)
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
    return "" if confirmed or len(cells) == 1 else "does not have their folders as its labels"
