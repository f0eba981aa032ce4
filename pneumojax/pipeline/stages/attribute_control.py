"""The control that sees a row's attributes and no image: a logistic regression on their values."""

import numpy as np

from pneumojax.data import Dataset, attributes, splits
from pneumojax.metrics.decision import Decided, decide

NAME = "attributes_only"
FOLDS = 5


def applies(dataset: Dataset, rows: np.ndarray) -> bool:
    return len(np.unique(dataset.attributes[rows])) > 1


def predicted(
    dataset: Dataset, labels: np.ndarray, count: int, train: np.ndarray, held_out: np.ndarray
) -> Decided:
    """For the rows `held_out`, from the labels of the rows `train`. There are `count` classes."""
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    probabilities = np.zeros((len(held_out), count))
    if len(classes := np.unique(labels[train])) < 2:
        return decide({}, probabilities + np.eye(count)[classes[0] if len(classes) else 0])
    distinct, back = np.unique(dataset.attributes, return_inverse=True)
    columns = attributes.unpacked(distinct).values()
    x = np.hstack([own[:, None] == np.unique(own)[None] for own in columns])
    fitted = LogisticRegression(max_iter=1000).fit(x[back[train]], labels[train])
    probabilities[:, classes] = fitted.predict_proba(x)[back[held_out]]
    return decide({}, probabilities)


def cross_validated(dataset: Dataset, labels: np.ndarray, count: int) -> Decided:
    """For an external set, whose attributes go with its labels in their own way."""
    everything = np.ones(len(dataset), bool)
    fold = splits.deal(dataset, everything, splits.link_groups(dataset), [1 / FOLDS] * FOLDS, 0)
    probabilities = np.zeros((len(dataset), count))
    for number in np.unique(fold):
        rows = np.flatnonzero(fold != number), np.flatnonzero(fold == number)
        probabilities[rows[1]] = predicted(dataset, labels, count, *rows).probabilities
    return decide({}, probabilities)
