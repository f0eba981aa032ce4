import jax
import pytest
from flax import nnx

from pneumojax.backbones import BACKBONES, Backbone, register_backbone


class Own(Backbone):
    """A user's backbone: Flax's own layers, with their `SAME` padding."""

    width = 6
    smallest_image = 4

    def __init__(self, rngs):
        self.first = nnx.Conv(1, 4, (3, 3), 2, rngs=rngs)
        self.rest = nnx.Sequential(jax.nn.relu, nnx.Conv(4, 6, (3, 3), 2, rngs=rngs), jax.nn.relu)

    def __call__(self, images, *, train):
        return self.rest(self.first(images))


@pytest.fixture
def own_backbone():
    register_backbone("own", Own)
    yield "own"
    del BACKBONES["own"]
