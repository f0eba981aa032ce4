import jax
import numpy as np
import pytest

from pneumojax import InputError, graphs
from pneumojax.benchmarks import reference
from pneumojax.core.cache import fingerprint
from pneumojax.data.dataset import Features, seeded_hashes
from pneumojax.transforms import Nearest, RandomGraph, Reconstruction, builders


def features(x):
    digests = np.array([fingerprint(row) for row in x])
    return Features(x, None, digests, digests, digests)


X = reference.awkward_inputs(95, 7)["plain"]
TRAIN, HELD = features(X[:60]), features(X[60:])


def fit(graph):
    return graph.fit(TRAIN, np.zeros(60, int), jax.random.key(0))


def test_bank_draws_on_training_rows_only():
    state, train = fit(graph := Reconstruction(k=5))
    np.testing.assert_allclose(
        train.vectors, reference.reconstruct_features(X[:60], 5, 60), atol=1e-5
    )
    neighbors, _ = reference.nearest_neighbors(X[60:], 5, X[:60])
    np.testing.assert_allclose(
        graph.apply(state, HELD).vectors, (X[60:] + X[neighbors].sum(1)) / 5, atol=1e-5
    )


def test_cohort_draws_on_the_rows_given_together():
    state, _ = fit(graph := Reconstruction(k=5, scope="cohort"))
    np.testing.assert_allclose(
        graph.apply(state, HELD).vectors, reference.reconstruct_features(X[60:], 5, 35), atol=1e-5
    )
    np.testing.assert_array_equal(graph.apply(state, features(X[:1])).vectors, X[:1])


def test_batches_follow_the_seeded_hash():
    state, _ = fit(graph := Reconstruction(k_fraction=0.75, batch_size=16, scope="batch"))
    order = np.argsort(seeded_hashes(HELD.digests, int(state["seed"][0])))
    expected = reference.reconstruct_features(X[60:][order], 12, 16)
    np.testing.assert_allclose(graph.apply(state, HELD).vectors[order], expected, atol=1e-5)


@pytest.mark.parametrize("kind", [Reconstruction, RandomGraph])
@pytest.mark.parametrize("scope", ["bank", "cohort", "batch"])
def test_order_never_matters_even_with_ties_and_copies(kind, scope):
    state, _ = fit(graph := kind(k=5, batch_size=16, scope=scope))
    rng = np.random.default_rng(0)
    tied = features(np.float32(rng.integers(2, size=(35, 7))[rng.integers(25, size=35)]))
    order = rng.permutation(35)
    np.testing.assert_allclose(
        graph.apply(state, tied.take(order)).vectors,
        graph.apply(state, tied).vectors[order],
        atol=1e-6,
    )


def test_random_neighbours_are_distinct_and_never_the_row_itself():
    drawn = builders.shuffled(graphs.Graph(*np.ones((2, 6, 5))), np.arange(6)).indices
    assert [sorted(row) for row in drawn] == [[j for j in range(6) if j != i] for i in range(6)]


def test_k_at_the_number_of_nodes_is_refused():
    with pytest.raises(InputError, match="from 1 to 59"):
        fit(Reconstruction(k=60))
    with pytest.raises(InputError, match="from 1 to 15"):
        fit(Reconstruction(k=16, batch_size=16, scope="batch"))


@pytest.mark.parametrize("weights", ["equal", "similarity", "mutual"])
def test_weights_and_the_own_share_follow_their_definitions(weights):
    state, _ = fit(graph := Reconstruction(k=5, builder=Nearest(weights=weights), own=0.4))
    neighbors, distances = reference.nearest_neighbors(X[60:], 5, X[:60])
    reach = reference.nearest_neighbors(X[:60], 5)[1][:, -1]
    shares = (1 - 0.4) * {
        "equal": np.full((35, 5), 1 / 5),
        "similarity": distances**-2 / (distances**-2).sum(1, keepdims=True),
        "mutual": (distances <= reach[neighbors]) / 5,
    }[weights]
    moved = X[60:] + np.einsum("nk,nkf->nf", shares, X[neighbors] - X[60:, None])
    np.testing.assert_allclose(graph.apply(state, HELD).vectors, moved * 6 / 5, atol=1e-5)
    np.testing.assert_allclose(graph.neighbors(state, HELD, 5)[1], -np.sort(-shares), atol=1e-5)
