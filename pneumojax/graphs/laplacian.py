"""The scaled Laplacian `2 L / λmax - I` of an undirected graph, where `L = I - D^-½ A D^-½`."""

import itertools
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array
from scipy.sparse import linalg

from pneumojax.kernels.geometry import matmul

# Edges with weights, or the dense blocks on the diagonal of the adjacency matrix.
Adjacency: TypeAlias = jraph.GraphsTuple | tuple[Array, ...]


def weighted_graph(
    senders: np.ndarray, receivers: np.ndarray, weights: np.ndarray, nodes: int
) -> jraph.GraphsTuple:
    """A graph from edges that are each listed in both directions."""
    return jraph.GraphsTuple(
        nodes=None,
        edges=jnp.asarray(weights, jnp.float32)[:, None],
        senders=jnp.asarray(senders, jnp.int32),
        receivers=jnp.asarray(receivers, jnp.int32),
        globals=None,
        n_node=jnp.array([nodes]),
        n_edge=jnp.array([len(weights)]),
    )


def _block_product(block: Array, x: Array) -> Array:
    # For one column, a sum runs as fast as XLA's product, and compiles in half the time.
    return (block * x).sum(0)[:, None] if x.shape[1] == 1 else matmul(block, x)


def _product(adjacency: Adjacency, x: Array) -> Array:
    if isinstance(adjacency, jraph.GraphsTuple):
        network = jraph.GraphNetwork(
            update_edge_fn=lambda weights, senders, receivers, _: weights * senders,
            update_node_fn=lambda nodes, sent, received, _: received,
        )
        return network(adjacency._replace(nodes=x)).nodes
    parts = jnp.split(x, list(itertools.accumulate(map(len, adjacency[:-1]))))
    return jnp.concatenate([_block_product(*pair) for pair in zip(adjacency, parts, strict=True)])


# Autodiff would multiply by the transpose, which is five times slower on a CPU. `A` is symmetric.
propagate = jax.custom_vjp(_product)
propagate.defvjp(
    lambda adjacency, x: (_product(adjacency, x), adjacency),
    lambda adjacency, gradient: (None, _product(adjacency, gradient)),
)


class Laplacian(NamedTuple):
    """The graph is a constant: gradients flow to node features only.

    Attributes:
        scale: `D^-½` as `[n, 1]`, and zero for a node with no edge.
        largest: λmax.
    """

    adjacency: Adjacency
    scale: Array
    largest: Array

    def __call__(self, x: Array, position: object = 0) -> Array:
        """The product with `x [n, f]`."""
        return scaled(self.largest, x, self.scale * propagate(self.adjacency, self.scale * x))


def scaled(largest: Array, own: Array, received: Array) -> Array:
    """Rows of `(2 L / λmax - I) x`, from their rows of `x` and of `D^-½ A D^-½ x`."""
    return 2 / largest * (own - received) - own


def inverse_root(degrees: Array) -> Array:
    return jnp.where(degrees > 0, jax.lax.rsqrt(jnp.maximum(degrees, 1e-30)), 0)


def laplacian(adjacency: Adjacency) -> Laplacian:
    """With λmax found by Lanczos iteration, in the form that `adjacency` has."""
    sizes = adjacency.n_node if isinstance(adjacency, jraph.GraphsTuple) else map(len, adjacency)
    n = int(sum(sizes))
    product = jax.jit(_product)
    scale = np.asarray(jax.jit(inverse_root)(product(adjacency, np.ones((n, 1), np.float32))))

    def times(x: np.ndarray) -> np.ndarray:
        x = x.reshape(n, 1)
        return x - scale * np.asarray(product(adjacency, (scale * x).astype(np.float32)))

    largest = 1.0
    if scale.any():
        operator = linalg.LinearOperator((n, n), times, dtype=float)
        start = np.random.default_rng(0).standard_normal(n)
        (largest,), _ = linalg.eigsh(operator, 1, which="LA", v0=start, tol=1e-4)
    return Laplacian(adjacency, jnp.asarray(scale), jnp.float32(largest))
