"""Tables that list images with their labels, splits, sites and patients."""

import re
from pathlib import Path

import pandas as pd

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import Listing, tidy
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.imaging import decoding
from pneumojax.data.readers import arrays, chexpert, columns, tables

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


def read_manifest(path: Path, config: DataConfig, use: Use, strict: bool) -> Listing:
    """Every cell is text. Ids are the paths as written, with forward slashes.

    Args:
        strict: Whether each column that `config.columns` names must be there.
    """
    chosen = columns.chosen_names(config).values()
    table = tables.read_table(
        path, lambda n: tidy(n) in chosen or any(columns.holds(c, n) for c in columns.NAMES)
    )
    return _listed(table, path, config, use, strict)


def read_frame(frame: pd.DataFrame, config: DataConfig, use: Use, strict: bool) -> Listing:
    """The same for a DataFrame, whose paths are relative to the working folder."""
    cells = [[arrays.as_text(value).strip() for value in row] for row in frame.to_numpy(object)]
    table = pd.DataFrame(cells, range(1, len(frame) + 1), list(map(str, frame.columns)), object)
    return _listed(table, Path("the DataFrame"), config, use, strict)


def _listed(table: pd.DataFrame, path: Path, config: DataConfig, use: Use, strict: bool) -> Listing:
    at = columns.positions(list(table.columns), config, path.name, strict)
    if "ids" not in at:
        raise InputError(
            f"{path} needs a header row with a `path` column. Its header reads "
            f"{', '.join(table.columns)[:200]!r}. Name a column with --set data.columns=path=NAME."
        )
    _check_rows(table, at["ids"], path)
    repeated = table.duplicated()
    table = table[~repeated]
    cells = [(name, table.iloc[:, number].tolist()) for number, name in enumerate(table.columns)]
    # CheXpert's patients are in its paths, and its other columns are known.
    wanted = Use.PREDICT if chexpert.is_chexpert(table) else use
    annotations, notes = columns.annotate(cells, at, config, path.name, wanted)
    if repeated.any():
        notes.append(
            f"Counted once {repeated.sum()} rows that repeat an earlier row of {path.name}."
        )
    annotations["ids"] = [cell.replace("\\", "/") for cell in annotations["ids"]]
    listing = Listing([path.parent / name for name in annotations["ids"]], annotations, (*notes,))
    if chexpert.is_chexpert(table):
        labelled = use is not Use.PREDICT and "labels" not in at
        return chexpert.read(path, table, listing, config, labelled)
    return listing


def _check_rows(table: pd.DataFrame, paths: int, path: Path) -> None:
    if table.empty:
        raise InputError(f"{path} lists no images.")
    for line, row in zip(table.index, table.to_numpy().tolist(), strict=True):
        if SWALLOWED_ROW.search("\t".join(row)) and any(map(SWALLOWED_ROW.search, row)):
            raise InputError(f"A quote in {path}, before line {line}, is not closed on its row.")
        if not row[paths]:
            raise InputError(f"Line {line} of {path} has no path. Give it one, or remove it.")
