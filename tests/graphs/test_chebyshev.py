import jax
import numpy as np
import pytest
from flax import nnx
from pneumojax.graphs.laplacian import laplacian, weighted_graph
from scipy.linalg import block_diag

from pneumojax.benchmarks import reference
from pneumojax.graphs.chebyshev import GCN, ChebConv

rng = np.random.default_rng(0)
# A site with an isolated node, a site of one image, and a complete site.
BLOCKS = [
    np.triu(rng.random((n, n)) * (rng.random((n, n)) < p), 1)
    for n, p in [(23, 0.3), (1, 1), (9, 1)]
]
BLOCKS[0][4] = BLOCKS[0][:, 4] = 0
BLOCKS = [(block + block.T).astype(np.float32) for block in BLOCKS]
ADJACENCY = block_diag(*BLOCKS).astype(float)
EDGES = np.nonzero(ADJACENCY)
X = rng.standard_normal((len(ADJACENCY), 5)).astype(np.float32)
LAPLACIAN = reference.normalized_laplacian(ADJACENCY)
LARGEST = np.linalg.eigvalsh(LAPLACIAN)[-1]
SCALED = 2 * LAPLACIAN / LARGEST - np.eye(len(X))

either_algebra = pytest.mark.parametrize("weights_first", [False, True])
apply = jax.jit(ChebConv.__call__)


@pytest.fixture(scope="module", params=["blocks", "edges"])
def graph(request):
    edges = weighted_graph(*EDGES, ADJACENCY[EDGES], len(X))
    return laplacian(tuple(BLOCKS) if request.param == "blocks" else edges)


def make_layer(order, weights_first):
    layer = ChebConv(5, 3, order, weights_first=weights_first, rngs=nnx.Rngs(0))
    layer.bias[...] = np.float32([0.3, -1, 2])
    return layer


def test_largest_eigenvalue_is_computed(graph):
    assert LARGEST < 1.9
    np.testing.assert_allclose(graph.largest, LARGEST, rtol=1e-5)


@either_algebra
@pytest.mark.parametrize("order", [0, 1, 3, 5])
def test_layer_equals_an_eigendecomposition(graph, order, weights_first):
    layer = make_layer(order, weights_first)
    basis = reference.chebyshev_basis(SCALED, X, order)
    exact = (basis @ np.asarray(layer.kernel[...])).sum(0) + np.asarray(layer.bias[...])
    np.testing.assert_allclose(apply(layer, graph, X), exact, atol=2e-5)


@either_algebra
def test_gradients_are_exact_also_on_nodes_with_no_edge(graph, weights_first):
    layer, pull = make_layer(3, weights_first), X[:, :3]
    gradient = jax.grad(lambda layer, x: (layer(graph, x) * pull).sum(), (0, 1))
    of_layer, of_x = jax.jit(gradient)(layer, X)
    filtered = reference.chebyshev_basis(SCALED, pull, 3)
    np.testing.assert_allclose(of_layer.kernel[...], X.T @ filtered, atol=1e-4)
    np.testing.assert_allclose(
        of_x, (filtered @ np.asarray(layer.kernel[...]).mT).sum(0), atol=2e-5
    )


@either_algebra
def test_layer_equals_pyg(graph, weights_first):
    geometric = pytest.importorskip("torch_geometric.nn")
    import torch

    layer, theirs = make_layer(3, weights_first), geometric.ChebConv(5, 3, K=4)
    arrays = {f"lins.{j}.weight": kernel.T for j, kernel in enumerate(layer.kernel[...])}
    arrays["bias"] = layer.bias[...]
    theirs.load_state_dict({name: torch.tensor(np.array(a)) for name, a in arrays.items()})
    inputs = map(torch.tensor, (X, np.stack(EDGES), ADJACENCY[EDGES].astype(np.float32)))
    expected = theirs(*inputs, lambda_max=float(LARGEST)).detach()
    np.testing.assert_allclose(apply(layer, graph, X), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("block", "largest"), [([[0]], 1), ([[0, 0], [0, 0]], 1), ([[0, 3], [3, 0]], 2)]
)
def test_smallest_graphs(block, largest):
    graph = laplacian((np.float32(block),))
    assert graph.largest == pytest.approx(largest)
    assert np.isfinite(graph(X[: len(block)])).all()


@pytest.mark.parametrize("hidden", [2, 8])
def test_training_logits_are_those_of_the_two_layers_less_the_first(graph, hidden):
    model = GCN((5, hidden, 3), 2, 0, nnx.Rngs(0))
    first = model.first.terms(graph, X)
    plain = apply(model.second, graph, jax.nn.relu(apply(model.first, graph, X)))
    found = jax.jit(GCN.training_logits)(model, graph, first, jax.random.key(0))
    np.testing.assert_allclose(found, plain - plain[:, :1], atol=2e-5)
