"""PneumoniaNet (Alqudah et al., 2021): three blocks that add a deep path to a shallow one."""

import itertools

from flax import nnx
from jax import Array

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.layers import BatchNorm, Chain, Conv, Stem, relu
from pneumojax.backbones.ops.pooling import HALVE

GLOROT = nnx.initializers.glorot_uniform()


def unit(conv: Conv) -> Chain:
    """The paper's Table 2 puts the ReLU before the BatchNorm."""
    return Chain(conv=conv, activation=relu, bn=BatchNorm(conv.kernel.shape[3]))


def glorot_unit(inputs: int, outputs: int, size: int, rngs: nnx.Rngs) -> Chain:
    return unit(Conv(inputs, outputs, size, bias=True, initializer=GLOROT, rngs=rngs))


class XBlock(nnx.Module):
    """Three 1×1 convolutions of halving width, plus one 3×3 convolution of the same input."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs):
        widths = itertools.pairwise([inputs, 4 * outputs, 2 * outputs, outputs])
        self.deep = Chain(*(glorot_unit(a, b, 1, rngs) for a, b in widths))
        self.general = glorot_unit(inputs, outputs, 3, rngs)

    def __call__(self, x: Array, *, train: bool) -> Array:
        return self.deep(x, train=train) + self.general(x, train=train)


class PneumoniaNet(Backbone):
    width = 32
    smallest_image = 16

    def __init__(self, rngs: nnx.Rngs):
        self.stem = unit(Stem(48, 3, bias=True, initializer=GLOROT, rngs=rngs))
        self.block1, self.block2 = XBlock(48, 32, rngs), XBlock(32, 16, rngs)
        self.block3, self.last = XBlock(16, 32, rngs), glorot_unit(32, 32, 3, rngs)

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        x = images
        for part in (self.stem, self.block1, self.block2):
            x = HALVE(part(x, train=train))
        return HALVE(self.last(self.block3(x, train=train), train=train))
