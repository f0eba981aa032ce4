"""SqueezeNet 1.1 (Iandola et al., 2016)."""

from flax import nnx

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import Branches, Chain, Conv, Stem, Step, relu
from pneumojax.backbones.ops.pooling import MaxPool

# The squeezed width of each fire module, in groups that follow a pool.
SQUEEZED = ((16, 16), (32, 32), (48, 48, 64, 64))


def fire(inputs: int, squeezed: int, rngs: nnx.Rngs) -> Branches:
    """A narrow 1×1 convolution, then a 1×1 and a 3×3 one side by side, each four times as wide."""
    trunk: dict[str, Step] = {"squeeze": Conv(inputs, squeezed, 1, bias=True, rngs=rngs)}
    trunk["act"] = relu

    def path(size: int) -> dict[str, Step]:
        expand = Conv(squeezed, 4 * squeezed, size, bias=True, rngs=rngs)
        return trunk | {f"expand{size}x{size}": expand, f"act{size}": relu}

    return Branches(path(1), path(3))


class SqueezeNet(Chain, Backbone):
    width = 512
    smallest_image = 17
    pretrained = Pretrained("torchvision:squeezenet1_1", "BSD-3-Clause", IMAGENET)

    def __init__(self, rngs: nnx.Rngs):
        inputs, normalization = 64, self.pretrained.normalization
        stem = Stem(inputs, 3, 2, padding=0, bias=True, normalization=normalization, rngs=rngs)
        steps: list[Step] = [stem, relu]
        for group in SQUEEZED:
            steps.append(MaxPool(3, 2, overhang=True))
            for squeezed in group:
                steps.append(fire(inputs, squeezed, rngs))
                inputs = 8 * squeezed
        super().__init__(features=Chain(*steps))
