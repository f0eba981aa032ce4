"""What a reader says of each row, and its spelling in a `Dataset`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from pneumojax.core.errors import InputError

Annotations = dict[str, list[str]]
"""`ids`, and any of `labels`, `splits`, `sites`, `patients` and `subtypes`."""

# The names that a column or array may have, best first, without case or punctuation.
_ID = "(s|ids?|no|nr|num|number|code)"
NAMES = {
    "ids": ("paths?", "(file|image)path", "filename", "file", "image"),
    "labels": ("labels?", "class(es)?"),
    "splits": ("splits?", "partition"),
    "sites": ("sites?",),
    "patients": (f"patient{_ID}?", f"(subject|person){_ID}?|pid|mrn", "patientname", f"case{_ID}"),
    "subtypes": ("subtypes?",),
}
SPLITS = {"train": "train(ing)?", "validation": "val(id(ation)?)?", "test": "test(ing)?"}
# Kermany et al. reuse a number between subtypes and between prefixes, so a patient needs both.
KERMANY_PATIENT = re.compile(
    r"person\d+_(?:bacteria|virus)(?=_)|(?:(?:normal2-)?im|bacteria|virus|normal)-\d+(?=-\d)"
)
KERMANY_SUBTYPES = {"bacteria": "bacterial", "virus": "viral"}


class Listing(NamedTuple):
    """Image files, what is known of each, and what to tell the user of how they were found."""

    files: list[Path]
    annotations: Annotations
    notes: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Listing":
        kept = {name: [column[row] for row in rows] for name, column in self.annotations.items()}
        return Listing([self.files[row] for row in rows], kept, self.notes)


def tidy(text: str) -> str:
    """One spelling for text that differs only in case, spacing or Unicode form, or as 1 and 1.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)


def printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which pandas refuses. They are escaped."""
    return name.encode(errors="backslashreplace").decode()


def split_name(text: str) -> str:
    """`train`, `validation` or `test` if the text names one, and otherwise nothing."""
    text = tidy(text)
    return next(
        (s for s, form in SPLITS.items() if re.fullmatch(f"{form}([ _-]?(set|data))?", text)), ""
    )


def holds(column: str, name: str) -> bool:
    """Whether a column or array called `name` could hold `column`."""
    return re.fullmatch("|".join(NAMES[column]), _bare(name)) is not None


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def find_column(column: str, names: Sequence[str], source: object) -> int | None:
    """The position among `names` of the one that holds `column`."""
    for pattern in NAMES.get(column, ()):
        found = [at for at, name in enumerate(names) if re.fullmatch(pattern, _bare(name))]
        if len(found) > 1:
            raise InputError(
                f"{source} has both {names[found[0]]!r} and {names[found[1]]!r}. Keep one."
            )
        if found:
            return found[0]
    return None


def to_columns(annotations: Mapping[str, list[str]]) -> dict[str, np.ndarray]:
    ids = [printable(name) for name in annotations["ids"]]

    def column(name: str) -> list[str]:
        return [tidy(printable(text)) for text in annotations.get(name, [""] * len(ids))]

    def array(texts: Iterable[str]) -> np.ndarray:
        return np.array(list(texts), str)

    given = column("splits")
    spelled = {split: split_name(split) for split in set(given)}
    for row, split in zip(ids, given, strict=True):
        if split and not spelled[split]:
            raise InputError(f"The split of {row} is {split!r}. Use train, validation or test.")
    named = [_patient_from_name(row) for row in ids]
    subtypes = [next((s for k, s in KERMANY_SUBTYPES.items() if k in n), "") for n in named]
    return {
        "ids": array(ids),
        "labels": array(column("labels")),
        "splits": array(spelled[split] for split in given),
        "sites": array(column("sites")),
        "patients": array(a or b for a, b in zip(column("patients"), named, strict=True)),
        "subtypes": array(a or b for a, b in zip(column("subtypes"), subtypes, strict=True)),
    }


def _patient_from_name(path: str) -> str:
    found = KERMANY_PATIENT.match(PurePosixPath(path).name.lower())
    return found[0] if found else ""
