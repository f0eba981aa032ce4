"""What a reader says of each row, and its spelling in a `Dataset`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pneumojax.core.errors import InputError

Annotations = dict[str, list[str]]
"""`ids`, and any of `labels`, `splits`, `sites`, `patients`, `aliases`, `subtypes`, `attributes`,
`boxes`, `copies` and `fitted`."""
Layout = Literal["listed", "classes", "known"]

SPLIT_FORMS = {"train": "train(ing)?", "validation": "val(id(at(e|ion))?)?", "test": "test(ing)?"}
BLANKS = {"", "na", "n/a", "nan", "none", "null", "unknown", "-", "?"}
# Kermany et al. reuse a number between subtypes and between prefixes, so a patient needs both.
KERMANY_PATIENT = re.compile(
    r"person\d+_(?:bacteria|virus)(?=_)|(?:(?:normal2-)?im|bacteria|virus|normal)-\d+(?=-\d)"
)
KERMANY_SUBTYPES = {"bacteria": "bacterial", "virus": "viral"}


class Listing(NamedTuple):
    """Image files, what is known of each, and what to tell the user of how they were found.

    Attributes:
        layout: `classes` for a tree of class folders, in which any other folder needs a meaning.
            `known` for a published layout, whose names and folders say nothing of patients.
        frame: The side of the images on which a publisher drew the boxes.
    """

    files: list[Path]
    annotations: Annotations
    notes: tuple[str, ...] = ()
    layout: Layout = "listed"
    frame: int | None = None

    def take(self, rows: np.ndarray) -> "Listing":
        kept = {name: [column[row] for row in rows] for name, column in self.annotations.items()}
        return self._replace(files=[self.files[row] for row in rows], annotations=kept)


def tidy(text: str) -> str:
    """One spelling for text that differs only in case, spacing or Unicode form, or as 1 and 1.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)


def bare(name: str) -> str:
    """A name without case or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which pandas refuses. They are escaped."""
    return name.encode(errors="backslashreplace").decode()


def split_name(text: str) -> str:
    """`train`, `validation` or `test` if the text names one, and otherwise nothing."""
    text = tidy(text)
    return next(
        (s for s, form in SPLIT_FORMS.items() if re.fullmatch(f"{form}([ _-]?(set|data))?", text)),
        "",
    )


def to_columns(annotations: Mapping[str, list[str]]) -> dict[str, np.ndarray]:
    ids = [printable(name) for name in annotations["ids"]]

    def column(name: str) -> list[str]:
        texts = annotations.get(name, [""] * len(ids))
        return list(map({text: tidy(printable(text)) for text in set(texts)}.__getitem__, texts))

    def array(texts: Iterable[str]) -> np.ndarray:
        return np.array(list(texts), str)

    given = column("splits")
    spelled = {split: split_name(split) for split in set(given)}
    for row, split in zip(ids, given, strict=True):
        if split and not spelled[split]:
            raise InputError(f"The split of {row} is {split!r}. Use train, validation or test.")
    named = [_patient_from_name(row) for row in ids]
    subtypes = [n and next((s for k, s in KERMANY_SUBTYPES.items() if k in n), "") for n in named]
    return {
        "ids": array(ids),
        "labels": array(column("labels")),
        "splits": array(spelled[split] for split in given),
        "sites": array(column("sites")),
        "patients": array("" if name in BLANKS else name for name in column("patients")),
        "attributes": array(annotations.get("attributes", [""] * len(ids))),
        "fitted": np.isin(column("fitted"), ("true", "1")),
        "aliases": array(
            names and "\t".join(tidy(printable(name)) for name in names.split("\t"))
            for names in annotations.get("aliases", [""] * len(ids))
        ),
        "subtypes": array(a or b for a, b in zip(column("subtypes"), subtypes, strict=True)),
    }


def _patient_from_name(path: str) -> str:
    found = KERMANY_PATIENT.match(path.rpartition("/")[2].lower())
    return found[0] if found else ""
