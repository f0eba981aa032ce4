"""CheXpert's table (Irvin et al., 2019): a column for each finding, with 1, 0, -1 or a blank."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pneumojax.core.errors import InputError, unknown
from pneumojax.data.annotations import Listing, tidy
from pneumojax.data.config import DataConfig

VIEW = "frontal/lateral"
NOT_FINDINGS = {"path", "sex", "age", VIEW, "ap/pa"}


def is_chexpert(table: pd.DataFrame) -> bool:
    return VIEW in map(tidy, table.columns)


def read(
    path: Path, table: pd.DataFrame, listed: Listing, config: DataConfig, labelled: bool
) -> Listing:
    """The chosen views, with the patient from each path and, if `labelled`, one finding."""
    columns = {tidy(name): table.iloc[:, at] for at, name in enumerate(table.columns)}
    ids, annotations, notes = listed.annotations["ids"], dict(listed.annotations), [*listed.notes]
    annotations.setdefault("patients", [_patient(name) for name in ids])
    keep = np.ones(len(ids), bool)
    if config.views == "frontal":
        keep = _cells(columns[VIEW], ("frontal", "lateral"), path) == "frontal"
        notes += [f"Left out {(~keep).sum()} lateral views (data.views)."] * (not keep.all())
    if labelled:
        finding = tidy(config.finding)
        if finding not in (findings := [name for name in columns if name not in NOT_FINDINGS]):
            raise unknown("data.finding", config.finding, findings)
        marks = _cells(columns[finding], ("1", "0", "-1", ""), path)
        present = (marks == "1") | ((marks == "-1") & (config.uncertain == "positive"))
        absent = "any finding" if finding == "no finding" else f"no {finding}"
        annotations["labels"] = np.where(present, finding, absent).tolist()
        fate = "left out" if config.uncertain == "drop" else f"counted as {config.uncertain}"
        notes.append(
            f"The label is CheXpert's {finding!r} (data.finding). A blank counts as negative, and "
            f"{(keep & (marks == '-1')).sum()} uncertain rows are {fate} (data.uncertain)."
        )
        keep &= (marks != "-1") | (config.uncertain != "drop")
    if not keep.any():
        raise InputError(f"No row of {path} is left. {' '.join(notes)}")
    # Its paths begin with the name of the folder that holds the table, which is often renamed.
    top = ids[0].partition("/")[0]
    inside = top.lower().startswith("chexpert") and not (path.parent / top).is_dir()
    files = [path.parent / name.removeprefix(f"{top}/" * inside) for name in ids]
    return Listing(files, annotations, tuple(notes)).take(np.flatnonzero(keep))


def _patient(path: str) -> str:
    found = re.search(r"(?:^|/)(patient\d+)/", path, re.IGNORECASE)
    if not found:
        raise InputError(
            f"The path {path} names no patient, as CheXpert's do (…/patient00001/…). Add a "
            "`patient` column."
        )
    return found[1]


def _cells(column: pd.Series, allowed: tuple[str, ...], path: Path) -> np.ndarray:
    cells = column.map({cell: tidy(cell) for cell in column.unique()})
    if len(wrong := column[~cells.isin(allowed)]):
        raise InputError(
            f"Line {wrong.index[0]} of {path} has {wrong.iloc[0]!r} under {column.name}. Use one "
            f"of: {', '.join(value or 'a blank' for value in allowed)}."
        )
    return cells.to_numpy(str)
