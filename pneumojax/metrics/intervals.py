"""Percentile intervals from a bootstrap that draws whole patients."""

import dataclasses
import functools
from typing import Any

import numpy as np

from pneumojax.metrics.scores import METRICS, confusion, scores

RESAMPLES = 1000
SHARES = set(METRICS) - {"mcc", "brier", "calibration_error"}


@dataclasses.dataclass(frozen=True)
class Scored:
    """Predictions and their truth. Rows with one `groups` value are one patient's."""

    labels: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    positive: int

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(self.labels[rows], self.probabilities[rows], self.groups[rows], self.positive)

    @functools.cached_property
    def samples(self) -> dict[str, np.ndarray]:
        """Each metric on the rows as they are, then on every resample. The draws depend on the
        groups alone, so two models on the same rows are paired."""
        _, group = np.unique(self.groups, return_inverse=True)
        patients, rng = group.max() + 1, np.random.default_rng(0)
        parts = [scores(self.labels, self.probabilities, self.positive, np.ones((1, len(group))))]
        together = max(1, 2**20 // len(group))
        for done in range(0, RESAMPLES, together):
            size = min(together, RESAMPLES - done)
            draws = (
                rng.integers(patients, size=(size, patients)) + patients * np.arange(size)[:, None]
            )
            counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
            weights = counts[:, group].astype(float)
            parts.append(scores(self.labels, self.probabilities, self.positive, weights))
        return {name: np.concatenate([part[name] for part in parts]) for name in METRICS}


def _interval(samples: np.ndarray) -> list[float] | None:
    if np.isnan(samples[0]):
        return None
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return [float(min(low, samples[0])), float(max(high, samples[0]))]


def _estimate(samples: np.ndarray) -> float | None:
    return None if np.isnan(samples[0]) else float(samples[0])


def summarise(scored: Scored) -> dict[str, Any]:
    """The form that `metrics.json` gives a split. An undefined metric is `None`."""
    intervals = {name: _interval(samples) for name, samples in scored.samples.items()}
    # A perfect score is perfect in every resample. It gets the exact binomial bound instead, for
    # the patients of the rarest class.
    fewest = min(
        len(np.unique(scored.groups[scored.labels == c])) for c in np.unique(scored.labels)
    )
    bound = 0.025 ** (1 / fewest)
    for name in (*SHARES, "mcc"):
        if (interval := intervals[name]) and interval[0] > 1 - 1e-9:
            intervals[name] = [bound if name in SHARES else 2 * bound - 1, 1.0]
        elif interval == [0, 0] and name in SHARES:
            intervals[name] = [0.0, 1 - bound]
    table = confusion(scored.labels, scored.probabilities, np.ones((1, len(scored.labels))))
    return {
        "n": len(scored.labels),
        "patients": len(np.unique(scored.groups)),
        **{name: _estimate(samples) for name, samples in scored.samples.items()},
        "intervals": intervals,
        "confusion": table[0].astype(int).tolist(),
    }


def difference(first: Scored, second: Scored) -> dict[str, Any]:
    """`first` less `second` on the same rows, with paired intervals."""
    gaps = {name: first.samples[name] - second.samples[name] for name in ("accuracy", "auc")}
    return {
        **{name: _estimate(gap) for name, gap in gaps.items()},
        "intervals": {name: _interval(gap) for name, gap in gaps.items()},
    }
