"""ShuffleNet with three groups (Zhang et al., 2018), and ShuffleNet V2 (Ma et al., 2018)."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.backbones.base import IMAGENET, Backbone, Pretrained
from pneumojax.backbones.layers import (
    BatchNorm,
    Chain,
    Conv,
    Stem,
    Step,
    conv_norm,
    relu,
    shuffle,
    side_by_side,
)
from pneumojax.backbones.ops.pooling import OVERLAPPING_HALVE, AveragePool
from pneumojax.kernels.platforms import materialize

GROUPS = 3
STEM_WIDTH = 24


class Unit(nnx.Module):
    """A grouped bottleneck. One that widens also halves the maps, and joins its pooled input."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs):
        self.stride = 1 if inputs == outputs else 2
        middle, new = outputs // 4, outputs if self.stride == 1 else outputs - inputs
        groups = 1 if inputs == STEM_WIDTH else GROUPS  # The stem is too narrow to split.
        self.compress = conv_norm(Conv(inputs, middle, 1, groups=groups, rngs=rngs))
        spatial = Conv(middle, middle, 3, self.stride, groups=middle, rngs=rngs)
        self.spatial = conv_norm(spatial, None)
        self.expand = conv_norm(Conv(middle, new, 1, groups=GROUPS, rngs=rngs), None)

    def __call__(self, x: Array, *, train: bool) -> Array:
        y = shuffle(self.compress(x, train=train), GROUPS)
        y = self.expand(self.spatial(y, train=train), train=train)
        return relu(x + y if self.stride == 1 else side_by_side([AveragePool(3, 2, 1)(x), y]))


def stage(unit: type[Any], inputs: int, outputs: int, count: int, rngs: nnx.Rngs) -> Chain:
    return Chain(*(unit(outputs if i else inputs, outputs, rngs) for i in range(count)))


class ShuffleNet(Backbone):
    width = 960
    smallest_image = 16

    def __init__(self, rngs: nnx.Rngs):
        self.stem = conv_norm(Stem(STEM_WIDTH, 3, 2, rngs=rngs), None)
        self.stages = Chain(
            stage(Unit, STEM_WIDTH, 240, 4, rngs),
            stage(Unit, 240, 480, 8, rngs),
            stage(Unit, 480, 960, 4, rngs),
        )

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        return self.stages(relu(OVERLAPPING_HALVE(self.stem(images, train=train))), train=train)


class SplitUnit(nnx.Module):
    """V2's unit, which passes half its channels by. One that widens feeds all to both halves."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs):
        half, stride = outputs // 2, 1 if inputs == outputs else 2

        def spatial(width: int) -> list[Step]:
            return [Conv(width, width, 3, stride, groups=width, rngs=rngs), BatchNorm(width)]

        def mix(width: int) -> list[Step]:
            return [Conv(width, half, 1, rngs=rngs), BatchNorm(half), relu]

        self.branch1 = Chain(*spatial(inputs), *mix(inputs)) if stride > 1 else None
        self.branch2 = Chain(*mix(inputs if stride > 1 else half), *spatial(half), *mix(half))

    def __call__(self, x: Array, *, train: bool) -> Array:
        kept, x = jnp.split(x, 2, 3) if self.branch1 is None else (self.branch1(x, train=train), x)
        # Stacking joins and shuffles the halves in one pass.
        pairs = jnp.stack(materialize([kept, self.branch2(x, train=train)]), 4)
        return materialize(pairs.reshape(*kept.shape[:3], -1))


class ShuffleNetV2(Chain, Backbone):
    width = 1024
    smallest_image = 16
    pretrained = Pretrained("torchvision:shufflenet_v2_x1_0", "BSD-3-Clause", IMAGENET)

    def __init__(self, rngs: nnx.Rngs):
        stem = Stem(STEM_WIDTH, 3, 2, normalization=self.pretrained.normalization, rngs=rngs)
        super().__init__(
            conv1=Chain(stem, BatchNorm(STEM_WIDTH), OVERLAPPING_HALVE, relu),
            stage2=stage(SplitUnit, STEM_WIDTH, 116, 4, rngs),
            stage3=stage(SplitUnit, 116, 232, 8, rngs),
            stage4=stage(SplitUnit, 232, 464, 4, rngs),
            conv5=Chain(Conv(464, 1024, 1, rngs=rngs), BatchNorm(1024), relu),
        )
