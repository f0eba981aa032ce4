"""Vision transformers: plain (Dosovitskiy et al., 2021), and DINOv2's (Oquab et al., 2024)."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from pneumojax.backbones.base import Backbone, Embedded, Normalization, Pretrained, Tokens
from pneumojax.backbones.layers import Stem
from pneumojax.backbones.models import naming
from pneumojax.backbones.ops.dense import attention
from pneumojax.backbones.ops.resampling import bicubic
from pneumojax.backbones.tokenwise import MLP, Dense, LayerNorm, LayerScale, small_normal


@dataclasses.dataclass(frozen=True)
class Shape:
    """
    Attributes:
        hidden: The width inside a block's MLP.
        grid: Patches a side of the images for which positions were learnt.
        scaled: Each branch of a block ends in a factor for each channel.
    """

    width: int
    depth: int
    heads: int
    hidden: int
    patch: int
    grid: int
    registers: int = 0
    scaled: bool = False
    gated: bool = False
    qkv_bias: bool = True
    epsilon: float = 1e-6


SIZES = {  # Width, depth and heads.
    "tiny": (192, 12, 3),
    "small": (384, 12, 6),
    "base": (768, 12, 12),
    "large": (1024, 24, 16),
    "huge": (1280, 32, 16),
}


def gated_width(hidden: int) -> int:
    """SwiGLU keeps an MLP's parameters with two thirds of its width, rounded up to 8."""
    return -(-(2 * hidden // 3) // 8) * 8


def plain(size: str, patch: int, image_size: int, **others: Any) -> Shape:
    width, depth, heads = SIZES[size]
    return Shape(width, depth, heads, 4 * width, patch, image_size // patch, **others)


def dinov2(size: str, registers: int = 0, image_size: int = 518) -> Shape:
    if size != "giant":
        return plain(size, 14, image_size, registers=registers, scaled=True)
    hidden = gated_width(4 * 1536)
    return Shape(1536, 40, 24, hidden, 14, image_size // 14, registers, scaled=True, gated=True)


class Embedding(nnx.Module):
    """Images to tokens: the class token and any registers, then the patches with their positions.

    Pixels beyond the last whole patch are not read.

    Attributes:
        antialias: 1 or 0. Libraries resample positions in two ways, and weights keep their own.
    """

    def __init__(self, shape: Shape, normalization: Normalization, rngs: nnx.Rngs):
        self.proj = Stem(
            shape.width,
            shape.patch,
            shape.patch,
            normalization=normalization,
            padding=0,
            bias=True,
            initializer=small_normal,
            rngs=rngs,
        )
        self.leading = nnx.Param(small_normal(rngs.params(), (1 + shape.registers, shape.width)))
        cells = (shape.grid, shape.grid, shape.width)
        self.positions = nnx.Param(small_normal(rngs.params(), cells))
        self.antialias = nnx.Variable(jnp.ones(1))

    def __call__(self, images: Array) -> Tokens:
        patches, positions = self.proj(images), self.positions[...]
        n, rows, columns, width = patches.shape
        if positions.shape[:2] != (rows, columns):
            down, across = (self._resampler(len(positions), new) for new in (rows, columns))
            positions = jnp.einsum("ri,cj,ijw->rcw", down, across, positions, precision="highest")
        leading = jnp.broadcast_to(self.leading[...], (n, *self.leading.shape))
        cells = (patches + positions[None]).reshape(n, -1, width)
        return Tokens(jnp.concatenate([leading, cells], 1), rows, columns)

    def _resampler(self, old: int, new: int) -> Array:
        return jnp.where(self.antialias[0] > 0, bicubic(old, new, True), bicubic(old, new, False))


class TokenNorm(LayerNorm):
    """It keeps the tokens' grid, so that its output can be read as maps."""

    def __call__(self, x: Tokens) -> Tokens:  # type: ignore[override]
        return x.with_values(super().__call__(x.values))


class Attention(nnx.Module):
    def __init__(self, shape: Shape, rngs: nnx.Rngs):
        self.qkv = Dense(shape.width, 3 * shape.width, rngs, shape.qkv_bias)
        self.proj, self.heads = Dense(shape.width, shape.width, rngs), shape.heads

    def __call__(self, x: Array) -> Array:
        """From `[n, tokens, width]` to `[n × tokens, width]`."""
        n, tokens, width = x.shape
        parts = self.qkv(x.reshape(-1, width)).reshape(n, tokens, 3, self.heads, -1)
        return self.proj(attention(*jnp.unstack(parts, axis=2)).reshape(-1, width))


class Block(nnx.Module):
    def __init__(self, shape: Shape, rngs: nnx.Rngs):
        self.norm1, self.attn = TokenNorm(shape.width, shape.epsilon), Attention(shape, rngs)
        self.norm2 = LayerNorm(shape.width, shape.epsilon)
        self.mlp = MLP(shape.width, shape.hidden, rngs, shape.gated)
        self.ls1, self.ls2 = (LayerScale(shape.width, 1) if shape.scaled else None for _ in "12")

    def __call__(self, tokens: Tokens) -> Tokens:
        x = tokens.values.reshape(-1, tokens.values.shape[2])
        change = self.attn(self.norm1(tokens).values)
        x += self.ls1(change) if self.ls1 else change
        change = self.mlp(self.norm2(x))
        x += self.ls2(change) if self.ls2 else change
        return tokens.with_values(x.reshape(tokens.values.shape))


class ViT(Backbone):
    """Its maps are the patch tokens. Its vector is the class token, then the patches' mean."""

    shape: ClassVar[Shape]
    pretrained: ClassVar[Pretrained]

    def __init_subclass__(cls, **options: Any):
        super().__init_subclass__(**options)
        cls.width, cls.depth, cls.smallest_image = cls.shape.width, cls.shape.depth, cls.shape.patch
        # The last patch tokens have no say in the class token.
        cls.map_layer = f"blocks.{cls.depth - 1}.norm1"

    def __init__(self, rngs: nnx.Rngs):
        self.patch_embed = Embedding(self.shape, self.pretrained.normalization, rngs)
        self.blocks = nnx.List([Block(self.shape, rngs) for _ in range(self.depth)])
        self.norm = TokenNorm(self.width, self.shape.epsilon)

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        return self.embed(images).maps

    def embed(self, images: ArrayLike, *, train: bool = False) -> Embedded:
        tokens = self.patch_embed(jnp.asarray(images))
        for block in self.blocks:
            tokens = block(tokens)
        tokens = self.norm(tokens)
        vector = jnp.concatenate([tokens.values[:, 0], tokens.maps.mean((1, 2))], 1)
        return Embedded(tokens.maps, vector)

    @classmethod
    def block_of(cls, module: str) -> int:
        first, _, rest = module.partition(".")
        if first == "blocks":
            return int(rest.partition(".")[0]) + 1
        return cls.depth if first == "norm" else 0

    @classmethod
    def own_arrays(cls, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return naming.of_vit(stored, cls.shape.grid)
