"""The dilated residual network of the early-pneumonia paper. Its widths are ours."""

import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.layers import BatchNorm, Conv, Stem, conv_norm, relu, side_by_side
from pneumojax.backbones.ops.pooling import HALVE


class DilatedLayer(nnx.Module):
    """A 1×1 expansion, a depthwise branch for each dilation, a 1×1 projection, and a skip.

    Each branch reads its own share of the expanded channels.
    """

    def __init__(self, inputs: int, outputs: int, dilations: list[int], rngs: nnx.Rngs):
        each = outputs // 2
        expanded = each * len(dilations)
        self.expand = conv_norm(Conv(inputs, expanded, 1, rngs=rngs))
        self.branches = nnx.List(
            [Conv(each, each, 3, dilation=d, groups=each, rngs=rngs) for d in dilations]
        )
        self.bn = BatchNorm(expanded)
        self.project = conv_norm(Conv(expanded, outputs, 1, rngs=rngs), None)

    def __call__(self, x: Array, *, train: bool) -> Array:
        shares = jnp.split(self.expand(x, train=train), len(self.branches), 3)
        y = side_by_side([conv(s) for conv, s in zip(self.branches, shares, strict=True)])
        y = self.project(relu(self.bn(y, train=train)), train=train)
        # A layer may widen the maps. The skip then reaches the first channels.
        return relu(y + jnp.pad(x, [(0, 0)] * 3 + [(0, y.shape[3] - x.shape[3])]))


class DilatedCNN(Backbone):
    """A stride-4 stem, then three layers with dilations up to 5, 4 and 3, each halving the maps."""

    width = 128
    smallest_image = 32
    settings = ("dilation",)

    def __init__(self, rngs: nnx.Rngs, dilation: bool = True):
        def layer(inputs: int, outputs: int, largest: int) -> DilatedLayer:
            rates = [rate if dilation else 1 for rate in range(1, largest + 1)]
            return DilatedLayer(inputs, outputs, rates, rngs)

        self.stem = conv_norm(Stem(32, 4, 4, padding=0, rngs=rngs))
        self.layer1, self.layer2 = layer(32, 32, 5), layer(32, 64, 4)
        self.layer3 = layer(64, 128, 3)

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        x = self.stem(images, train=train)
        for layer in (self.layer1, self.layer2, self.layer3):
            x = HALVE(layer(x, train=train))
        return x
