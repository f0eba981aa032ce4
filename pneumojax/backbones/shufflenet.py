"""ShuffleNet with three groups (Zhang et al., 2018)."""

import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.layers import Chain, Conv, Stem, conv_norm, relu, shuffle
from pneumojax.backbones.pooling import average_pool, max_pool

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
        return relu(
            x + y if self.stride == 1 else jnp.concatenate([average_pool(x, 3, 2, 1), y], 3)
        )


class ShuffleNet(Backbone):
    width = 960
    smallest_image = 16

    def __init__(self, rngs: nnx.Rngs):
        def stage(inputs: int, outputs: int, units: int) -> Chain:
            return Chain(*(Unit(outputs if i else inputs, outputs, rngs) for i in range(units)))

        self.stem = conv_norm(Stem(STEM_WIDTH, 3, 2, rngs=rngs), None)
        self.stages = Chain(stage(STEM_WIDTH, 240, 4), stage(240, 480, 8), stage(480, 960, 4))

    def __call__(self, images: Array, *, train: bool) -> Array:
        return self.stages(relu(max_pool(self.stem(images, train=train), 3, 2, 1)), train=train)
