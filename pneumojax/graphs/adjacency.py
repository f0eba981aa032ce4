"""Every form of an adjacency matrix as its product with node features."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.experimental.sparse import BCOO
from jax.typing import ArrayLike

from pneumojax.graphs.aggregation import aggregate
from pneumojax.graphs.builders import both_ways
from pneumojax.graphs.graph import Graph, edge_weights, node_count
from pneumojax.kernels.geometry import matmul


class SymmetricBlocks(NamedTuple):
    """Dense blocks on the diagonal, each of which its maker guarantees to be symmetric."""

    blocks: tuple[Any, ...]

    def __matmul__(self, x: Array) -> Array:
        return _block_by_block(_symmetric_product, self.blocks, x)


class Blocks(NamedTuple):
    blocks: tuple[Any, ...]

    def __matmul__(self, x: Array) -> Array:
        return _block_by_block(matmul, self.blocks, x)


class Mirrored(NamedTuple):
    """`H + Hᵀ`."""

    half: Graph

    def __matmul__(self, x: Array) -> Array:
        received, transposed = jax.vjp(lambda x: aggregate(self.half, x), x)
        return received + transposed(x)[0]


class Edges(NamedTuple):
    graph: Any

    def __matmul__(self, x: Array) -> Array:
        return aggregate(self.graph, x)


type Matrix = SymmetricBlocks | Blocks | Mirrored | Edges | BCOO
type Adjacency = Graph | jraph.GraphsTuple | SymmetricBlocks | BCOO | ArrayLike | Sequence[Any]


def as_matrix(graph: Adjacency) -> tuple[Matrix, int]:
    """Something to multiply `[n, features]` by, and `n`. A `Graph` is made symmetric."""
    if isinstance(graph, Graph):
        # Of two opposite edges the stronger stands for both, so `H + Hᵀ` is `max(A, Aᵀ)`.
        forth, back = both_ways(jax.lax.stop_gradient(graph))
        share = (1 + jnp.sign(forth - back)) / 2
        return Mirrored(graph.with_weights(graph.weights * share)), len(graph.indices)
    if isinstance(graph, jraph.GraphsTuple):
        return Edges(graph._replace(nodes=None, edges=edge_weights(graph))), node_count(graph)
    if isinstance(graph, SymmetricBlocks):
        return graph, sum(map(len, graph.blocks))
    parts: Any = graph if isinstance(graph, Sequence) else [graph]
    for shape in map(jnp.shape, parts) if not isinstance(graph, BCOO) else [graph.shape]:
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"An adjacency matrix, or a block of one, is square; got {shape}.")
    if isinstance(graph, BCOO):
        return graph, graph.shape[0]
    return Blocks(tuple(jnp.asarray(part) * 1.0 for part in parts)), sum(map(len, parts))


def _block_by_block(product: Any, blocks: tuple[Any, ...], x: Array) -> Array:
    parts = jnp.split(x, list(itertools.accumulate(map(len, blocks[:-1]))))
    return jnp.concatenate([product(*pair) for pair in zip(blocks, parts, strict=True)])


@jax.custom_jvp
def _symmetric_product(block: Any, x: Array) -> Array:
    return matmul(block, x)


def _symmetric_tangent(primals: tuple[Any, Array], tangents: Any) -> tuple[Array, Array]:
    """Reverse mode would multiply by the transpose, which is five times slower on a CPU.

    So the tangent is written with the transpose, and transposing it gives a fast form again.
    """
    (block, x), (dblock, dx) = primals, tangents
    y = _symmetric_product(block, x)
    parts = [] if isinstance(dblock, SymbolicZero) else [matmul(dblock, x)]
    if not isinstance(dx, SymbolicZero):
        parts.append((block * dx).sum(0)[:, None] if x.shape[1] == 1 else matmul(dx.T, block).T)
    return y, sum(parts[1:], parts[0])


_symmetric_product.defjvp(_symmetric_tangent, symbolic_zeros=True)
