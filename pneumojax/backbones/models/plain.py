"""The multi-site paper's two networks: convolutions with a bias, ReLU and pooling, and no more."""

import itertools

import jax
from flax import nnx
from jax import Array

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.layers import Conv, checked_images
from pneumojax.backbones.ops.pooling import HALVE


class Plain(Backbone):
    """Blocks of 3×3 convolutions on a grey image. A block ends by halving any map above 1×1."""

    smallest_image = 16

    def build(self, blocks: list[tuple[int, ...]], rngs: nnx.Rngs) -> None:
        widths = itertools.pairwise([1, *itertools.chain(*blocks)])
        self.convs = nnx.List([Conv(a, b, 3, bias=True, rngs=rngs) for a, b in widths])
        self.block_ends = tuple(itertools.accumulate(map(len, blocks)))
        self.width = blocks[-1][-1]  # type: ignore[misc]

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        x = 4 * checked_images(images).mean(-1, keepdims=True) - 2
        for depth, conv in enumerate(self.convs, 1):
            x = conv(x)
            halve = depth in self.block_ends and min(x.shape[1:3]) > 1
            x = jax.nn.relu(HALVE(x) if halve else x)
        return x


class MultisiteVGG(Plain):
    """The widths that give the parameter counts in the paper's Table 3."""

    width = 200
    settings = ("width",)

    def __init__(self, rngs: nnx.Rngs, width: int = width):
        self.build([*((w, w) for w in (15, 25, 50, 50, 100, 200)), (200, width)], rngs)


class PlainCNN(Plain):
    """The baseline, which the paper does not describe. Its widths are ours."""

    width = 128
    settings = ("width",)

    def __init__(self, rngs: nnx.Rngs, width: int = width):
        self.build([(16,), (32,), (64,), (width,)], rngs)
