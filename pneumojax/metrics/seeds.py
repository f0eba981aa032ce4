"""Uncertainty that covers the choice of seed as well as of patients."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from pneumojax.metrics.intervals import Figures, Scored
from pneumojax.metrics.scores import headline


def headlines(models: Sequence[Scored]) -> Figures:
    """Each model's accuracy and AUC."""
    each = [model.weighted(headline) for model in models]
    return {name: np.concatenate([one[name] for one in each]) for name in ("accuracy", "auc")}


def gains(first: Sequence[Scored], second: Sequence[Scored]) -> Figures:
    """Seed by seed, `first` less `second`."""
    less = headlines(second)
    return {name: values - less[name] for name, values in headlines(first).items()}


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
