"""Graphs over feature vectors, and the layers that run on them.

All work under `jit`, `vmap`, `grad` and `jvp`. Gradients reach the features and the weights.
"""

from pneumojax.graphs.aggregation import aggregate, reconstruct
from pneumojax.graphs.builders import inverse_squares, knn_graph, mutual, random_graph
from pneumojax.graphs.chebyshev import GCN, ChebConv
from pneumojax.graphs.graph import Graph
from pneumojax.graphs.laplacians import Laplacian, laplacian
from pneumojax.graphs.propagation import propagate
from pneumojax.graphs.sites import site_graph

__all__ = [
    "GCN",
    "ChebConv",
    "Graph",
    "Laplacian",
    "aggregate",
    "inverse_squares",
    "knn_graph",
    "laplacian",
    "mutual",
    "propagate",
    "random_graph",
    "reconstruct",
    "site_graph",
]
