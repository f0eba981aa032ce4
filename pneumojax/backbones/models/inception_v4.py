"""Inception-v4 (Szegedy et al., 2017)."""

from flax import nnx

from pneumojax.backbones.base import SYMMETRIC, Backbone, Pretrained
from pneumojax.backbones.layers import Branches, Chain
from pneumojax.backbones.models.inception_blocks import (
    COLUMN,
    REDUCING_POOL,
    ROW,
    Fork,
    Unit,
    branch,
    flat,
    nested,
    stem,
    unpadded,
)
from pneumojax.backbones.ops.pooling import AveragePool

BLUR = AveragePool(3, 1, 1, count_padding=False)


def fine_block(rngs: nnx.Rngs) -> Branches:
    return nested(
        384,
        rngs,
        branch0=[Unit(96)],
        branch1=[Unit(64), Unit(96, 3)],
        branch2=[Unit(64), Unit(96, 3), Unit(96, 3)],
        branch3=[BLUR, Unit(96)],
    )


def middle_block(rngs: nnx.Rngs) -> Branches:
    return nested(
        1024,
        rngs,
        branch0=[Unit(384)],
        branch1=[Unit(192), Unit(224, ROW), Unit(256, COLUMN)],
        branch2=[Unit(192), Unit(192, COLUMN), Unit(224, ROW), Unit(224, COLUMN), Unit(256, ROW)],
        branch3=[BLUR, Unit(128)],
    )


def coarse_block(rngs: nnx.Rngs) -> Branches:
    return flat(
        1536,
        rngs,
        first=0,
        branch0=[Unit(256)],
        branch1=[Unit(384), Fork(256)],
        branch2=[Unit(384), Unit(448, (3, 1)), Unit(512, (1, 3)), Fork(256)],
        branch3=[branch(1536, [BLUR, Unit(256)], rngs)],
    )


class InceptionV4(Chain, Backbone):
    width = 1536
    smallest_image = 75
    pretrained = Pretrained(
        "timm/inception_v4.tf_in1k",
        "Apache-2.0",
        SYMMETRIC,
        "ad5d294cda312745a9afa433e45d9ccd956a1548",
    )

    def __init__(self, rngs: nnx.Rngs):
        features = Chain(
            stem(32, 3, 0, self.pretrained, rngs),
            unpadded(32).build(32, rngs),
            Unit(64, 3).build(32, rngs),
            nested(64, rngs, pool=[REDUCING_POOL], conv=[unpadded(96, 2)]),
            nested(
                160,
                rngs,
                branch0=[Unit(64), unpadded(96)],
                branch1=[Unit(64), Unit(64, ROW), Unit(64, COLUMN), unpadded(96)],
            ),
            nested(192, rngs, conv=[unpadded(192, 2)], pool=[REDUCING_POOL]),
            *(fine_block(rngs) for _ in range(4)),
            nested(
                384,
                rngs,
                branch0=[unpadded(384, 2)],
                branch1=[Unit(192), Unit(224, 3), unpadded(256, 2)],
                pool=[REDUCING_POOL],
            ),
            *(middle_block(rngs) for _ in range(7)),
            nested(
                1024,
                rngs,
                branch0=[Unit(192), unpadded(192, 2)],
                branch1=[Unit(256), Unit(256, ROW), Unit(320, COLUMN), unpadded(320, 2)],
                pool=[REDUCING_POOL],
            ),
            *(coarse_block(rngs) for _ in range(3)),
        )
        super().__init__(features=features)
