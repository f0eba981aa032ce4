import jax
import numpy as np
from scipy import ndimage

from pneumojax.data.augmentation import Augmentation


def apply(augmentation, image, copies=16):
    return np.asarray(jax.jit(augmentation)(np.stack([image] * copies), jax.random.key(0)))


def test_no_amounts_change_nothing_and_flips_mirror_some(drawn):
    image = drawn["images"][0]
    assert (apply(Augmentation(), image) == image).all()
    flipped = apply(Augmentation(flip=True), image)
    mirrored = (flipped == image[:, ::-1]).all((1, 2))
    assert 0 < mirrored.sum() < 16
    assert (flipped[~mirrored] == image).all()


def test_rotation_is_scipys_at_an_angle_within_the_limit():
    image = np.zeros((41, 41))
    image[20, 35] = 255
    image = ndimage.gaussian_filter(image, 1.5)
    angles = []
    for turned in apply(Augmentation(rotation=30), image):
        row, column = np.array(ndimage.center_of_mass(turned)) - 20
        angles.append(-np.degrees(np.arctan2(row, column)))
        np.testing.assert_allclose(
            turned, ndimage.rotate(image, angles[-1], reshape=False, order=1), atol=0.2
        )
    assert 15 < np.abs(angles).max() <= 30.1
