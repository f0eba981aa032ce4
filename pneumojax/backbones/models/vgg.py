"""The convolutional part of VGG (Simonyan and Zisserman, 2015)."""

from typing import ClassVar

from flax import nnx

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import Chain, Conv, Stem, Step, relu
from pneumojax.backbones.ops.pooling import HALVE


class VGG(Chain, Backbone):
    width = 512
    smallest_image = 32
    pretrained: ClassVar[Pretrained]
    depths: ClassVar[tuple[int, ...]]

    def __init__(self, rngs: nnx.Rngs):
        steps: list[Step] = []
        inputs, normalization = 3, self.pretrained.normalization
        for outputs, depth in zip((64, 128, 256, 512, 512), self.depths, strict=True):
            for _ in range(depth):
                conv = (
                    Conv(inputs, outputs, 3, bias=True, rngs=rngs)
                    if steps
                    else Stem(outputs, 3, bias=True, normalization=normalization, rngs=rngs)
                )
                steps, inputs = [*steps, conv, relu], outputs
            steps.insert(-1, HALVE)
        super().__init__(features=Chain(*steps))


class VGG16(VGG):
    depths = (2, 2, 3, 3, 3)
    pretrained = Pretrained(
        "timm/vgg16.tv_in1k", "BSD-3-Clause", IMAGENET, "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
    )


class VGG19(VGG):
    depths = (2, 2, 4, 4, 4)
    pretrained = Pretrained("timm/vgg19.tv_in1k", "BSD-3-Clause", IMAGENET)
