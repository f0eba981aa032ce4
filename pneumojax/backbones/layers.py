"""Layers that the backbones share, with PyTorch's padding and BatchNorm conventions."""

from typing import Literal

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Conv(nnx.Module):
    """A square convolution, padded by half its size on every side."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        *,
        bias: bool = False,
        rngs: nnx.Rngs,
    ):
        # A bias means that no BatchNorm follows, so the weights must keep the signal's scale.
        mode: Literal["fan_in", "fan_out"] = "fan_in" if bias else "fan_out"
        initializer = nnx.initializers.variance_scaling(2.0, mode, "normal")
        self.kernel = nnx.Param(initializer(rngs.params(), (size, size, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs)) if bias else None
        self.stride = stride

    def __call__(self, x: Array) -> Array:
        y = self.convolve(x, self.kernel[...])
        return y if self.bias is None else y + self.bias[...][None, None, None]

    def convolve(self, x: Array, kernel: Array) -> Array:
        size, stride = len(kernel), self.stride
        padding = [(size // 2, size // 2)] * 2
        height, width = x.shape[1:3]
        # XLA's convolution is far slower than its matrix product for a 1×1 kernel, and for a map
        # smaller than the kernel.
        if size == 1 or min(height, width) < size:
            x = jnp.pad(x, [(0, 0), *padding, (0, 0)])
            taps = [
                x[:, i : i + height : stride, j : j + width : stride]
                for i, j in np.ndindex(size, size)
            ]
            return jnp.concatenate(taps, -1) @ kernel.reshape(-1, kernel.shape[-1])
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, layout)


class Stem(Conv):
    """The first convolution, on images in [0, 1] that it gives ImageNet's normalisation."""

    def __init__(self, outputs: int, size: int, stride: int = 1, *, rngs: nnx.Rngs):
        super().__init__(3, outputs, size, stride, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        mean, std = np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32)
        if x.shape[-1] == 3:
            return super().__call__((x - mean[None, None, None]) / std[None, None, None])
        # Three equal channels would triple the work. Their kernels are summed instead, and the
        # means become one image-sized offset, which differs at the zero-padded border.
        scaled = self.kernel[...] / std[None, None, :, None]
        offset = jnp.sum(scaled * (0.5 - mean)[None, None, :, None], 2, keepdims=True)
        ones = jnp.ones((1, *x.shape[1:]), x.dtype)
        return self.convolve(x - 0.5, scaled.sum(2, keepdims=True)) + self.convolve(ones, offset)


class BatchNorm(nnx.Module):
    """Batch normalisation over the whole batch, however many devices hold it."""

    def __init__(self, width: int):
        self.scale, self.bias = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))
        self.mean, self.var = nnx.BatchStat(jnp.zeros(width)), nnx.BatchStat(jnp.ones(width))

    def __call__(self, x: Array, *, train: bool) -> Array:
        mean, var = self.mean[...], self.var[...]
        if train:
            rows = x.reshape(-1, x.shape[-1])
            mean, var = rows.mean(0), rows.var(0)
            self.mean[...] = 0.9 * self.mean[...] + 0.1 * mean
            self.var[...] = 0.9 * self.var[...] + 0.1 * var * (len(rows) / max(1, len(rows) - 1))
        scale = self.scale[...] * lax.rsqrt(var + 1e-5)
        return x * scale[None, None, None] + (self.bias[...] - mean * scale)[None, None, None]


def max_pool(x: Array, size: int, stride: int, padding: int = 0) -> Array:
    return nnx.max_pool(x, (size, size), (stride, stride), [(padding, padding)] * 2)
