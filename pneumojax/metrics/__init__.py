"""Classification metrics, with 95% intervals and paired tests that go by patient."""

from pneumojax.metrics.intervals import Scored, difference, estimates, headline_samples, summarise
from pneumojax.metrics.scores import METRICS

__all__ = ["METRICS", "Scored", "difference", "estimates", "headline_samples", "summarise"]
