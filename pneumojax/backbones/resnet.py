"""ResNet-18 (He et al., 2016)."""

import jax
from flax import nnx
from jax import Array

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import BatchNorm, Conv, Stem
from pneumojax.backbones.pooling import max_pool


class BasicBlock(nnx.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs):
        self.conv1, self.bn1 = Conv(inputs, outputs, 3, stride, rngs=rngs), BatchNorm(outputs)
        self.conv2, self.bn2 = Conv(outputs, outputs, 3, rngs=rngs), BatchNorm(outputs)
        shortcut = (
            [Conv(inputs, outputs, 1, 2, rngs=rngs), BatchNorm(outputs)] if stride > 1 else []
        )
        self.downsample = nnx.List(shortcut)

    def __call__(self, x: Array, *, train: bool) -> Array:
        y = jax.nn.relu(self.bn1(self.conv1(x), train=train))
        y = self.bn2(self.conv2(y), train=train)
        if self.downsample:
            conv, norm = self.downsample
            x = norm(conv(x), train=train)
        return jax.nn.relu(x + y)


class ResNet18(Backbone):
    width = 512
    smallest_image = 16
    pretrained = Pretrained("timm/resnet18.tv_in1k", "BSD-3-Clause", IMAGENET)

    def __init__(self, rngs: nnx.Rngs):
        def layer(inputs: int, outputs: int) -> nnx.List:
            first = BasicBlock(inputs, outputs, outputs // inputs, rngs)
            return nnx.List([first, BasicBlock(outputs, outputs, 1, rngs)])

        self.conv1, self.bn1 = Stem(64, 7, 2, rngs=rngs), BatchNorm(64)
        self.layer1, self.layer2 = layer(64, 64), layer(64, 128)
        self.layer3, self.layer4 = layer(128, 256), layer(256, 512)

    def __call__(self, images: Array, *, train: bool) -> Array:
        x = jax.nn.relu(max_pool(self.bn1(self.conv1(images), train=train), 3, 2, 1))
        for block in (*self.layer1, *self.layer2, *self.layer3, *self.layer4):
            x = block(x, train=train)
        return x
