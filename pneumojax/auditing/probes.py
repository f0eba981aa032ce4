"""Shortcut probes: how well the label can be told without looking at the lungs."""

from typing import Any

import numpy as np

from pneumojax import metrics
from pneumojax.core import progress
from pneumojax.data import Dataset, attributes, splits
from pneumojax.data.classes import MAX_CLASSES
from pneumojax.data.dataset import THUMBNAIL, seeded_hashes
from pneumojax.data.findings import file_kinds

PROBES = {
    "site": "site",
    "file_format": "file format",
    "image_size": "image size",
    "file_properties": "file format with the image size",
    "border": "image border",
    "attributes": "set of attributes",
}
FOLDS = 5
MOST_ROWS = 10_000
MOST_CATEGORIES = 200
BORDER = THUMBNAIL // 16
# A probe predicts the label if the whole interval of its AUC lies above this.
TELLING_AUC = 0.6


def title(probe: str) -> str:
    return PROBES.get(probe, probe.removeprefix(attributes.PREFIX).replace("_", " "))


def shortcuts(dataset: Dataset) -> dict[str, dict[str, Any]]:
    """Out-of-fold scores of each probe whose input varies. Folds keep patients and copies whole."""
    data = _probed(dataset)
    classes, labels = np.unique(data.labels, return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        return {}
    groups = splits.link_groups(data)
    fold = splits.deal(data, np.ones(len(data), bool), groups, [1 / FOLDS] * FOLDS, seed=0)
    inputs = {name: x for name, x in _inputs(data).items() if np.ptp(x, axis=0).any()}
    described = attributes.as_columns(data.attributes)
    if len(own := {n: _one_hot(v) for n, v in described.items() if len(set(v.tolist())) > 1}) > 1:
        own["attributes"] = np.hstack(list(own.values()))
    inputs |= own
    if not inputs.keys() >= {"file_format", "image_size"}:
        inputs.pop("file_properties", None)
    found = {}
    with progress.bar("Probing for shortcuts", len(inputs)) as advance:
        for name, x in inputs.items():
            scored = metrics.Scored(labels, _out_of_fold(x, labels, fold), groups, positive=1)
            samples = {metric: scored.samples[metric] for metric in ("auc", "balanced_accuracy")}
            figures = metrics.estimates(samples, scored)
            telling = figures["intervals"]["auc"][0] > TELLING_AUC
            found[name] = {"n": len(data), **figures, "predicts_label": telling}
            advance(1)
    return found


def _probed(dataset: Dataset) -> Dataset:
    """A sample of the rows of classes with a patient for each fold, in an order set by content."""
    rows = np.flatnonzero(dataset.labels != "")
    data = dataset.take(rows[np.argsort(seeded_hashes(dataset.digests[rows], 0))][:MOST_ROWS])
    if not len(data):
        return data
    groups = splits.link_groups(data)
    enough = [c for c in np.unique(data.labels) if len(set(groups[data.labels == c])) >= FOLDS]
    return data.take(np.flatnonzero(np.isin(data.labels, enough)))


def _inputs(data: Dataset) -> dict[str, np.ndarray]:
    inputs = {"site": _one_hot(data.sites)}
    if data.thumbnails is not None:
        kinds = _one_hot(file_kinds(data))
        sizes = np.c_[data.shapes, np.divide(*data.shapes.T)]
        side = THUMBNAIL // BORDER
        frame = np.pad(np.zeros((side - 2,) * 2, bool), 1, constant_values=True)
        cells = data.thumbnails[:].reshape(-1, side, BORDER, side, BORDER).swapaxes(2, 3)[:, frame]
        inputs |= {
            "file_format": kinds,
            "image_size": sizes,
            "file_properties": np.c_[kinds, sizes],
            "border": np.c_[cells.mean((2, 3)), cells.std((2, 3))],
        }
    return {name: x.astype(np.float32) for name, x in inputs.items()}


def _one_hot(values: np.ndarray) -> np.ndarray:
    _, number, counts = np.unique(values, return_inverse=True, return_counts=True)
    return number[:, None] == np.argsort(-counts, kind="stable")[None, :MOST_CATEGORIES]


def _out_of_fold(x: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesClassifier  # Slow to import.

    probabilities = np.zeros((len(x), labels.max() + 1))
    for number in np.unique(fold):
        held = fold == number
        forest = ExtraTreesClassifier(
            50, min_samples_leaf=5, class_weight="balanced", random_state=0, n_jobs=-1
        ).fit(x[~held], labels[~held])
        forest.n_jobs = 1  # Threads would sum the trees in any order, and so change ties.
        probabilities[np.ix_(held, forest.classes_)] = forest.predict_proba(x[held])
    return probabilities
