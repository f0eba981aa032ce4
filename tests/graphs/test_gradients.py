"""Every public function on a directed graph, against finite differences in both modes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.experimental.sparse import BCOO

from pneumojax import graphs, kernels

rng = np.random.default_rng(0)
N, K = 12, 3
X = rng.standard_normal((N, 4)).astype(np.float32)
BANK = rng.standard_normal((9, 4)).astype(np.float32)
# No two weights are within a step of each other, where the greater of them would change.
WEIGHTS = rng.permutation(np.linspace(0.5, 2.5, N * K, dtype=np.float32)).reshape(N, K)
INDICES = np.stack([(row + 1 + rng.permutation(N - 1)[:K]) % N for row in range(N)])
SITES = np.repeat([0, 1], [7, 5])
STEP = 2e-3


def graph(weights):
    return graphs.Graph(jnp.asarray(INDICES), WEIGHTS).with_weights(weights)


def layer(**options):
    return graphs.ChebConv(4, 2, 3, rngs=nnx.Rngs(0), **options)


def scores(weights):
    return jnp.stack([weights[:, 0] / 3, 1 - weights[:, 0] / 3], 1)


CASES = {
    "Graph": lambda x, w: graph(w).to_dense() @ x,
    "Graph, from Jraph": lambda x, w: graphs.Graph.from_jraph(graph(w).to_jraph(x), K).weights,
    "aggregate": lambda x, w: graphs.aggregate(graph(w), x),
    "aggregate, Jraph": lambda x, w: graphs.aggregate(graph(w).to_jraph(x)).nodes,
    "reconstruct": lambda x, w: graphs.reconstruct(graph(w), x),
    "propagate": lambda x, w: graphs.propagate(graph(w), x, w[0, 0] / 3),
    "propagate, dense": lambda x, w: graphs.propagate(graph(w).to_dense(), x, 0.7),
    "propagate, Jraph": lambda x, w: graphs.propagate(graph(w).to_jraph(x), x[:, 0], 0.5),
    "propagate, reference": lambda x, w: graphs.propagate(graph(w), x, 0.5, reference=x**2),
    "mutual": lambda x, w: graphs.aggregate(graphs.mutual(graph(w)), x),
    "inverse_squares": lambda x, w: graphs.inverse_squares(w),
    "knn_graph": lambda x, w: graphs.knn_graph(x, K, weighting=jnp.cos).weights,
    "knn_graph, reference": lambda x, w: (
        graphs.knn_graph(BANK, K, reference=x, metric="cosine", weighting=jnp.sin).weights
    ),
    "random_graph": lambda x, w: graphs.aggregate(
        graphs.random_graph(jax.random.key(0), N, K).with_weights(w), x
    ),
    "site_graph": lambda x, w: graphs.laplacian(graphs.site_graph(x, scores(w), SITES))(x),
    "site_graph, cut": lambda x, w: graphs.site_graph(x, scores(w), SITES, k=2).weights,
    "laplacian": lambda x, w: graphs.laplacian(graph(w))(x),
    "laplacian, dense": lambda x, w: graphs.laplacian(graph(w).to_dense())(x),
    "laplacian, Jraph": lambda x, w: graphs.laplacian(graph(w).to_jraph(x))(x),
    "laplacian, sparse": lambda x, w: graphs.laplacian(
        BCOO((w.ravel(), np.c_[np.arange(N).repeat(K), INDICES.ravel()]), shape=(N, N))
    )(x),
    "Laplacian": lambda x, w: kernels.chebyshev_basis(graphs.laplacian(graph(w), largest=2), x, 3),
    "ChebConv": lambda x, w: layer()(graphs.laplacian(graph(w)), x),
    "ChebConv, Jraph": lambda x, w: layer(weights_first=False)(graph(w).to_jraph(x)).nodes,
    "GCN": lambda x, w: graphs.GCN(4, 3, 2, 2, rngs=nnx.Rngs(0))(graph(w), x),
}


def test_the_cases_cover_the_package_on_a_directed_graph():
    assert {name.partition(",")[0] for name in CASES} == set(graphs.__all__)
    joined = np.asarray(graph(WEIGHTS).to_dense()) > 0
    assert (joined & joined.T).any()
    assert (joined & ~joined.T).any()


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("case", CASES)
def test_gradients_match_finite_differences(case):
    function, at = CASES[case], (X, WEIGHTS)

    @jax.jit
    def three_ways(move, pull):
        moved = [jax.tree.map(lambda a, m, s=s: a + s * m, at, move) for s in (STEP, -STEP)]
        ends = jax.lax.map(lambda p: function(*p), jax.tree.map(lambda *a: jnp.stack(a), *moved))
        pulled = jax.vjp(function, *at)[1](pull)
        reverse = sum(jnp.vdot(*pair) for pair in zip(pulled, move, strict=True))
        return (ends[0] - ends[1]) / (2 * STEP), jax.jvp(function, at, move)[1], reverse

    draw = np.random.default_rng(1)
    pull = np.float32(draw.uniform(-1, 1, jax.eval_shape(function, *at).shape))
    sizes = []
    for which in range(2):
        move = tuple(np.float32(draw.uniform(-1, 1, a.shape)) * (a is at[which]) for a in at)
        finite, forward, reverse = three_ways(move, pull)
        np.testing.assert_allclose(forward, finite, atol=4e-3)
        np.testing.assert_allclose(reverse, np.vdot(forward, pull), rtol=1e-3, atol=1e-4)
        sizes.append(np.abs(finite).max())
    assert max(sizes) > 0.1
