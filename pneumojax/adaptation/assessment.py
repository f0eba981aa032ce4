"""How an adaptation does on local patients whose labels it has neither chosen nor fitted by."""

from typing import Any

import numpy as np

from pneumojax import metrics
from pneumojax.adaptation import choice
from pneumojax.adaptation.adapted import Adapted
from pneumojax.adaptation.candidates import CANDIDATES, METHODS, NO_CHANGE, Method
from pneumojax.adaptation.choice import Site
from pneumojax.core.steps import RESULT
from pneumojax.metrics import seeds
from pneumojax.metrics.decision import Decided, joined

MANY = 200  # Above this many labels, fewer folds and repeats are as exact.
SMALLEST_STEP, MOST_STEPS = 5, 6
LEVEL = 0.02  # Of accuracy, for twice the labels.
TOO_FEW, TOO_FEW_OF_A_CLASS = 15, 5  # Patients. Below either, resampling them misleads.


def held_out(
    site: Site, method: Method, folds: int | None = None, draw: int = 0, most: int | None = None
) -> Decided:
    """For the labelled rows: each fold by an adaptation to the others, or to `most` of those."""
    rows = site.labelled
    side = site.folds(rows, folds or (10 if len(rows) <= MANY else 5), draw)
    parts = []
    for fold in np.unique(side):
        others, own = rows[side != fold], rows[side == fold]
        state = choice.fit(site, method, others if most is None else site.drawn(others, most, draw))
        parts.append(choice.apply(state, site.inputs[method.graph].take(own), site.base.take(own)))
    return joined(parts).take(np.argsort(np.argsort(side, kind="stable")))


def curve(site: Site) -> list[dict[str, Any]]:
    """Accuracy and AUC by the number of labels, up to four fifths of those at hand.

    Each point has its paired gain `over_fewer`, which is the point before it.
    """
    rows = site.labelled
    halvings = (len(rows) * 4 // 5 >> times for times in reversed(range(MOST_STEPS)))
    sizes = [0, *(size for size in halvings if size >= SMALLEST_STEP)]
    if len(sizes) == 1 or not site.can_learn(rows):
        return []

    def scored(size: int, draw: int) -> metrics.Scored:
        p, called = held_out(site, METHODS[RESULT], 5, draw, size)
        return metrics.Scored(site.labels[rows], p, site.groups[rows], site.positive, called)

    draws = 3 if len(rows) <= MANY else 1
    each = metrics.headline_samples([scored(s, draw) for s in sizes for draw in range(draws)])
    means = [seeds.mean(each[at : at + draws]) for at in range(0, len(each), draws)]
    return [
        {"labels": size, **metrics.estimates(own), "over_fewer": metrics.difference(own, fewer)}
        for size, own, fewer in zip(sizes, means, [means[0], *means], strict=False)
    ]


def summary(site: Site, fitted: Adapted) -> dict[str, Any]:
    """What was changed, and whether more labels would help."""
    points, rows = curve(site), site.labelled
    low, high = points[-1]["over_fewer"]["intervals"]["accuracy"] if points else (0, 1)
    trend = "rising" if low > 0 else "level" if high < LEVEL else "unclear"
    shares = fitted.corrections[RESULT]["shares"].tolist()
    return {
        "images": len(fitted.state["bank"]),
        "labels": len(rows),
        "differs": site.differs,
        "sensitivity": site.sensitivity,
        "learnt": site.can_learn(rows),
        "changed": fitted.changes,
        "shares": dict(zip((NO_CHANGE, *CANDIDATES), shares, strict=True)),
        "curve": points,
        "more_labels": trend if len(rows) >= MANY // 4 else "unclear",
    }


def verdict(gain: dict[str, Any], scored: metrics.Scored) -> dict[str, Any]:
    """From the gain on these rows: `better`, `worse`, `unclear` or `too few labels`."""
    patients = [len(np.unique(scored.groups[scored.labels == c])) for c in np.unique(scored.labels)]
    if sum(patients) < TOO_FEW or sorted([0, *patients])[-2] < TOO_FEW_OF_A_CLASS:
        return {"verdict": "too few labels", "labels_to_tell": None}
    (low, high), size = gain["intervals"]["accuracy"], gain["accuracy"]
    found = "better" if low > 0 else "worse" if high < 0 else "unclear"
    needed = None
    if found == "unclear" and size > 0:
        # To show it four times in five, a gain must be 2.8 standard errors. An interval is 3.9.
        needed = int(float(f"{len(scored.labels) * (2.8 * (high - low) / 3.92 / size) ** 2:.2g}"))
    return {"verdict": found, "labels_to_tell": needed}
