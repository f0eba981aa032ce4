"""GNet, the classifier of CGNet: two dense layers with nothing between them."""

import dataclasses
import functools
from typing import Literal

import jax
import numpy as np
from flax import nnx
from jax import Array

from pneumojax import training
from pneumojax.backbones import Head, weights
from pneumojax.core.settings import setting
from pneumojax.data.dataset import Features, Rows

# Scaled features vary this much in all, so that one learning rate suits any number of them.
TOTAL_VARIANCE = 100


@functools.partial(jax.jit, static_argnums=0)
def _network(widths: tuple[int, ...], key: Array) -> Head:
    return Head(widths, "none", 0.0, nnx.Rngs(key))


@dataclasses.dataclass(frozen=True)
class GNet(training.TrainConfig):
    """It trains for all its epochs and keeps the last, so it never sees a held-out label."""

    hidden: int = setting(32, "Width of the hidden layer", 1, 8192)
    scaling: Literal["together", "each", "none"] = setting(
        "together", "Centre the features, and scale them by one factor or each by its own"
    )

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> dict[str, np.ndarray]:
        width = train.vectors.shape[1]
        state = {"mean": np.zeros(width), "scale": np.ones(width)}
        if self.scaling != "none":
            mean, variance = train.vectors.mean(0, np.float64), train.vectors.var(0, np.float64)
            total = variance.sum() if self.scaling == "together" else variance * width
            # Dividing by a spread that is only rounding error would turn it into a feature.
            varies = variance > 1e-12 * mean**2
            state = {
                "mean": mean,
                "scale": np.where(varies, np.sqrt(total / TOTAL_VARIANCE), np.inf),
            }
        start_key, train_key = jax.random.split(key)
        start = _network((width, self.hidden, int(labels.max()) + 1), start_key)
        examples = training.Examples(_inputs(state, train), labels)
        network, _ = training.fit(start, examples, None, self, train_key, name="GNet")
        return state | weights.to_arrays(network)

    def predict(self, state: dict[str, np.ndarray], held_out: Features) -> np.ndarray:
        widths = (*state["dense.0.kernel"].shape, len(state["dense.1.bias"]))
        network = weights.from_arrays(lambda: Head(widths, "none", 0.0, nnx.Rngs(0)), state)
        return training.probabilities(training.in_batches(network, _inputs(state, held_out)))


def _inputs(state: dict[str, np.ndarray], features: Features) -> Rows:
    return Rows.all_of(((features.vectors - state["mean"]) / state["scale"]).astype(np.float32))
