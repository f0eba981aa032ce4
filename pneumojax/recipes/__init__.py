"""Methods as configuration: a recipe is a set of presets, and a preset a set of settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pneumojax.core import registry, settings
from pneumojax.core.errors import InputError, unknown
from pneumojax.core.steps import ask
from pneumojax.pipeline.experiment import Experiment, defaults
from pneumojax.recipes.base import Preset, Recipe
from pneumojax.recipes.cgnet import CGNET
from pneumojax.recipes.cnns import DILATED_CNN, HYBRID, PNEUMONIANET
from pneumojax.recipes.foundation import FOUNDATION
from pneumojax.recipes.multisite_gcn import MULTISITE_GCN
from pneumojax.recipes.tuned import gentle

__all__ = ["DEFAULT_PRESET", "RECIPES", "Preset", "Recipe", "resolve"]

RECIPES: dict[str, Recipe] = registry.PARTS["recipe"]
for _name, _recipe in {
    "foundation": FOUNDATION,
    "cgnet": CGNET,
    "multisite-gcn": MULTISITE_GCN,
    "pneumonianet": PNEUMONIANET,
    "hybrid": HYBRID,
    "dilated-cnn": DILATED_CNN,
}.items():
    registry.add("recipe", _name, _recipe, built_in=True)
DEFAULT_PRESET = "standard"


def resolve(
    recipe: str, preset: str, changes: Mapping[str, Any], stored: Mapping[str, Any] | None = None
) -> Experiment:
    """A preset, then the settings `stored` in a config.json, then the user's `changes`."""
    presets = registry.get("recipe", recipe).presets
    if preset not in presets:
        raise unknown("preset", preset, presets)
    both = (str(changes.get(key)).strip().lower() for key in ("graph.k", "graph.k_fraction"))
    if {"none", "null"}.isdisjoint(both):
        raise InputError("Set graph.k or graph.k_fraction, not both.")
    backbones = {
        str(given["network.backbone"])
        for given in (stored or {}, changes)
        if "network.backbone" in given
    }
    if len(backbones) > 1 and "network.weights" not in changes:
        raise InputError(
            "The weights and training in this config.json belong to another backbone. Start "
            "from the recipe's name, or also set network.weights."
        )
    changes = {
        **(stored or {}),
        **({"graph.k_fraction": None} if "graph.k" in changes else {}),
        **changes,
    }
    chosen = presets[preset]
    base = settings.override(defaults(), settings.flatten(chosen.settings))
    classifier = registry.get("classifier", settings.override(base, changes).classifier)
    if not ask(classifier, "reads_vectors"):  # The transforms belong to the recipe's classifier.
        base = settings.override(base, {"transforms": ()})
    network = settings.override(base, changes).network.pinned()
    changes["network.architecture"], kind = network.architecture, network.kind
    if kind.pretrained is None and "network.weights" not in changes:
        changes["network.weights"] = "random"
        network = dataclasses.replace(network, weights="random")
    if network.weights == "random":
        base = settings.override(base, chosen.from_scratch)
    elif kind.depth and not network.frozen:
        base = settings.override(base, gentle(*kind.tuning(), base.train.learning_rate))
    size = max(base.network.image_size, kind.smallest_image)
    if kind.depth:  # It would not read the pixels beyond its last whole patch.
        size += -size % kind.smallest_image
    return settings.override(base, {"network.image_size": size, **changes})
