"""Graphs over feature vectors, and the layers that run on them."""

from pneumojax.graphs.batches import ranked_batches
from pneumojax.graphs.config import GraphConfig
from pneumojax.graphs.neighbor_lists import aggregate, random_neighbors

__all__ = ["GraphConfig", "aggregate", "random_neighbors", "ranked_batches"]
