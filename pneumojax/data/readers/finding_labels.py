"""One finding as the label, from a table that has several."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pneumojax.core.errors import InputError, unknown
from pneumojax.data.annotations import BLANKS, bare, tidy
from pneumojax.data.config import DataConfig

DEFAULT = "pneumonia"
MARKS = {"1": 1, "true": 1, "yes": 1, "-1": -1, "0": 0, "false": 0, "no": 0, "": 0}
UNSAID = BLANKS - {"none", "-"}  # Among findings, those two say that there is none.
APART = r"[|;,]"


class Labelled(NamedTuple):
    labels: list[str]
    kept: np.ndarray
    note: str


def chosen(config: DataConfig, among: Iterable[str]) -> str:
    """The table's own spelling of the finding that is asked for."""
    names, wanted = {bare(name): name for name in among}, config.finding or DEFAULT
    if not names:
        raise InputError("The column of findings is empty. Fill it in, or add a `label` column.")
    if bare(wanted) not in names:
        raise unknown("finding", wanted, sorted(map(tidy, names.values())))
    return names[bare(wanted)]


def labels(finding: str, present: np.ndarray) -> list[str]:
    name = tidy(finding).replace("_", " ")
    return np.where(present, name, absence(name)).tolist()


def absence(finding: str) -> str:
    return "any finding" if finding == "no finding" else f"no {finding}"


def of_table(
    table: pd.DataFrame, at: dict[str, int], public: bool, config: DataConfig, source: str
) -> Labelled | None:
    """Each row's label, if the table has several findings to choose from.

    Args:
        at: The columns whose meaning is known.
        public: Whether the table is a public set's, which is known to have findings.
    """
    free = table.iloc[:, [n for n in range(table.shape[1]) if n not in at.values()]]
    free = free.loc[:, ~free.columns.duplicated()]
    if "labels" in at:
        given = table.iloc[:, at["labels"]]
        asked = config.finding and (
            _has_lists(given) or bare(config.finding) in map(bare, given.unique())
        )
        return _from_lists(given, config, False, source) if asked else None
    for name in free.columns:
        named = re.fullmatch("findings?(labels?)?", bare(name))
        if named and (public or config.finding or _has_lists(free[name])):
            return _from_lists(free[name], config, public, source)
    wanted = bare(config.finding or DEFAULT)
    marks = [
        n for n in free.columns if bare(n) == wanted or {*map(_mark, free[n].unique())} <= {*MARKS}
    ]
    if wanted in map(bare, marks) or (marks and (public or config.finding)):
        return _from_marks(free[chosen(config, marks)], config, source)
    return None


def _has_lists(column: pd.Series) -> bool:
    return any(re.search(APART, cell) for cell in column.unique())


def _note(finding: str) -> str:
    return f"The label is the finding {tidy(finding)!r} (--finding)."


def _mark(cell: str) -> str:
    """R saves a blank as NA, and a German spreadsheet saves 1.0 as 1,0."""
    return re.sub("^nan?$", "", tidy(cell.replace(",", ".")))


def _from_marks(column: pd.Series, config: DataConfig, source: str) -> Labelled:
    """From a finding's own column, of 1, 0, -1 or a blank."""
    plain = {cell: _mark(cell) for cell in column.unique()}
    marks = column.map({cell: MARKS.get(text) for cell, text in plain.items()})
    if len(wrong := column[marks.isna()]):
        raise InputError(
            f"Line {wrong.index[0]} of {source} has {wrong.iloc[0]!r} under {column.name}. Use 1, "
            "0, -1 or a blank."
        )
    present, doubt = (marks == 1).to_numpy(), (marks == -1).to_numpy()
    found = labels(str(column.name), present | (doubt & (config.uncertain == "positive")))
    note = _note(str(column.name))
    if doubt.any() or "" in plain.values():
        fate = "left out" if config.uncertain == "drop" else f"counted as {config.uncertain}"
        note += f" A blank counts as negative, and {doubt.sum()} uncertain rows are {fate}"
        note += " (data.uncertain)."
    return Labelled(found, ~doubt | (config.uncertain != "drop"), note)


def _from_lists(column: pd.Series, config: DataConfig, public: bool, source: str) -> Labelled:
    """From cells such as `Effusion|Pneumonia`. A blank gives no label, or if `public` no row."""
    parts = {
        cell: [part.strip(" '\"[]()") for part in re.split(APART, cell)] for cell in column.unique()
    }
    finding = chosen(config, sorted({part for own in parts.values() for part in own if part}))
    present = column.map({cell: bare(finding) in map(bare, own) for cell, own in parts.items()})
    unclear = {cell: any(_narrows(part, finding) for part in own) for cell, own in parts.items()}
    if not public and len(wrong := column[column.map(unclear) & ~present]):
        raise InputError(
            f"Line {wrong.index[0]} of {source} has {wrong.iloc[0]!r}, which may or may not mean "
            f"{finding}. If it does, add it as a finding of its own: {wrong.iloc[0]}|{finding}."
        )
    blank = column.map({cell: tidy(cell) in UNSAID for cell in parts}).to_numpy(bool)
    found = np.where(blank, "", labels(finding, present.to_numpy(bool))).tolist()
    more = f" Left out {blank.sum()} rows with no label." * bool(public and blank.any())
    return Labelled(found, ~(blank & public), _note(finding) + more)


def _narrows(other: str, finding: str) -> bool:
    """Whether another finding's name holds this one's, as `viral pneumonia` does."""
    holds = re.search(rf"(?<![^\W_]){re.escape(tidy(finding))}(?![^\W_])", tidy(other))
    return bool(holds) and not re.fullmatch(f"(no[nt]?)?{bare(finding)}", bare(other))
