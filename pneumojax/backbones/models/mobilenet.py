"""MobileNetV2 (Sandler et al., 2018)."""

import jax
from flax import nnx
from jax import Array

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import BatchNorm, Chain, Conv, Residual, Stem

# The width, the number of blocks and the first block's stride, for the stages after the first.
STAGES = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))


def relu6(x: Array) -> Array:
    return jax.nn.relu6(x)


def inverted_residual(inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> Chain:
    wide = 6 * inputs
    return (Residual if inputs == outputs else Chain)(
        conv_pw=Conv(inputs, wide, 1, rngs=rngs),
        bn1=BatchNorm(wide),
        act1=relu6,
        conv_dw=Conv(wide, wide, 3, stride, groups=wide, rngs=rngs),
        bn2=BatchNorm(wide),
        act2=relu6,
        conv_pwl=Conv(wide, outputs, 1, rngs=rngs),
        bn3=BatchNorm(outputs),
    )


class MobileNetV2(Backbone):
    width = 1280
    smallest_image = 16
    pretrained = Pretrained(
        "timm/mobilenetv2_100.ra_in1k",
        "Apache-2.0",
        IMAGENET,
        "5afa12513b048c79b9147a5d210e9bdc50035481",
    )

    def __init__(self, rngs: nnx.Rngs):
        self.conv_stem = Stem(32, 3, 2, normalization=self.pretrained.normalization, rngs=rngs)
        self.bn1 = BatchNorm(32)
        separable = Chain(
            conv_dw=Conv(32, 32, 3, groups=32, rngs=rngs),
            bn1=BatchNorm(32),
            act1=relu6,
            conv_pw=Conv(32, 16, 1, rngs=rngs),
            bn2=BatchNorm(16),
        )
        stages, inputs = [Chain(separable)], 16
        for width, count, stride in STAGES:
            first = inverted_residual(inputs, width, stride, rngs)
            rest = [inverted_residual(width, width, 1, rngs) for _ in range(count - 1)]
            stages.append(Chain(first, *rest))
            inputs = width
        self.blocks = Chain(*stages)
        self.conv_head, self.bn2 = Conv(inputs, 1280, 1, rngs=rngs), BatchNorm(1280)

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        x = self.blocks(relu6(self.bn1(self.conv_stem(images), train=train)), train=train)
        return relu6(self.bn2(self.conv_head(x), train=train))

    @staticmethod
    def own_name(name: str) -> str:
        return TORCHVISION_NAMES.get(name, name)


def _torchvision_names() -> dict[str, str]:
    """torchvision numbers the blocks through, and the layers within each."""
    names = {"0.0": "conv_stem", "0.1": "bn1", "18.0": "conv_head", "18.1": "bn2"}
    separable = {"0.0": "conv_dw", "0.1": "bn1", "1": "conv_pw", "2": "bn2"}
    inverted = {"0.0": "conv_pw", "0.1": "bn1", "1.0": "conv_dw", "1.1": "bn2"}
    inverted |= {"2": "conv_pwl", "3": "bn3"}
    counts = [1, *(count for _, count, _ in STAGES)]
    blocks = [(stage, block) for stage, count in enumerate(counts) for block in range(count)]
    for number, (stage, block) in enumerate(blocks, 1):
        for theirs, ours in (inverted if stage else separable).items():
            names[f"{number}.conv.{theirs}"] = f"blocks.{stage}.{block}.{ours}"
    return {f"features.{theirs}": ours for theirs, ours in names.items()}


TORCHVISION_NAMES = _torchvision_names()
