import jax
import jax.numpy as jnp
import pytest
from flax import nnx

from pneumojax.backbones import BACKBONES, Network, NetworkConfig


def parameters(module):
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(module, nnx.Param)))


@pytest.mark.parametrize("name", BACKBONES)
def test_declared_width_holds_at_the_smallest_image(name):
    kind = BACKBONES[name]
    image = jnp.zeros((2, kind.smallest_image, kind.smallest_image, 1))
    maps = jax.eval_shape(lambda: kind(nnx.Rngs(0))(image, train=False))
    assert maps.shape == (2, 1, 1, kind.width)


def test_parameter_counts():
    network = nnx.eval_shape(lambda: Network(NetworkConfig(), 2, nnx.Rngs(0)))
    assert parameters(network.encoder) == 11_176_512  # torchvision's, less its 1000-class layer.
    assert parameters(network.head) == 513 * 256 + 257 * 2
    small = nnx.eval_shape(lambda: BACKBONES["aoctnet"](nnx.Rngs(0)))
    assert parameters(small) == 9 * (3 * 32 + 32 * 16 + 16 * 8 + 8 * 16) + 2 * (32 + 16 + 8 + 16)


@pytest.mark.parametrize(("width", "extra"), [(None, 0), (256, 56 * (9 * 200 + 1 + 60))])
def test_the_multisite_network_has_the_parameters_of_its_paper(width, extra):
    config = NetworkConfig(backbone="multisite_vgg", image_size=128, hidden=(60,), width=width)
    assert parameters(nnx.eval_shape(lambda: Network(config, 2, nnx.Rngs(0)))) == 1_498_372 + extra
