"""A paper's claims, and the rule that turns our figures into a verdict on each."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pneumojax import metrics
from pneumojax.metrics.seeds import widened
from pneumojax.report.tables import SIGNED

HELD, NOT_HELD, UNTESTABLE = "held", "not held", "not testable at this size"
MARGIN = 0.02
RULE = (
    f"A figure has held if our whole 95% interval lies above the published value less {MARGIN}, "
    "and has not if it all lies below that. A gain has held if our paired interval lies above "
    f"zero. Otherwise it has not held if the interval lies below the published gain, or {MARGIN} "
    "where none is given. To pass a value is to lie wholly above it. Anything else is not "
    "testable at this size."
)


@dataclasses.dataclass(frozen=True)
class Measured:
    """One figure, beside the paper's. Two that are on the same rows subtract pair by pair.

    With no arguments, it was not run.

    Attributes:
        samples: On the rows as they are, and then on each resample of the patients.
        seeds: Under each seed.
        at_least: An interval that its own must hold, as a score with no error in few patients is
            perfect in every resample too.
    """

    samples: np.ndarray = dataclasses.field(default_factory=lambda: np.full(1, np.nan))
    seeds: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1))
    published: float = math.nan
    at_least: Sequence[float] | None = None

    def __sub__(self, other: "Measured") -> "Measured":
        return Measured(*(a - b for a, b in zip(self._parts(), other._parts(), strict=True)))

    def _parts(self) -> tuple[Any, ...]:
        return self.samples, self.seeds, self.published

    @functools.cached_property
    def figures(self) -> dict[str, Any]:
        """As a split of metrics.json has them, under `value`. The interval covers the seeds."""
        samples = widened({"value": self.samples}, {"value": self.seeds})["value"]
        found = metrics.estimates({"value": np.clip(samples, 0 if self.at_least else -1, 1)})
        if self.at_least:
            ends = [*found["intervals"]["value"], *self.at_least]
            found["intervals"]["value"] = [min(ends), max(ends)]
        return found


def mean(each: Sequence[Measured]) -> Measured:
    """Of those that were run, and among them of those that the paper has, if any."""
    run = [one for one in each if not np.isnan(one.samples[0])]
    parts = [one._parts() for one in [own for own in run if not math.isnan(own.published)] or run]
    return Measured(*(np.mean(own, 0) for own in zip(*parts, strict=True)))


class Claim(NamedTuple):
    """
    Attributes:
        where: The paper's table.
        needs: It has held if our interval lies above this.
        fails: Failing that, it has not held if our interval lies below this.
        form: Of the two values.
    """

    text: str
    where: str
    ours: Measured
    needs: float
    fails: float
    form: str

    @property
    def verdict(self) -> str:
        low, high = self.ours.figures["intervals"]["value"] or (-math.inf, math.inf)
        return HELD if low > self.needs else NOT_HELD if high < self.fails else UNTESTABLE

    def row(self) -> dict[str, Any]:
        run = self.ours.figures["value"] is not None
        return {
            "Claim": self.text,
            "Source": self.where,
            "Published": (self.ours.published, self.form),
            "Ours": (self.ours.figures, "value", self.form) if run else "not run",
            "Verdict": self.verdict,
        }


def reaches(text: str, where: str, ours: Measured, form: str = "%.3f") -> Claim:
    least = ours.published - MARGIN
    return Claim(text, where, ours, least, least, form)


def matches(text: str, where: str, difference: Measured) -> Claim:
    return reaches(text, where, difference, SIGNED)


def passes(text: str, where: str, ours: Measured) -> Claim:
    return Claim(text, where, ours, ours.published, ours.published, "%.3f")


def gains(text: str, where: str, difference: Measured) -> Claim:
    published = difference.published if difference.published > 0 else MARGIN
    return Claim(text, where, difference, 0, published, SIGNED)
