"""A new site's rows as a stored model reads them, and which of them an adaptation may use."""

import dataclasses
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data import Dataset, classes, sources, splits
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.readers.finding_labels import absence
from pneumojax.pipeline import seen
from pneumojax.pipeline.model import Model

FEWEST_IMAGES = 10


class Local(NamedTuple):
    """The source with its notes, and row numbers in an order that depends on content alone."""

    dataset: Dataset
    rows: np.ndarray
    test: np.ndarray

    @property
    def labelled(self) -> np.ndarray:
        return self.rows[self.dataset.labels[self.rows] != ""]


def read(
    model: Model,
    source: sources.Source,
    selection: DataConfig,
    reading: Collection[str],
    use: Use = Use.TRAIN,
) -> Dataset:
    """The source's own selection comes first, and then the model's. Scored rows need labels.

    Args:
        reading: The settings that were given for this source, and not stored with the model.
    """
    strict = not {"data.columns", "data.attributes"}.isdisjoint(reading)
    size, own, loose = model.experiment.network.image_size, model.experiment.data, use != Use.SCORE
    dataset = sources.read(source, size, own, use=use, strict=strict, loose=loose)
    model.check_inputs(dataset)
    dataset = classes.select(dataset, selection, unlabelled=loose)
    if not loose:
        classes.require_labels(dataset)
    return classes.select(_with_own_negative(model, dataset), own, strict=False, unlabelled=loose)


def _with_own_negative(model: Model, dataset: Dataset) -> Dataset:
    """A table of findings has `no pneumonia` where a model of two classes has, say, `normal`."""
    absent, others = absence(model.positive), set(model.classes) - {model.positive}
    known = absent in model.classes or absent in classes.merges(model.experiment.data.merge)
    if known or len(others) > 1 or absent not in dataset.labels:
        return dataset
    if not classes.is_negative(other := others.pop(), model.classes):
        return dataset
    labels = np.where(dataset.labels == absent, other, dataset.labels)
    return dataclasses.replace(dataset, labels=labels).noting(
        f"The class {absent!r} is scored as the model's {other!r}, and may hold other diseases."
    )


def divide(model: Model, dataset: Dataset, other_patients: bool) -> Local:
    """Labelled rows of the source's test split are only scored, unless it has no other split."""
    classes.encode(dataset.labels, model.classes)
    known, groups = dataset.labels != "", splits.link_groups(dataset)
    free, notes = seen.unseen(model.seen, dataset, other_patients)
    test = known & (dataset.splits == "test")
    if (dataset.splits == "test").all():
        test[:] = False
        notes.append("Every row is of the test split, so that is set aside and all are used.")
    used = free & ~np.isin(groups, groups[test])
    if dropped := (free & ~used & ~test).sum():
        notes.append(
            f"Dropped {dropped} rows that share a patient or an image with the test split."
        )
    if (count := len(np.unique(dataset.digests[used]))) < FEWEST_IMAGES:
        why = f"The {test.sum()} labelled test rows are only scored. " * bool(test.any())
        raise InputError(
            f"Adapting needs {FEWEST_IMAGES} or more local images, with or without labels, and "
            f"{dataset.name} leaves {count}. {why}{' '.join(notes)}".strip()
        )
    if (torn := splits.under_two_labels(dataset, used & known)).any():
        names = ", ".join(sorted(dataset.ids[torn].tolist())[:10])
        notes.append(f"Ignored the labels of {torn.sum()} rows, as their copies disagree: {names}.")
        dataset = dataclasses.replace(dataset, labels=np.where(torn, "", dataset.labels))
    order = np.lexsort((dataset.labels, dataset.digests))
    return Local(dataset.noting(*notes), order[used[order]], order[(test & free)[order]])
