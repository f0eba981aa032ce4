import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pneumojax.benchmarks.reference import awkward_inputs
from pneumojax.kernels import pairwise_distances

INPUTS = awkward_inputs(77, 19)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "correlation"])
@pytest.mark.parametrize("name", INPUTS)
def test_matches_scipy(name, metric):
    x = INPUTS[name].astype(float)
    floor = 0 if "euclidean" in metric else 1e-9
    for y in (None, x[:41]):
        exact = cdist(x, x if y is None else y, metric)
        np.testing.assert_allclose(pairwise_distances(x, y, metric=metric), exact, 3e-5, floor)


def test_a_large_matrix_that_is_mirrored_matches_scipy():
    for x in awkward_inputs(1567, 9).values():
        np.testing.assert_allclose(pairwise_distances(x), cdist(x, x), 3e-5)


def test_a_nan_row_spoils_its_own_row_and_column():
    x = np.array([[0.0, 0], [np.nan, 1], [3, 4]])
    expected = [[0, np.nan, 5], [np.nan] * 3, [5, np.nan, 0]]
    np.testing.assert_allclose(pairwise_distances(x), expected)


def test_rows_without_a_direction_are_at_one_from_the_others():
    x = np.array([[0.1, 0.1, 0.1], [7, 7, 7], [1, 2, 4]])
    expected = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    np.testing.assert_allclose(pairwise_distances(x, metric="correlation"), expected, atol=1e-6)


def test_gradient_is_that_of_the_plain_form_and_finite_at_zero():
    x, y = INPUTS["offset"][:9], INPUTS["offset"][9:14]
    ours = jax.grad(lambda x, y: pairwise_distances(x, y).sum(), (0, 1))(x, y)
    plain = jax.grad(lambda x, y: jnp.linalg.norm(x[:, None] - y[None], axis=2).sum(), (0, 1))(x, y)
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(plain), atol=1e-5)
    assert np.isfinite(jax.grad(lambda x: pairwise_distances(x).sum())(INPUTS["duplicates"])).all()


def test_under_vmap():
    stack = np.stack(list(INPUTS.values()))
    np.testing.assert_allclose(
        jax.vmap(pairwise_distances)(stack), [cdist(x, x) for x in stack], 3e-5
    )


def test_bad_arguments_are_named():
    unchecked = inspect.unwrap(pairwise_distances)  # As it is outside pytest.
    with pytest.raises(ValueError, match="Unknown metric 'l1'"):
        unchecked(np.ones((2, 2)), metric="l1")
    with pytest.raises(ValueError, match="2 and 3 features"):
        unchecked(np.ones((2, 2)), np.ones((2, 3)))
