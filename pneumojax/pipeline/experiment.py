"""Every setting of a run, in one frozen value, and the users' own parts that can join it."""

import dataclasses
import keyword
from typing import Any, Literal, get_type_hints

from pneumojax import classifiers as steps
from pneumojax.backbones import NetworkConfig
from pneumojax.core.errors import InputError, unknown
from pneumojax.core.settings import setting
from pneumojax.data.augmentation import Augmentation
from pneumojax.data.classes import DataConfig
from pneumojax.data.enhancement import Enhancement
from pneumojax.data.splits import SplitConfig
from pneumojax.graphs import GraphConfig
from pneumojax.metrics.decision import Decision
from pneumojax.training import NetworkTraining, Supervision
from pneumojax.transforms import PCA, RFE

TRANSFORMS = ["graph", "pca", "rfe"]
CLASSIFIERS = [
    *("gnet", "mlp", "site_gcn", "gcn"),
    *("softmax", "svm", "knn", "tree", "forest", "boosting"),
]
GCNS = ("site_gcn", "gcn")
PLUGINS: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`transforms` and `classifier` name the sections that run after the network.

    A stored run is read as changes to these defaults. A new setting's default must therefore do
    what the code did without it; better values belong in the recipes.
    """

    seed: int = setting(0, "Seed of weights, batches, dropout and augmentation", 0, 2**31 - 1)
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    enhance: Enhancement = Enhancement()
    network: NetworkConfig = NetworkConfig()
    augment: Augmentation = Augmentation()
    train: NetworkTraining = NetworkTraining()
    supervision: Supervision = Supervision()
    texture: Literal["none", "joined", "alone"] = setting(
        "none", "Haralick features: beside the network's, or in place of a network"
    )
    transforms: tuple[str, ...] = setting(("graph",), "Steps on the features, in order")
    graph: GraphConfig = GraphConfig()
    pca: PCA = PCA()
    rfe: RFE = RFE()
    classifier: str = setting("gnet", "What classifies the features")
    gnet: steps.GNet = steps.GNet()
    mlp: steps.MLP = steps.MLP()
    gcn: steps.GCNConfig = steps.GCNConfig()
    softmax: steps.Softmax = steps.Softmax()
    svm: steps.SVM = steps.SVM()
    knn: steps.KNN = steps.KNN()
    tree: steps.Tree = steps.Tree()
    forest: steps.Forest = steps.Forest()
    boosting: steps.Boosting = steps.Boosting()
    decision: Decision = Decision()

    @property
    def has_graph(self) -> bool:
        return "graph" in self.transforms or self.classifier in GCNS

    @property
    def plugins(self) -> list[str]:
        """The users' own transforms and classifier that it runs."""
        return [name for name in (*self.transforms, self.classifier) if name in PLUGINS]

    def check(self) -> None:
        """Refuse what no data could make valid."""
        self.network.check()
        self.split.check()
        for name in self.transforms:
            if name not in TRANSFORMS:
                raise unknown("transform", name, TRANSFORMS)
        if len(set(self.transforms)) < len(self.transforms):
            raise InputError("A transform can be named once in `transforms`.")
        if self.classifier not in CLASSIFIERS:
            raise unknown("classifier", self.classifier, CLASSIFIERS)
        if self.supervision.weight and self.network.frozen:
            layer = self.network.features
            if layer == "pooled" or (layer == "hidden" and not self.network.hidden):
                raise InputError(
                    "Supervision cannot move a frozen backbone's pooled features. Take features "
                    "from a hidden layer, or set supervision.weight=none."
                )


def add_plugin(name: str, part: Any) -> None:
    """Make a frozen dataclass a transform or a classifier, with its fields as settings."""
    names = TRANSFORMS if hasattr(part, "apply") else CLASSIFIERS
    fits = hasattr(part, "fit") and hasattr(part, "apply") != hasattr(part, "predict")
    if not (fits and dataclasses.is_dataclass(part) and part.__hash__):
        raise InputError(
            f"{name} must be a frozen dataclass with `fit`, and either `apply` (a transform) or "
            "`predict` (a classifier)."
        )
    taken = name not in PLUGINS and (hasattr(Experiment, name) or name in CLASSIFIERS)
    if taken or not name.isidentifier() or keyword.iskeyword(name) or name != name.lower():
        raise InputError(f"{name!r} is taken, or is not a lower-case Python name. Choose another.")
    part = part() if isinstance(part, type) else part
    hints = get_type_hints(type(part))
    for field in dataclasses.fields(part):
        field.type = hints[field.name]  # Annotations may be text, and settings are parsed by them.
    for known in (TRANSFORMS, CLASSIFIERS):
        known[:] = [other for other in known if other != name]
    names.append(name)
    PLUGINS[name] = part


def defaults() -> Experiment:
    """An `Experiment` with a further section for each plug-in."""
    if not PLUGINS:
        return Experiment()
    sections = [(name, type(part), part) for name, part in PLUGINS.items()]
    return dataclasses.make_dataclass("Experiment", sections, bases=(Experiment,), frozen=True)()
