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
from pneumojax.classifiers.gcn import GraphClassifier, SiteGraphClassifier
from pneumojax.classifiers.gnet import MLP, GNet
from pneumojax.classifiers.simple import KNN, SitePrior
from pneumojax.core import registry

__all__ = [
    "KNN",
    "MLP",
    "SVM",
    "Boosting",
    "Classifier",
    "Estimator",
    "Forest",
    "GNet",
    "GraphClassifier",
    "Logistic",
    "SiteGraphClassifier",
    "SitePrior",
    "Softmax",
    "Tree",
]

for _name, _part in {
    "gnet": GNet,
    "mlp": MLP,
    "site_gcn": SiteGraphClassifier,
    "gcn": GraphClassifier,
    "softmax": Softmax,
    "svm": SVM,
    "knn": KNN,
    "tree": Tree,
    "forest": Forest,
    "boosting": Boosting,
}.items():
    registry.add("classifier", _name, _part, built_in=True)
