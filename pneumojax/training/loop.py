"""The training loop, for any module, loss and Optax optimiser."""

import functools
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.tree_util import Partial

from pneumojax.backbones.ops import forms
from pneumojax.core import memory, processes, progress
from pneumojax.core.errors import Diverged
from pneumojax.kernels.platforms import on_cpu
from pneumojax.training import batches, sharding, statistics
from pneumojax.training import checkpoints as saved
from pneumojax.training.batches import Steps
from pneumojax.training.stepping import Loss, State, figures, step

Augment = Callable[[Any, Array], Any]

CHECKPOINT_SECONDS = 10.0
MOST_FIGURES = 16  # A checkpoint has a fixed shape, and is read before the loss has named them.


class History(NamedTuple):
    """`loss` and the loss's other figures, with a value for each epoch. Epochs count from 1."""

    train: dict[str, np.ndarray]
    validation: dict[str, np.ndarray]
    kept_epoch: int


def fit[Model: nnx.Module](
    model: Model,
    loss: Loss,
    optimizer: optax.GradientTransformation,
    data: Any,
    key: Array,
    *,
    epochs: int,
    batch_size: int = 32,
    steps_per_epoch: int | None = None,
    validation: Any = None,
    keep: Literal["best", "last"] = "best",
    trainable: nnx.filterlib.Filter = nnx.Param,
    augment: Augment | None = None,
    weights: tuple[np.ndarray, np.ndarray | None] | None = None,
    rate: Callable[[np.ndarray], float] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    keep_checkpoints: bool = False,
    name: str = "the model",
) -> tuple[Model, History]:
    """Train a copy of `model`, and return it as of the epoch with the least validation loss.

    Batches of images are split over the devices. BatchNorm's statistics are measured afresh on
    training rows before a model is scored or kept.

    Args:
        loss: `loss(model, batch, key)`, as for `step`. An epoch's last batch is filled up with
            repeated rows, which count for nothing if the loss gives a number for each row.
        data: A pytree of arrays with one number of rows. A batch is the same tree, of some rows.
        steps_per_epoch: If an epoch is not one pass over the rows. The next goes on where it ends.
        validation: The same. Without it, the last epoch is returned, and no progress is shown.
        keep: `last` returns the last epoch, whatever its validation loss.
        trainable: What the optimiser moves.
        augment: From a training batch and a key to the batch that the loss gets.
        weights: Of each training row, and of each validation row.
        rate: From the earlier epochs' losses to a factor on the optimiser's moves.
        checkpoints: A folder of this call's own. If it holds a checkpoint, training continues
            from that, to the result that it would have reached without the break.
        keep_checkpoints: Leave them at the end. A call with an edited loss would then take them up.
        name: What is being trained, for progress bars and errors.
    """
    count, validated = batches.row_count(data), validation is not None
    size = min(batch_size, count)
    steps = steps_per_epoch or -(-count // size)
    row_weights, validation_weights = weights or (np.ones(count), None)
    # A step on vectors is too small to gain from a second device.
    images = batches.has_images(data)
    mesh = sharding.data_mesh(size) if images else sharding.one_device()
    # With vectors each process has its own copy, and Orbax stores only what they share.
    folder = Path(checkpoints) if checkpoints and (images or processes.count() == 1) else None
    graph, *variables = nnx.split(model, trainable, ...)
    state = _start(graph, optimizer, *sharding.replicate(variables, mesh))
    state = sharding.replicate(state, mesh)
    loss = sharding.replicate(as_pytree(loss), mesh)
    curves = np.full((2, MOST_FIGURES, epochs), np.nan)
    best, done, first_statistics = _on_host(state[1:3]), 0, statistics.of(state.fixed)
    if folder:
        plan = (epochs, steps, size, str(jax.tree.structure(state.optimizer)))
        saved.claim(folder, best, data, key, plan)
        done, (state, best, curves) = saved.restore(folder, (state, best, curves))
    if done:
        progress.log.info("Resuming %s after epoch %d.", name, done)

    def as_kept(state: State) -> State:
        if statistics.are_unchanged(state.fixed, first_statistics):  # Frozen, or there are none.
            return state
        order = batches.shuffled(row_weights, size, key, [0])
        first = Steps(*(array[: -(-statistics.ROWS // size)] for array in order))
        return statistics.measured(loss, state, batches.calls(data, first, mesh), key)

    last_saved, title = time.monotonic(), f"Training {name}" * validated
    with progress.bar(title, epochs * steps, done * steps) as advance:
        for epoch in range(done, epochs):
            factor = rate(curves[int(validated), 0, :epoch]) if rate else 1.0
            sums, number = [], epoch * steps
            order = batches.stretch(row_weights, size, key, number, steps)
            for call in batches.calls(data, order, mesh):
                state, found = _advance(optimizer, augment, state, loss, call, key, number, factor)
                sums.append(found)
                # At most one call runs ahead. On a CPU, that would only double a network's memory.
                jax.block_until_ready(sums[-1 if images and on_cpu() else -2 :][0])
                number += len(call.weights)
                memory.release_holes()
                advance(len(call.weights))
            means = [_means(sums, size / order.weights.sum(dtype=float))]
            if validated:
                kept = as_kept(state)
                means.append(_validate(loss, kept, validation, validation_weights, size, mesh))
            for side, values in enumerate(means):
                curves[side, : len(values), epoch] = list(values.values())
            if not np.isfinite([values["loss"] for values in means]).all():
                raise diverged(name, f" in epoch {epoch + 1}")
            if validated and _kept_epoch(curves, epoch + 1, keep) == epoch + 1:
                best = _on_host(kept[1:3])
            due = time.monotonic() - last_saved >= CHECKPOINT_SECONDS and epoch + 1 < epochs
            if folder and processes.agreed(due):
                saved.save(folder, epoch + 1, (state, best, curves))
                last_saved = time.monotonic()
    chosen = best if validated else _on_host(as_kept(state)[1:3])
    if folder and not keep_checkpoints and processes.leads():
        shutil.rmtree(folder)
    kept_epoch = _kept_epoch(curves, epochs, keep if validated else "last")
    train, held_out = [
        dict(zip(values, rows, strict=False))
        for values, rows in zip([*means, {}], curves, strict=False)
    ]
    return nnx.merge(graph, *jax.device_put(chosen)), History(train, held_out, kept_epoch)


def _kept_epoch(curves: np.ndarray, done: int, keep: str) -> int:
    return done if keep == "last" else int(np.nanargmin(curves[1, 0])) + 1


def diverged(name: str, when: str = "") -> Diverged:
    return Diverged(f"The loss of {name} turned NaN{when}. Lower its learning_rate.")


def as_pytree(loss: Loss) -> Loss:
    return loss if isinstance(loss, Partial) else Partial(loss)


def numbered_step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    augment: Augment | None,
    state: State,
    one: Steps,
    key: Array,
    number: Array,
    rate: Array | float = 1.0,
) -> tuple[State, dict[str, Array]]:
    """`step`, with keys that depend on the step's number alone."""
    augment_key, model_key = jax.random.split(jax.random.fold_in(key, number))
    batch = augment(one.rows, augment_key) if augment else one.rows
    return step(loss, optimizer, state, batch, model_key, weights=one.weights, rate=rate)


def _on_host(tree: Any) -> Any:
    """A copy that outlives the donation of its buffers. NumPy cannot hold a key."""
    return jax.tree.map(lambda x: jnp.copy(x) if saved.is_key(x) else np.array(x), tree)


def _means(sums: Iterable[dict[str, Any]], factor: float) -> dict[str, float]:
    """With `loss` first."""
    totals = jax.tree.map(lambda *parts: factor * np.sum(parts, dtype=float), *jax.device_get(sums))
    if len(totals) > MOST_FIGURES:
        raise ValueError(f"A loss may give up to {MOST_FIGURES} figures; got {len(totals)}.")
    return {"loss": totals["loss"], **totals}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _start(
    graph: nnx.GraphDef,
    optimizer: optax.GradientTransformation,
    params: nnx.State,
    fixed: nnx.State,
) -> State:
    """A state with buffers of its own, which the steps may then reuse."""
    params, fixed = jax.tree.map(jnp.copy, (params, fixed))
    return State(graph, params, fixed, optimizer.init(params))


@functools.partial(forms.jit, static_argnums=(0, 1), donate_argnums=2)
def _advance(
    optimizer: optax.GradientTransformation,
    augment: Augment | None,
    state: State,
    loss: Loss,
    call: Steps,
    key: Array,
    first: int,
    rate: float,
) -> tuple[State, dict[str, Array]]:
    def take(state: State, numbered: tuple[Array, Steps]) -> tuple[State, dict[str, Array]]:
        return numbered_step(loss, optimizer, augment, state, numbered[1], key, numbered[0], rate)

    return batches.summed(take, state, (first + jnp.arange(len(call.weights)), call))


def _validate(
    loss: Loss, state: State, data: Any, weights: np.ndarray | None, size: int, mesh: Any
) -> dict[str, float]:
    count = batches.row_count(data)
    weights = np.ones(count) if weights is None else weights
    # A small set is one batch with no filling, unless the devices need the training batch's size.
    size = min(size, count) if count % mesh.size == 0 else size
    # A model that joins a batch's rows would read the labels from rows that are sorted by class.
    order = np.random.default_rng(0).permutation(count)
    calls = batches.calls(data, batches.in_steps([order], weights, size), mesh)
    sums = [jax.device_get(_score(state._replace(optimizer=()), loss, call)) for call in calls]
    return _means(sums, size / weights.sum())


@forms.jit
def _score(state: State, loss: Loss, call: Steps) -> dict[str, Array]:
    def take(_: None, one: Steps) -> tuple[None, dict[str, Array]]:
        (model := state.model).eval()
        return None, figures(loss, model, one.rows, None, one.weights)

    return batches.summed(take, None, call)[1]
