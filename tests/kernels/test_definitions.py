"""Each fast form against the definition that stands beside it."""

import functools

import jax
import numpy as np
import pytest

from pneumojax import kernels
from pneumojax.kernels import adjacency, chebyshev, distances, neighbors, reconstruction

close = functools.partial(np.testing.assert_allclose, atol=2e-5)


@pytest.fixture(scope="module")
def rows():
    return jax.random.normal(jax.random.key(0), (40, 7))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "correlation"])
def test_distances_and_neighbours(rows, metric):
    x, y = rows[:15], rows[15:]
    close(kernels.pairwise_distances(x, y, metric=metric), distances.plain_distances(x, y, metric))
    plain = jax.vmap(lambda row: neighbors.neighbors_of_row(row, y, 4, metric))(x)
    jax.tree.map(close, kernels.nearest_neighbors(x, 4, reference=y, metric=metric), plain)
    dense = adjacency.plain_adjacency(rows, 4, metric)
    close(kernels.knn_adjacency(rows, 4, metric=metric), dense)


def test_reconstruction_for_one_k_a_traced_one_and_many(rows):
    def plain(k):
        return jax.vmap(lambda b: reconstruction.plain_reconstruction(b, k))(rows.reshape(2, 20, 7))

    fast = functools.partial(kernels.reconstruct_features, batch_size=20)
    close(jax.jit(fast)(rows, 3), plain(3).reshape(40, 7))
    close(fast(rows, np.array([1, 3, 19])), np.reshape([plain(k) for k in (1, 3, 19)], (3, 40, 7)))
    for k in (12, np.array([2, 12])):
        close(fast(rows, k, count=27)[..., :27, :], fast(rows[:27], k))


def test_chebyshev_basis(rows):
    laplacian = rows @ rows.T / 100
    close(kernels.chebyshev_basis(laplacian, rows, 4), chebyshev.plain_basis(laplacian, rows, 4))
