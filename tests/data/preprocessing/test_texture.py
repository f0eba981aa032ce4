import numpy as np
import pytest
from skimage import feature

from pneumojax.data import sources
from pneumojax.data.dataset import Rows
from pneumojax.data.preprocessing.enhancement import Enhancement
from pneumojax.data.preprocessing.texture import haralick


def from_the_matrix(image):
    """Haralick's definitions, on scikit-image's co-occurrence matrices."""
    angles = np.arange(4) * np.pi / 4
    matrices = feature.graycomatrix(image, [1], angles, symmetric=True, normed=True)
    variance = feature.graycoprops(matrices, "variance")[0]
    total = np.indices((256, 256)).sum(0).ravel()
    sums = np.array([np.bincount(total, matrices[..., 0, a].ravel()) for a in range(4)])
    average = sums @ np.arange(511)
    spread = (sums * (np.arange(511) - average[:, None]) ** 2).sum(1)
    return [variance.mean() / 255**2, average.mean() / 255, spread.mean() / 255**2]


def test_haralick_features_are_those_of_the_co_occurrence_matrix(drawn):
    noise = np.random.default_rng(0).integers(256, size=(2, 96, 96), dtype=np.uint8)
    images = np.concatenate([drawn["images"][:3], noise, np.full_like(noise[:1], 80)])
    expected = [from_the_matrix(image) for image in images]
    np.testing.assert_allclose(haralick(Rows.all_of(images)), expected, rtol=1e-6, atol=1e-12)


def test_enhancement_takes_its_three_steps_in_order():
    image = np.array([[0, 102, 255]], np.uint8)
    contrasted = np.array([0, 0.5, 1])  # 0.1, 0.5 and 1, stretched twofold and clipped.
    expected = 255 * np.minimum(contrasted * (1 + 0.4 * 0.5), 1)
    assert Enhancement(0.1, 2, 0.4)(image)[0] == pytest.approx(expected, abs=0.51)


def test_enhanced_rows_do_not_share_the_cache_of_plain_ones(drawn):
    plain, change = sources.read(drawn, 24), Enhancement(contrast=1.5)
    enhanced = change.apply(plain).take(np.array([5, 2]))
    np.testing.assert_array_equal(enhanced.inputs[:], change(plain.inputs[np.array([5, 2])]))
    assert not np.isin(enhanced.digests, plain.digests).any()
