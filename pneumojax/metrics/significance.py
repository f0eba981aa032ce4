"""Two-sided tests of two models on the same rows.

The textbook tests take images as independent. These take patients as independent, and equal the
textbook ones when each patient has one image.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # Its subpackages load on first use. These two take half a second.

from pneumojax.metrics.intervals import Scored
from pneumojax.metrics.scores import reported_classes


def delong(first: Scored, second: Scored) -> float | None:
    """The p-value of equal AUC (DeLong et al., 1988), with each patient's placement values summed
    (after Obuchowski, 1997). It is `None` unless a class and the rest each have two patients."""
    _, patient = np.unique(first.groups, return_inverse=True)
    gaps, influences = [], []
    for target in reported_classes(first.probabilities.shape[1], first.positive):
        truth = first.labels == target
        if truth.all() or not truth.any():
            continue
        shift = _placements(truth, first, target) - _placements(truth, second, target)
        gaps.append(shift[truth].mean())
        influence = np.zeros(patient.max() + 1)
        for side in (truth, ~truth):
            if (count := len(np.unique(patient[side]))) < 2:
                return None
            sums = np.bincount(patient[side], shift[side] - gaps[-1], len(influence))
            influence += np.sqrt(count / (count - 1)) * sums / side.sum()
        influences.append(influence)
    if not gaps:
        return None
    gap, error = abs(np.mean(gaps)), np.linalg.norm(np.mean(influences, 0))
    if error < 1e-12:  # Every row moved alike, which gives no estimate of the variance.
        return 1.0 if gap < 1e-12 else None
    return float(2 * scipy.stats.norm.sf(gap / error))


def _placements(truth: np.ndarray, scored: Scored, target: int) -> np.ndarray:
    """For each row, the share of the other side's rows that it is rightly ranked against."""
    score = scored.probabilities[:, target]
    below = scipy.stats.rankdata(score)
    for side in (truth, ~truth):
        below[side] = (below[side] - scipy.stats.rankdata(score[side])) / (~side).sum()
    return np.where(truth, below, 1 - below)


def mcnemar(first: Scored, second: Scored) -> float:
    """The exact p-value of equal accuracy: the chance of so large a lead, if each patient's net
    count of right answers were as likely to favour either model."""
    right = [scored.predicted == scored.labels for scored in (first, second)]
    _, patient = np.unique(first.groups, return_inverse=True)
    leads = np.bincount(patient, right[0] * 1.0 - right[1]).astype(int)
    chances = np.ones(1)  # Of each total in favour of the second model.
    for size, count in zip(*np.unique(np.abs(leads[leads != 0]), return_counts=True), strict=True):
        spread = np.zeros(size * count + 1)
        spread[::size] = scipy.stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = scipy.signal.convolve(chances, spread, method="direct")
    fewer = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    return min(1.0, 2 * float(chances[: fewer + 1].sum()))


def holm(values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values, which bound the chance of any false finding among them."""
    adjusted, floor = list(values), 0.0
    ranked = sorted((p, at) for at, p in enumerate(values) if p is not None)
    for place, (p, at) in enumerate(ranked):
        adjusted[at] = floor = min(1.0, max(floor, p * (len(ranked) - place)))
    return adjusted
