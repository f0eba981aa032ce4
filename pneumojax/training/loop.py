"""The training loop, for any module called as `model(inputs, key) -> logits`."""

import collections
import dataclasses
import functools
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh
from jax.tree_util import Partial
from scipy import special

from pneumojax.backbones import forms
from pneumojax.core import memory, processes, progress
from pneumojax.data.augmentation import Augmentation
from pneumojax.data.dataset import Rows
from pneumojax.training import checkpoints, sharding, statistics
from pneumojax.training.config import TrainConfig, plateau_rate
from pneumojax.training.inference import in_batches
from pneumojax.training.step import (
    Batch,
    Objective,
    Program,
    State,
    class_weights,
    cross_entropy,
    diverged,
    shuffled,
    step,
)

Model = TypeVar("Model", bound=nnx.Module)

CHECKPOINT_SECONDS = 10.0
VALUES_PER_CALL = 2**22
PREFETCH = 2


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
    objective: Objective | None = None,
    folder: Path | None = None,
) -> tuple[Model, History]:
    """Train a copy of `model`, and return it as of the epoch with the least validation loss.

    BatchNorm's statistics are measured afresh on training rows before a model is scored or kept.

    Args:
        validation: Without it, the last epoch is returned, and no progress is shown.
        name: What is being trained, for progress bars and errors.
        objective: The training loss, if not cross-entropy. Validation always uses that.
        folder: Where checkpoints go. If it holds one, training continues from it, to the result
            that it would have reached without the break.
    """
    config = dataclasses.replace(config, batch_size=min(config.batch_size, len(train.labels)))
    steps = -(-len(train.labels) // config.batch_size)
    graph, params, fixed = nnx.split(model, trainable, ...)  # type: ignore[misc]
    program = Program(graph, config, augmentation or Augmentation(), steps)
    # A step on vectors is too small to gain from a second device.
    images = train.inputs.are_images
    mesh = sharding.data_mesh(config.batch_size) if images else sharding.one_device()
    if processes.count() > 1 and not images:
        folder = None  # Each process has its own copy, and Orbax stores only what they share.
    state = sharding.replicate(_start(program, *sharding.replicate((params, fixed), mesh)), mesh)
    objective = sharding.replicate(objective or Partial(cross_entropy), mesh)
    weights = class_weights(train.labels, config.balance)
    curves = np.full((len(History._fields), config.epochs), np.nan)
    best, done = jax.device_get(state[:2]), 0
    if folder:
        done, (state, best, curves) = checkpoints.restore(folder, (state, best, curves))
    if done:
        progress.log.info("Resuming %s after epoch %d.", name, done)

    def as_kept(state: State) -> tuple[nnx.State, nnx.State]:
        if not statistics.are_kept(model):
            return state.params, state.fixed
        order = shuffled(train.labels, weights, config.batch_size, key, [0])
        count = -(-statistics.ROWS // config.batch_size)
        calls = _calls(train.inputs, Batch(*(array[:count] for array in order)), mesh, together=1)
        batches = (call.inputs for call in calls)
        return state.params, statistics.measured(graph, state.params, state.fixed, batches, key)

    saved = time.monotonic()
    total = config.epochs * steps
    with progress.bar(f"Training {name}" if validation else "", total, done * steps) as advance:
        for epoch in range(done, config.epochs):
            order = shuffled(train.labels, weights, config.batch_size, key, [epoch])
            rate = plateau_rate(config, curves[2 if validation else 0, :epoch])
            sums, first = [], epoch * steps
            for batches in _calls(train.inputs, order, mesh):
                state, outcome = _advance(program, state, objective, batches, key, first, rate)
                sums.append(outcome)
                sums[-2:-1] = jax.device_get(sums[-2:-1])  # At most one call runs ahead.
                first += len(batches.labels)
                memory.release_holes()
                advance(len(batches.labels))
            curves[:2, epoch] = np.sum(jax.device_get(sums), 0) / weights[train.labels].sum()
            if validation:
                current = as_kept(state)
                curves[2:, epoch] = _validate(nnx.merge(graph, *current), validation, weights)
            if not np.isfinite(curves[: 4 if validation else 2, epoch]).all():
                raise diverged(name, f" in epoch {epoch + 1}")
            if validation and History(*curves).best_epoch == epoch + 1:
                best = jax.tree.map(np.array, current)
            if folder and processes.agreed(time.monotonic() - saved >= CHECKPOINT_SECONDS):
                checkpoints.save(folder, epoch + 1, (state, best, curves))
                saved = time.monotonic()
    chosen = best if validation else jax.device_get(as_kept(state))
    return nnx.merge(graph, *jax.device_put(chosen)), History(*curves)


def _calls(inputs: Rows, order: Batch, mesh: Mesh, together: int = 0) -> Iterator[Batch]:
    """Consecutive steps as `[steps, batch, ...]`, read and put on the devices ahead of need."""
    # Many steps on vectors go in one call. Convolutions inside a scan are slow on a CPU.
    values = order.labels.shape[1] * inputs.pool[0].size
    together = together or (1 if inputs.are_images else max(1, VALUES_PER_CALL // values))

    def fetch(start: int) -> Batch:
        rows, *others = (array[start : start + together] for array in order)
        placed = (sharding.split(array, mesh, 1) for array in others)
        return Batch(sharding.split(rows, mesh, 1, inputs.__getitem__), *placed)

    with ThreadPoolExecutor(1) as reader:
        ahead = collections.deque[Future[Batch]]()
        for start in range(0, len(order.labels), together):
            ahead.append(reader.submit(fetch, start))
            if len(ahead) > PREFETCH:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


@functools.partial(jax.jit, static_argnums=0)
def _start(program: Program, params: nnx.State, fixed: nnx.State) -> State:
    """A state with buffers of its own, which the steps may then reuse."""
    params, fixed = jax.tree.map(jnp.copy, (params, fixed))
    return State(params, fixed, program.optimizer.init(params))


@functools.partial(forms.jit, static_argnums=0, donate_argnums=1)
def _advance(
    program: Program,
    state: State,
    objective: Objective,
    batches: Batch,
    key: Array,
    first: int,
    rate: float,
) -> tuple[State, Array]:
    def take(state: State, numbered: tuple[Array, Batch]) -> tuple[State, Array]:
        number, batch = numbered
        return step(program, objective, state, batch, jax.random.fold_in(key, number), rate)

    numbered = (first + jnp.arange(len(batches.labels)), batches)
    if len(batches.labels) == 1:
        return take(state, jax.tree.map(lambda array: array[0], numbered))
    state, sums = jax.lax.scan(take, state, numbered)
    return state, sums.sum(0)


def _validate(model: nnx.Module, examples: Examples, weights: np.ndarray) -> np.ndarray:
    logits = in_batches(model, examples.inputs).astype(np.float64)
    losses = -special.log_softmax(logits, 1)[np.arange(len(logits)), examples.labels]
    right = logits.argmax(1) == examples.labels
    return np.average([losses, right], axis=1, weights=weights[examples.labels])
