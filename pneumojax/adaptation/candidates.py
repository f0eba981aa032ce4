"""The ways in which a site may differ, from least to most, and those of each control."""

from typing import NamedTuple

import numpy as np

from pneumojax.core.steps import NO_GRAPH, RANDOM_GRAPH, RESULT

UNADAPTED, NO_CHANGE = "unadapted", "no change"
UNCHANGED_ODDS = (3.0, 0.135)  # Of no change, as `Candidate.odds`.
OWN, NEAR, WIDE = np.eye(3)  # The terms of `LocalGraph.inputs`.


class Candidate(NamedTuple):
    """A prior. Its numbers are the deviations allowed, in logits between two classes.

    Attributes:
        odds: Before any label is read: if the images are like the training images, and if not.
        start: The mix of terms that it is pulled towards.
        graph: Of the weight of what the wide propagation adds to the logits.
        components, smooth: Of what the principal components add, and their propagated means.
    """

    odds: tuple[float, float]
    start: np.ndarray
    bias: float
    graph: float = 0
    components: float = 0
    smooth: float = 0

    def without_graph(self) -> "Candidate":
        both = float(np.hypot(self.components, self.smooth))
        return self._replace(start=OWN, graph=0, components=both, smooth=0)


CANDIDATES = {
    "threshold and calibration": Candidate((0.35, 0.05), OWN, 2),
    "those, and the graph's scores": Candidate((0.35, 0.05), NEAR, 1, 0.5),
    "those, and a small correction": Candidate((1, 0.2), NEAR, 1, 0.5, 1, 1),
    "those, and a larger correction": Candidate((1, 2.4), NEAR, 2, 0.5, 2.5, 2.5),
}


class Method(NamedTuple):
    """
    Attributes:
        graph: Whose inputs it reads.
        uses_model: Whether the stored model's own answer is a candidate.
    """

    candidates: tuple[Candidate, ...]
    graph: str = "real"
    uses_model: bool = True


_ALL = tuple(CANDIDATES.values())
# Each has as many candidates, so that one compiled fit serves all.
METHODS = {
    RESULT: Method(_ALL),
    "threshold_only": Method(tuple(_ALL[0]._replace(odds=one.odds) for one in _ALL)),
    NO_GRAPH: Method(tuple(one.without_graph() for one in _ALL)),
    RANDOM_GRAPH: Method(_ALL, "random"),
    "labels_only": Method(
        tuple(one._replace(start=0 * OWN, graph=0) for one in _ALL), uses_model=False
    ),
}
