import numpy as np
from scipy import ndimage

from pneumojax.data import alignment

MOTIONS = np.array([[[0.02, -0.03], [-0.01, 0.04]]], np.float32)


def test_moving_matches_map_coordinates_and_can_be_undone():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((32, 32), np.float32), 2)
    axes = [np.arange(32) + 32 * (a + b * np.linspace(-1, 1, 32)) for a, b in MOTIONS[0]]
    slow = ndimage.map_coordinates(
        image, np.meshgrid(*axes, indexing="ij"), order=1, mode="nearest"
    )
    moved = alignment.moved(image[None], MOTIONS)
    np.testing.assert_allclose(moved[0], slow, atol=1e-5)
    np.testing.assert_allclose(alignment.moved(image[None], MOTIONS, cubic=True), moved, atol=0.01)
    found = alignment.refined(
        alignment.band(moved, 1), alignment.band(image[None], 1), 0 * MOTIONS, 6
    )
    np.testing.assert_allclose(found, MOTIONS, atol=0.005)
