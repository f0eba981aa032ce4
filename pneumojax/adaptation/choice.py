"""Fitting the candidates to local labels, and weighing them by cross-validation over patients."""

import dataclasses
import functools

import jax
import numpy as np
from scipy import special

from pneumojax.adaptation import correction
from pneumojax.adaptation.candidates import OWN, UNCHANGED_ODDS, WIDE, Candidate, Method
from pneumojax.adaptation.correction import Correction, Inputs
from pneumojax.core.steps import Arrays
from pneumojax.metrics import decision
from pneumojax.metrics.decision import Decided

FOLDS, FEWEST = 5, 2  # Labels count once two classes have that many patients.
SURENESS, SLOPE = 2.5, 0.3  # The deviations of tempered logits, and of their factor.
SHARPNESS = 2  # A candidate's weight falls by e to this power for each patient wholly wrong.
_fit = jax.jit(jax.vmap(correction.fit, (0, 0, None, None)))


@dataclasses.dataclass(frozen=True)
class Site:
    """The local rows, in an order that depends on their content alone.

    Attributes:
        base: What the stored model makes of them.
        labels: -1 where there is none.
        differs: Whether the images as a whole differ from the training images.
    """

    inputs: dict[str, Inputs]
    base: Decided
    labels: np.ndarray
    groups: np.ndarray
    positive: int
    differs: bool
    sensitivity: float | None

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels >= 0)

    @functools.cached_property
    def moments(self) -> dict[str, tuple[np.ndarray, float]]:
        """The terms' means, and the factor that tempers a model too sure of itself."""
        found = {}
        for name, (terms, _) in self.inputs.items():
            spread = np.sqrt(2 * terms[..., 0].var(0).sum() / (terms.shape[1] - 1))
            found[name] = terms.mean(0), SURENESS / max(spread, SURENESS)
        return found

    def patients_by_class(self, rows: np.ndarray) -> np.ndarray:
        classes = range(self.base.probabilities.shape[1])
        return np.array(
            [len(np.unique(self.groups[rows][self.labels[rows] == c])) for c in classes]
        )

    def can_learn(self, rows: np.ndarray) -> bool:
        """Labels of one class may only show which class was labelled."""
        return bool((self.patients_by_class(rows) >= FEWEST).sum() > 1)

    def drawn(self, rows: np.ndarray, size: int, draw: int) -> np.ndarray:
        """So many of these rows, taken patient by patient in a seeded order."""
        luck = np.random.default_rng(draw).permutation(self.groups.max() + 1)
        return np.sort(rows[np.argsort(luck[self.groups[rows]], kind="stable")[:size]])

    def folds(self, rows: np.ndarray, count: int, draw: int = 0) -> np.ndarray:
        """Each row's. The patients of each class are dealt in turn."""
        _, patient = np.unique(self.groups[rows], return_inverse=True)
        kind = np.bincount(patient, self.labels[rows]) / np.bincount(patient)
        order = np.lexsort((np.random.default_rng(draw).permutation(len(kind)), kind))
        return np.argsort(order)[patient] % count


def fit(site: Site, method: Method, rows: np.ndarray) -> Arrays:
    """From the labels of these rows alone. The state has `shares`, of no change and of each
    candidate; the `Correction`, unless no change has half or more; and any `offsets`."""
    labels, inputs = site.labels[rows], site.inputs[method.graph].take(rows)
    unchanged = UNCHANGED_ODDS[site.differs] * method.uses_model
    odds = np.array([unchanged, *(one.odds[site.differs] for one in method.candidates)])
    held_out = base = site.base.probabilities[rows]
    learns, shares = site.can_learn(rows), odds / odds.sum()
    if site.sensitivity is not None and site.positive not in labels:
        return {"shares": np.eye(len(odds))[0]}  # Any change would move the stored point.
    folds = site.folds(rows, FOLDS)
    counts = learns * np.vstack([folds != np.arange(FOLDS)[:, None], np.ones(len(rows))])
    # On images that differ, the stored threshold is a worse guess than the middle of their scores.
    recentred = site.differs and site.patients_by_class(rows).min() >= FEWEST
    fits = _corrections(site, method, inputs, labels, counts, recentred)
    logits = np.zeros((len(odds), *base.shape))
    logits[0] = inputs.terms @ OWN
    for candidate, fold in np.ndindex(len(method.candidates), FOLDS):
        one = Correction(*(part[candidate, fold] for part in fits))
        logits[1 + candidate, folds == fold] = one(inputs.take(folds == fold))
    if learns:
        _, patient, sizes = np.unique(site.groups[rows], return_inverse=True, return_counts=True)
        errors = (special.softmax(logits, 2) - np.eye(base.shape[1])[labels]) ** 2
        losses = errors.sum(2) / 2 @ (1 / sizes[patient])
        with np.errstate(divide="ignore"):
            shares = special.softmax(np.log(odds) - SHARPNESS * losses)
    state = {"shares": shares}
    if shares[0] < 0.5:
        mix, weights = (np.tensordot(shares[1:], part[:, -1], 1) for part in fits)
        state |= {"mix": mix + shares[0] * OWN, "weights": weights}
        held_out = special.softmax(np.tensordot(shares, logits, 1), 1)
    rule = decision.Decision(sensitivity=site.sensitivity)
    return state | rule.fit(held_out, labels, site.positive)


def apply(state: Arrays, inputs: Inputs, base: Decided) -> Decided:
    if "mix" in state:
        logits = Correction(state["mix"], state["weights"])(inputs)
        return decision.decide(state, special.softmax(logits, 1))
    return decision.decide(state, base.probabilities) if "offsets" in state else base


def _corrections(
    site: Site,
    method: Method,
    inputs: Inputs,
    labels: np.ndarray,
    counts: np.ndarray,
    recentred: bool,
) -> Correction:
    """On the inputs as they are, for each candidate and each row of `counts`."""
    means, temper = site.moments[method.graph]
    temper = temper if counts.any() else 1  # Only labels can say that the model is too sure.
    priors = [_prior(one, temper, inputs.features.shape[1]) for one in method.candidates]
    start, directions, deviations = map(np.stack, zip(*priors, strict=True))
    mix, weights = np.zeros((len(start), len(counts), 2)), np.zeros((*deviations.shape, len(means)))
    weights = weights[:, None].repeat(len(counts), 1)
    if counts.any():
        size = max(128, 1 << (len(labels) - 1).bit_length())  # Few shapes are then compiled.
        rows = np.resize(np.arange(len(labels)), size)
        terms, features = inputs.take(rows)
        scaled = Inputs((terms - means) @ directions[:, None], features * deviations[:, None])
        counts = np.pad(counts, ((0, 0), (0, size - len(labels))))
        first = np.moveaxis((terms - recentred * means) @ start.T, 2, 0)
        mix, weights = _fit(first, scaled, labels[rows], counts)
    added = np.asarray(mix, float) @ directions.mT
    weights = np.asarray(weights, float) * deviations[:, None, :, None]
    # The terms were centred, so that the bias stood alone.
    weights[:, :, 0] -= (added + recentred * start[:, None]) @ means.T
    return Correction(start[:, None] + added, weights)


def _prior(one: Candidate, temper: float, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mix to start from, the two ways in which it may move, and each feature's deviation."""
    directions = temper * np.c_[SLOPE * one.start, one.graph * (WIDE - OWN)]
    each = np.r_[one.bias, np.repeat([one.components, one.smooth], width // 2)]
    return temper * one.start, directions, each / np.sqrt(2)
