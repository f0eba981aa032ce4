"""The convolutions that have forms of their own on a CPU, forward and backward."""

import dataclasses
from typing import Any

import numpy as np

from pneumojax.benchmarks.cases.base import OURS, Case, normal, relative_error


@dataclasses.dataclass(frozen=True)
class Convolution(Case):
    """A side returns the output, and the gradients of the input and of the kernel.

    Attributes:
        shape: Of the kernel, as `[rows, columns, inputs / groups, outputs]`.
    """

    kind: str
    batch_size: int
    image_size: int
    channels: tuple[int, int]
    shape: tuple[int, int, int, int]
    dilations: tuple[int, int] = (1, 1)
    timing = "step"

    @property
    def name(self) -> str:
        maps = "x".join(map(str, self._maps(self.channels[0])))
        return f"{self.kind}, {maps}, forward and backward"

    @property
    def sides(self) -> dict[str, str]:
        return {OURS: "jax_networks.convolution", "pytorch": "torch_convolution.convolution"}

    @property
    def groups(self) -> int:
        return self.channels[0] // self.shape[2]

    @property
    def padding(self) -> int:
        return self.dilations[0] * (self.shape[0] // 2)

    def _maps(self, channels: int) -> tuple[int, ...]:
        return self.batch_size, self.image_size, self.image_size, channels

    def inputs(self) -> tuple[Any, ...]:
        """The maps, the kernel and the output's gradient."""
        x, change = (normal(*self._maps(channels)) for channels in self.channels)
        return x, normal(*self.shape), np.cos(change)

    def work(self) -> tuple[int, int]:
        cells = self.batch_size * self.image_size**2
        return 6 * cells * int(np.prod(self.shape)), 8 * cells * sum(self.channels)

    def error(self, result: Any) -> float:
        x, kernel, change = (array.astype(float) for array in self.inputs())
        edge, side, step = self.padding, self.image_size, self.dilations[0]
        padded = np.pad(x, [(0, 0), (edge, edge), (edge, edge), (0, 0)])
        padded, change = (a.reshape(*a.shape[:3], self.groups, -1) for a in (padded, change))
        kernel = kernel.reshape(*self.shape[:3], self.groups, -1)
        # The first and last image show the output and the input's gradient.
        ends = [0, -1]
        y, dx, dkernel = 0 * change[ends], 0 * padded[ends], 0 * kernel
        for i, j in np.ndindex(self.shape[:2]):
            window = np.s_[:, i * step : i * step + side, j * step : j * step + side]
            y += np.einsum("nyxgi,igo->nyxgo", padded[ends][window], kernel[i, j])
            dx[window] += np.einsum("nyxgo,igo->nyxgi", change[ends], kernel[i, j])
            dkernel[i, j] = np.einsum("nyxgi,nyxgo->igo", padded[window], change)
        exact = (y, dx[:, edge : edge + side, edge : edge + side], dkernel)
        found = (result[0][ends], result[1][ends], result[2])
        return float(
            np.max(
                [relative_error(a, b.reshape(a.shape)) for a, b in zip(found, exact, strict=True)]
            )
        )


def cases(scale: float) -> list[Case]:
    n = max(1, round(32 * scale))
    depthwise = [
        Convolution(f"depthwise 3x3, dilation {d}", n, 32, (144, 144), (3, 3, 1, 144), (d, d))
        for d in range(1, 6)
    ]
    return [
        *depthwise,
        Convolution("grouped 1x1, 3 groups", n, 16, (240, 240), (1, 1, 80, 240)),
        Convolution("1x1 to 144 channels", n, 32, (24, 144), (1, 1, 24, 144)),
    ]
