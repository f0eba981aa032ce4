"""Heat maps scored against a source's boxes, beside two controls that see no image."""

from typing import Any

import numpy as np
import pandas as pd

from pneumojax import metrics, saliency
from pneumojax.data import Dataset, boxes
from pneumojax.data.splits import link_groups
from pneumojax.metrics import localisation
from pneumojax.metrics.intervals import mean_samples
from pneumojax.metrics.localisation import SCORES, SIDE
from pneumojax.pipeline import seen
from pneumojax.pipeline.model import BOXES, Model
from pneumojax.saliency.geometry import peak


def scored(
    model: Model, dataset: Dataset, maps: np.ndarray, centers: saliency.Centers, fold: int | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Each row's scores, and their means over the rows that the model was not fitted on."""
    rows, groups = np.flatnonzero(boxes.counts(dataset.boxes)), link_groups(dataset)
    stored = [own.states[BOXES]["mean"] for own in model.chosen(fold) if BOXES in own.states]

    def total(chosen: np.ndarray) -> np.ndarray:
        return sum(map(localisation.covered, dataset.boxes[chosen]), np.zeros((SIDE, SIDE)))

    usual, center = np.mean(stored, 0) if stored else total(rows), localisation.center()
    found = np.zeros((len(rows), 3, len(SCORES)))
    for at, row in enumerate(rows):
        own = 0 if stored else total(rows[groups[rows] == groups[row]])
        inside, heat = (
            localisation.covered(dataset.boxes[row]),
            saliency.upsample(maps[row], centers, (SIDE, SIDE)),
        )
        found[at, 0] = localisation.scores(heat, inside, peak(maps[row], centers, (SIDE, SIDE)))
        found[at, 1:] = [localisation.scores(control, inside) for control in (center, usual - own)]
    new = ~np.any([seen.linked(one, dataset) for one in model.memories], 0)[rows]
    summary: dict[str, Any] = {"n": int(new.sum()), "fitted_on": int((~new).sum())}
    summary["mean_box_from"] = "training rows" if stored else "other patients"
    if new.any():
        means = mean_samples(found[new].reshape(new.sum(), -1), groups[rows[new]])
        result, *controls = means.reshape(-1, 3, len(SCORES)).transpose(1, 2, 0)

        def figures(samples: np.ndarray) -> dict[str, Any]:
            return metrics.estimates(dict(zip(SCORES, samples, strict=True)))

        summary["result"] = figures(result)
        summary["controls"] = {
            name: figures(own) | {"result_minus_control": figures(result - own)}
            for name, own in zip(("center", "mean_box"), controls, strict=True)
        }
    return pd.DataFrame(found[:, 0], rows, list(SCORES)), summary
