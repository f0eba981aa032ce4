"""Inception-v3 (Szegedy et al., 2016), without its auxiliary classifier."""

from flax import nnx

from pneumojax.backbones.base import SYMMETRIC, Backbone, Pretrained
from pneumojax.backbones.layers import Branches, Chain
from pneumojax.backbones.models.inception_blocks import (
    COLUMN,
    REDUCING_POOL,
    ROW,
    Fork,
    Unit,
    flat,
    stem,
    unpadded,
)
from pneumojax.backbones.ops.pooling import AveragePool

BLUR = AveragePool(3, 1, 1)


def fine_block(inputs: int, pooled: int, rngs: nnx.Rngs) -> Branches:
    return flat(
        inputs,
        rngs,
        branch1x1=[Unit(64)],
        branch5x5=[Unit(48), Unit(64, 5)],
        branch3x3dbl=[Unit(64), Unit(96, 3), Unit(96, 3)],
        branch_pool=[BLUR, Unit(pooled)],
    )


def middle_block(inner: int, rngs: nnx.Rngs) -> Branches:
    row, column = Unit(inner, ROW), Unit(inner, COLUMN)
    return flat(
        768,
        rngs,
        branch1x1=[Unit(192)],
        branch7x7=[Unit(inner), row, Unit(192, COLUMN)],
        branch7x7dbl=[Unit(inner), column, row, column, Unit(192, ROW)],
        branch_pool=[BLUR, Unit(192)],
    )


def coarse_block(inputs: int, rngs: nnx.Rngs) -> Branches:
    return flat(
        inputs,
        rngs,
        branch1x1=[Unit(320)],
        branch3x3=[Unit(384), Fork(384)],
        branch3x3dbl=[Unit(448), Unit(384, 3), Fork(384)],
        branch_pool=[BLUR, Unit(192)],
    )


class InceptionV3(Chain, Backbone):
    width = 2048
    smallest_image = 75
    pretrained = Pretrained(
        "timm/inception_v3.tv_in1k",
        "BSD-3-Clause",
        SYMMETRIC,
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    )

    def __init__(self, rngs: nnx.Rngs):
        super().__init__(
            Conv2d_1a_3x3=stem(32, 3, 0, self.pretrained, rngs),
            Conv2d_2a_3x3=unpadded(32).build(32, rngs),
            Conv2d_2b_3x3=Unit(64, 3).build(32, rngs),
            pool1=REDUCING_POOL,
            Conv2d_3b_1x1=Unit(80).build(64, rngs),
            Conv2d_4a_3x3=unpadded(192).build(80, rngs),
            pool2=REDUCING_POOL,
            Mixed_5b=fine_block(192, 32, rngs),
            Mixed_5c=fine_block(256, 64, rngs),
            Mixed_5d=fine_block(288, 64, rngs),
            Mixed_6a=flat(
                288,
                rngs,
                branch3x3=[unpadded(384, 2)],
                branch3x3dbl=[Unit(64), Unit(96, 3), unpadded(96, 2)],
                pool=[REDUCING_POOL],
            ),
            Mixed_6b=middle_block(128, rngs),
            Mixed_6c=middle_block(160, rngs),
            Mixed_6d=middle_block(160, rngs),
            Mixed_6e=middle_block(192, rngs),
            Mixed_7a=flat(
                768,
                rngs,
                branch3x3=[Unit(192), unpadded(320, 2)],
                branch7x7x3=[Unit(192), Unit(192, ROW), Unit(192, COLUMN), unpadded(192, 2)],
                pool=[REDUCING_POOL],
            ),
            Mixed_7b=coarse_block(1280, rngs),
            Mixed_7c=coarse_block(2048, rngs),
        )
