"""Fitted steps from features to features, or from scores to scores."""

from pneumojax.core import registry
from pneumojax.transforms.base import Transform
from pneumojax.transforms.builders import Nearest
from pneumojax.transforms.propagation import Propagation
from pneumojax.transforms.reconstruction import RandomGraph, Reconstruction
from pneumojax.transforms.reduction import PCA, RFE

__all__ = ["PCA", "RFE", "Nearest", "Propagation", "RandomGraph", "Reconstruction", "Transform"]

registry.add("graph", "knn_graph", Nearest, built_in=True)
for _name, _part in {
    "graph": Reconstruction,
    "pca": PCA,
    "rfe": RFE,
    "propagate": Propagation,
}.items():
    registry.add("transform", _name, _part, built_in=True)
