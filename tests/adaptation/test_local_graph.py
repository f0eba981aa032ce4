import numpy as np
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import scale

from pneumojax.adaptation.local_graph import LocalGraph


def test_each_network_counts_equally_whatever_its_width_and_scale():
    rng = np.random.default_rng(0)
    narrow, wide = (rng.standard_normal((80, width)) for width in (4, 9))
    graph, hashes = LocalGraph(k=5), np.arange(80, dtype=np.uint64)
    views = [narrow, 50 * np.tile(wide, 20) + 7]
    state, rows = graph.fit(views, rng.standard_normal((80, 2)), hashes)
    alike = cosine_similarity(np.c_[scale(narrow) / 2, scale(wide) / 3]) - 3 * np.eye(80)
    np.testing.assert_array_equal(rows.near, np.argsort(-alike, 1)[:, :5])
    again = graph.locate(state, [view[:3] for view in views], hashes[:3])
    np.testing.assert_array_equal(again.near, rows.near[:3])
    np.testing.assert_allclose(again.components, rows.components[:3], atol=1e-5)
