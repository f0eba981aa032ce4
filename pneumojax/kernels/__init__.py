"""Array functions for graph methods, usable under `jit`, `vmap` and `grad`.

Distances are computed in float32 and are exact up to its rounding, whatever offset the
features share. Ties go to the lower index.
"""

from pneumojax.kernels.adjacency import knn_adjacency
from pneumojax.kernels.chebyshev import chebyshev_basis
from pneumojax.kernels.distances import pairwise_distances
from pneumojax.kernels.neighbors import Neighbors, nearest_neighbors
from pneumojax.kernels.reconstruction import reconstruct_features

__all__ = [
    "Neighbors",
    "chebyshev_basis",
    "knn_adjacency",
    "nearest_neighbors",
    "pairwise_distances",
    "reconstruct_features",
]
