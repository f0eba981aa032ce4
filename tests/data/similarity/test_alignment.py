import numpy as np
from scipy import ndimage

from pneumojax.data.similarity import alignment

MOTION = alignment.motion(7, 0.95, (0.05, -0.03))[None]
IMAGE = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((32, 32), np.float32), 2)


def moved_by_scipy():
    places = (2 * np.indices((32, 32)).reshape(2, -1) + 1) / 32 - 1
    at = 16 * (MOTION[0, :2, :2] @ places + MOTION[0, :2, 2:] + 1) - 0.5
    return ndimage.map_coordinates(IMAGE, at, order=3).reshape(32, 32)


def test_sampling_matches_map_coordinates_also_as_a_matrix():
    inside, places = alignment.disc(32, 0.8)
    found = alignment.sample(alignment.enlarged(IMAGE[None]), MOTION, places)[0]
    np.testing.assert_allclose(found, moved_by_scipy().ravel()[inside], atol=0.1 * IMAGE.std())
    matrix = alignment.sampler(32, MOTION, places)
    np.testing.assert_allclose(IMAGE.ravel() @ matrix, found, atol=1e-5)


def test_a_motion_is_recovered():
    first, second = (x[None] / IMAGE.std() for x in (moved_by_scipy(), IMAGE))
    found, agreement = alignment.aligned(first, second, alignment.motion()[None], 8, 0.8)
    np.testing.assert_allclose(found, MOTION, atol=0.005)
    assert agreement[0] > 0.99
