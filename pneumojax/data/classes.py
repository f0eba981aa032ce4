"""Which classes a run tells apart, and which of them is the disease."""

import dataclasses
import re

import numpy as np

from pneumojax.core.errors import InputError, listing, unknown
from pneumojax.core.settings import setting
from pneumojax.data.annotations import tidy
from pneumojax.data.dataset import Dataset

NEGATIVE = re.compile(
    r"\b(normals?|healthy|controls?|neg|no|not|non|clear|rest|others?|false|benign|without)\b"
    r"|\b(no|non|not|un)(covid|pneumonia|finding|infected|affected)|(negative|free)\b|^0$|^-1$|-$"
)
MAX_CLASSES = 100
DISEASES = ("covid", "pneumonia")


@dataclasses.dataclass(frozen=True)
class DataConfig:
    positive: str | None = setting(None, "The disease class; by default told from the names")


def require_labels(dataset: Dataset) -> None:
    missing = dataset.ids[dataset.labels == ""].tolist()
    if len(missing) == len(dataset):
        raise InputError(
            f"{dataset.name} has no labels. Add a `label` column, or a `labels` array."
        )
    if missing:
        raise InputError(
            f"{len(missing)} rows have no label. Label or remove them:{listing(missing)}"
        )


def find_classes(dataset: Dataset) -> tuple[str, ...]:
    require_labels(dataset)
    classes = tuple(np.unique(dataset.labels).tolist())
    if len(classes) < 2:
        raise InputError(
            f"{dataset.name} has only the class {classes[0]!r}. Two or more are needed."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{dataset.name} has {len(classes)} different labels; the limit is {MAX_CLASSES}."
        )
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(re.sub(r"(?<=[a-z])[ ._-]+(?=\w)|\.$", "", name), name)
        if other != name:
            raise InputError(
                f"The labels {other!r} and {name!r} look like one class. Spell them alike."
            )
    return classes


def find_positive(classes: tuple[str, ...], named: str | None) -> tuple[str, bool]:
    """The positive class, and whether the user or the names settled it."""
    if named is not None:
        if tidy(named) not in classes:
            raise unknown("class", named, classes)
        return tidy(named), True
    ill = [name for name in classes if not NEGATIVE.search(name.replace("_", " "))] or list(classes)
    for disease in DISEASES:
        ill = [name for name in ill if disease in name] or ill
    return ill[-1], len(ill) == 1


def encode(labels: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """Each label's position in `classes`."""
    numbers = {name: number for number, name in enumerate(classes)}
    for label in set(labels.tolist()) - set(classes):
        raise unknown("class", label, classes)
    return np.array([numbers[label] for label in labels.tolist()], np.int32)
