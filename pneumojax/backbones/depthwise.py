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
    """Shifted multiply-adds. Without the barrier, XLA may compute `x` again for every tap."""
    return _weighted_taps(lax.optimization_barrier(x), kernel, window)


def _forward(x: Array, kernel: Array, window: Window) -> tuple[Array, tuple[Array, Array]]:
    return depthwise(x, kernel, window), (x, kernel)


def _backward(window: Window, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    edges = []
    for axis, (side, (before, _)) in enumerate(zip(window.size, window.padding, strict=True), 1):
        extent = (dy.shape[axis] - 1) * window.stride + 1
        reach = window.dilation * (side - 1)
        edges.append((reach - before, x.shape[axis] + before - extent, window.stride - 1))
    back, dy = Window(window.size, dilation=window.dilation), lax.optimization_barrier(dy)
    spread = lax.pad(dy, np.array(0, dy.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    if window.stride > 1:  # Fused with the taps, the gaps would be worked out for every one.
        spread = lax.optimization_barrier(spread)

    # Adding images cell by cell, and summing the cells once, is three times as fast as a reduction.
    def add(totals: list[Array], pair: tuple[Array, Array]) -> tuple[list[Array], None]:
        taps = window.taps(pair[0][None])
        return [total + tap[0] * pair[1] for total, tap in zip(totals, taps, strict=True)], None

    totals, _ = lax.scan(add, [jnp.zeros_like(dy[0])] * kernel[..., 0].size, (x, dy))
    dkernel = jnp.stack([total.sum((0, 1)) for total in totals]).reshape(kernel.shape)
    return _weighted_taps(spread, kernel[::-1, ::-1], back), dkernel


depthwise.defvjp(_forward, _backward)
