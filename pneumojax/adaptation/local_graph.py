"""The graph of a site's images, and what it says of one image. It never sees a label."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from pneumojax import graphs
from pneumojax.adaptation.correction import Inputs
from pneumojax.core.scaling import standardise, standardiser
from pneumojax.core.settings import setting
from pneumojax.core.steps import AUTO, Arrays
from pneumojax.training import search
from pneumojax.transforms import builders
from pneumojax.transforms.propagation import MOST_NEIGHBORS

WIDE = 0.8  # The strength of the second, smoother propagation.
KINDS = ("real", "random")
_propagate = jax.jit(graphs.propagate)


class Located(NamedTuple):
    """Each row's nearest local images, its principal components, and a hash of its content."""

    near: np.ndarray
    components: np.ndarray
    hashes: np.ndarray

    def graph(self, kind: str, sources: int | None) -> graphs.Graph:
        real = graphs.Graph(self.near, np.ones(self.near.shape, np.float32), sources)
        return real if kind == "real" else builders.shuffled(real, self.hashes)


@dataclasses.dataclass(frozen=True)
class LocalGraph:
    """Its `views` are the rows' features in one or more networks, which count equally."""

    k: int = setting(10, "Local images that each image is joined to", 1, MOST_NEIGHBORS)
    strength: float = setting(0.5, "The neighbours' share of an image's logits", 0, 0.99)
    features: str = setting(AUTO, "A backbone to read beside the run's own: auto, a name, or own")
    components: int = setting(64, "Principal components that the correction reads", 1, 256)

    def fit(
        self, views: Sequence[np.ndarray], logits: np.ndarray, hashes: np.ndarray
    ) -> tuple[Arrays, Located]:
        """The rows must be distinct, and in the order of their hashes."""
        from sklearn.utils.extmath import randomized_svd  # A stored model never needs it.

        state = standardiser(np.hstack(views)) | {"hashes": hashes}
        widths = [view.shape[1] for view in views]
        state["scale"] *= np.repeat(np.sqrt(widths), widths)
        state["bank"] = bank = _points(state, views)
        centre, count = bank.mean(0), min(self.components, *bank.shape)
        _, lengths, axes = randomized_svd(bank - centre, count, random_state=0)
        spread = np.linalg.norm(lengths) / len(bank) ** 0.5 + 1e-6
        state |= {"centre": centre, "axes": (axes.T / spread).astype(np.float32)}
        rows = self._locate(state, bank, hashes)
        own = np.hstack([logits, rows.components], dtype=np.float32)
        for kind in KINDS:
            graph = rows.graph(kind, None)
            state[f"{kind} near"] = np.asarray(_propagate(graph, np.float32(logits), self.strength))
            state[f"{kind} wide"] = wide = np.asarray(_propagate(graph, own, WIDE))
            around = _mean_over(graph, wide)[:, logits.shape[1] :]
            state[f"{kind} spread"] = np.array([np.linalg.norm(around)]) / len(bank) ** 0.5 + 1e-6
        return state, rows

    def locate(self, state: Arrays, views: Sequence[np.ndarray], hashes: np.ndarray) -> Located:
        """An image that is in the graph is not its own neighbour, so it is treated as a new one."""
        return self._locate(state, _points(state, views), hashes)

    def _locate(self, state: Arrays, points: np.ndarray, hashes: np.ndarray) -> Located:
        k = min(self.k, len(state["bank"]) - 1)
        found, _ = search.nearest(points, k + 1, state["bank"], "euclidean")
        kept = np.argsort(state["hashes"][found] == hashes[:, None], 1, kind="stable")[:, :k]
        components = (points - state["centre"]) @ state["axes"]
        return Located(np.take_along_axis(found, kept, 1), components, hashes)

    def inputs(self, state: Arrays, rows: Located, logits: np.ndarray, kind: str) -> Inputs:
        """Under one of the `KINDS` of graph.

        The terms are the logits, and their two propagations. The features are a one, the principal
        components, and their mean over the neighbours after propagation. Over the local images,
        each of those two sets has a mean squared length of 1.
        """
        graph, classes = rows.graph(kind, len(state["bank"])), logits.shape[1]
        around = _mean_over(graph, state[f"{kind} wide"])
        near = _propagate(graph, np.float32(logits), self.strength, reference=state[f"{kind} near"])
        wide = (1 - WIDE) * logits + WIDE * around[:, :classes]
        smooth = around[:, classes:] / state[f"{kind} spread"]
        features = [np.ones((len(logits), 1)), rows.components, smooth]
        return Inputs(np.stack([logits, near, wide], 2), np.hstack(features))


def _points(state: Arrays, views: Sequence[np.ndarray]) -> np.ndarray:
    """Of length 1, so that the nearest are those of the greatest cosine."""
    x = standardise(state, np.hstack(views), np.float32)
    x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    return x


def _mean_over(graph: graphs.Graph, x: np.ndarray) -> np.ndarray:
    return np.asarray(graphs.aggregate(graph, x), float) / graph.indices.shape[1]
