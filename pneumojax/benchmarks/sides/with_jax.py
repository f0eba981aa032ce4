"""Our side: the public kernels, as `run` calls them."""

import functools

import jax
from jax import Array

from pneumojax import kernels
from pneumojax.benchmarks import cases

place = jax.device_put
wait = jax.block_until_ready


def device() -> str:
    return jax.devices()[0].device_kind


def knn(case: cases.Knn, x: Array) -> kernels.Neighbors:
    return kernels.nearest_neighbors(x, case.k)


def reconstruction(case: cases.Reconstruction, x: Array) -> Array:
    return kernels.reconstruct_features(x, case.k, batch_size=case.batch_size)


@functools.partial(jax.jit, static_argnums=0)
def chebyshev(case: cases.Chebyshev, laplacians: list[Array], xs: list[Array]) -> list[Array]:
    return [kernels.chebyshev_basis(*site, case.order) for site in zip(laplacians, xs, strict=True)]
