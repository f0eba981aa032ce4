"""Xception (Chollet, 2017)."""

import itertools

from flax import nnx
from jax import Array

from pneumojax.backbones.base import SYMMETRIC, Backbone, Pretrained
from pneumojax.backbones.layers import BatchNorm, Chain, Conv, Stem, Step, relu
from pneumojax.backbones.ops.pooling import OVERLAPPING_HALVE

IN_TIMM = "legacy_xception.tf_in1k"
# The widths along each block, from its input to its output.
BLOCKS = ((64, 128, 128), (128, 256, 256), (256, 728, 728), *[(728,) * 4] * 8, (728, 728, 1024))


def separable(inputs: int, outputs: int, rngs: nnx.Rngs) -> Chain:
    spatial = Conv(inputs, inputs, 3, groups=inputs, rngs=rngs)
    return Chain(conv1=spatial, pointwise=Conv(inputs, outputs, 1, rngs=rngs))


class Block(nnx.Module):
    """Separable convolutions and a skip. A block that widens also halves the maps."""

    def __init__(self, widths: tuple[int, ...], rngs: nnx.Rngs):
        steps: list[Step] = []
        for inputs, outputs in itertools.pairwise(widths):
            steps += [relu, separable(inputs, outputs, rngs), BatchNorm(outputs)]
        if widths == BLOCKS[0]:  # Its input has just passed a ReLU.
            del steps[0]
        self.halves = widths[0] != widths[-1]
        self.rep = Chain(*steps, OVERLAPPING_HALVE if self.halves else None)
        if self.halves:
            self.skip = Conv(widths[0], widths[-1], 1, 2, rngs=rngs)
            self.skipbn = BatchNorm(widths[-1])

    def __call__(self, x: Array, *, train: bool) -> Array:
        skip = self.skipbn(self.skip(x), train=train) if self.halves else x
        return skip + self.rep(x, train=train)


class Xception(Chain, Backbone):
    width = 2048
    smallest_image = 16
    pretrained = Pretrained(f"timm/{IN_TIMM}", "Apache-2.0", SYMMETRIC, timm_model=IN_TIMM)

    def __init__(self, rngs: nnx.Rngs):
        def unit(number: int, conv: Step, width: int) -> dict[str, Step]:
            return {f"conv{number}": conv, f"bn{number}": BatchNorm(width), f"act{number}": relu}

        stem = Stem(32, 3, 2, padding=0, normalization=self.pretrained.normalization, rngs=rngs)
        super().__init__(
            **unit(1, stem, 32),
            **unit(2, Conv(32, 64, 3, padding=0, rngs=rngs), 64),
            **{f"block{number}": Block(widths, rngs) for number, widths in enumerate(BLOCKS, 1)},
            **unit(3, separable(1024, 1536, rngs), 1536),
            **unit(4, separable(1536, 2048, rngs), 2048),
        )
