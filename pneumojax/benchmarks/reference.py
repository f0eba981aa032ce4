"""The kernels' and graphs' definitions in float64, written plainly, and hard inputs for them."""

from collections.abc import Sequence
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


def site_adjacency(
    x: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    sites: np.ndarray,
    similarity: Sequence[float],
) -> np.ndarray:
    """Eq. 1-4 of the multi-site GCN. `similarity` is a, b and the two σ. Class -1 is unknown."""
    a, b, feature_sigma, score_sigma = similarity
    features = np.exp(-(cdist(x, x, "correlation") ** 2) / (2 * feature_sigma**2))
    agreement = np.exp(-((cdist(scores, scores, "cityblock") / 2) ** 2) / (2 * score_sigma**2))
    status = (classes[:, None] == classes[None]) & (classes[:, None] >= 0)
    adjacency = (a * features + b * agreement) * (1 + status) * (sites[:, None] == sites[None])
    np.fill_diagonal(adjacency, 0)
    return adjacency


def strongest_edges(adjacency: np.ndarray, k: int) -> np.ndarray:
    """Each row's `k` greatest weights, and zero elsewhere."""
    return np.where(np.argsort(np.argsort(-adjacency, 1, kind="stable"), 1) < k, adjacency, 0)


def inverse_roots(adjacency: np.ndarray) -> np.ndarray:
    degrees = adjacency.sum(1, keepdims=True)
    return np.where(degrees > 0, degrees, np.inf) ** -0.5


def normalized_laplacian(adjacency: np.ndarray) -> np.ndarray:
    scale = inverse_roots(adjacency)
    return np.eye(len(adjacency)) - scale * adjacency * scale.T
