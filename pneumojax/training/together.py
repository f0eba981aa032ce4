"""Many small classifiers trained at once under `vmap`, each on its own vectors of the same rows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from pneumojax.core.errors import InputError
from pneumojax.kernels.selection import gather
from pneumojax.training.batches import Steps, shuffled
from pneumojax.training.classification import Examples, Objective, as_loss, class_weights
from pneumojax.training.config import TrainConfig, make_optimizer
from pneumojax.training.loop import diverged, numbered_step
from pneumojax.training.stepping import Loss, State, start

ROWS_PER_CALL = 2**20


def fit_together[Model: nnx.Module](
    model: Model,
    inputs: Array,
    labels: np.ndarray,
    config: TrainConfig,
    key: Array,
    *,
    name: str,
    objective: Objective | None = None,
) -> list[Model]:
    """What `fit_classifier` gives without validation, for each of `inputs [models, rows, f]`."""
    if config.schedule == "plateau":
        raise InputError("Models that train together share one rate, so plateau cannot set it.")
    size = min(config.batch_size, len(labels))
    steps = config.steps_per_epoch(len(labels))
    optimizer = make_optimizer(config, steps)
    weights = class_weights(labels, config.balance)[labels]
    states, chunk = _start(model, optimizer, len(inputs)), max(1, ROWS_PER_CALL // len(labels))
    for first in range(0, config.epochs, chunk):
        order = shuffled(weights, size, key, range(first, min(first + chunk, config.epochs)))
        order = order._replace(rows=Examples(order.rows, labels[order.rows]))
        states = _advance(optimizer, states, as_loss(objective), inputs, order, key, first * steps)
    trained = jax.device_get(states._replace(optimizer=()))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained)):
        raise diverged(name)
    return [jax.tree.map(lambda leaf, at=at: leaf[at], trained).model for at in range(len(inputs))]


@functools.partial(jax.jit, static_argnums=(1, 2))
def _start(model: nnx.Module, optimizer: optax.GradientTransformation, count: int) -> State:
    state = start(model, optimizer)
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), state)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _advance(
    optimizer: optax.GradientTransformation,
    states: State,
    loss: Loss,
    inputs: Array,
    order: Steps,
    key: Array,
    first: int,
) -> State:
    # From one table, as a gather that is mapped over `inputs` has its result transposed.
    table, starts = inputs.reshape(-1, inputs.shape[2]), inputs.shape[1] * jnp.arange(len(inputs))

    def train(state: State, start: Array) -> State:
        def take(state: State, numbered: tuple[Array, Steps]) -> tuple[State, None]:
            number, one = numbered
            vectors = gather(table, start + one.rows.inputs)
            one = one._replace(rows=one.rows._replace(inputs=vectors))
            return numbered_step(loss, optimizer, None, state, one, key, number)[0], None

        return jax.lax.scan(take, state, (first + jnp.arange(len(order.weights)), order))[0]

    return jax.vmap(train)(states, starts)
