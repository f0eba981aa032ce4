"""Depthwise convolution for the CPU, where XLA's own is about 20 times slower than PyTorch's."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pneumojax.backbones.windows import Window


def _weighted_taps(x: Array, kernel: Array, window: Window) -> Array:
    weights = kernel.reshape(-1, 1, 1, 1, kernel.shape[-1])
    return functools.reduce(jnp.add, map(jnp.multiply, window.taps(x), weights))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: Array, kernel: Array, window: Window) -> Array:
    """Shifted multiply-adds, an image at a time, so that its padded copy stays in the cache."""
    return lax.map(lambda image: _weighted_taps(image[None], kernel, window)[0], x)


def _forward(x: Array, kernel: Array, window: Window) -> tuple[Array, tuple[Array, Array]]:
    return depthwise(x, kernel, window), (x, kernel)


def _backward(window: Window, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    edges = []
    for axis, (side, (before, _)) in enumerate(zip(window.size, window.padding, strict=True), 1):
        spread = (dy.shape[axis] - 1) * window.stride + 1
        reach = window.dilation * (side - 1)
        edges.append((reach - before, x.shape[axis] + before - spread, window.stride - 1))
    back = Window(window.size, dilation=window.dilation)

    def step(total: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        image, change = pair[0][None], pair[1][None]
        spread = lax.pad(change, np.array(0, dy.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
        sums = jnp.stack([(tap * change).sum((0, 1, 2)) for tap in window.taps(image)])
        return total + sums.reshape(total.shape), _weighted_taps(spread, kernel[::-1, ::-1], back)[
            0
        ]

    dkernel, dx = lax.scan(step, jnp.zeros_like(kernel), (x, dy))
    return dx, dkernel


depthwise.defvjp(_forward, _backward)
