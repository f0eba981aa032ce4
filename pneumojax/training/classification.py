"""Training a classifier from settings: `fit`, with a loss on logits and the configured optimiser.

A model is called as `model(inputs, key) -> logits`, and a key means training.
"""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float, Int

from pneumojax.data.preprocessing.augmentation import Augmentation
from pneumojax.training import loop
from pneumojax.training.config import NetworkTraining, TrainConfig, make_optimizer, plateau_rate
from pneumojax.training.stepping import Loss

# From a model, inputs, labels and a key to the logits and each row's training loss, as a `Partial`.
Objective = Callable[[Any, Array, Array, Array], tuple[Array, Array]]


class Examples(NamedTuple):
    inputs: Any
    labels: Any


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    def loss(
        self, logits: Float[Array, "n classes"], labels: Int[Array, " n"]
    ) -> Float[Array, " n"]:
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


CROSS_ENTROPY = CrossEntropy()


@functools.cache  # One function for a loss, so that its steps compile once.
def on_logits(part: Any = CROSS_ENTROPY) -> Objective:
    def objective(model: Any, inputs: Array, labels: Array, key: Array) -> tuple[Array, Array]:
        logits = model(inputs, key)
        return logits, part.loss(logits, labels)

    return Partial(objective)


def as_loss(objective: Objective | None) -> Loss:
    """Validation always uses cross-entropy, so that epochs are chosen alike under any objective."""
    return Partial(_loss, objective or on_logits())


def _loss(
    objective: Objective, model: Any, batch: Examples, key: Array | None
) -> tuple[Array, dict[str, Array]]:
    logits, losses = (on_logits() if key is None else objective)(model, *batch, key)  # type: ignore[arg-type]
    return losses, {"accuracy": 1.0 * (logits.argmax(1) == batch.labels)}


@dataclasses.dataclass(frozen=True)
class _Augmented:
    augmentation: Augmentation

    def __call__(self, batch: Examples, key: Array) -> Examples:
        return batch._replace(inputs=self.augmentation(batch.inputs, key))


def class_weights(labels: np.ndarray, balance: bool) -> np.ndarray:
    counts = np.bincount(labels)
    return counts.mean() / np.maximum(counts, 1) if balance else np.ones(len(counts))


def rate_factors(
    params: nnx.State, factor: Callable[[tuple[Any, ...]], float]
) -> tuple[float, ...]:
    return (*jax.tree.leaves(nnx.map_state(lambda at, _: factor(at), params)),)


def fit_classifier[Model: nnx.Module](
    model: Model,
    train: Examples,
    validation: Examples | None,
    config: TrainConfig,
    key: Array,
    *,
    name: str,
    keep: Literal["best", "last"] | None = None,
    trainable: nnx.filterlib.Filter = nnx.Param,
    factor: Callable[[tuple[Any, ...]], float] | None = None,
    augmentation: Augmentation | None = None,
    objective: Objective | None = None,
    folder: Path | None = None,
) -> tuple[Model, loop.History]:
    """The history has `loss` and `accuracy`, which weight the classes as training does.

    Args:
        keep: By default the best epoch, or the one that a `NetworkTraining` names.
        factor: From a parameter's path to its share of the learning rate.
    """
    if isinstance(config, NetworkTraining):
        keep = keep or config.keep
        config = config if config.epochs else config.for_rows(len(train.labels))
    steps = config.steps_per_epoch(len(train.labels))
    factors = rate_factors(nnx.state(model, trainable), factor) if factor else ()
    weights = class_weights(train.labels, config.balance)
    return loop.fit(
        model,
        as_loss(objective),
        make_optimizer(config, steps, factors),
        train,
        key,
        epochs=config.epochs,
        batch_size=config.batch_size,
        steps_per_epoch=steps,
        validation=validation,
        keep=keep or "best",
        trainable=trainable,
        augment=_Augmented(augmentation) if augmentation and augmentation.active else None,
        weights=(weights[train.labels], weights[validation.labels] if validation else None),
        rate=functools.partial(plateau_rate, config),
        checkpoints=folder,
        keep_checkpoints=True,  # Until the caller has stored the model.
        name=name,
    )
