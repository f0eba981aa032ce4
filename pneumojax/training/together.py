"""Many small models trained at once under `vmap`, each on its own vectors of the same rows."""

import dataclasses
import functools
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.tree_util import Partial

from pneumojax.data.augmentation import Augmentation
from pneumojax.training.config import TrainConfig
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
ROWS_PER_CALL = 2**20


def fit_together(
    model: Model,
    inputs: Array,
    labels: np.ndarray,
    config: TrainConfig,
    key: Array,
    *,
    name: str,
    objective: Objective | None = None,
) -> list[Model]:
    """What `fit` gives without validation, for each of `inputs [models, rows, features]`."""
    config = dataclasses.replace(config, batch_size=min(config.batch_size, len(labels)))
    steps = -(-len(labels) // config.batch_size)
    graph, params, fixed = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    program = Program(graph, config, Augmentation(), steps)
    states = _start(program, params, fixed, len(inputs))
    weights, chunk = class_weights(labels, config.balance), max(1, ROWS_PER_CALL // len(labels))
    for first in range(0, config.epochs, chunk):
        epochs = range(first, min(first + chunk, config.epochs))
        orders = shuffled(labels, weights, config.batch_size, key, epochs)
        states = _advance(
            program, states, objective or Partial(cross_entropy), inputs, orders, key, first * steps
        )
    trained = jax.device_get(states[:2])
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained)):
        raise diverged(name)
    return [
        nnx.merge(graph, *jax.tree.map(lambda leaf, at=at: leaf[at], trained))
        for at in range(len(inputs))
    ]


@functools.partial(jax.jit, static_argnums=(0, 3))
def _start(program: Program, params: nnx.State, fixed: nnx.State, count: int) -> State:
    state = State(params, fixed, program.optimizer.init(params))
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), state)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _advance(
    program: Program,
    states: State,
    objective: Objective,
    inputs: Array,
    orders: Batch,
    key: Array,
    first: int,
) -> State:
    def train(state: State, vectors: Array) -> State:
        def take(state: State, numbered: tuple[Array, Batch]) -> tuple[State, None]:
            number, order = numbered
            rows = vectors.at[order.inputs].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
            batch = order._replace(inputs=rows)
            return step(program, objective, state, batch, jax.random.fold_in(key, number))[0], None

        return jax.lax.scan(take, state, (first + jnp.arange(len(orders.labels)), orders))[0]

    return jax.vmap(train)(states, inputs)
