"""Classification metrics, with 95% intervals resampled by patient."""

from pneumojax.metrics.intervals import Scored, difference, summarise
from pneumojax.metrics.scores import METRICS

__all__ = ["METRICS", "Scored", "difference", "summarise"]
