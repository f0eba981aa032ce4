"""The training loop, for any module called as `model(inputs, key) -> logits`."""

import dataclasses
import functools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from scipy import special

from pneumojax.core import progress
from pneumojax.core.errors import InputError
from pneumojax.data.augmentation import Augmentation
from pneumojax.data.dataset import Rows
from pneumojax.training import checkpoints, sharding
from pneumojax.training.config import TrainConfig, make_optimizer
from pneumojax.training.inference import in_batches

Model = TypeVar("Model", bound=nnx.Module)

CHECKPOINT_SECONDS = 10.0
VALUES_PER_CALL = 2**22


class Examples(NamedTuple):
    inputs: Rows
    labels: np.ndarray


class History(NamedTuple):
    """A value for each epoch. Loss and accuracy weight the classes as training does."""

    train_loss: np.ndarray
    train_accuracy: np.ndarray
    validation_loss: np.ndarray
    validation_accuracy: np.ndarray

    @property
    def best_epoch(self) -> int:
        """Counted from 1."""
        return int(np.nanargmin(self.validation_loss)) + 1


class State(NamedTuple):
    params: nnx.State
    fixed: nnx.State
    optimizer: optax.OptState


class Batches(NamedTuple):
    """Consecutive steps: each array is `[steps, batch, ...]`."""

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


def fit(
    model: Model,
    train: Examples,
    validation: Examples | None,
    config: TrainConfig,
    key: Array,
    *,
    name: str,
    trainable: nnx.filterlib.Filter = nnx.Param,
    augmentation: Augmentation | None = None,
    folder: Path | None = None,
) -> tuple[Model, History]:
    """Train a copy of `model`, and return it as of the epoch with the least validation loss.

    Args:
        validation: Without it, the last epoch is returned, and no progress is shown.
        name: What is being trained, for progress bars and errors.
        folder: Where checkpoints go. If it holds one, training continues from it, to the result
            that it would have reached without the break.
    """
    config = dataclasses.replace(config, batch_size=min(config.batch_size, len(train.labels)))
    steps = -(-len(train.labels) // config.batch_size)
    graph, params, fixed = nnx.split(model, trainable, ...)  # type: ignore[misc]
    program = Program(graph, config, augmentation or Augmentation(), steps)
    # A step on vectors is too small to gain from a second device.
    mesh = sharding.data_mesh(config.batch_size if train.inputs.are_images else 1)
    state = _start(program, *jax.device_put((params, fixed), sharding.replicated(mesh)))
    state = jax.device_put(state, sharding.replicated(mesh))
    counts = np.bincount(train.labels)
    weights = counts.mean() / np.maximum(counts, 1) if config.balance else np.ones(len(counts))
    curves = np.full((len(History._fields), config.epochs), np.nan)
    best, done = jax.device_get(state[:2]), 0
    if folder:
        done, (state, best, curves) = checkpoints.restore(folder, (state, best, curves))
    if done:
        progress.log.info("Resuming %s after epoch %d.", name, done)
    saved = time.monotonic()
    total = config.epochs * steps
    with progress.bar(f"Training {name}" if validation else "", total, done * steps) as advance:
        for epoch in range(done, config.epochs):
            order = np.random.default_rng([*jax.random.key_data(key).tolist(), epoch])
            sums, step = [], epoch * steps
            for batches in _epoch(train, weights, config.batch_size, order):
                placed = jax.device_put(batches, sharding.split_rows(mesh, axis=1))
                state, outcome = _advance(program, state, placed, key, step)
                sums.append(outcome)
                sums[-2:-1] = jax.device_get(sums[-2:-1])  # At most one call runs ahead.
                step += len(batches.labels)
                advance(len(batches.labels))
            curves[:2, epoch] = np.sum(jax.device_get(sums), 0) / weights[train.labels].sum()
            if validation:
                current = nnx.merge(graph, state.params, state.fixed)
                curves[2:, epoch] = _validate(current, validation, weights)
            if not np.isfinite(curves[: 4 if validation else 2, epoch]).all():
                raise InputError(
                    f"The loss of {name} turned NaN in epoch {epoch + 1}. Lower its learning_rate."
                )
            if validation and History(*curves).best_epoch == epoch + 1:
                best = jax.tree.map(np.array, state[:2])
            if folder and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                checkpoints.save(folder, epoch + 1, (state, best, curves))
                saved = time.monotonic()
    chosen = best if validation else jax.device_get(state[:2])
    return nnx.merge(graph, *jax.device_put(chosen)), History(*curves)


def _epoch(
    train: Examples, class_weights: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[Batches]:
    """Shuffled batches of one size. The last is filled up with rows that have no weight."""
    n = len(train.labels)
    order = np.resize(rng.permutation(n), (-(-n // size), size))
    labels = train.labels[order]
    real = np.arange(order.size).reshape(order.shape) < n
    weights = (class_weights[labels] * real).astype(np.float32)
    # Many steps on vectors go in one call. Convolutions inside a scan are slow on a CPU.
    width = train.inputs.pool[0].size
    together = 1 if train.inputs.are_images else max(1, VALUES_PER_CALL // (size * width))
    for start in range(0, len(order), together):
        part = slice(start, start + together)
        yield Batches(train.inputs[order[part]], labels[part], weights[part])


@functools.partial(jax.jit, static_argnums=0)
def _start(program: Program, params: nnx.State, fixed: nnx.State) -> State:
    """A state with buffers of its own, which the steps may then reuse."""
    params, fixed = jax.tree.map(jnp.copy, (params, fixed))
    return State(params, fixed, program.optimizer.init(params))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _advance(
    program: Program, state: State, batches: Batches, key: Array, first: int
) -> tuple[State, Array]:
    """Take a step for each batch. Also returns the weighted sums of loss and of right answers."""

    def step(state: State, numbered: tuple[Array, Batches]) -> tuple[State, Array]:
        number, batch = numbered
        augment_key, model_key = jax.random.split(jax.random.fold_in(key, number))
        inputs = batch.inputs
        if program.augmentation.active:
            inputs = program.augmentation(inputs, augment_key)

        def loss(params: nnx.State) -> tuple[Array, tuple[nnx.State, Array]]:
            model: Any = nnx.merge(program.graph, params, state.fixed, copy=True)
            logits = model(inputs, model_key)
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
            sums = jnp.stack([losses, logits.argmax(1) == batch.labels]) @ batch.weights
            return sums[0] / len(losses), (nnx.statelib.diff(nnx.state(model), params), sums)

        gradients, (fixed, sums) = jax.grad(loss, has_aux=True)(state.params)
        updates, optimizer = program.optimizer.update(gradients, state.optimizer, state.params)
        return State(optax.apply_updates(state.params, updates), fixed, optimizer), sums

    numbered = (first + jnp.arange(len(batches.labels)), batches)
    if len(batches.labels) == 1:
        return step(state, jax.tree.map(lambda array: array[0], numbered))
    state, sums = jax.lax.scan(step, state, numbered)
    return state, sums.sum(0)


def _validate(model: nnx.Module, examples: Examples, class_weights: np.ndarray) -> np.ndarray:
    logits = in_batches(model, examples.inputs).astype(np.float64)
    losses = -special.log_softmax(logits, 1)[np.arange(len(logits)), examples.labels]
    right = logits.argmax(1) == examples.labels
    return np.average([losses, right], axis=1, weights=class_weights[examples.labels])
