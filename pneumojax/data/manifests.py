"""Tables that list images with their labels, splits, sites and patients."""

import re
from pathlib import Path

import pandas as pd

from pneumojax.core.errors import InputError, unknown
from pneumojax.data import chexpert, decoding, tables
from pneumojax.data.annotations import NAMES, Listing, find_column, holds, tidy
from pneumojax.data.config import DataConfig

COLUMNS = {"path": "ids", **{column.removesuffix("s"): column for column in list(NAMES)[1:]}}
SWALLOWED_ROW = re.compile(
    f"[\r\n].*({'|'.join(map(re.escape, decoding.SUFFIXES))})", re.IGNORECASE
)


def find_manifest(path: Path) -> Path | None:
    """The manifest that a path names: itself, or the one in its folder."""
    if not path.is_dir():
        return path if _is_table(path) and path.exists() else None
    found = sorted(p for p in path.iterdir() if p.stem.lower() == "manifest" and _is_table(p))
    if len(found) > 1:
        raise InputError(f"{path} holds {found[0].name} and {found[1].name}. Name the one to use.")
    return found[0] if found else None


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in tables.SUFFIXES


def read_manifest(path: Path, config: DataConfig, strict: bool, labelled: bool = True) -> Listing:
    """Every cell is text. Ids are the paths as written, with forward slashes.

    Args:
        strict: Whether each column that `config.columns` names must be there.
        labelled: Whether the labels will be used.
    """
    chosen = _chosen_columns(config.columns)
    table = tables.read_table(
        path, lambda name: tidy(name) in chosen.values() or any(holds(c, name) for c in NAMES)
    )
    at = _positions(list(table.columns), chosen, path, strict)
    if "ids" not in at:
        raise InputError(
            f"{path} needs a header row with a `path` column. Its header reads "
            f"{', '.join(table.columns)[:200]!r}. Name a column with --set data.columns=path=NAME."
        )
    _check_rows(table, at["ids"], path)
    notes: tuple[str, ...] = ()
    if (repeated := table.duplicated()).any():
        table = table[~repeated]
        notes = (f"Counted once {repeated.sum()} rows that repeat an earlier row of {path.name}.",)
    annotations = {column: table.iloc[:, number].tolist() for column, number in at.items()}
    annotations["ids"] = [cell.replace("\\", "/") for cell in annotations["ids"]]
    listing = Listing([path.parent / name for name in annotations["ids"]], annotations, notes)
    if chexpert.is_chexpert(table):
        return chexpert.read(path, table, listing, config, labelled and "labels" not in at)
    return listing


def _chosen_columns(entries: tuple[str, ...]) -> dict[str, str]:
    """The user's name for each of our columns."""
    chosen = {}
    for entry in entries:
        ours, equals, theirs = map(tidy, entry.partition("="))
        if not (equals and theirs):
            raise InputError(
                f"Write data.columns as OURS=YOURS, like label=Diagnosis; got {entry!r}."
            )
        if ours not in COLUMNS:
            raise unknown("column in data.columns:", ours, COLUMNS)
        chosen[COLUMNS[ours]] = theirs
    return chosen


def _positions(
    header: list[str], chosen: dict[str, str], path: Path, strict: bool
) -> dict[str, int]:
    names = [tidy(name) for name in header]
    found = {}
    for column, name in chosen.items():
        if names.count(name) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Keep one.")
        if name in names:
            found[column] = names.index(name)
        elif strict:
            raise unknown(f"column of {path.name}:", name, names)
    free = ["" if at in found.values() else name for at, name in enumerate(header)]
    for column in NAMES:
        if column not in found and (at := find_column(column, free, path)) is not None:
            found[column] = at
    return found


def _check_rows(table: pd.DataFrame, paths: int, path: Path) -> None:
    if table.empty:
        raise InputError(f"{path} lists no images.")
    for line, row in zip(table.index, table.to_numpy().tolist(), strict=True):
        if SWALLOWED_ROW.search("\t".join(row)) and any(map(SWALLOWED_ROW.search, row)):
            raise InputError(f"A quote in {path}, before line {line}, is not closed on its row.")
        if not row[paths]:
            raise InputError(f"Line {line} of {path} has no path. Give it one, or remove it.")
