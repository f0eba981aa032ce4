import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist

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
    blocks = sites.site_graph(nodes, SIMILARITY, None)
    assert [len(block) for block in blocks] == [41, 290, 20]
    np.testing.assert_allclose(block_diag(*blocks), EXACT, atol=1e-5)


@pytest.mark.parametrize("k", [1, 5, 30])
def test_an_edge_stays_if_either_end_keeps_it(nodes, k, monkeypatch):
    monkeypatch.setattr(sites, "PAIRS_AT_ONCE", 290 * 64)
    graph, found = sites.site_graph(nodes, SIMILARITY, k), np.zeros_like(EXACT)
    np.add.at(found, (graph.receivers, graph.senders), graph.edges[:, 0])
    kept = reference.strongest_edges(EXACT, k)
    np.testing.assert_allclose(found, np.maximum(kept, kept.T), atol=1e-5)


def test_default_sigmas_are_the_mean_distances(nodes):
    exact = pdist(X, "correlation").mean(), pdist(SCORES, "cityblock").mean() / 2
    np.testing.assert_allclose(sites.mean_distances(nodes), exact, rtol=1e-5)
