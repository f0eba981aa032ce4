"""The geometry of a sliding window, which convolutions and pools share."""

from typing import NamedTuple

import numpy as np
from jax import Array, lax

from pneumojax.kernels.platforms import materialize

Pair = tuple[int, int]


class Window(NamedTuple):
    """A window on the height and width of maps `[n, height, width, channels]`.

    Attributes:
        padding: What is added before and after, for the height and for the width.
    """

    size: Pair
    stride: int = 1
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))
    dilation: int = 1

    @classmethod
    def of(
        cls, size: int | Pair, stride: int = 1, padding: int | None = None, dilation: int = 1
    ) -> "Window":
        """A window padded equally on all sides: by default, by half its extent."""
        size = (size, size) if isinstance(size, int) else size
        rows, columns = (dilation * (side // 2) if padding is None else padding for side in size)
        return cls(size, stride, ((rows, rows), (columns, columns)), dilation)

    def positions(self, shape: tuple[int, ...]) -> Pair:
        """The height and width of the output, for an input of this shape."""
        rows, columns = (
            (length + sum(padding) - self.dilation * (side - 1) - 1) // self.stride + 1
            for length, padding, side in zip(shape[1:3], self.padding, self.size, strict=True)
        )
        return rows, columns

    @property
    def unpadded(self) -> "Window":
        return self._replace(padding=((0, 0), (0, 0)))

    def pad(self, x: Array, fill: float = 0) -> Array:
        edges = [(0, 0, 0), *((*padding, 0) for padding in self.padding), (0, 0, 0)]
        return lax.pad(x, np.array(fill, x.dtype), edges)

    def copied_taps(self, x: Array, fill: float = 0) -> list[Array]:
        """`taps` of a padded copy in memory. XLA would otherwise pad again for each cell."""
        return self.unpadded.taps(x if self == self.unpadded else materialize(self.pad(x, fill)))

    def taps(self, x: Array) -> list[Array]:
        """For each cell of the window, row by row, what it sees at every position."""
        rows, columns = ((count - 1) * self.stride + 1 for count in self.positions(x.shape))
        x = self.pad(x)
        n, channels, strides = len(x), x.shape[3], (1, self.stride, self.stride, 1)
        corners = [(i * self.dilation, j * self.dilation) for i, j in np.ndindex(self.size)]
        return [
            lax.slice(x, (0, i, j, 0), (n, i + rows, j + columns, channels), strides)
            for i, j in corners
        ]
