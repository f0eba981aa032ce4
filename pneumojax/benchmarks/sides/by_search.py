"""Reconstruction for libraries that offer only a neighbour search."""

from collections.abc import Callable

import numpy as np

from pneumojax.benchmarks.cases.kernels import Reconstruction

Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def reconstruct_by_search(case: Reconstruction, x: np.ndarray, search: Search) -> np.ndarray:
    batches = x.reshape(case.batches, case.batch_size, -1)
    # All searches first: alternating with products sets two thread pools against each other.
    indices = np.stack([search(batch, case.k)[0] for batch in batches])
    weights = np.tile(np.eye(case.batch_size, dtype=np.float32) / case.k, (case.batches, 1, 1))
    np.put_along_axis(weights, indices, 1 / case.k, 2)
    return weights @ batches
