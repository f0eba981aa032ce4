"""Which settings can change a run's result, and why the others cannot."""

from typing import Any

from pneumojax.core import settings
from pneumojax.data.splits import BY_SITE
from pneumojax.pipeline.experiment import CLASSIFIERS, GCNS, TRANSFORMS, Experiment

NETWORK = ("network", "augment", "train", "supervision")
SITE_GCN_ONLY = ("graph.a", "graph.b", "graph.status")
GCN_ONLY = ("graph.order", "graph.sigma", *SITE_GCN_ONLY)


def idle(experiment: Experiment, images: bool) -> dict[str, str]:
    """The reason for each setting that has no effect. `images` is false for given features."""
    reasons = _reasons(experiment, images)
    found = {}
    for entry in settings.walk(experiment):
        if reason := reasons.get(entry.key.partition(".")[0]) or reasons.get(entry.key):
            found[entry.key] = reason
    return found


def in_effect(experiment: Experiment, images: bool) -> dict[str, Any]:
    unused = idle(experiment, images)
    return {e.key: e.value for e in settings.walk(experiment) if e.key not in unused}


def _reasons(experiment: Experiment, images: bool) -> dict[str, str]:
    """By section or by key."""
    graph, classifier = experiment.graph, experiment.classifier
    section = "gcn" if classifier in GCNS else classifier
    reasons = {name: f"the classifier is {classifier}" for name in CLASSIFIERS if name != section}
    used = {*experiment.transforms, *["graph"] * (classifier in GCNS)}
    reasons |= {name: f"`transforms` has no {name}" for name in TRANSFORMS if name not in used}

    def rule(applies: object, reason: str, *names: str) -> None:
        if applies:
            reasons.update(dict.fromkeys(names, reason))

    rule(classifier not in GCNS, f"the classifier is {classifier}, and not a GCN", *GCN_ONLY)
    rule(classifier == "gcn", "gcn joins rows by their features alone", *SITE_GCN_ONLY)
    rule("graph" not in experiment.transforms, "a GCN uses correlation", "graph.metric")
    rule("graph" not in experiment.transforms, "a GCN has its own", "graph.weights", "graph.own")
    rule(
        graph.scope != "batch" and graph.k_fraction is None,
        f"scope {graph.scope} has no batches",
        "graph.batch_size",
    )
    rule(graph.k_fraction is not None, "graph.k_fraction stands in its place", "graph.k")
    rule(experiment.supervision.weight is None, "supervision.weight is none", "supervision.epochs")
    rule(
        classifier == "softmax"
        and not experiment.transforms
        and experiment.texture == "none"
        and experiment.supervision.weight is None,
        "softmax takes the network's own output",
        "network.features",
    )
    rule(not experiment.decision.calibrate, "it needs decision.calibrate", "decision.point")
    rule(experiment.network.frozen, "the whole backbone is frozen", "train.freeze")
    kind = experiment.split.kind
    rule(kind.startswith(("kfold", BY_SITE)), f"the split is {kind}", "split.test")
    unread = (e.key for e in settings.walk(experiment) if e.key.partition(".")[0] in NETWORK)
    rule(
        images and experiment.texture == "alone",
        "texture features alone need no network",
        *(key for key in unread if key != "network.image_size"),
    )
    rule(not images, "the source holds features, and not images", *NETWORK, "enhance", "texture")
    return reasons
