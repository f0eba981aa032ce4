"""Maximum and average pooling, with PyTorch's conventions at the border."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pneumojax.backbones.ops.depthwise import depthwise
from pneumojax.backbones.ops.forms import use_own_gradients
from pneumojax.backbones.ops.windows import Window
from pneumojax.kernels.platforms import materialize, on_cpu


@dataclasses.dataclass(frozen=True)
class MaxPool:
    """The maximum of each window. `overhang` keeps a last window that the map does not fill."""

    size: int
    stride: int
    padding: int = 0
    overhang: bool = False

    def __call__(self, x: Array) -> Array:
        edge = (self.padding, self.padding + self.overhang * (self.stride - 1))
        window = Window((self.size, self.size), self.stride, (edge, edge))
        return _routed_maximum(x, window, x.shape) if use_own_gradients() else _maximum(x, window)


@dataclasses.dataclass(frozen=True)
class AveragePool:
    """The mean of each window. Padding counts as zeros, or with `count_padding` off, not at all."""

    size: int
    stride: int
    padding: int = 0
    count_padding: bool = True

    def __call__(self, x: Array) -> Array:
        window = Window.of(self.size, self.stride, self.padding)
        if on_cpu():
            sums = depthwise(x, jnp.ones((*window.size, 1, x.shape[3])), window)
        else:
            sums = lax.reduce_window(x, 0.0, lax.add, *_xla_window(window))
        rows, columns = (self._counts(x.shape[axis], sums.shape[axis]) for axis in (1, 2))
        return sums * (1 / np.outer(rows, columns)).astype(x.dtype)[None, :, :, None]

    def _counts(self, length: int, positions: int) -> np.ndarray:
        if self.count_padding:
            return np.full(positions, self.size)
        starts = np.arange(positions) * self.stride - self.padding
        return np.minimum(starts + self.size, length) - np.maximum(starts, 0)


def _xla_window(window: Window) -> tuple[tuple[int, ...], tuple[int, ...], list[tuple[int, int]]]:
    strides = (1, window.stride, window.stride, 1)
    return (1, *window.size, 1), strides, [(0, 0), *window.padding, (0, 0)]


def _maximum(x: Array, window: Window) -> Array:
    return lax.reduce_window(x, -np.inf, lax.max, *_xla_window(window))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _routed_maximum(x: Array, window: Window, shape: tuple[int, ...]) -> Array:
    """XLA's gradient of a maximum is a scatter, which takes a CPU seven times as long."""
    return _find_winners(x, window, shape)[0]


def _find_winners(x: Array, window: Window, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The maxima, and the first cell of each window that holds its maximum."""
    taps = window.copied_taps(x, -np.inf)
    maxima = functools.reduce(jnp.maximum, taps)
    winners = jnp.full(maxima.shape, len(taps) - 1, jnp.int16)
    for cell in reversed(range(len(taps) - 1)):
        winners = jnp.where(taps[cell] == maxima, np.int16(cell), winners)
    return materialize(maxima), materialize(winners)


def _route(window: Window, shape: tuple[int, ...], winners: Array, dy: Array) -> tuple[Array]:
    """Each `stride × stride` tile of the input gathers from the windows that cover it."""
    (size, _), stride, (before, _) = window.size, window.stride, window.padding[0]
    reach = -(-size // stride)
    covering = Window.of(reach, padding=reach - 1)
    parts = []
    pairs = zip(*(covering.copied_taps(a)[::-1] for a in (winners, dy)), strict=True)
    for (i, j), (winner, change) in zip(np.ndindex(reach, reach), pairs, strict=True):
        rows, columns = np.indices((stride, stride)) + stride * np.reshape((i, j), (2, 1, 1))
        cells = np.where(np.maximum(rows, columns) < size, rows * size + columns, -1)
        won = winner[:, :, None, :, None] == cells.astype(np.int16)[None, None, :, None, :, None]
        parts.append(jnp.where(won, change[:, :, None, :, None], 0))
    tiles = materialize(functools.reduce(jnp.add, parts))
    dx = materialize(tiles.reshape(len(dy), tiles.shape[1] * stride, -1, shape[3]))
    edges = [(-before, shape[axis] + before - dx.shape[axis], 0) for axis in (1, 2)]
    return (lax.pad(dx, np.array(0, dx.dtype), [(0, 0, 0), *edges, (0, 0, 0)]),)


_routed_maximum.defvjp(_find_winners, _route)

HALVE = MaxPool(2, 2)
OVERLAPPING_HALVE = MaxPool(3, 2, 1)
