"""scikit-learn's brute-force search."""

import numpy as np
from sklearn import config_context
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from pneumojax.benchmarks.cases.kernels import Distances, Knn, Reconstruction
from pneumojax.benchmarks.sides.by_search import reconstruct_by_search


def _search(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        distances, indices = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(x).kneighbors()
    return indices, distances


def distances(case: Distances, x: np.ndarray) -> np.ndarray:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return euclidean_distances(x)


def knn(case: Knn, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _search(x, case.k)


def reconstruction(case: Reconstruction, x: np.ndarray) -> np.ndarray:
    return reconstruct_by_search(case, x, _search)
