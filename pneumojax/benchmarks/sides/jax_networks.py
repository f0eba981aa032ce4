"""Our side of the convolutions and backbones: the shared layers, and the one training step."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.tree_util import Partial

from pneumojax.backbones import Network
from pneumojax.backbones.convolution import convolve
from pneumojax.benchmarks.cases.backbones import Pass
from pneumojax.benchmarks.cases.convolutions import Convolution
from pneumojax.data.augmentation import Augmentation
from pneumojax.training import TrainConfig
from pneumojax.training.step import Batch, Program, State, cross_entropy, step


def convolution(case: Convolution, *inputs: Array) -> Callable[[], tuple[Array, ...]]:
    @jax.jit
    def both_ways(x: Array, kernel: Array, change: Array) -> tuple[Array, ...]:
        y, back = jax.vjp(functools.partial(convolve, dilation=case.dilations[0]), x, kernel)
        return y, *back(change)

    return lambda: both_ways(*inputs)


def network(case: Pass, images: Array, labels: Array) -> Callable[[], Array]:
    model = Network(case.config, 2, nnx.Rngs(0))
    graph, params, fixed = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    if not case.train:
        forward = jax.jit(lambda params, fixed, x: nnx.merge(graph, params, fixed)(x))
        return lambda: forward(params, fixed, images)
    config = TrainConfig(learning_rate=1e-4, schedule="constant")
    program = Program(graph, config, Augmentation(), 1)
    advance = jax.jit(functools.partial(step, program, Partial(cross_entropy)), donate_argnums=0)
    state = State(params, fixed, jax.jit(program.optimizer.init)(params))
    batch, key = Batch(images, labels, jnp.ones(len(labels))), jax.random.key(0)

    def train() -> Array:
        nonlocal state
        state, sums = advance(state, batch, key)
        return sums

    return train
