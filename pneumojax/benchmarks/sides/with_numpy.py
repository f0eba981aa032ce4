"""NumPy: BLAS products and partial sorts, with no guard against offsets or ties."""

from typing import Any

import numpy as np
from scipy import sparse

from pneumojax.benchmarks.cases.kernels import (
    Adjacency,
    Chebyshev,
    Distances,
    Knn,
    Reconstruction,
    SparseBasis,
)


def _keys(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances less each row's own norm, and the norms. BLAS computes half of `x xᵀ`."""
    keys = x @ x.mT
    norms = keys.diagonal(0, -2, -1).copy()
    keys *= -2
    keys += norms[..., None, :]
    return keys, norms


def distances(case: Distances, x: np.ndarray) -> np.ndarray:
    keys, norms = _keys(x)
    keys += norms[:, None]
    return np.sqrt(np.abs(keys, keys), keys)


def adjacency(case: Adjacency, x: np.ndarray) -> np.ndarray:
    np.fill_diagonal(keys := _keys(x)[0], np.inf)
    nearest = np.argpartition(keys, case.k - 1)[:, : case.k]
    np.put_along_axis(found := np.zeros(keys.shape, np.float32), nearest, 1, 1)
    return found


def sparse_basis(case: SparseBasis, indices: Any, weights: Any, x: Any) -> list[Any]:
    starts = np.arange(0, indices.size + 1, case.edges, dtype=np.int32)
    matrix = sparse.csr_array((weights.ravel(), indices.ravel(), starts), (case.rows,) * 2)
    return chebyshev(case, [matrix], [x])[0]


def knn(case: Knn, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    norms, found = np.einsum("ij,ij->i", x, x), []
    for start in range(0, len(x), 512):
        block = (-2 * x[start : start + 512]) @ x.T
        block += norms
        np.fill_diagonal(block[:, start:], np.inf)
        nearest = np.argpartition(block, case.k - 1)[:, : case.k]
        values = np.take_along_axis(block, nearest, 1)
        order = values.argsort()
        found.append([np.take_along_axis(part, order, 1) for part in (nearest, values)])
    indices, values = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return indices, np.sqrt(values + norms[:, None])


def reconstruction(case: Reconstruction, x: np.ndarray) -> list[np.ndarray]:
    batches = x.reshape(case.batches, case.batch_size, -1)
    keys, _ = _keys(batches)
    ranked = np.sort(keys) if case.ks[1:] else np.partition(keys, case.ks[0])
    return [((keys <= ranked[..., k, None]) * np.float32(1 / k)) @ batches for k in case.ks]


def chebyshev(
    case: Chebyshev | SparseBasis, laplacians: list[Any], xs: list[Any]
) -> list[list[Any]]:
    """Only operators are used, so PyTorch runs this too."""
    bases = []
    for laplacian, x in zip(laplacians, xs, strict=True):
        terms = [x, laplacian @ x]
        while len(terms) <= case.order:
            terms.append(2 * (laplacian @ terms[-1]) - terms[-2])
        bases.append(terms)
    return bases
