import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pneumojax.benchmarks import reference
from pneumojax.kernels import nearest_neighbors, screening


def assert_nearest(found, x, k, points=None, metric="euclidean"):
    """Equal to float64, but for swaps of distances that differ, and by less than rounding."""
    indices, distances = reference.nearest_neighbors(x, k, points, metric)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-5, atol=1e-12)
    exact = cdist(x, x if points is None else points, metric)
    theirs = np.take_along_axis(exact, np.asarray(found.indices), 1)
    np.testing.assert_allclose(theirs, distances, rtol=2e-6, atol=1e-12)
    assert (np.asarray(found.indices) == indices)[theirs == distances].mean() > 0.9999


@pytest.mark.parametrize(
    ("n", "width", "k"),
    [(2, 1, 1), (37, 5, 36), (211, 33, 7), (757, 83, 4), (1543, 21, 40), (2711, 3, 9)],
)
def test_matches_float64(n, width, k):
    for x in reference.awkward_inputs(n, width).values():
        assert_nearest(nearest_neighbors(x, k), x, k)


@pytest.mark.parametrize(("queries", "n", "k"), [(1, 50, 50), (301, 9, 2), (1201, 1709, 30)])
def test_matches_float64_with_a_reference(queries, n, k):
    for x in reference.awkward_inputs(queries + n, 17).values():
        left, right = x[:queries], x[queries:]
        assert_nearest(nearest_neighbors(left, k, reference=right), left, k, right)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "correlation"])
def test_other_metrics(metric):
    for x in map(reference.awkward_inputs(101, 23).get, ("plain", "offset")):
        assert_nearest(nearest_neighbors(x, 5, metric=metric), x, 5, metric=metric)


def test_equal_rows_give_the_lowest_other_indices():
    found = nearest_neighbors(np.full((40, 3), 1000.0), 2)
    assert found.indices.tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 38
    assert not found.distances.any()


@pytest.mark.parametrize("screen", [screening.by_runs, screening.by_tiles])
def test_screens_agree_with_top_k_and_seldom_leave_a_query_in_doubt(screen):
    """The exact fallback would hide a broken screen from every other test."""
    x = reference.awkward_inputs(2301, 40)["plain"]
    tiled, plain = (jax.jit(f, static_argnums=2)(None, x, 15) for f in (screen, screening.by_top_k))
    sure = np.isclose(tiled.bound, plain.bound, rtol=0.1) & (tiled.bound >= plain.bound * 0.999)
    assert sure.mean() > 0.9
    held = (np.asarray(plain.rows)[:, :11, None] == np.asarray(tiled.rows)[:, None]).any(2)
    assert held.all(1).mean() > 0.98
    others = cdist(x, x, "sqeuclidean")
    np.put_along_axis(
        others, np.where(tiled.rows < 0, np.arange(2301)[:, None], tiled.rows), np.inf, 1
    )
    assert (others.min(1) >= tiled.bound * (1 - 1e-5)).all()


def test_memory_grows_linearly_and_ten_times_the_paper_fits_in_two_gigabytes():
    def temporary(n):
        compiled = nearest_neighbors.lower(
            jax.ShapeDtypeStruct((n, 256), jnp.float32), 10
        ).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    large = temporary(113_120)
    assert large < 2**30
    assert large < 12 * temporary(11_312)


@pytest.mark.parametrize("n", [30, 300])
def test_a_nan_row_is_nobodys_neighbour(n):
    x = reference.awkward_inputs(n, 4)["plain"]
    broken = np.concatenate([x, np.full((1, 4), np.nan)])
    assert (nearest_neighbors(broken, 3).indices[:n] == reference.nearest_neighbors(x, 3)[0]).all()


@pytest.mark.parametrize(("n", "k"), [(23, 3), (263, 3), (1100, 40)])
def test_under_vmap(n, k):
    stack = np.stack(list(reference.awkward_inputs(n, 6).values()))
    found = jax.vmap(lambda x: nearest_neighbors(x, k))(stack)
    for x, *each in zip(stack, *found, strict=True):
        assert_nearest(type(found)(*each), x, k)


def test_gradient_is_that_of_the_chosen_distances():
    x = jnp.asarray(reference.awkward_inputs(23, 6)["plain"])
    indices = nearest_neighbors(x, 3).indices
    ours = jax.grad(lambda x: nearest_neighbors(x, 3).distances.sum())(x)
    plain = jax.grad(lambda x: jnp.linalg.norm(x[:, None] - x[indices], axis=2).sum())(x)
    np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize("k", [0, 5])
def test_impossible_k_is_refused(k):
    with pytest.raises(ValueError, match="from 1 to 4"):
        nearest_neighbors(np.ones((5, 2)), k)
