"""ConvNeXt (Liu et al., 2022)."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from pneumojax.backbones.base import Backbone, Embedded, Pretrained
from pneumojax.backbones.layers import Chain, Conv, Stem
from pneumojax.backbones.models import naming
from pneumojax.backbones.tokenwise import MLP, LayerNorm, LayerScale, small_normal
from pneumojax.kernels.platforms import materialize

EPSILON = 1e-6


@dataclasses.dataclass(frozen=True)
class Shape:
    """`epsilon` is that of the last norm."""

    depths: tuple[int, ...]
    widths: tuple[int, ...]
    patch: int = 4
    epsilon: float = EPSILON


SIZES = {
    name: Shape(depths, tuple(first << stage for stage in range(4)))
    for name, depths, first in (
        ("atto", (2, 2, 6, 2), 40),
        ("femto", (2, 2, 6, 2), 48),
        ("pico", (2, 2, 6, 2), 64),
        ("nano", (2, 2, 8, 2), 80),
        ("tiny", (3, 3, 9, 3), 96),
        ("small", (3, 3, 27, 3), 96),
        ("base", (3, 3, 27, 3), 128),
        ("large", (3, 3, 27, 3), 192),
        ("xlarge", (3, 3, 27, 3), 256),
    )
}


class Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs):
        self.conv_dw = Conv(
            width, width, 7, groups=width, bias=True, initializer=small_normal, rngs=rngs
        )
        self.norm, self.mlp = LayerNorm(width, EPSILON), MLP(width, 4 * width, rngs)
        self.gamma = LayerScale(width, 1e-6)

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        cells = self.norm(self.conv_dw(x).reshape(-1, x.shape[3]))
        return materialize(x + self.gamma(self.mlp(cells)).reshape(x.shape))


class ConvNeXt(Backbone):
    """Its vector is the mean of its maps, normalised."""

    shape: ClassVar[Shape]
    pretrained: ClassVar[Pretrained]

    def __init_subclass__(cls, **options: Any):
        super().__init_subclass__(**options)
        last = len(cls.shape.depths) - 1
        cls.width, cls.depth = cls.shape.widths[last], sum(cls.shape.depths)
        cls.smallest_image, cls.map_layer = cls.shape.patch << last, f"stages.{last}"

    def __init__(self, rngs: nnx.Rngs):
        options: Any = {"padding": 0, "bias": True, "initializer": small_normal, "rngs": rngs}
        patch, inputs = self.shape.patch, self.shape.widths[0]
        stem = Stem(inputs, patch, patch, normalization=self.pretrained.normalization, **options)
        self.stem, stages = Chain(stem, LayerNorm(inputs, EPSILON)), list[Chain]()
        for depth, width in zip(self.shape.depths, self.shape.widths, strict=True):
            halve = None
            if stages:
                halve = Chain(LayerNorm(inputs, EPSILON), Conv(inputs, width, 2, 2, **options))
            blocks = Chain(*(Block(width, rngs) for _ in range(depth)))
            stages.append(Chain(downsample=halve, blocks=blocks))
            inputs = width
        self.stages, self.norm = Chain(*stages), LayerNorm(inputs, self.shape.epsilon)

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        return self.stages(self.stem(images))

    def embed(self, images: ArrayLike, *, train: bool = False) -> Embedded:
        maps = self(jnp.asarray(images))
        return Embedded(maps, self.norm(maps.mean((1, 2))))

    @classmethod
    def block_of(cls, module: str) -> int:
        match module.split("."):
            case ["stages", stage, part, number, *_]:
                return sum(cls.shape.depths[: int(stage)]) + 1 + int(number) * (part == "blocks")
        return cls.depth if module == "norm" else 0

    @classmethod
    def tuning(cls) -> tuple[int, float]:
        return sum(cls.shape.depths[-2:]), 2e-4

    @classmethod
    def own_arrays(cls, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return naming.of_convnext(stored)
