import numpy as np
import pytest
from flax import nnx

from pneumojax import InputError
from pneumojax.backbones import NetworkConfig, feature_maps, map_shapes, stage_names
from pneumojax.backbones.network import Encoder


def test_a_users_backbone_gives_named_maps_and_stays_as_it_was(own_backbone):
    encoder = Encoder(NetworkConfig(backbone=own_backbone), nnx.Rngs(0))
    images = np.random.default_rng(0).integers(256, size=(2, 16, 16), dtype=np.uint8)
    shapes = {"first": (8, 8, 4), "rest.layers.1": (4, 4, 6), "rest": (4, 4, 6)}
    assert list(map_shapes(encoder, 16).items()) == list(shapes.items())
    maps = feature_maps(encoder, images, ["rest", "first"])
    assert list(maps) == ["rest", "first"]
    assert type(encoder.backbone.first) is nnx.Conv
    first = encoder.backbone.first(images[..., None] / np.float32(255))
    np.testing.assert_allclose(maps["first"], first, atol=1e-6)
    np.testing.assert_allclose(maps["rest"], encoder.maps(images), atol=1e-6)
    with pytest.raises(InputError, match=r"no feature maps named 'last'.*\n  first\n  rest"):
        feature_maps(encoder, images, ["last"])


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_stages_are_the_outputs_of_whole_blocks(backbone):
    encoder = nnx.eval_shape(lambda: Encoder(NetworkConfig(backbone), nnx.Rngs(0)))
    assert stage_names(encoder, 64) == ["bn1", "layer1", "layer2", "layer3", "layer4"]
