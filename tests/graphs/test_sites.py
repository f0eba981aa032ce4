import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist

from pneumojax import graphs
from pneumojax.benchmarks import reference
from pneumojax.graphs import sites

rng = np.random.default_rng(0)
SITES = np.repeat(np.arange(5), [1, 40, 290, 3, 17])
X = (rng.standard_normal((len(SITES), 11)) + 50).astype(np.float32)
SCORES = rng.dirichlet(np.ones(3), len(X)).astype(np.float32)
CLASSES = rng.integers(sites.UNKNOWN, 3, len(X))
SIMILARITY = sites.Similarity(0.3, 0.9, 0.8, 0.25)
EXACT = reference.site_adjacency(X, SCORES, CLASSES, SITES, SIMILARITY)


@pytest.fixture(scope="module")
def nodes():
    return sites.Nodes(np.asarray(sites.correlation_points(X, X)), SCORES, CLASSES, SITES)


def test_complete_sites_follow_the_equations(nodes):
    blocks = sites.connect(nodes, SIMILARITY, None).blocks
    assert [len(block) for block in blocks] == [41, 290, 20]
    np.testing.assert_allclose(block_diag(*blocks), EXACT, atol=1e-5)


@pytest.mark.parametrize("k", [1, 5, 30])
def test_an_edge_stays_if_either_end_keeps_it(nodes, k, monkeypatch):
    monkeypatch.setattr(sites, "PAIRS_AT_ONCE", 290 * 64)
    graph, kept = sites.connect(nodes, SIMILARITY, k), reference.strongest_edges(EXACT, k)
    np.testing.assert_allclose(graph.to_dense(), kept, atol=1e-5)
    either = graphs.laplacian(graph, largest=2).adjacency @ jnp.eye(len(X))
    np.testing.assert_allclose(either, np.maximum(kept, kept.T), atol=1e-5)


def test_the_public_graph_is_made_of_those_parts():
    found = graphs.site_graph(X, SCORES, SITES, labels=CLASSES, a=0.3, b=0.9, sigma=0.8)
    exact = reference.site_adjacency(X, SCORES, CLASSES, SITES, (0.3, 0.9, 0.8, 0.8))
    np.testing.assert_allclose(block_diag(*found.blocks), exact, atol=1e-5)


def test_default_sigmas_are_the_mean_distances(nodes):
    exact = pdist(X, "correlation").mean(), pdist(SCORES, "cityblock").mean() / 2
    np.testing.assert_allclose(sites.mean_distances(nodes), exact, rtol=1e-5)


def test_each_shared_attribute_adds_an_edges_weight_once_more(nodes):
    codes = np.random.default_rng(1).integers(sites.UNKNOWN, 2, (len(X), 2))
    shared = ((codes[:, None] == codes[None]) & (codes[None] != sites.UNKNOWN)).sum(2)
    blocks = sites.connect(nodes._replace(attributes=codes), SIMILARITY, None).blocks
    np.testing.assert_allclose(block_diag(*blocks), EXACT * (1 + shared), atol=3e-5)
