"""The convolutional part of AlexNet, in its one-tower form (Krizhevsky, 2014)."""

from flax import nnx

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import Chain, Conv, Stem, relu
from pneumojax.backbones.ops.pooling import MaxPool


class AlexNet(Chain, Backbone):
    width = 256
    smallest_image = 63
    pretrained = Pretrained("torchvision:alexnet", "BSD-3-Clause", IMAGENET)

    def __init__(self, rngs: nnx.Rngs):
        def conv(inputs: int, outputs: int, size: int) -> Conv:
            return Conv(inputs, outputs, size, bias=True, rngs=rngs)

        pool, normalization = MaxPool(3, 2), self.pretrained.normalization
        stem = Stem(64, 11, 4, padding=2, bias=True, normalization=normalization, rngs=rngs)
        early = [stem, pool, relu, conv(64, 192, 5), pool, relu]
        late = [conv(192, 384, 3), relu, conv(384, 256, 3), relu, conv(256, 256, 3), pool, relu]
        super().__init__(features=Chain(*early, *late))  # type: ignore[arg-type]
