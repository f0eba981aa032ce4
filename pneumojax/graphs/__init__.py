"""Graphs over feature vectors, and the layers that run on them."""

from pneumojax.graphs.neighbor_lists import aggregate, random_neighbors

__all__ = ["aggregate", "random_neighbors"]
