"""Densely connected networks (Huang et al., 2017)."""

from typing import ClassVar

from flax import nnx
from jax import Array

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import BatchNorm, Chain, Conv, Stem, Step, relu, side_by_side
from pneumojax.backbones.ops.pooling import OVERLAPPING_HALVE, AveragePool

GROWTH = 32


class DenseLayer(Chain):
    """Appends `GROWTH` channels to its input."""

    def __init__(self, inputs: int, rngs: nnx.Rngs):
        super().__init__(
            norm1=BatchNorm(inputs),
            act1=relu,
            conv1=Conv(inputs, 4 * GROWTH, 1, rngs=rngs),
            norm2=BatchNorm(4 * GROWTH),
            act2=relu,
            conv2=Conv(4 * GROWTH, GROWTH, 3, rngs=rngs),
        )

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        return side_by_side([x, super().__call__(x, train=train)])


def transition(inputs: int, rngs: nnx.Rngs) -> Chain:
    """The pool commutes with the 1×1 convolution, which has a quarter of the work after it."""
    conv = Conv(inputs, inputs // 2, 1, rngs=rngs)
    return Chain(norm=BatchNorm(inputs), act=relu, pool=AveragePool(2, 2), conv=conv)


class DenseNet(Chain, Backbone):
    smallest_image = 29
    pretrained: ClassVar[Pretrained]
    depths: ClassVar[tuple[int, ...]]

    def __init__(self, rngs: nnx.Rngs):
        width = 2 * GROWTH
        stem = Stem(width, 7, 2, normalization=self.pretrained.normalization, rngs=rngs)
        steps: dict[str, Step] = {"conv0": stem, "norm0": BatchNorm(width)}
        steps |= {"pool0": OVERLAPPING_HALVE, "act0": relu}
        for number, depth in enumerate(self.depths, 1):
            layers = [DenseLayer(width + i * GROWTH, rngs) for i in range(depth)]
            named = {f"denselayer{i}": layer for i, layer in enumerate(layers, 1)}
            steps[f"denseblock{number}"], width = Chain(**named), width + depth * GROWTH
            if number < len(self.depths):
                steps[f"transition{number}"], width = transition(width, rngs), width // 2
        super().__init__(features=Chain(**steps, norm5=BatchNorm(width), act5=relu))


class DenseNet121(DenseNet):
    width, depths = 1024, (6, 12, 24, 16)
    pretrained = Pretrained(
        "timm/densenet121.ra_in1k",
        "Apache-2.0",
        IMAGENET,
        "92007b6200e0b4a4fe68cb4e3947022a928aaaae",
    )


class DenseNet201(DenseNet):
    width, depths = 1920, (6, 12, 48, 32)
    pretrained = Pretrained(
        "timm/densenet201.tv_in1k",
        "BSD-3-Clause",
        IMAGENET,
        "8d2e0f14ef7363343a1a15d6535db01e161ab3a9",
    )
