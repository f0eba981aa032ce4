"""Our side: the public kernels, as `run` calls them."""

import functools

import jax
from jax import Array

from pneumojax import kernels
from pneumojax.benchmarks.cases.kernels import Chebyshev, Knn, Reconstruction


def knn(case: Knn, x: Array) -> kernels.Neighbors:
    return kernels.nearest_neighbors(x, case.k)


def reconstruction(case: Reconstruction, x: Array) -> Array:
    return kernels.reconstruct_features(x, case.k, batch_size=case.batch_size)


@functools.partial(jax.jit, static_argnums=0)
def chebyshev(case: Chebyshev, laplacians: list[Array], xs: list[Array]) -> list[Array]:
    return [kernels.chebyshev_basis(*site, case.order) for site in zip(laplacians, xs, strict=True)]
