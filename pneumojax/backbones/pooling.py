"""Maximum and average pooling, with PyTorch's conventions at the border."""

import dataclasses

import numpy as np
from jax import Array, lax

from pneumojax.backbones.windows import Window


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
        return lax.reduce_window(x, -np.inf, lax.max, *_xla_window(window))


@dataclasses.dataclass(frozen=True)
class AveragePool:
    """The mean of each window. Padding counts as zeros, or with `count_padding` off, not at all."""

    size: int
    stride: int
    padding: int = 0
    count_padding: bool = True

    def __call__(self, x: Array) -> Array:
        window = Window.of(self.size, self.stride, self.padding)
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


HALVE = MaxPool(2, 2)
OVERLAPPING_HALVE = MaxPool(3, 2, 1)
