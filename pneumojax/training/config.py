"""Training settings, and the optimiser that they describe."""

import dataclasses
import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pneumojax.core.settings import setting

PATIENCE = 5
BUDGET, MOST_EPOCHS, ROUNDS = 400, 40, 3


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    epochs: int = setting(40, "Passes over the training rows", 1, 100_000)
    batch_size: int = setting(128, "Rows in a step, over all devices", 1, 65_536)
    optimizer: Literal["adam", "sgd"] = setting("adam", "SGD has momentum 0.9")
    learning_rate: float = setting(1e-3, "The peak rate", 0)
    schedule: Literal["cosine", "step", "constant", "plateau"] = setting(
        "cosine",
        "cosine warms up for 5% of the steps; step halves the rate every 5 epochs; plateau cuts "
        f"it tenfold after {PATIENCE} epochs with no new least loss",
    )
    weight_decay: float = setting(0.0, "Decoupled for Adam, L2 for SGD; on kernels only", 0)
    balance: bool = setting(True, "Weight the loss so that every class counts equally")

    def steps_per_epoch(self, rows: int) -> int:
        return -(-rows // self.batch_size)

    def clipping(self) -> optax.GradientTransformation:
        return optax.identity()


@dataclasses.dataclass(frozen=True)
class NetworkTraining(TrainConfig):
    epochs: int | None = setting(  # type: ignore[assignment]
        40,
        f"Passes over the training rows; none goes by images, or else is {BUDGET} / √rows",
        1,
        100_000,
    )
    images: int | None = setting(
        None, f"With epochs none: train on this many in all, in {ROUNDS} equal rounds", ROUNDS
    )
    freeze: int = setting(
        0, "Leave the layers untrained whose maps are at most this many times smaller", 0, 32
    )
    blocks: int | None = setting(None, "Train only the last blocks of a ViT or ConvNeXt", 1)
    backbone_factor: float = setting(1.0, "The backbone's rate, as a share of the head's", 0, 1)
    layer_decay: float = setting(1.0, "Each block's rate, as a share of the next one's", 0, 1)
    clip: float | None = setting(None, "The greatest norm of a step's gradient", 1e-6)
    keep: Literal["best", "last"] = setting("best", "The epoch kept; best is by validation loss")
    loss: str = setting("cross_entropy", "What the network is trained to lower", part="loss")

    def for_rows(self, rows: int) -> "NetworkTraining":
        """A small set needs more epochs than a large one, and fewer steps."""
        if self.images and not self.epochs:
            images = min(self.images, MOST_EPOCHS * rows)
            return dataclasses.replace(self, epochs=ROUNDS, images=images)
        epochs = self.epochs or min(MOST_EPOCHS, math.ceil(BUDGET / math.sqrt(rows)))
        return dataclasses.replace(self, epochs=epochs, images=None)

    def steps_per_epoch(self, rows: int) -> int:
        return -(-(self.images // ROUNDS if self.images else rows) // min(self.batch_size, rows))

    def clipping(self) -> optax.GradientTransformation:
        return optax.clip_by_global_norm(self.clip) if self.clip else optax.identity()


@functools.cache  # Steps are compiled for an optimiser by its identity.
def make_optimizer(
    config: TrainConfig, steps_per_epoch: int, factors: tuple[float, ...] = ()
) -> optax.GradientTransformation:
    """`factors` multiply the rate, one for each leaf of the parameters."""
    rate, steps = config.learning_rate, config.epochs * steps_per_epoch
    schedule = {
        "cosine": optax.warmup_cosine_decay_schedule(rate / 10, rate, steps // 20, steps),
        "step": optax.exponential_decay(rate, 5 * steps_per_epoch, 0.5, staircase=True),
    }.get(config.schedule, optax.constant_schedule(rate))
    decay = optax.add_decayed_weights(
        config.weight_decay, lambda params: jax.tree.map(lambda p: p.ndim > 1, params)
    )
    moves = [decay, optax.sgd(schedule, momentum=0.9)]
    if config.optimizer == "adam":
        moves = [optax.scale_by_adam(), decay, optax.scale_by_learning_rate(schedule)]

    def scaled(updates: Any, _: Any) -> Any:
        structure = jax.tree.structure(updates)
        return jax.tree.map(jnp.multiply, updates, jax.tree.unflatten(structure, factors))

    return optax.chain(config.clipping(), *moves, *[optax.stateless(scaled)] * bool(factors))


def plateau_rate(config: TrainConfig, losses: np.ndarray) -> float:
    """The share of the learning rate that is left after epochs with these losses."""
    rate, least, waited = 1.0, np.inf, 0
    for loss in losses if config.schedule == "plateau" else ():
        least, waited = (loss, 0) if loss < least else (least, waited + 1)
        if waited == PATIENCE:
            rate, waited = rate / 10, 0
    return rate
