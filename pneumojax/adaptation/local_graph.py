"""The graph of a site's images, and what it says of one image. It never sees a label."""

import dataclasses

import jax
import numpy as np

from pneumojax import graphs
from pneumojax.adaptation.correction import Inputs
from pneumojax.core.settings import setting
from pneumojax.core.steps import AUTO, Arrays
from pneumojax.data.preprocessing.scaling import standardise, standardiser
from pneumojax.training import search
from pneumojax.transforms import builders
from pneumojax.transforms.propagation import MOST_NEIGHBORS

WIDE = 0.8  # The strength of the second, smoother propagation.
_propagate = jax.jit(graphs.propagate)


@dataclasses.dataclass(frozen=True)
class LocalGraph:
    """Its methods take each row's graph features, the model's logits, and a hash of its content."""

    k: int = setting(10, "Local images that each image is joined to", 1, MOST_NEIGHBORS)
    strength: float = setting(0.5, "The neighbours' share of an image's logits", 0, 0.99)
    features: str = setting(AUTO, "What the graph is of: auto, own, or an untrained backbone")
    components: int = setting(64, "Principal components that the correction reads", 1, 256)

    def fit(self, vectors: np.ndarray, logits: np.ndarray, hashes: np.ndarray) -> Arrays:
        """The rows must be distinct, and in the order of their hashes."""
        from sklearn.utils.extmath import randomized_svd  # A stored model never needs it.

        state = standardiser(vectors) | {"hashes": hashes}
        state["bank"] = bank = _points(state, vectors)
        centre, count = bank.mean(0), min(self.components, *bank.shape)
        _, lengths, axes = randomized_svd(bank - centre, count, random_state=0)
        spread = np.linalg.norm(lengths) / len(bank) ** 0.5 + 1e-6
        state |= {"centre": centre, "axes": (axes.T / spread).astype(np.float32)}
        near, own = self.neighbors(state, vectors, hashes), _signals(state, vectors, logits)
        for name, graph in _graphs(near, hashes, None).items():
            state[f"{name} near"] = np.asarray(_propagate(graph, np.float32(logits), self.strength))
            state[f"{name} wide"] = wide = np.asarray(_propagate(graph, own, WIDE))
            around = _mean_over(graph, wide)[:, logits.shape[1] :]
            state[f"{name} spread"] = np.array([np.linalg.norm(around)]) / len(bank) ** 0.5 + 1e-6
        return state

    def neighbors(self, state: Arrays, vectors: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """An image that is in the graph is not its own neighbour, so it is treated as a new one."""
        k = min(self.k, len(state["bank"]) - 1)
        found, _ = search.nearest(_points(state, vectors), k + 1, state["bank"], "euclidean")
        kept = np.argsort(state["hashes"][found] == hashes[:, None], 1, kind="stable")[:, :k]
        return np.take_along_axis(found, kept, 1)

    def inputs(
        self, state: Arrays, vectors: np.ndarray, logits: np.ndarray, hashes: np.ndarray
    ) -> dict[str, Inputs]:
        """Under the `real` graph and a `random` one.

        The terms are the logits, and their two propagations. The features are a one, the principal
        components, and their mean over the neighbours after propagation. Over the local images,
        each of those two sets has a mean squared length of 1.
        """
        near, own = self.neighbors(state, vectors, hashes), _signals(state, vectors, logits)
        found, classes = {}, logits.shape[1]
        for name, graph in _graphs(near, hashes, len(state["bank"])).items():
            z, around = own[:, :classes], _mean_over(graph, state[f"{name} wide"])
            first = _propagate(graph, z, self.strength, reference=state[f"{name} near"])
            second = (1 - WIDE) * logits + WIDE * around[:, :classes]
            smooth = around[:, classes:] / state[f"{name} spread"]
            features = [np.ones((len(z), 1)), own[:, classes:], smooth]
            found[name] = Inputs(np.stack([logits, first, second], 2), np.hstack(features))
        return found


def _points(state: Arrays, vectors: np.ndarray) -> np.ndarray:
    """Of length 1, so that the nearest are those of the greatest cosine."""
    x = standardise(state, vectors, np.float32)
    x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    return x


def _signals(state: Arrays, vectors: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The logits, and then the principal components."""
    components = (_points(state, vectors) - state["centre"]) @ state["axes"]
    return np.hstack([logits, components], dtype=np.float32)


def _mean_over(graph: graphs.Graph, x: np.ndarray) -> np.ndarray:
    return np.asarray(graphs.aggregate(graph, x), float) / graph.indices.shape[1]


def _graphs(near: np.ndarray, hashes: np.ndarray, sources: int | None) -> dict[str, graphs.Graph]:
    real = graphs.Graph(near, np.ones(near.shape, np.float32), sources)
    return {"real": real, "random": builders.shuffled(real, hashes)}
