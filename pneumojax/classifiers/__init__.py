"""Fitted steps from features to class probabilities."""

from pneumojax.classifiers.base import Classifier
from pneumojax.classifiers.estimators import (
    SVM,
    Boosting,
    Estimator,
    Forest,
    Logistic,
    Softmax,
    Tree,
)
from pneumojax.classifiers.gcn import GCNConfig, GraphClassifier
from pneumojax.classifiers.gnet import MLP, GNet
from pneumojax.classifiers.simple import KNN, SitePrior

__all__ = [
    "KNN",
    "MLP",
    "SVM",
    "Boosting",
    "Classifier",
    "Estimator",
    "Forest",
    "GCNConfig",
    "GNet",
    "GraphClassifier",
    "Logistic",
    "SitePrior",
    "Softmax",
    "Tree",
]
