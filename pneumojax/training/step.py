"""One step of gradient descent, which every way of training shares."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from pneumojax.core.errors import Diverged
from pneumojax.data.augmentation import Augmentation
from pneumojax.training.config import TrainConfig, make_optimizer

# From a model, inputs, labels and a key to the logits and each row's loss. It is given as a
# `jax.tree_util.Partial`, so that its arrays are arguments of the compiled step.
Objective = Callable[[Any, Array, Array, Array], tuple[Array, Array]]


class State(NamedTuple):
    params: nnx.State
    fixed: nnx.State
    optimizer: optax.OptState


class Batch(NamedTuple):
    inputs: Any
    labels: Any
    weights: Any


@dataclasses.dataclass(frozen=True)
class Program:
    """All that is static in a step. Equal programs share one compilation."""

    graph: nnx.GraphDef
    config: TrainConfig
    augmentation: Augmentation
    steps_per_epoch: int

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return make_optimizer(self.config, self.steps_per_epoch)


def cross_entropy(model: Any, inputs: Array, labels: Array, key: Array) -> tuple[Array, Array]:
    logits = model(inputs, key)
    return logits, optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def step(
    program: Program,
    objective: Objective,
    state: State,
    batch: Batch,
    key: Array,
    rate: Array | float = 1.0,
) -> tuple[State, Array]:
    """The next state, and the weighted sums of loss and right answers. `rate` scales the move."""
    augment_key, model_key = jax.random.split(key)
    inputs = batch.inputs
    if program.augmentation.active:
        inputs = program.augmentation(inputs, augment_key)

    def loss(params: nnx.State) -> tuple[Array, tuple[nnx.State, Array]]:
        model = nnx.merge(program.graph, params, state.fixed, copy=True)
        logits, losses = objective(model, inputs, batch.labels, model_key)
        sums = jnp.stack([losses, logits.argmax(1) == batch.labels]) @ batch.weights
        mean = jnp.mean(losses * batch.weights)
        return mean, (nnx.statelib.diff(nnx.state(model), params), sums)

    gradients, (fixed, sums) = jax.grad(loss, has_aux=True)(state.params)
    updates, optimizer = program.optimizer.update(gradients, state.optimizer, state.params)
    params = optax.apply_updates(state.params, optax.tree.scale(rate, updates))
    return State(params, fixed, optimizer), sums


def class_weights(labels: np.ndarray, balance: bool) -> np.ndarray:
    counts = np.bincount(labels)
    return counts.mean() / np.maximum(counts, 1) if balance else np.ones(len(counts))


def shuffled(
    labels: np.ndarray, weights: np.ndarray, size: int, key: Array, epochs: Iterable[int]
) -> Batch:
    """The row numbers, labels and weights of some epochs, each `[steps, size]`.

    An epoch's last batch is filled up with rows that have no weight.
    """
    n, seed = len(labels), np.asarray(jax.random.key_data(key)).tolist()
    padded = n + -n % size
    order = np.stack(
        [np.resize(np.random.default_rng([*seed, e]).permutation(n), padded) for e in epochs]
    )
    weighted = (weights[labels[order]] * (np.arange(padded) < n)).astype(np.float32)
    return Batch(*(array.reshape(-1, size) for array in (order, labels[order], weighted)))


def diverged(name: str, when: str = "") -> Diverged:
    return Diverged(f"The loss of {name} turned NaN{when}. Lower its learning_rate.")
