import jax
import jax.numpy as jnp
import pytest
from flax import nnx

from pneumojax import InputError
from pneumojax.backbones import BACKBONES, Backbone, Network, NetworkConfig, register_backbone
from pneumojax.backbones.layers import Conv


def parameters(module):
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(module, nnx.Param)))


DEEP = ("densenet201", "inception_v3", "inception_v4", "resnet50", "resnet101", "vgg19", "xception")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] if n in DEEP else []) for n in BACKBONES]
)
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


@pytest.mark.parametrize(("on", "largest"), [(True, [5, 4, 3]), (False, [1, 1, 1])])
def test_dilation_can_be_switched_off(on, largest):
    config = NetworkConfig(backbone="dilated_cnn", dilation=on)
    backbone = nnx.eval_shape(lambda: Network(config, 2, nnx.Rngs(0))).encoder.backbone
    layers = (backbone.layer1, backbone.layer2, backbone.layer3)
    assert [max(conv.dilation for conv in layer.branches) for layer in layers] == largest


@pytest.mark.parametrize("change", [{"dilation": False}, {"width": 64}])
def test_a_setting_of_another_backbone_is_refused(change):
    with pytest.raises(InputError, match=f"network.{next(iter(change))} has no effect on resnet18"):
        NetworkConfig(**change).check()


def test_a_registered_backbone_builds_by_name(own_backbone):
    config = NetworkConfig(backbone=own_backbone, image_size=16)
    config.check()
    assert parameters(nnx.eval_shape(lambda: Network(config, 2, nnx.Rngs(0))).encoder) == 40 + 222


def test_registration_names_what_is_wrong():
    class Unfinished(Backbone):
        pass

    class Undeclared(Conv, Backbone):
        width = 3

    for name, cls, message in [
        ("resnet18", BACKBONES["aoctnet"], "built-in"),
        ("mine", Conv, "subclass"),
        ("mine", Unfinished, "must define"),
        ("mine", Undeclared, "smallest_image"),
    ]:
        with pytest.raises(InputError, match=message):
            register_backbone(name, cls)
    with pytest.raises(InputError, match="import the module that registers it"):
        NetworkConfig(backbone="mine").check()
