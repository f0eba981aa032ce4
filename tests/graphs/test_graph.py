import jax
import jraph
import numpy as np
import pytest
from jaxtyping import TypeCheckError
from scipy import sparse

from pneumojax import graphs
from pneumojax.benchmarks import reference
from pneumojax.graphs.aggregation import plain_aggregate

rng = np.random.default_rng(0)
X = rng.standard_normal((30, 5)).astype(np.float32)


def drawn(k, sources=None):
    """With loops and repeated edges."""
    indices = rng.integers(sources or 30, size=(30, k))
    return graphs.Graph(indices, rng.random((30, k), np.float32), sources)


def matrix(graph):
    edges = (np.arange(30).repeat(graph.indices.shape[1]), np.ravel(graph.indices))
    return sparse.coo_array((np.ravel(graph.weights), edges), (30, graph.sources or 30)).toarray()


@pytest.mark.parametrize(("k", "sources"), [(1, None), (11, None), (37, None), (3, 7)])
def test_sums_equal_scipys_and_their_definition(k, sources):
    graph, x = drawn(k, sources), X[:sources]
    np.testing.assert_allclose(graph.to_dense(), matrix(graph), atol=1e-6)
    for aggregate in (graphs.aggregate, plain_aggregate):
        np.testing.assert_allclose(jax.jit(aggregate)(graph, x), matrix(graph) @ x, atol=1e-5)


def test_graphs_are_built_and_summed_under_vmap():
    batches = X.reshape(3, 10, 5)
    found = jax.vmap(lambda x: graphs.reconstruct(graphs.knn_graph(x, 4), x))(batches)
    exact = reference.reconstruct_features(X, 4, 10)
    np.testing.assert_allclose(found.reshape(30, 5), exact, atol=1e-5)


def test_jraphs_own_network_sums_the_same_edges():
    graph = drawn(4)
    theirs = jraph.GraphNetwork(
        lambda weights, sent, *_: weights * sent, lambda nodes, sent, received, _: received
    )
    there = graph.to_jraph(X)
    np.testing.assert_allclose(theirs(there).nodes, matrix(graph) @ X, atol=1e-5)
    np.testing.assert_allclose(graphs.aggregate(there).nodes, matrix(graph) @ X, atol=1e-5)


def test_a_ragged_graphs_tuple_is_filled_up_and_never_cut_in_silence():
    ends = np.array([[1, 2, 0], [0, 0, 2]])
    ragged = jraph.GraphsTuple(X[:3], None, ends[1], ends[0], None, np.array([3]), np.array([3]))
    found = graphs.Graph.from_jraph(ragged).to_dense()
    np.testing.assert_array_equal(found, [[0, 1, 1], [0, 0, 0], [1, 0, 0]])
    assert np.isnan(graphs.Graph.from_jraph(ragged, 1).weights[0, 0])


def test_mutual_edges_and_the_symmetric_form():
    graph = drawn(6)
    dense = matrix(graph)
    np.testing.assert_allclose(graphs.mutual(graph).to_dense(), dense * (dense.T > 0), atol=1e-6)
    exact = reference.normalized_laplacian(np.maximum(dense, dense.T)) - np.eye(30)
    np.testing.assert_allclose(graphs.laplacian(graph, largest=2).to_dense(), exact, atol=1e-5)


def test_random_neighbours_are_distinct_others_and_evenly_drawn():
    keys = jax.random.split(jax.random.key(0), 2000)
    dense = jax.vmap(lambda key: graphs.random_graph(key, 6, 2).to_dense())(keys)
    assert dense.max() == 1
    np.testing.assert_allclose(dense.mean(0), 0.4 * (1 - np.eye(6)), atol=0.04)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="draws on 30 rows, and was given 29"):
        graphs.aggregate(drawn(2), X[1:])
    with pytest.raises(ValueError, match="square"):
        graphs.laplacian(X)
    with pytest.raises(TypeCheckError):  # pytest checks the annotations.
        graphs.knn_graph(X, 2, reference=X[:, 1:])
