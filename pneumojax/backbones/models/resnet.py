"""Residual networks (He et al., 2016), with a bottleneck's stride in its 3×3 convolution."""

from typing import ClassVar

from flax import nnx
from jax import Array

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import BatchNorm, Chain, Conv, Stem, Step, relu
from pneumojax.backbones.ops.pooling import OVERLAPPING_HALVE
from pneumojax.kernels.platforms import materialize


class Block(Chain):
    """Two 3×3 convolutions or a bottleneck, and a skip."""

    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool, rngs: nnx.Rngs):
        narrow = outputs // 4
        convolutions = (
            [(inputs, narrow, 1, 1), (narrow, narrow, 3, stride), (narrow, outputs, 1, 1)]
            if bottleneck
            else [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]
        )
        steps: dict[str, Step] = {}
        for number, shape in enumerate(convolutions, 1):
            steps[f"conv{number}"] = Conv(*shape, rngs=rngs)
            steps[f"bn{number}"] = BatchNorm(shape[1])
            steps[f"act{number}"] = relu if number < len(convolutions) else None
        super().__init__(**steps)
        self.downsample = (
            Chain(Conv(inputs, outputs, 1, stride, rngs=rngs), BatchNorm(outputs))
            if inputs != outputs
            else None
        )

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        skip = x if self.downsample is None else self.downsample(x, train=train)
        return materialize(relu(skip + super().__call__(x, train=train)))


class ResNet(Chain, Backbone):
    smallest_image = 16
    pretrained: ClassVar[Pretrained]
    depths: ClassVar[tuple[int, int, int, int]]
    bottleneck = True

    def __init__(self, rngs: nnx.Rngs):
        stem = Stem(64, 7, 2, normalization=self.pretrained.normalization, rngs=rngs)
        layers, inputs = {}, 64
        for number, depth in enumerate(self.depths, 1):
            outputs = self.width >> (4 - number)
            first = Block(inputs, outputs, min(number, 2), self.bottleneck, rngs)
            rest = [Block(outputs, outputs, 1, self.bottleneck, rngs) for _ in range(depth - 1)]
            layers[f"layer{number}"], inputs = Chain(first, *rest), outputs
        super().__init__(conv1=stem, bn1=BatchNorm(64), pool=OVERLAPPING_HALVE, act=relu, **layers)


class ResNet18(ResNet):
    width, depths, bottleneck = 512, (2, 2, 2, 2), False
    pretrained = Pretrained(
        "timm/resnet18.tv_in1k",
        "BSD-3-Clause",
        IMAGENET,
        "bbd144b3e5565108aad885f145491d11bc6ce807",
    )


class ResNet50(ResNet):
    width, depths = 2048, (3, 4, 6, 3)
    pretrained = Pretrained(
        "timm/resnet50.a1_in1k", "Apache-2.0", IMAGENET, "767268603ca0cb0bfe326fa87277f19c419566ef"
    )


class ResNet101(ResNet):
    width, depths = 2048, (3, 4, 23, 3)
    pretrained = Pretrained("timm/resnet101.tv_in1k", "BSD-3-Clause", IMAGENET)
