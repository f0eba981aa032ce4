"""Depthwise convolution for the CPU, where XLA's own is about 20 times slower than PyTorch's."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pneumojax.backbones.ops.forms import use_own_gradients
from pneumojax.backbones.ops.windows import Window
from pneumojax.kernels.platforms import materialize

CACHED_VALUES = 2**14  # In each of the gradient's running totals, so that all stay in the cache.


def _weighted_taps(padded: Array, kernel: Array, window: Window) -> Array:
    weights = kernel.reshape(-1, 1, 1, 1, kernel.shape[-1])
    return materialize(functools.reduce(jnp.add, map(jnp.multiply, window.taps(padded), weights)))


def depthwise(x: Array, kernel: Array, window: Window) -> Array:
    """Shifted multiply-adds."""
    if use_own_gradients():
        return _convolve(x, kernel, window, x.shape)
    return _forward(x, kernel, window, x.shape)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _convolve(x: Array, kernel: Array, window: Window, shape: tuple[int, ...]) -> Array:
    return _forward(x, kernel, window, shape)[0]


def _forward(
    x: Array, kernel: Array, window: Window, shape: tuple[int, ...]
) -> tuple[Array, tuple[Array, Array]]:
    padded = materialize(window.pad(x))
    return _weighted_taps(padded, kernel, window.unpadded), (padded, kernel)


def _backward(
    window: Window, shape: tuple[int, ...], saved: tuple[Array, Array], dy: Array
) -> tuple[Array, Array]:
    (padded, kernel), dy = saved, materialize(dy)
    edges = []
    for axis, (side, (before, _)) in enumerate(zip(window.size, window.padding, strict=True), 1):
        extent = (dy.shape[axis] - 1) * window.stride + 1
        reach = window.dilation * (side - 1)
        edges.append((reach - before, shape[axis] + before - extent, window.stride - 1))
    spread = materialize(lax.pad(dy, np.array(0, dy.dtype), [(0, 0, 0), *edges, (0, 0, 0)]))
    dx = _weighted_taps(spread, kernel[::-1, ::-1], Window(window.size, dilation=window.dilation))
    return dx, _kernel_gradient(padded, dy, window.unpadded).reshape(kernel.shape)


def _kernel_gradient(padded: Array, dy: Array, window: Window) -> Array:
    """Adding images cell by cell, and summing cells once, is three times as fast as a reduction."""
    bands = math.gcd(dy.shape[1], 4) if dy[0].size > 2 * CACHED_VALUES else 1

    def add(totals: list[Array], pair: tuple[Array, Array]) -> tuple[list[Array], None]:
        image, change = (materialize(array) for array in pair)
        changes = jnp.split(change, bands)
        return [
            sum(map(jnp.multiply, jnp.split(tap[0], bands), changes), total)
            for tap, total in zip(window.taps(image[None]), totals, strict=True)
        ], None

    empty = jnp.zeros((dy.shape[1] // bands, *dy.shape[2:]), dy.dtype)
    totals, _ = lax.scan(add, [empty] * math.prod(window.size), (padded, dy))
    return jnp.stack([total.sum((0, 1)) for total in totals])


_convolve.defvjp(_forward, _backward)
