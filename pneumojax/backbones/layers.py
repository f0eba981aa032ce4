"""Layers that the backbones share, with PyTorch's padding and BatchNorm conventions."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

from pneumojax.backbones.base import IMAGENET, Normalization
from pneumojax.backbones.ops.convolution import convolve
from pneumojax.backbones.ops.products import mix
from pneumojax.backbones.ops.windows import Pair, Window
from pneumojax.kernels.platforms import materialize, on_cpu

Step = nnx.Module | Callable[[Array], Array] | None


class Conv(nnx.Module):
    """A convolution, padded by half its extent on every side unless `padding` is given."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int | Pair,
        stride: int = 1,
        *,
        padding: int | None = None,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
        initializer: nnx.Initializer | None = None,
        rngs: nnx.Rngs,
    ):
        # A bias means that no BatchNorm follows, so the weights must keep the signal's scale.
        mode: Literal["fan_in", "fan_out"] = "fan_in" if bias or groups > 1 else "fan_out"
        initializer = initializer or nnx.initializers.variance_scaling(2.0, mode, "normal")
        shape = (*Window.of(size).size, inputs // groups, outputs)
        self.kernel = nnx.Param(initializer(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(outputs)) if bias else None
        self.stride, self.padding, self.dilation = stride, padding, dilation

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        y = self.linear(x)
        return y if self.bias is None else y + self.bias[...][None, None, None]

    def linear(self, x: Array) -> Array:
        return self.convolve(x, self.kernel[...])

    def convolve(self, x: Array, kernel: Array) -> Array:
        return convolve(x, kernel, stride=self.stride, padding=self.padding, dilation=self.dilation)


def checked_images(x: Array) -> Array:
    if x.ndim != 4 or x.shape[3] not in (1, 3):
        raise ValueError(f"Images must be [n, height, width, 1 or 3]; got {x.shape}.")
    return x


class Stem(Conv):
    """The first convolution, on images in [0, 1], which it normalises."""

    def __init__(
        self,
        outputs: int,
        size: int,
        stride: int = 1,
        *,
        normalization: Normalization = IMAGENET,
        **options: Any,
    ):
        super().__init__(3, outputs, size, stride, **options)
        self.normalization = normalization

    def linear(self, x: Array) -> Array:
        mean, std = np.array([self.normalization.mean, self.normalization.std], np.float32)
        if checked_images(x).shape[-1] == 3:
            return super().linear((x - mean[None, None, None]) / std[None, None, None])
        # Three equal channels would triple the work. Their kernels are summed instead, and the
        # means become the kernel of a channel of ones, as they differ at the zero-padded border.
        scaled = self.kernel[...] / std[None, None, :, None]
        offset = jnp.sum(scaled * (0.5 - mean)[None, None, :, None], 2, keepdims=True)
        both = jnp.concatenate([x - 0.5, jnp.ones_like(x)], 3)
        return self.convolve(both, jnp.concatenate([scaled.sum(2, keepdims=True), offset], 2))


class BatchNorm(nnx.Module):
    """Batch normalisation over the whole batch, however many devices hold it."""

    def __init__(self, width: int, epsilon: float = 1e-5):
        self.epsilon, self.momentum = epsilon, 0.9
        self.scale, self.bias = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))
        self.mean, self.var = nnx.BatchStat(jnp.zeros(width)), nnx.BatchStat(jnp.ones(width))

    def __call__(self, x: Array, *, train: bool) -> Array:
        mean, var = self.mean[...], self.var[...]
        if train:
            mean, count = x.mean((0, 1, 2)), x.size // x.shape[3]
            # As Flax has it. Centring `x` first would write and read the maps once more.
            var = jnp.maximum((x * x).mean((0, 1, 2)) - mean * mean, 0)
            kept, unbiased = self.momentum, var * (count / max(1, count - 1))
            self.mean[...] = kept * self.mean[...] + (1 - kept) * mean
            self.var[...] = kept * self.var[...] + (1 - kept) * unbiased
        scale = self.scale[...] * lax.rsqrt(var + self.epsilon)
        return x * scale[None, None, None] + (self.bias[...] - mean * scale)[None, None, None]


class Chain(nnx.Module):
    """Steps in turn: modules, which are told whether they train, and plain functions.

    A step is named by its keyword, or else by its position. `None` only takes up a position.
    """

    def __init__(self, *numbered: Step, **named: Step):
        steps = {str(position): step for position, step in enumerate(numbered)} | named
        self.order = tuple(name for name, step in steps.items() if step is not None)
        for name in self.order:
            setattr(self, name, steps[name])

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        for name in self.order:
            x = _take(getattr(self, name), x, train)
        return x


class Residual(Chain):
    """A chain whose input is added to its output."""

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        return materialize(x + super().__call__(x, train=train))


class Branches(nnx.Module):
    """Paths of named steps from one input, with their outputs side by side.

    Paths may begin with the same steps, which then run once.
    """

    def __init__(self, *paths: Mapping[str, Step]):
        self.paths = tuple(tuple(path) for path in paths)
        for path in paths:
            for name, step in path.items():
                setattr(self, name, step)

    def __call__(self, x: Array, *, train: bool) -> Array:
        outputs: dict[str, Array] = {}
        for path in self.paths:
            y = x
            for name in path:
                if name not in outputs:
                    outputs[name] = _take(getattr(self, name), y, train)
                y = outputs[name]
        return side_by_side([outputs[path[-1]] for path in self.paths])


def _take(step: Callable[..., Array], x: Array, train: bool) -> Array:
    return step(x, train=train) if isinstance(step, nnx.Module) else step(x)


def side_by_side(maps: list[Array]) -> Array:
    """Join channels. Stored parts are copied in runs, where a fused join goes value by value."""
    return materialize(jnp.concatenate([materialize(part) for part in maps], 3))


def relu(x: Array) -> Array:
    return jax.nn.relu(x)


def conv_norm(conv: Conv, activation: Step = relu, epsilon: float = 1e-5) -> Chain:
    """A convolution, its BatchNorm and an activation."""
    return Chain(conv=conv, bn=BatchNorm(conv.kernel.shape[3], epsilon), activation=activation)


def shuffle(x: Array, groups: int) -> Array:
    """Deal the channels of each group out to all groups."""
    x = materialize(x)
    if on_cpu():  # XLA would move them one by one.
        dealt = mix(np.eye(groups), jnp.split(x, groups, 3), 4)
    else:
        dealt = x.reshape(*x.shape[:3], groups, -1).swapaxes(3, 4)
    return materialize(dealt.reshape(x.shape))
