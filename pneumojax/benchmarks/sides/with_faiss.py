"""FAISS's exact search."""

import faiss
import numpy as np

from pneumojax.benchmarks.cases.kernels import Distances, Knn, Reconstruction
from pneumojax.benchmarks.sides.by_search import reconstruct_by_search


def _search(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    squared, indices = faiss.knn(x, x, k + 1)
    return indices[:, 1:], np.sqrt(squared[:, 1:])


def distances(case: Distances, x: np.ndarray) -> np.ndarray:
    squared = faiss.pairwise_distances(x, x)
    return np.sqrt(np.abs(squared, squared), squared)


def knn(case: Knn, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _search(x, case.k)


def reconstruction(case: Reconstruction, x: np.ndarray) -> np.ndarray:
    return reconstruct_by_search(case, x, _search)
