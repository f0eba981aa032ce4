"""Every metric for many weightings of the rows at once. A bootstrap sample is one weighting."""

import numpy as np
from scipy import sparse

METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision (PPV)",
    "npv": "Negative predictive value",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "average_precision": "Average precision",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
}
BINS = 10


def _totals(weights: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """The weight in each of `count` cells, `[samples, count]`."""
    rows = np.arange(len(cells))
    return weights @ sparse.csr_array((np.ones(len(cells)), (rows, cells)), (len(cells), count))


def _ratio(top: np.ndarray, bottom: np.ndarray, empty: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty, float), where=bottom > 0)


def confusion(
    labels: np.ndarray, predicted: np.ndarray, count: int, weights: np.ndarray
) -> np.ndarray:
    """`[samples, true class, predicted class]`."""
    cells = labels * count + predicted
    return _totals(weights, cells, count**2).reshape(-1, count, count)


def operating_points(
    truth: np.ndarray, score: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives at each distinct threshold, from the highest down."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))

    def passed(side: np.ndarray) -> np.ndarray:
        totals = np.zeros((side.sum() + 1, len(weights)))
        np.cumsum(weights.T[order[side]], 0, out=totals[1:])
        return totals[side.cumsum()[ends]].T

    return passed(truth[order]), passed(~truth[order])


def _auc(found: np.ndarray, false: np.ndarray) -> np.ndarray:
    trapezoids = np.einsum("st,st->s", np.diff(false), found[:, 1:] + found[:, :-1])
    return _ratio(trapezoids + false[:, 0] * found[:, 0], 2 * found[:, -1] * false[:, -1])


def _average_precision(found: np.ndarray, false: np.ndarray) -> np.ndarray:
    hits = np.diff(found, prepend=0)
    return _ratio((hits * _ratio(found, found + false, 0)).sum(1), found[:, -1])


def reported_classes(count: int, positive: int) -> list[int]:
    """The classes that a per-class metric is the mean over."""
    return [positive] if count == 2 else list(range(count))


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(values, 1), (~np.isnan(values)).sum(1))


def headline(
    labels: np.ndarray,
    probabilities: np.ndarray,
    positive: int,
    weights: np.ndarray,
    predicted: np.ndarray,
) -> dict[str, np.ndarray]:
    """The accuracy and AUC of `scores`, without the cost of the rest."""
    aucs = [
        _auc(*operating_points(labels == c, probabilities[:, c], weights))
        for c in reported_classes(probabilities.shape[1], positive)
    ]
    right = (predicted == labels).astype(float)
    return {
        "accuracy": weights @ right / weights.sum(1),
        "auc": _mean_of_defined(np.stack(aucs, 1)),
    }


def forecasts(
    labels: np.ndarray, probabilities: np.ndarray, positive: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What calibration compares: a probability, whether its event came about, and its bin.

    With two classes the event is the disease. With more, it is that the top class is right.
    """
    if probabilities.shape[1] == 2:
        forecast, event = probabilities[:, positive], labels == positive
    else:
        forecast, event = probabilities.max(1), labels == probabilities.argmax(1)
    return forecast, event, np.minimum((forecast * BINS).astype(int), BINS - 1)


def scores(
    labels: np.ndarray,
    probabilities: np.ndarray,
    positive: int,
    weights: np.ndarray,
    predicted: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each of `METRICS` for each row of `weights [samples, n]`; NaN where it is undefined.

    With two classes, a per-class metric is the positive class's. With more, it is the mean over
    the classes that occur.
    """
    count = probabilities.shape[1]
    table = confusion(labels, predicted, count, weights)
    right, actual, called = np.diagonal(table, 0, 1, 2), table.sum(2), table.sum(1)
    total = actual.sum(1)
    others = total[:, None] - actual
    reported = reported_classes(count, positive)

    def mean(per_class: np.ndarray, classes: list[int] | slice = reported) -> np.ndarray:
        return _mean_of_defined(
            np.where((actual > 0) | (count == 2), per_class, np.nan)[:, classes]
        )

    ranked = np.full((2, len(weights), count), np.nan)
    for c in reported:
        points = operating_points(labels == c, probabilities[:, c], weights)
        ranked[:, :, c] = _auc(*points), _average_precision(*points)
    spread = (total**2 - (actual**2).sum(1)) * (total**2 - (called**2).sum(1))
    errors = (probabilities - np.eye(count)[labels]) ** 2
    forecast, event, bins = forecasts(labels, probabilities, positive)
    return {
        "accuracy": right.sum(1) / total,
        "balanced_accuracy": mean(_ratio(right, actual), slice(None)),
        "sensitivity": mean(_ratio(right, actual)),
        "specificity": mean(_ratio(others - called + right, others)),
        "precision": mean(_ratio(right, called, 0)),
        "npv": mean(_ratio(others - called + right, total[:, None] - called, 0)),
        "f1": mean(_ratio(2 * right, actual + called, 0)),
        "mcc": _ratio(right.sum(1) * total - (actual * called).sum(1), np.sqrt(spread), 0),
        "auc": mean(ranked[0]),
        "average_precision": mean(ranked[1]),
        "brier": weights @ errors[:, reported].sum(1) / total,
        "calibration_error": np.abs(_totals(weights * (forecast - event), bins, BINS)).sum(1)
        / total,
    }
