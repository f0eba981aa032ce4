"""Fitted steps from features to features."""

from pneumojax.transforms.base import Transform
from pneumojax.transforms.reconstruction import RandomGraph, Reconstruction
from pneumojax.transforms.reduction import PCA, RFE

__all__ = ["PCA", "RFE", "RandomGraph", "Reconstruction", "Transform"]
