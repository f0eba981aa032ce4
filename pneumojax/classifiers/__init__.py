"""Fitted steps from features to class probabilities."""

from pneumojax.classifiers.base import Classifier
from pneumojax.classifiers.gnet import GNet

__all__ = ["Classifier", "GNet"]
