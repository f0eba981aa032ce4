"""The kernels' definitions in float64, written plainly, and inputs that are hard for them."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist


def awkward_inputs(n: int, width: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    plain = rng.standard_normal((n, width))
    inputs = {
        "plain": plain,
        "offset": plain + 1000,
        "duplicates": plain[rng.integers(max(1, n // 3), size=n)],
        "two far clusters": plain + 1000 * rng.choice([-1, 1], (n, 1)),
        "tied integers": rng.integers(3, size=(n, width)),
    }
    return {name: x.astype(np.float32) for name, x in inputs.items()}


def nearest_neighbors(
    x: np.ndarray, k: int, reference: np.ndarray | None = None, metric: Any = "euclidean"
) -> tuple[np.ndarray, np.ndarray]:
    distances = cdist(
        x.astype(float), (x if reference is None else reference).astype(float), metric
    )
    if reference is None:
        np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, 1, kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, 1)


def knn_adjacency(x: np.ndarray, k: int, metric: str = "euclidean") -> np.ndarray:
    adjacency = np.zeros((len(x), len(x)))
    np.put_along_axis(adjacency, nearest_neighbors(x, k, metric=metric)[0], 1, 1)
    return adjacency


def reconstruct_features(x: np.ndarray, k: int, batch_size: int) -> np.ndarray:
    parts = []
    for batch in np.split(x.astype(float), range(batch_size, len(x), batch_size)):
        degree = min(k, len(batch) - 1)
        parts.append((knn_adjacency(batch, degree) @ batch + batch) / max(degree, 1))
    return np.concatenate(parts)


def chebyshev_basis(laplacian: np.ndarray, x: np.ndarray, order: int) -> np.ndarray:
    """By the eigendecomposition of a symmetric Laplacian, with no recurrence on the graph."""
    values, vectors = np.linalg.eigh(laplacian.astype(float))
    filters = np.polynomial.chebyshev.chebvander(values, order).T
    return vectors @ (filters[:, :, None] * (vectors.T @ x))


def scaled_laplacian(n: int) -> np.ndarray:
    """Of a complete graph with seeded random weights, taking the largest eigenvalue as 2."""
    weights = np.random.default_rng(n).random((n, n), np.float32)
    weights = weights + weights.T
    np.fill_diagonal(weights, 0)
    scale = weights.sum(1) ** -0.5
    return -weights * (scale * scale[:, None])
