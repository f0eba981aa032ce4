"""`config.json` and `model/`: a run's settings and weights as plain data."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import nnx, traverse_util

from pneumojax.backbones import Network, weights
from pneumojax.core import settings
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import write_json
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.model import FoldModel, Model

FORMAT_VERSION = 1
MODEL_FILES = ("model/model.json", "model/seen.safetensors", "model/fold-*.safetensors")
# The keys of config.json that describe a run and set nothing.
RECORD = ("format_version", "recipe", "preset", "command", "dataset", "versions", "hardware")


def write_config(folder: Path, experiment: Experiment, record: Mapping[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, **record, **dataclasses.asdict(experiment)}
    write_json(folder / "config.json", content)


def read_config(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The record in a config.json, and its settings under dotted keys."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it must hold one JSON object.")
    version = content.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this pneumojax reads format {FORMAT_VERSION}. "
            "If the format is newer, upgrade pneumojax."
        )
    record = {key: content.pop(key) for key in RECORD if key in content}
    return record, settings.flatten(content)


def save_model(folder: Path, model: Model) -> None:
    folder.mkdir()
    trees: dict[str, dict[str, Any]] = {"seen": model.seen}
    for number, fold in enumerate(model.folds):
        network = weights.to_arrays(fold.network) if fold.network else {}
        trees[f"fold-{number}"] = {"network": network, **fold.states}
    checksums = {}
    for name, tree in trees.items():
        path = folder / f"{name}.safetensors"
        weights.save(path, traverse_util.flatten_dict(tree, sep="/"))
        checksums[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    facts = {name: getattr(model, name) for name in ("classes", "positive", "feature_width")}
    write_json(folder / "model.json", facts | {"folds": len(model.folds), "sha256": checksums})


def load_model(run: Path) -> Model:
    if not (run / "config.json").is_file():
        raise InputError(f"{run} is not a run folder: it has no config.json.")
    _, stored = read_config(run / "config.json")
    try:
        return _read_model(run / "model", settings.override(Experiment(), stored))
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The run folder {run} is damaged: {error}") from error


def _read_model(folder: Path, experiment: Experiment) -> Model:
    facts = json.loads((folder / "model.json").read_bytes())
    classes, width = tuple(facts["classes"]), facts["feature_width"]

    def tree(name: str) -> dict[str, Any]:
        content = (folder / f"{name}.safetensors").read_bytes()
        if hashlib.sha256(content).hexdigest() != facts["sha256"][name]:
            raise ValueError(f"model/{name}.safetensors does not match its checksum.")
        arrays: dict[str, np.ndarray] = safetensors.numpy.load(content)
        return traverse_util.unflatten_dict(arrays, sep="/")

    def fold(number: int) -> FoldModel:
        states = tree(f"fold-{number}")
        if width is not None:
            return FoldModel(None, states)
        arrays = states.pop("network")
        network = weights.from_arrays(
            lambda: Network(experiment.network, len(classes), nnx.Rngs(0)), arrays
        )
        return FoldModel(network, states)

    folds = tuple(fold(number) for number in range(facts["folds"]))
    return Model(experiment, classes, facts["positive"], width, folds, tree("seen"))
