"""Calibration and the operating point, both fitted on validation rows."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.core.steps import Arrays

TINY = 1e-300
FLOOR = 1e-4  # What stands for the exact zeros that votes and trees give.
FEWEST = 10  # Validation rows of each class. Fewer would make a calibration worse than none.


class Decided(NamedTuple):
    probabilities: np.ndarray
    predicted: np.ndarray

    def take(self, rows: np.ndarray) -> "Decided":
        return Decided(self.probabilities[rows], self.predicted[rows])


def joined(parts: Iterable[Decided]) -> Decided:
    return Decided(*map(np.concatenate, zip(*parts, strict=True)))


@dataclasses.dataclass(frozen=True)
class Decision:
    """The prediction is the class with the highest log-probability plus its fitted offset."""

    calibrate: bool = setting(False, "Fit a temperature on the validation rows")
    point: Literal["likeliest", "balanced"] = setting(
        "likeliest", "balanced divides each probability by its class's share of validation rows"
    )
    sensitivity: float | None = setting(
        None, "Move the point until it finds this share of the positive validation rows", 0.01, 1
    )
    bias: bool = setting(True, "Calibration also fits a bias for each class, which moves the calls")

    def shortfall(self, counts: np.ndarray) -> str:
        """Why validation rows with these class counts will not be calibrated on, if so."""
        return (
            f"A class has only {counts.min()} validation rows. Where one has fewer than {FEWEST}, "
            "probabilities are not calibrated and the point is not balanced."
        ) * bool(self.calibrate and counts.min() < FEWEST)

    @property
    def needs_validation(self) -> bool:
        return self.calibrate or self.sensitivity is not None

    def fit(self, probabilities: np.ndarray, labels: np.ndarray, positive: int) -> Arrays:
        """The state, which is empty if nothing is asked for."""
        if not self.needs_validation:
            return {}
        counts = np.bincount(labels, minlength=probabilities.shape[1])
        enough = self.calibrate and not self.shortfall(counts)
        biased = self.bias or self.point == "balanced"  # That point undoes the classes' shares.
        state = _calibration(probabilities, labels, counts, biased) if enough else {}
        offsets = np.zeros(len(counts))
        if enough and self.point == "balanced":
            offsets -= np.log(counts)
        if self.sensitivity is not None:
            scores = np.log(calibrated(state, probabilities) + TINY) + offsets
            offsets[positive] -= _margin(scores, labels, positive, self.sensitivity)
        return state | {"offsets": offsets}


def calibrated(state: Arrays, probabilities: np.ndarray) -> np.ndarray:
    if "scale" not in state:
        return probabilities
    logs = np.log(np.where(probabilities > 0, probabilities, state["floor"]))
    return special.softmax(state["scale"] * logs + state["bias"], axis=1)


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    """Their logarithms, with a mean of zero in each row."""
    logs = np.log(np.where(probabilities > 0, probabilities, FLOOR))
    return logs - logs.mean(1, keepdims=True)


def called(probabilities: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
    scores = probabilities if offsets is None else np.log(probabilities + TINY) + offsets
    return scores.argmax(1)


def decide(state: Arrays, probabilities: np.ndarray) -> Decided:
    probabilities = calibrated(state, probabilities)
    return Decided(probabilities, called(probabilities, state.get("offsets")))


def mean_offsets(offsets: Sequence[np.ndarray]) -> np.ndarray:
    """Those of the mean threshold. In logarithms, one near 0 or 1 would outweigh all others."""
    return special.logsumexp(special.log_softmax(offsets, axis=1), 0)


class Vote(NamedTuple):
    """One model's calibrated probabilities, and the offsets of its operating point."""

    probabilities: np.ndarray
    offsets: np.ndarray | None


def averaged(votes: Sequence[Vote]) -> Decided:
    """The mean probabilities of several models, called at their mean operating point."""
    mean = np.mean([vote.probabilities for vote in votes], 0)
    offsets = [vote.offsets for vote in votes if vote.offsets is not None]
    return Decided(mean, called(mean, mean_offsets(offsets) if offsets else None))


def threshold(offsets: np.ndarray, positive: int) -> float:
    """With two classes, the probability of the positive one above which it is called."""
    return float(special.expit(offsets[1 - positive] - offsets[positive]))


def _calibration(
    probabilities: np.ndarray, labels: np.ndarray, counts: np.ndarray, biased: bool
) -> Arrays:
    """Platt's scaling. His softened targets keep it finite where validation has no error."""
    from scipy import optimize  # Slow to import, and a stored model never needs it.

    sure = ((counts + 1) / (counts + 2))[labels, None]
    targets = np.where(np.eye(len(counts))[labels], sure, (1 - sure) / (len(counts) - 1))
    floor = min(FLOOR, probabilities[probabilities > 0].min())
    logs = np.log(np.where(probabilities > 0, probabilities, floor))

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.exp(x[0]) * logs + x[1:]
        errors = special.softmax(logits, axis=1) - targets
        gradient = np.r_[np.exp(x[0]) * np.sum(errors * logs), errors.sum(0)]
        # A weak pull towards no change, which matters only for a handful of rows.
        return x @ x / 4 - np.sum(targets * special.log_softmax(logits, axis=1)), gradient + x / 2

    bounds = [(-8, 8)] + [(None, None) if biased else (0, 0)] * len(counts)
    x = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-12).x
    return {"scale": np.exp(x[:1]), "bias": x[1:], "floor": np.array([floor])}


def _margin(scores: np.ndarray, labels: np.ndarray, positive: int, sensitivity: float) -> float:
    """The least lead of the positive class that is called: just below that of the last one due."""
    leads = scores[:, positive] - np.delete(scores, positive, 1).max(1)
    own = np.sort(leads[labels == positive])[::-1]
    if not len(own):
        raise InputError("decision.sensitivity needs positive rows in the validation split.")
    last = own[math.ceil(round(sensitivity * len(own), 9)) - 1]
    below = leads[leads < last].max(initial=-np.inf)
    sure, unsure = mean_offsets([np.array([last, 0]), np.array([below, 0])])
    return float(sure - unsure)
