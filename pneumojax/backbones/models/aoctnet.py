"""AOCT-Net (Alqudah, 2020): four small convolutions, trained from scratch."""

import jax
from flax import nnx
from jax import Array

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.layers import BatchNorm, Conv, Stem
from pneumojax.backbones.ops.pooling import HALVE


class AOCTNet(Backbone):
    width = 16
    smallest_image = 8

    def __init__(self, rngs: nnx.Rngs):
        later = [Conv(a, b, 3, rngs=rngs) for a, b in ((32, 16), (16, 8), (8, 16))]
        self.convs = nnx.List([Stem(32, 3, rngs=rngs), *later])
        self.norms = nnx.List([BatchNorm(width) for width in (32, 16, 8, 16)])

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        x = images
        for depth, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            x = norm(conv(x), train=train)
            x = jax.nn.relu(HALVE(x) if depth < 3 else x)
        return x
