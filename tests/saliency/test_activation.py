import numpy as np
import pytest
from flax import nnx

from pneumojax import InputError, saliency
from pneumojax.backbones import Network, NetworkConfig, feature_maps
from pneumojax.backbones.named_arrays import to_arrays

IMAGES = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
CLASSES = np.array([0, 2, 1])


def build(**settings):
    config = NetworkConfig(backbone="aoctnet", image_size=32, **settings)
    return Network(config, 3, nnx.Rngs(0))


@pytest.fixture(scope="module")
def nonlinear():
    return build(hidden=(7,), activation="relu")


def heat(maps, channel_weights):
    found = np.maximum(np.einsum("nyxc,nc->nyx", maps, channel_weights), 0)
    assert found.any()
    return found / np.maximum(found.max((1, 2), keepdims=True), 1e-30)


def by_hand(network):
    """The last maps, and the gradient of each image's logit with respect to any one cell."""
    maps, arrays = np.asarray(network.encoder.maps(IMAGES), float), to_arrays(network.head)
    active = maps.mean((1, 2)) @ arrays["dense.0.kernel"] + arrays["dense.0.bias"] > 0
    slopes = (active * arrays["dense.1.kernel"].T[CLASSES]) @ arrays["dense.0.kernel"].T
    return maps, slopes / maps[0, ..., 0].size


@pytest.mark.parametrize("hidden", [(), (7,)])
def test_cam_equals_grad_cam_under_a_linear_head(hidden):
    network = build(hidden=hidden)
    found = saliency.cam(network, IMAGES, CLASSES)
    assert found.shape == (3, 4, 4)
    assert found.max() == pytest.approx(1)
    np.testing.assert_allclose(found, saliency.grad_cam(network, IMAGES, CLASSES), atol=1e-5)


def test_cam_is_refused_where_it_is_not_exact(nonlinear):
    for network, layer in [
        (nonlinear, None),
        (build(pooling="flatten"), None),
        (build(), "convs.1"),
    ]:
        with pytest.raises(InputError, match="Use Grad-CAM"):
            saliency.cam(network, IMAGES, CLASSES, layer)


def test_grad_cam_equals_the_chain_rule_by_hand(nonlinear):
    found = saliency.grad_cam(nonlinear, IMAGES, CLASSES)
    np.testing.assert_allclose(found, heat(*by_hand(nonlinear)), atol=1e-5)


def test_grad_cam_plus_plus_equals_the_papers_formula(nonlinear):
    maps, g = by_hand(nonlinear)
    alpha = g**2 / (2 * g**2 + maps.sum((1, 2)) * g**3 + 1e-300)
    found = saliency.grad_cam_plus_plus(nonlinear, IMAGES, CLASSES)
    np.testing.assert_allclose(found, heat(maps, alpha * np.maximum(g, 0)), atol=1e-5)


def test_grad_cam_of_an_inner_layer_equals_finite_differences():
    network = build(hidden=())
    maps = feature_maps(network.encoder, IMAGES, ["norms.3"])["norms.3"]
    maps, kernel = np.asarray(maps, float), np.asarray(network.head.dense[0].kernel[...], float)

    def logits(maps):
        return np.sum(np.maximum(maps, 0).mean((1, 2)) * kernel.T[CLASSES], 1)

    slopes = np.stack([logits(maps + 1e-9 * one) - logits(maps) for one in np.eye(16)], 1) / 1e-9
    found = saliency.grad_cam(network, IMAGES, CLASSES, "norms.3")
    np.testing.assert_allclose(found, heat(maps, slopes), atol=1e-4)


@pytest.mark.parametrize("method", saliency.METHODS)
def test_a_map_with_nothing_for_the_class_is_zero(method):
    network = build(hidden=())
    network.head.dense[0].kernel[...] = -np.ones((16, 3), np.float32)
    np.testing.assert_array_equal(saliency.METHODS[method](network, IMAGES, CLASSES), 0)


def test_average_maps_are_means_by_class():
    found = saliency.average_maps(np.arange(3.0).reshape(3, 1, 1), np.array([2, 0, 2]))
    assert {label: mean.item() for label, mean in found.items()} == {0: 1, 2: 1}


@pytest.mark.parametrize(("size", "layer"), [(96, None), (64, "layer3"), (32, "layer2")])
def test_a_coarse_last_map_gives_way_to_a_finer_stage(size, layer):
    network = nnx.eval_shape(lambda: Network(NetworkConfig(), 2, nnx.Rngs(0)))
    assert saliency.default_layer(network, size) == layer
