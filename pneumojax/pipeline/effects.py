"""Which settings can change a run's result, and why the others cannot."""

from typing import Any

from pneumojax.core import registry, settings
from pneumojax.core.steps import ask
from pneumojax.data.splits import BY_SITE
from pneumojax.pipeline.experiment import Experiment, keyed_fields
from pneumojax.pipeline.stages.chain import own_chain

NETWORK = ("network", "augment", "train", "supervision")


def idle(experiment: Experiment, images: bool) -> dict[str, str]:
    """The reason for each setting that has no effect. `images` is false for given features."""
    reasons = _of_parts(experiment, images) | _of_stages(experiment, images)
    found = {}
    for entry in settings.walk(experiment):
        if reason := reasons.get(entry.key.partition(".")[0]) or reasons.get(entry.key):
            found[entry.key] = reason
    return found


def in_effect(experiment: Experiment, images: bool) -> dict[str, Any]:
    unused = idle(experiment, images)
    return {e.key: e.value for e in settings.walk(experiment) if e.key not in unused}


def _of_parts(experiment: Experiment, images: bool) -> dict[str, str]:
    """A part's setting is idle unless a part that runs reads it."""
    reasons: dict[str, str] = {}
    for kind in registry.METHODS:
        for name, part in registry.PARTS[kind].items():
            why = {
                "transform": f"`transforms` has no {name}",
                "classifier": f"the classifier is {experiment.classifier}",
            }.get(kind, f"the {kind} {name} is not in use")
            reasons = {key: why for key, _ in keyed_fields(name, part)} | reasons
    has_network = experiment.has_network(images)
    read = set()
    for kind, name in experiment.choices():
        if kind != "loss" or has_network:
            part = experiment.part(kind, name)
            unread = ask(part, "idle")
            for key, field in keyed_fields(name, part):
                if field.name in unread:
                    reasons[key] = unread[field.name]
                else:
                    read.add(key)
    return {key: why for key, why in reasons.items() if key not in read}


def _of_stages(experiment: Experiment, images: bool) -> dict[str, str]:
    """By section or by key."""
    reasons: dict[str, str] = {}

    def rule(applies: object, reason: str, *names: str) -> None:
        if applies:
            reasons.update(dict.fromkeys(names, reason))

    supervised = experiment.supervision.weight is not None
    rule(not supervised, "supervision.weight is none", "supervision.epochs")
    rule(
        not (supervised or ask(own_chain(experiment).classifier, "reads_vectors")),
        f"{experiment.classifier} takes the network's own output",
        "network.features",
    )
    decision = experiment.decision
    rule(decision.point == "balanced", "the balanced point always fits one", "decision.bias")
    rule(not decision.calibrate, "it needs decision.calibrate", "decision.point", "decision.bias")
    network, by_block = experiment.network, ("train.blocks", "train.layer_decay")
    rule(not network.kind.depth, f"{network.backbone} has no blocks; see train.freeze", *by_block)
    of_backbone = ("train.freeze", "train.backbone_factor", *by_block)
    rule(network.frozen, "the whole backbone is frozen", *of_backbone)
    rule(experiment.train.epochs, "train.epochs is given", "train.images")
    rule(not network.architecture, "no repository's config was read", "network.architecture")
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
