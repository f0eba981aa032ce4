"""Fitted steps from features to features."""

from pneumojax.transforms.base import Transform
from pneumojax.transforms.reconstruction import RandomGraph, Reconstruction

__all__ = ["RandomGraph", "Reconstruction", "Transform"]
