import jax
import numpy as np
import pytest

from pneumojax.benchmarks import reference
from pneumojax.kernels import knn_adjacency, reconstruct_features


@pytest.mark.parametrize(("n", "k"), [(2, 1), (33, 31), (131, 9)])
def test_adjacency_matches_float64(n, k):
    for name, x in reference.awkward_inputs(n, 13).items():
        np.testing.assert_array_equal(knn_adjacency(x, k), reference.knn_adjacency(x, k), name)


def test_adjacency_by_cosine_under_vmap():
    stack = np.random.default_rng(0).standard_normal((3, 45, 8)).astype(np.float32)
    ours = jax.vmap(lambda x: knn_adjacency(x, 4, metric="cosine"))(stack)
    np.testing.assert_array_equal(ours, [reference.knn_adjacency(x, 4, "cosine") for x in stack])


@pytest.mark.parametrize(
    ("n", "k", "batch_size"),
    [(300, 96, 128), (129, 5, 32), (7, 20, 64), (1, 1, 2), (9001, 3, 125)],
    ids=["paper", "last batch of one", "one short batch", "one row", "several blocks"],
)
def test_reconstruction_matches_float64(n, k, batch_size):
    for name, x in reference.awkward_inputs(n, 11).items():
        exact = reference.reconstruct_features(x, k, batch_size)
        ours = reconstruct_features(x, k, batch_size=batch_size)
        np.testing.assert_allclose(ours, exact, atol=2e-6 * np.abs(exact).max(), err_msg=name)


def test_reconstruction_has_the_gradient_of_a_fixed_graph():
    x = reference.awkward_inputs(20, 3)["plain"]
    gradient = jax.grad(lambda x: reconstruct_features(x, 4, batch_size=20)[:, 0].sum())(x)
    np.testing.assert_allclose(gradient[:, 0], (reference.knn_adjacency(x, 4).sum(0) + 1) / 4, 1e-6)


@pytest.mark.parametrize(
    ("n", "batch_size"), [(300, 128), (129, 32), (7, 64), (1, 32), (9001, 125)]
)
def test_many_k_in_any_order_match_float64(n, batch_size):
    ks = [17, 3, 31, 17, 1, 8]
    for name, x in reference.awkward_inputs(n, 11).items():
        exact = np.stack([reference.reconstruct_features(x, k, batch_size) for k in ks])
        ours = reconstruct_features(x, np.array(ks), batch_size=batch_size)
        np.testing.assert_allclose(ours, exact, atol=2e-6 * np.abs(exact).max(), err_msg=name)


def test_many_k_have_the_derivatives_of_each_and_go_under_vmap():
    x, tangent = np.random.default_rng(0).standard_normal((2, 27, 3)).astype(np.float32)
    ks = np.array([12, 2, 9])

    def together(x):
        return reconstruct_features(x, ks, batch_size=20)

    def apart(x):
        return jax.numpy.stack([reconstruct_features(x, k, batch_size=20) for k in ks])

    for form in (
        lambda f: jax.grad(lambda x: (f(x) ** 2).sum())(x),
        lambda f: jax.jvp(f, (x,), (tangent,))[1],
        lambda f: jax.vmap(f)(np.stack([x, tangent])),
    ):
        np.testing.assert_allclose(form(together), form(apart), atol=1e-5)


def test_k_must_be_below_the_batch_size():
    with pytest.raises(ValueError, match="from 1 to 7"):
        reconstruct_features(np.ones((20, 2)), 8, batch_size=8)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 25, 44])
@pytest.mark.parametrize("k", [3, np.array([3, 2])], ids=["one k", "many"])
def test_a_row_with_a_gap_spoils_only_itself(bad, row, k):
    x = np.random.default_rng(0).standard_normal((50, 6)).astype(np.float32)
    far, broken = x.copy(), x.copy()
    far[row], broken[row, 2] = 1e6, bad
    expected, found = (np.array(reconstruct_features(a, k, batch_size=20)) for a in (far, broken))
    assert not np.isfinite(found[..., row, 2]).any()
    np.testing.assert_allclose(np.delete(found, row, -2), np.delete(expected, row, -2), atol=1e-5)
