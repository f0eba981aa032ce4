import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, feature_selection, linear_model, preprocessing

from pneumojax.transforms import PCA, RFE

KEY = jax.random.key(0)


def mixed(seed, rows, width):
    rng = np.random.default_rng(seed)
    return np.float32(rng.standard_normal((rows, width)) @ rng.standard_normal((width, width)) + 9)


@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 15), st.sampled_from([12, 80]))
def test_elimination_keeps_what_scikit_learn_keeps(as_features, seed, classes, keep, rows):
    x, labels = mixed(seed, rows, 16), np.arange(rows) % classes
    reference = feature_selection.RFE(linear_model.RidgeClassifier(), n_features_to_select=keep)
    reference.fit(preprocessing.scale(np.float64(x)), labels)
    _, kept = RFE(keep).fit(as_features(x), labels, KEY)
    np.testing.assert_array_equal(kept.vectors, x[:, reference.support_])


@pytest.mark.parametrize("variance", [0.5, 0.98])
def test_pca_rebuilds_as_scikit_learn_does(as_features, variance):
    x, step = mixed(1, 150, 20), PCA(variance)
    reference = decomposition.PCA(variance).fit(np.float64(x[:100]))
    state, _ = step.fit(as_features(x[:100]), np.zeros(100, int), KEY)
    expected = reference.inverse_transform(reference.transform(np.float64(x[100:])))
    np.testing.assert_allclose(step.apply(state, as_features(x[100:])).vectors, expected, atol=1e-4)


@pytest.mark.parametrize("step", [PCA(), RFE(2), RFE(30)], ids=repr)
def test_constant_features_stay_finite(as_features, step):
    _, done = step.fit(as_features(np.ones((9, 4))), np.arange(9) % 2, KEY)
    assert (done.vectors == 1).all()
