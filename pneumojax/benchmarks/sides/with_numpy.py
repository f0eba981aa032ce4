"""NumPy: BLAS products and partial sorts, with no guard against offsets or ties."""

from typing import Any

import numpy as np

from pneumojax.benchmarks.cases.kernels import Chebyshev, Knn, Reconstruction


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


def reconstruction(case: Reconstruction, x: np.ndarray) -> np.ndarray:
    batches = x.reshape(case.batches, case.batch_size, -1)
    keys = batches @ batches.mT
    norms = keys.diagonal(0, 1, 2).copy()
    keys *= -2
    keys += norms[:, None]
    limits = np.partition(keys, case.k)[..., case.k, None]
    return ((keys <= limits) * np.float32(1 / case.k)) @ batches


def chebyshev(case: Chebyshev, laplacians: list[Any], xs: list[Any]) -> list[list[Any]]:
    """Only operators are used, so PyTorch runs this too."""
    bases = []
    for laplacian, x in zip(laplacians, xs, strict=True):
        terms = [x, laplacian @ x]
        while len(terms) <= case.order:
            terms.append(2 * (laplacian @ terms[-1]) - terms[-2])
        bases.append(terms)
    return bases
