"""A split's figures by site, by subgroup and by patient, and the table of its cohort."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pneumojax import metrics
from pneumojax.data import Dataset, attributes
from pneumojax.metrics import patients
from pneumojax.metrics.decision import called

UNKNOWN = "unknown"
FEW, FEW_OF_A_CLASS = 30, 10  # Patients.


def by_site(scored: metrics.Scored, sites: np.ndarray, split: str) -> dict[str, dict[str, Any]]:
    found = {}
    for site in np.unique(sites).tolist():
        found[site] = metrics.summarise(scored.take(sites == site))
        if found[site]["auc"] is None:
            found[site]["note"] = f"Its {split} rows hold one class, so it has no AUC."
    return found


def subgroups(scored: metrics.Scored, described: np.ndarray) -> dict[str, dict[str, Any]]:
    """By attribute, and then by its value."""

    def figures(rows: metrics.Scored) -> dict[str, Any]:
        found = metrics.summarise(rows)
        each = (len(set(rows.groups[rows.labels == c].tolist())) for c in np.unique(scored.labels))
        return found | {"small": found["patients"] < FEW or min(each) < FEW_OF_A_CLASS}

    return {
        name: {v or UNKNOWN: figures(scored.take(values == v)) for v in _values(values)}
        for name, values in attributes.unpacked(described).items()
    }


def cohort(
    dataset: Dataset, rows: Mapping[str, np.ndarray], classes: tuple[str, ...]
) -> dict[str, dict[str, Any]]:
    """For each attribute's values, the count of each class in each of some splits."""
    return {
        name: {
            value or UNKNOWN: {
                split: {
                    c: int((dataset.labels[at][values[at] == value] == c).sum()) for c in classes
                }
                for split, at in rows.items()
            }
            for value in _values(values[np.concatenate(list(rows.values()))])
        }
        for name, values in attributes.unpacked(dataset.attributes).items()
    }


def _values(values: np.ndarray) -> list[str]:
    return attributes.in_order(values.tolist())


def by_patient(
    scored: metrics.Scored, people: np.ndarray, folds: np.ndarray, offsets: Mapping[int, np.ndarray]
) -> dict[str, Any] | None:
    """The figures of each patient's mean probabilities, if anyone has several images.

    Args:
        offsets: The operating point of each fold.
    """
    number, first = patients.numbered(people, folds)
    if len(first) == len(people):
        return None
    means, predicted = patients.means(scored.probabilities, number), np.zeros(len(first), int)
    for fold, own in offsets.items():
        predicted[folds[first] == fold] = called(means[folds[first] == fold], own)
    shares = patients.means(np.eye(means.shape[1])[scored.labels], number)
    labels = np.where(shares[:, scored.positive] > 0, scored.positive, shares.argmax(1))
    whole = metrics.Scored(labels, means, scored.groups[first], scored.positive, predicted)
    return metrics.summarise(whole) | {"several_labels": int((shares.max(1) < 1).sum())}
