"""What a reader says of each row, and its spelling in a `Dataset`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

import numpy as np

from pneumojax.core.errors import InputError

Annotations = dict[str, list[str]]
"""`ids`, and any of `labels`, `splits`, `sites` and `patients`."""

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Kermany et al. reuse a number between subtypes and between prefixes, so a patient needs both.
KERMANY_PATIENT = re.compile(
    r"person\d+_(?:bacteria|virus)(?=_)|(?:(?:normal2-)?im|bacteria|virus|normal)-\d+(?=-\d)"
)


def tidy(text: str) -> str:
    """One spelling for text that differs only in case, spacing or Unicode composition."""
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def to_columns(annotations: Mapping[str, list[str]]) -> dict[str, np.ndarray]:
    ids = annotations["ids"]

    def column(name: str) -> list[str]:
        return [tidy(text) for text in annotations.get(name, [""] * len(ids))]

    def array(texts: Iterable[str]) -> np.ndarray:
        return np.array(list(texts), str)

    for row, split in zip(ids, column("splits"), strict=True):
        if split and split not in SPLIT_NAMES:
            raise InputError(f"The split of {row} is {split!r}. Use train, validation or test.")
    patients = zip(column("patients"), ids, strict=True)
    return {
        "ids": array(ids),
        "labels": array(column("labels")),
        "splits": array(SPLIT_NAMES.get(split, "") for split in column("splits")),
        "sites": array(column("sites")),
        "patients": array(patient or _patient_from_name(row) for patient, row in patients),
    }


def _patient_from_name(path: str) -> str:
    found = KERMANY_PATIENT.match(PurePosixPath(path).name.lower())
    return found[0] if found else ""
