"""Uncertainty that covers the choice of seed as well as of patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from pneumojax.metrics.intervals import Figures, Scored, difference
from pneumojax.metrics.scores import headline


def headlines(models: Sequence[Scored]) -> Figures:
    """Each model's accuracy and AUC."""
    each = [model.weighted(headline) for model in models]
    return {name: np.concatenate([one[name] for one in each]) for name in ("accuracy", "auc")}


def mean(each: Sequence[Figures]) -> Figures:
    return {metric: np.mean([one[metric] for one in each], 0) for metric in each[0]}


def paired_gain(
    samples: tuple[Figures, Figures], first: Sequence[Scored], second: Sequence[Scored]
) -> dict[str, Any]:
    """One model less another, with intervals that cover the patients and the seeds.

    Args:
        samples: The resamples of both.
        first, second: The rows of each under the same seeds.
    """
    less = headlines(second)
    each = {name: values - less[name] for name, values in headlines(first).items()}
    return difference(widened(samples[0], each), samples[1])


def widened(samples: Figures, by_seed: Figures, draw: int = 0) -> Figures:
    """Resamples that each also err as a mean of these seeds does, by Student's t.

    Args:
        samples: Each metric on the rows as they are, then on every resample.
        draw: Models whose seeds are unrelated need different ones.
    """
    found = dict(samples)
    for name, values in by_seed.items():
        if (count := len(values)) > 1:
            resamples = len(samples[name]) - 1
            shares = (np.random.default_rng(draw).permutation(resamples) + 0.5) / resamples
            error = special.stdtrit(count - 1, shares) * values.std(ddof=1) / np.sqrt(count)
            found[name] = samples[name] + np.r_[0, error]
    return found


def p_value(differences: np.ndarray) -> float | None:
    """Two-sided, from the share of the resamples that reach zero or lie beyond it."""
    if np.isnan(differences[0]):
        return None
    known = differences[1:][~np.isnan(differences[1:])]
    return min(1.0, 2 * (1 + min((known <= 0).sum(), (known >= 0).sum())) / (1 + len(known)))
