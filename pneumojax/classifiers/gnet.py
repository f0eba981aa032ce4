"""Two dense layers: GNet, the classifier of CGNet, with nothing between them; and an MLP."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.tree_util import Partial

from pneumojax import training
from pneumojax.backbones import Head
from pneumojax.backbones.head import Activation
from pneumojax.backbones.named_arrays import to_arrays
from pneumojax.core.scaling import standardise
from pneumojax.core.settings import setting
from pneumojax.core.steps import Arrays
from pneumojax.data.dataset import Features
from pneumojax.kernels.geometry import matmul

# Scaled features vary this much in all, so that one learning rate suits any number of them.
TOTAL_VARIANCE = 100


@dataclasses.dataclass(frozen=True)
class GNet(training.TrainConfig):
    """It trains for all its epochs and keeps the last, so it never sees a held-out label."""

    schedule: Literal["cosine", "step", "constant"] = setting("cosine", "As train.schedule")
    hidden: int = setting(32, "Width of the hidden layer", 1, 8192)
    scaling: Literal["together", "each", "none"] = setting(
        "together", "Centre the features, and scale them by one factor or each by its own"
    )
    dropout: float = setting(0.0, "Share of the features dropped in training", 0, 0.95)
    activation: ClassVar[Activation] = "none"

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        return self.fit_each([train], labels, key)[0]

    def group_size(self) -> int:
        return 4  # More gain nothing on a CPU, as their features no longer fit its cache.

    def fit_each(self, trains: Sequence[Features], labels: np.ndarray, key: Array) -> list[Arrays]:
        """`fit` on several versions of the same rows, all at once."""
        inputs, *scaling = _scaled(tuple(train.vectors for train in trains), self.scaling)
        widths = (inputs.shape[2], self.hidden, int(labels.max()) + 1)
        start_key, train_key = jax.random.split(key)
        linear = self.activation == "none" and not self.dropout
        networks = training.fit_together(
            _network(widths, self.activation, self.dropout, start_key),
            inputs,
            labels,
            self,
            train_key,
            name=type(self).__name__,
            objective=Partial(_collapsed) if linear else None,
        )
        return [
            {"mean": mean, "scale": scale} | to_arrays(network)
            for mean, scale, network in zip(*jax.device_get(scaling), networks, strict=True)
        ]

    def predict(self, state: Arrays, held_out: Features) -> np.ndarray:
        x = standardise(state, held_out.vectors.astype(float))
        hidden = x @ state["dense.0.kernel"] + state["dense.0.bias"]
        hidden = np.maximum(hidden, 0) if self.activation == "relu" else hidden
        return training.probabilities(hidden @ state["dense.1.kernel"] + state["dense.1.bias"])


@dataclasses.dataclass(frozen=True)
class MLP(GNet):
    activation: ClassVar[Activation] = "relu"


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _network(widths: tuple[int, ...], activation: Activation, dropout: float, key: Array) -> Head:
    return Head(widths, activation, dropout, nnx.Rngs(key))


@functools.partial(jax.jit, static_argnums=1)
def _scaled(vectors: tuple[Array, ...], scaling: str) -> tuple[Array, ...]:
    """The scaled features, their means and their scales, each stacked."""

    def one(x: Array) -> tuple[Array, Array, Array]:
        n, width = x.shape
        if scaling == "none":
            return x, jnp.zeros(width), jnp.ones(width)
        # Sums as products, which XLA runs far quicker than a reduction over rows on a CPU.
        average = functools.partial(matmul, jnp.full(n, 1 / n))
        mean = x[0] + average(x - x[:1])
        variance = average((x - mean[None]) ** 2)
        total = variance.sum() if scaling == "together" else variance * width
        # Dividing by a spread that is only rounding error would turn it into a feature.
        scale = jnp.where(variance > 1e-12 * mean**2, jnp.sqrt(total / TOTAL_VARIANCE), jnp.inf)
        return (x - mean[None]) / scale[None], mean, scale

    return tuple(map(jnp.stack, zip(*map(one, vectors), strict=True)))


def _collapsed(head: Head, x: Array, labels: Array, key: Array) -> tuple[Array, Array]:
    """Cross-entropy with the two layers multiplied first, and the first logit taken from all.

    Layer by layer, a batch would be multiplied into 32 columns and not, with two classes, one.
    """
    layers: Any = head.dense
    (first, first_bias), second = ((layer.kernel[...], layer.bias[...]) for layer in layers)
    kernel, bias = (array[..., 1:] - array[..., :1] for array in second)
    logits = jnp.pad(x @ (first @ kernel) + (first_bias @ kernel + bias)[None], ((0, 0), (1, 0)))
    return logits, optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[1]))
