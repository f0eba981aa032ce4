"""Percentile intervals from a bootstrap that draws whole patients."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from pneumojax.metrics.scores import METRICS, confusion, headline, operating_points, scores

Figures = dict[str, np.ndarray]
RESAMPLES = 1000
FEW_PATIENTS = 5
SHARES = set(METRICS) - {"mcc", "brier", "calibration_error"}


@dataclasses.dataclass(frozen=True)
class Scored:
    """Predictions and their truth. Rows with one `groups` value are one patient's.

    Attributes:
        called: Each row's predicted class, where that need not be its likeliest.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    positive: int
    called: np.ndarray | None = None

    @functools.cached_property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1) if self.called is None else self.called

    def take(self, rows: np.ndarray) -> "Scored":
        columns = (self.labels[rows], self.probabilities[rows], self.groups[rows])
        return Scored(*columns, self.positive, self.predicted[rows])

    def against_the_rest(self, target: int) -> "Scored":
        p = self.probabilities[:, target]
        labels, called = (1 * (own == target) for own in (self.labels, self.predicted))
        return Scored(labels, np.c_[1 - p, p], self.groups, 1, called)

    def weighted(
        self, figures: Callable[..., Figures], weights: np.ndarray | None = None
    ) -> Figures:
        """`scores` or `headline` under some weightings; by default, of the rows as they are."""
        weights = np.ones((1, len(self.labels))) if weights is None else weights
        return figures(self.labels, self.probabilities, self.positive, weights, self.predicted)

    @functools.cached_property
    def samples(self) -> Figures:
        """Each metric on the rows as they are, then on every resample."""
        return _joined(self.weighted(scores, weights) for weights in _weightings(self.groups))


def _weightings(groups: np.ndarray) -> Iterator[np.ndarray]:
    """The rows as they are, then the resamples, some at a time.

    The draws depend on the groups alone, so two models on the same rows are paired.
    """
    _, group = np.unique(groups, return_inverse=True)
    patients, rng = group.max() + 1, np.random.default_rng(0)
    yield np.ones((1, len(group)))
    together = max(1, 2**17 // len(group))
    for done in range(0, RESAMPLES, together):
        size = min(together, RESAMPLES - done)
        draws = rng.integers(patients, size=(size, patients)) + patients * np.arange(size)[:, None]
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        yield counts.T[group].astype(float).T


def _joined(parts: Iterable[Figures]) -> Figures:
    listed = list(parts)
    return {name: np.concatenate([part[name] for part in listed]) for name in listed[0]}


def headline_samples(models: Sequence[Scored]) -> list[Figures]:
    """The accuracy and AUC of `Scored.samples`, for many models on the same rows."""
    parts = [
        [model.weighted(headline, weights) for model in models]
        for weights in _weightings(models[0].groups)
    ]
    return [_joined(own) for own in zip(*parts, strict=True)]


def mean_samples(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The means of `values [n, columns]` as they are, and then on every resample."""
    return np.vstack([w @ values / w.sum(1, keepdims=True) for w in _weightings(groups)])


def roc_band(scored: Scored, rates: np.ndarray) -> np.ndarray:
    """The 95% interval of sensitivity at each of these false positive rates, `[2, rates]`."""
    truth, score = scored.labels == scored.positive, scored.probabilities[:, scored.positive]
    curves = [
        np.interp(rates, np.r_[0, false] / false[-1], np.r_[0, found] / found[-1])
        for weights in _weightings(scored.groups)
        for found, false in zip(*operating_points(truth, score, weights), strict=True)
        if found[-1] and false[-1]
    ]
    return np.percentile(curves, [2.5, 97.5], 0)


def _interval(samples: np.ndarray) -> list[float] | None:
    if np.isnan(samples[0]):
        return None
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return [float(min(low, samples[0])), float(max(high, samples[0]))]


def _estimate(samples: np.ndarray) -> float | None:
    return None if np.isnan(samples[0]) else float(samples[0])


def estimates(samples: Mapping[str, np.ndarray], of: Scored | None = None) -> dict[str, Any]:
    """Each metric, and their `intervals`. An undefined metric is `None`.

    A perfect score is perfect in every resample. Given the rows that the samples are `of`, it gets
    the exact binomial bound instead, for the patients of the rarest class, or for those that a
    predictive value is a share of. Where the rarest class has too few to resample, that bound
    widens the metrics that give that class half their weight.
    """
    intervals = {name: _interval(values) for name, values in samples.items()}
    if of is not None:
        fewest = min(len(np.unique(of.groups[of.labels == c])) for c in np.unique(of.labels))
        called = of.predicted == of.positive
        among = {"precision": called, "npv": ~called} if of.probabilities.shape[1] == 2 else {}
        counts = {name: min(fewest, len(np.unique(of.groups[at]))) for name, at in among.items()}
        for name in intervals.keys() & {*SHARES, "mcc"}:
            bound = 0.025 ** (1 / count) if (count := counts.get(name, fewest)) else 0.0
            if (interval := intervals[name]) and interval[0] > 1 - 1e-9:
                intervals[name] = [bound if name in SHARES else 2 * bound - 1, 1.0]
            elif interval == [0, 0] and name in SHARES:
                intervals[name] = [0.0, 1 - bound]
            elif interval and fewest < FEW_PATIENTS and name in ("auc", "balanced_accuracy"):
                right = np.clip(samples[name][0], 1e-9, 1 - 1e-9) * fewest
                low = special.betaincinv(right, fewest - right + 1, 0.025)
                high = special.betaincinv(right + 1, fewest - right, 0.975)
                intervals[name] = [min(interval[0], float(low)), max(interval[1], float(high))]
    return {**{name: _estimate(values) for name, values in samples.items()}, "intervals": intervals}


def summarise(scored: Scored) -> dict[str, Any]:
    """The form that `metrics.json` gives a split."""
    rows, count = scored.probabilities.shape
    table = confusion(scored.labels, scored.predicted, count, np.ones((1, rows)))
    return {
        "n": len(scored.labels),
        "patients": len(np.unique(scored.groups)),
        **estimates(scored.samples, scored),
        "confusion": table[0].astype(int).tolist(),
    }


def difference(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """`first` less `second`, from their samples on the same rows, with paired intervals."""
    # The error of two or three seeds can reach past what a difference can be.
    return estimates({n: np.clip(first[n] - second[n], -1, 1) for n in ("accuracy", "auc")})
