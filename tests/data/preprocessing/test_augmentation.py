import jax
import numpy as np
import pytest
from scipy import ndimage

from pneumojax.data.preprocessing.augmentation import Augmentation
from pneumojax.data.preprocessing.enhancement import Enhancement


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


def test_gamma_keeps_black_and_white_and_sharpness_keeps_a_ramp():
    ramp = np.tile(np.linspace(0, 255, 16, dtype=np.float32), (16, 1))
    key, images = jax.random.key(0), np.stack([ramp] * 8)
    curved = np.asarray(jax.jit(Augmentation(gamma=0.5))(images, key))
    powers = np.log(curved[:, 0, 1:-1] / 255) / np.log(ramp[:1, 1:-1] / 255)
    np.testing.assert_allclose(powers, powers[:, :1].repeat(14, 1), rtol=1e-3)
    assert 0.05 < np.abs(np.log(powers)).max() <= 0.5
    sharpened = np.asarray(jax.jit(Augmentation(sharpness=1))(images, key))
    np.testing.assert_allclose(sharpened[..., 1:-1], images[..., 1:-1], atol=1e-3)
    assert (sharpened[..., 0] > 1).any()


def test_standardizing_undoes_brightness_and_contrast():
    image = np.random.default_rng(0).integers(40, 100, (1, 16, 16))
    one, other = (Enhancement(standardize=True)(x) for x in (image, 2 * image + 30))
    np.testing.assert_allclose(one, other, atol=1)
    assert (one.mean(), one.std()) == pytest.approx((127.5, 51), abs=0.5)
