"""Our side of the convolutions and backbones: the shared layers, and the one training step."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from flax import nnx
from jax import Array

from pneumojax.backbones import Network
from pneumojax.backbones.named_arrays import from_arrays
from pneumojax.backbones.ops import forms
from pneumojax.backbones.ops.convolution import convolve
from pneumojax.benchmarks.cases.backbones import Pass
from pneumojax.benchmarks.cases.convolutions import Convolution
from pneumojax.data.dataset import Rows
from pneumojax.training import Examples, NetworkTraining, freezing, in_batches, start, step
from pneumojax.training.classification import as_loss
from pneumojax.training.config import make_optimizer


def convolution(case: Convolution, *inputs: Array) -> Callable[[], tuple[Array, ...]]:
    @forms.jit
    def both_ways(x: Array, kernel: Array, change: Array) -> tuple[Array, ...]:
        y, back = jax.vjp(functools.partial(convolve, dilation=case.dilations[0]), x, kernel)
        return y, *back(change)

    return lambda: both_ways(*inputs)


def drawn_weights(build: Callable[[], Network]) -> dict[str, np.ndarray]:
    """He's, from NumPy. JAX takes longer to compile its generator for each shape than a step."""
    rng, arrays = np.random.default_rng(0), {}
    for path, variable in nnx.to_flat_state(nnx.state(nnx.eval_shape(build))):
        shape = variable.get_value().shape
        arrays[".".join(map(str, path))] = (
            rng.standard_normal(shape, np.float32) * np.float32(2 / np.prod(shape[:-1])) ** 0.5
            if path[-1] == "kernel"
            else np.full(shape, path[-1] in ("scale", "var"), np.float32)
        )
    return arrays


def _drawn(case: Pass) -> Network:
    def build() -> Network:
        return Network(case.config, 2, nnx.Rngs(0))

    return from_arrays(build, drawn_weights(build))


def streamed(case: Pass, images: Array, labels: Array) -> Callable[[], np.ndarray]:
    """In the small batches by which a run extracts features."""
    return functools.partial(in_batches, _drawn(case), Rows.all_of(np.asarray(images)))


def network(case: Pass, images: Array, labels: Array) -> Callable[[], Array]:
    model = _drawn(case)
    graph, params, fixed = nnx.split(model, nnx.Param, ...)  # type: ignore[misc]
    if not case.train:
        forward = forms.jit(lambda params, fixed, x: nnx.merge(graph, params, fixed)(x))
        return lambda: forward(params, fixed, images)
    blocks = model.encoder.backbone.tuning()[0]
    config = NetworkTraining(learning_rate=1e-4, schedule="constant", blocks=blocks or None)
    trainable = freezing.trainable(model, config, case.image_size)
    optimizer = make_optimizer(config, 1)
    advance = forms.jit(functools.partial(step, as_loss(None), optimizer), donate_argnums=0)
    state = jax.jit(lambda model: start(model, optimizer, trainable))(model)
    batch, key = Examples(images, labels), jax.random.key(0)

    def train() -> Array:
        nonlocal state
        state, figures = advance(state, batch, key)
        return figures["loss"]

    return train
