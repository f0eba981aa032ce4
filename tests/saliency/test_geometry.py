import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax.backbones import BACKBONES, Backbone, NetworkConfig
from pneumojax.backbones.network import Encoder
from pneumojax.saliency import Centers, cell_centers, upsample


def shape_only(backbone):
    return nnx.eval_shape(lambda: Encoder(NetworkConfig(backbone=backbone), nnx.Rngs(0)))


@pytest.mark.parametrize(
    ("backbone", "size", "layer", "pixels"),
    [
        ("resnet18", 96, None, [0.5, 32.5, 64.5]),
        ("resnet18", 32, "layer2", [0.5, 8.5, 16.5, 24.5]),
        ("aoctnet", 28, None, [4, 12, 20]),
        # 11×11 at stride 4 with padding 2 starts at pixel 3; its pools add 4, 8 and 16.
        ("alexnet", 127, None, [31.5, 63.5, 95.5]),
    ],
)
def test_cells_lie_at_the_centres_of_their_receptive_fields(backbone, size, layer, pixels):
    found = cell_centers(shape_only(backbone), size, layer)
    np.testing.assert_allclose(np.multiply(found, size), [pixels, pixels])


def test_an_unknown_change_of_resolution_tiles_the_image(monkeypatch):
    class Resizing(Backbone):
        def __init__(self, rngs):
            pass

        def __call__(self, images, *, train):
            return jax.image.resize(images, (len(images), 2, 4, 1), "linear")

    monkeypatch.setitem(BACKBONES, "resizing", Resizing)
    rows, columns = cell_centers(shape_only("resizing"), 16)
    assert (list(rows), list(columns)) == ([0.25, 0.75], [0.125, 0.375, 0.625, 0.875])


def test_upsampling_is_linear_between_centres_and_constant_beyond():
    centers = Centers(np.array([0.5]), np.array([1.5, 5.5]) / 8)
    np.testing.assert_allclose(upsample([[0, 4]], centers, (2, 8)), [[0, 0, 1, 2, 3, 4, 4, 4]] * 2)
