"""Our side: the public kernels, as `run` calls them."""

import functools

import jax
from jax import Array

from pneumojax import graphs, kernels
from pneumojax.benchmarks.cases.kernels import (
    Adjacency,
    Chebyshev,
    Distances,
    Knn,
    Reconstruction,
    SparseBasis,
)


def distances(case: Distances, x: Array) -> Array:
    return kernels.pairwise_distances(x)


def adjacency(case: Adjacency, x: Array) -> Array:
    return kernels.knn_adjacency(x, case.k)


@functools.partial(jax.jit, static_argnums=0)
def sparse_basis(case: SparseBasis, indices: Array, weights: Array, x: Array) -> Array:
    times = functools.partial(graphs.aggregate, graphs.Graph(indices, weights))
    return kernels.chebyshev_basis(times, x, case.order)


def knn(case: Knn, x: Array) -> kernels.Neighbors:
    return kernels.nearest_neighbors(x, case.k)


def reconstruction(case: Reconstruction, x: Array) -> Array:
    return kernels.reconstruct_features(x, case.options["k"], batch_size=case.batch_size)


@functools.partial(jax.jit, static_argnums=0)
def chebyshev(case: Chebyshev, laplacians: list[Array], xs: list[Array]) -> list[Array]:
    return [kernels.chebyshev_basis(*site, case.order) for site in zip(laplacians, xs, strict=True)]
