import jax
import numpy as np
import pytest

from pneumojax import graphs

rng = np.random.default_rng(0)
N, K = 60, 4
INDICES = np.stack([(row + 1 + rng.permutation(N - 1)[:K]) % N for row in range(N)])
GRAPH = graphs.Graph(INDICES, rng.uniform(0.1, 2, (N, K)).astype(np.float32))
SCORES = rng.standard_normal((N, 3)).astype(np.float32)


def solved(adjacency, strength):
    walk = np.float64(adjacency) / adjacency.sum(1, keepdims=True)
    return np.linalg.solve(np.eye(N) - strength * walk, (1 - strength) * SCORES)


@pytest.mark.parametrize("strength", [0, 0.1, 0.5, 0.99])
def test_it_solves_the_equation_as_lapack_does(strength):
    directed = np.asarray(GRAPH.to_dense())
    found = jax.jit(graphs.propagate)(GRAPH, SCORES, strength)
    np.testing.assert_allclose(found, solved(np.maximum(directed, directed.T), strength), atol=2e-5)
    found = graphs.propagate(directed, SCORES, strength)
    np.testing.assert_allclose(found, solved(directed, strength), atol=2e-5)


def test_a_node_joined_to_solved_rows_gets_what_the_equation_gives_it():
    whole = solved(np.asarray(GRAPH.to_dense()), 0.6)
    first = graphs.Graph(INDICES[:5], GRAPH.weights[:5], N)
    found = graphs.propagate(first, SCORES[:5], 0.6, reference=whole)
    np.testing.assert_allclose(found, whole[:5], atol=1e-5)


def test_lone_nodes_and_equal_scores_stay_as_they_are():
    np.testing.assert_array_equal(graphs.propagate(GRAPH.with_weights(0), SCORES, 0.9), SCORES)
    np.testing.assert_allclose(graphs.propagate(GRAPH, np.full(N, 7), 0.9), 7, rtol=1e-5)


def test_a_vector_of_strengths_and_one_out_of_range():
    each = jax.vmap(lambda s: graphs.propagate(GRAPH, SCORES, s))(np.array([0.2, 0.8, 1.0]))
    np.testing.assert_allclose(each[1], graphs.propagate(GRAPH, SCORES, 0.8), atol=1e-6)
    assert np.isnan(each[2]).all()
    with pytest.raises(ValueError, match="strength must be from 0"):
        graphs.propagate(GRAPH, SCORES, 1)
    with pytest.raises(ValueError, match="60 nodes; got 5"):
        graphs.propagate(GRAPH, SCORES[:5], 0.5)
