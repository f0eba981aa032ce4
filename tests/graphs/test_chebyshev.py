import jax
import jraph
import numpy as np
import pytest
from flax import nnx
from jax.experimental.sparse import BCOO
from scipy.linalg import block_diag

from pneumojax.benchmarks import reference
from pneumojax.graphs import GCN, ChebConv, Graph, laplacian
from pneumojax.graphs.adjacency import SymmetricBlocks
from pneumojax.kernels.chebyshev import as_times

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


TUPLE = jraph.GraphsTuple(X, np.float32(ADJACENCY[EDGES]), *EDGES, None, np.array([len(X)]), None)
FORMS = {
    "blocks": lambda: SymmetricBlocks(tuple(BLOCKS)),
    "lists": lambda: Graph.from_jraph(TUPLE),
    "plain blocks": lambda: tuple(BLOCKS),
    "jraph": lambda: TUPLE,
    "dense": lambda: np.float32(ADJACENCY),
    "sparse": lambda: BCOO.fromdense(np.float32(ADJACENCY)),
}


@pytest.fixture(scope="module", params=["blocks", "lists"])
def graph(request):
    return laplacian(FORMS[request.param]())


def make_layer(order, weights_first):
    layer = ChebConv(5, 3, order, weights_first=weights_first, rngs=nnx.Rngs(0))
    layer.bias[...] = np.float32([0.3, -1, 2])
    return layer


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_laplacian_under_jit(form):
    found = jax.jit(laplacian)(FORMS[form]())
    assert LARGEST < 1.9
    np.testing.assert_allclose(found.largest, LARGEST, rtol=1e-5)
    np.testing.assert_allclose(found.to_dense(), SCALED, atol=1e-5)


def test_a_graphs_tuple_comes_back_with_new_nodes(graph):
    layer = make_layer(2, None)
    found = jax.jit(layer)(TUPLE)
    np.testing.assert_allclose(found.nodes, apply(layer, graph, X), atol=2e-5)
    np.testing.assert_array_equal(found.senders, TUPLE.senders)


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
    model = GCN(5, hidden, 3, 2, rngs=nnx.Rngs(0))
    plain = apply(model.second, graph, jax.nn.relu(apply(model.first, graph, X)))
    np.testing.assert_allclose(model(graph, X), plain, atol=2e-5)
    times = as_times(graph)
    found = model.relative_logits(times, model.first.terms(times, jax.device_put(X)), None)
    np.testing.assert_allclose(found, plain - plain[:, :1], atol=2e-5)
