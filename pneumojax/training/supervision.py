"""Feature supervision: a second stage that draws each image's features to its class's mean."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from pneumojax.backbones.head import Layer
from pneumojax.core.settings import setting
from pneumojax.training.classification import CROSS_ENTROPY, Objective


@dataclasses.dataclass(frozen=True)
class Supervision:
    weight: float | None = setting(
        None,
        "Share of the distance to the class mean in a second stage's loss; none skips it",
        0,
        1,
    )
    epochs: int | None = setting(None, "Epochs of that stage; by default train.epochs", 1, 100_000)


def class_mean_objective(
    features: np.ndarray,
    labels: np.ndarray,
    layer: Layer,
    weight: float,
    part: Any = CROSS_ENTROPY,
) -> Objective:
    """`(1 - weight) loss + weight mean((f - m)²)`, for any model with `layers`.

    `f` is an input's `layer`, and `m` is the mean of `features` over its class, which stays fixed.
    """
    means = np.stack([features[labels == c].mean(0, np.float64) for c in range(labels.max() + 1)])
    return Partial(_loss_on(layer, part), means.astype(np.float32), np.float32(weight))


@functools.cache  # One function for a layer, so that a step compiles once for any weight.
def _loss_on(layer: Layer, part: Any) -> Callable[..., tuple[Array, Array]]:
    def loss(
        means: Array, weight: Array, model: Any, inputs: Array, labels: Array, key: Array
    ) -> tuple[Array, Array]:
        layers = model.layers(inputs, key)
        wrong = part.loss(layers["logits"], labels)
        apart = jnp.mean((layers[layer] - means[labels]) ** 2, 1)
        return layers["logits"], (1 - weight) * wrong + weight * apart

    return loss
