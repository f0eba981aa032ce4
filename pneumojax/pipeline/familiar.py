"""Whether images are like those that a model was trained on, or adapted to."""

from typing import NamedTuple

import numpy as np

from pneumojax.core.steps import Arrays
from pneumojax.data import Dataset
from pneumojax.data.similarity import familiarity

FAMILIAR = "familiar"  # In a fold's states, beside its chains.
FAR = "are unlike the training images, so their predictions are not to be trusted"
DIFFERS = (
    "As a whole, these {} images differ from {}, so the threshold and the probabilities may not "
    "hold for them. `pneumojax adapt` fits a run to a new site, with a few of its labels."
)


class Familiar(NamedTuple):
    """States of `familiarity`: each fold's training images, and any local images."""

    trained: list[Arrays]
    local: list[Arrays]

    def unfamiliar(self, dataset: Dataset) -> np.ndarray | None:
        """The images far from the training images and from any local ones, if it knows those."""
        if (small := dataset.thumbnails) is None or not any(self):
            return None
        each = [
            np.mean([familiarity.distances(state, small) for state in states], 0)
            for states in filter(None, self)
        ]
        return np.min(each, 0) > 1

    def differs(self, dataset: Dataset) -> str:
        """A warning, if the images as a whole are unlike those that the threshold was set on."""
        rows, known = np.unique(dataset.copies, return_index=True)[1], self.local or self.trained
        if dataset.thumbnails is None or not known or len(rows) < familiarity.SMALLEST_COHORT:
            return ""
        shift = np.mean([familiarity.shift(s, dataset.thumbnails.take(rows)) for s in known])
        theirs = "those that the run was adapted to" if self.local else "the training images"
        return DIFFERS.format(len(dataset), theirs) if shift > familiarity.USUAL_SHIFT else ""


def of_site(dataset: Dataset) -> Arrays:
    """The state of a site's images, a third of which set its scale. Vectors have none."""
    if (small := dataset.thumbnails) is None:
        return {}
    apart = np.arange(len(dataset)) % 3 == 0
    state = familiarity.fit(small.take(np.flatnonzero(~apart)), small.take(np.flatnonzero(apart)))
    return state | {"count": (~apart).sum()[None]}
