"""`config.json` and `model/`: a run's settings and weights as plain data."""

import copy
import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import nnx, traverse_util

from pneumojax.adaptation.adapted import Adapted
from pneumojax.adaptation.local_graph import LocalGraph
from pneumojax.backbones import Network, NetworkConfig
from pneumojax.backbones.named_arrays import from_arrays, save_arrays, to_arrays
from pneumojax.backbones.network import Encoder
from pneumojax.core import registry, settings
from pneumojax.core.errors import InputError, listing
from pneumojax.core.hashing import file_hash
from pneumojax.core.outputs import write_json
from pneumojax.data.config import is_reading
from pneumojax.pipeline import migration
from pneumojax.pipeline.experiment import Experiment, defaults, keyed_fields
from pneumojax.pipeline.model import Adaptation, FoldModel, Model
from pneumojax.pipeline.stages.graph_features import GraphEncoder

FORMAT_VERSION = 1
MODEL_FILES = (
    "model/model.json",
    "model/seen.safetensors",
    "model/fold-*.safetensors",
    "model/graph.safetensors",
    "model/adaptation.safetensors",
)
# The keys of config.json that describe a run and set nothing.
RECORD = (
    *("format_version", "recipe", "preset", "command", "dataset", "versions", "hardware"),
    *("plugins", "weights", "trained_on", "source_run"),
)


class Edited(InputError):
    """A run's settings are no longer those of its model."""


def _unused_sections(experiment: Experiment) -> set[str]:
    """Those of a user's parts that it does not run. It must load without them."""
    used = set(experiment.choices())
    return {
        name
        for (kind, name), part in registry.users_parts().items()
        if kind in registry.METHODS and (kind, name) not in used and keyed_fields(name, part)
    }


def write_config(path: Path, experiment: Experiment, record: Mapping[str, Any]) -> None:
    """A user's own part is stored by its name, with the module that defines it."""
    used = {*experiment.choices(), ("backbone", experiment.network.backbone)}
    plugins = {
        choice[1]: registry.class_of(part).__module__
        for choice, part in registry.users_parts().items()
        if choice in used
    }
    unused = _unused_sections(experiment)
    sections = {k: v for k, v in dataclasses.asdict(experiment).items() if k not in unused}
    listed = {"plugins": plugins} if plugins else {}
    write_json(path, {"format_version": FORMAT_VERSION, **record, **listed, **sections})


def require_plugins(path: Path, record: Mapping[str, Any]) -> None:
    known = {name for parts in registry.PARTS.values() for name in parts}
    for name, module in dict(record.get("plugins", {})).items():
        if name not in known:
            named = module.replace(".", "_").isidentifier() and module != "__main__"
            where = f"the module {module}" if named else "the script that trained it"
            raise InputError(
                f"{path} uses {name!r}, which is defined in {where}. In Python, import that and "
                f"call pneumojax.register({name!r}, ...) first. On the command line, add --plugin "
                f"{module if named else 'FILE.py'}."
            )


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
    stored = settings.flatten(content)
    # A file that a run wrote lacks only what did not exist then. A user's may lack anything.
    return record, migration.settings(stored) if "versions" in record else stored


def training_data(record: Mapping[str, Any]) -> Any:
    """What a run's record says of it. The `dataset` of an adapted run is the local one."""
    return record.get("trained_on") or record.get("dataset")


def identity(run: Path) -> dict[str, str]:
    """What an evaluation or an adaptation records of the run that it starts from."""
    return {"name": run.resolve().name, "hash": file_hash(run / "model" / "model.json")}


def _parts_of(other: GraphEncoder | None) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
    return (dataclasses.asdict(other.config), to_arrays(other.encoder)) if other else (None, {})


def _graph_encoder(facts: dict[str, Any] | None, tree: dict[str, Any]) -> GraphEncoder | None:
    if not facts:
        return None
    config = settings.override(NetworkConfig(), facts)
    encoder = from_arrays(lambda: Encoder(config, nnx.Rngs(0)), tree["network"])
    return GraphEncoder(config, encoder)


def _stored_adaptation(own: Adaptation) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its facts, and its arrays."""
    network, arrays = _parts_of(own.encoder)
    facts = {"graph": dataclasses.asdict(own.fitted.graph), "sensitivity": own.sensitivity}
    tree = {"network": arrays, "graph": own.fitted.state, "corrections": own.fitted.corrections}
    tree |= {name: getattr(own, name) for name in ("seen", "places", "familiar")}
    return facts | {"network": network}, tree


def _adaptation(facts: dict[str, Any], tree: dict[str, Any]) -> Adaptation:
    fitted = Adapted(
        settings.override(LocalGraph(), facts["graph"]), tree["graph"], tree["corrections"]
    )
    encoder = _graph_encoder(facts["network"], tree)
    parts = (tree.get(name, {}) for name in ("seen", "places", "familiar"))
    return Adaptation(fitted, facts["sensitivity"], encoder, *parts)


def save_model(folder: Path, model: Model) -> None:
    folder.mkdir()
    trees: dict[str, dict[str, Any]] = {"seen": model.seen}
    first = model.folds[0].network
    for name, fold in zip(
        _file_names(model.experiment, model.fold_count), model.folds, strict=True
    ):
        network = to_arrays(fold.network) if fold.network else {}
        if (
            first
            and fold.network
            and fold.network is not first
            and fold.network.encoder is first.encoder
        ):
            network = {key: array for key, array in network.items() if key.startswith("head.")}
        trees[name] = {"network": network, **fold.states}
    facts = {name: getattr(model, name) for name in ("classes", "positive", "feature_width")}
    if model.graph_encoder:
        facts["graph_network"], arrays = _parts_of(model.graph_encoder)
        trees["graph"] = {"network": arrays}
    if model.adaptation:
        facts["adaptation"], trees["adaptation"] = _stored_adaptation(model.adaptation)
    checksums = {}
    for name, tree in trees.items():
        path = folder / f"{name}.safetensors"
        save_arrays(path, traverse_util.flatten_dict(tree, sep="/"))
        checksums[name] = file_hash(path)
    facts["settings"] = _fitted_settings(model.experiment)
    write_json(folder / "model.json", facts | {"folds": model.fold_count, "sha256": checksums})


def _file_names(experiment: Experiment, folds: int) -> list[str]:
    later = [f"-seed-{single.seed}" for single in experiment.each_seed()[1:]]
    return [f"fold-{number}{seed}" for number in range(folds) for seed in ("", *later)]


def _fitted_settings(experiment: Experiment) -> dict[str, str]:
    """The settings that a model's arrays belong to. Only how files are read can change later."""
    unused = _unused_sections(experiment)
    return {
        entry.key: settings.as_text(entry.value)
        for entry in settings.walk(experiment)
        if entry.key.partition(".")[0] not in unused and not is_reading(entry.key)
    }


def _check_unedited(run: Path, experiment: Experiment, fitted: Mapping[str, str]) -> None:
    now = _fitted_settings(experiment)
    if edits := [f"{k} is {now.get(k)}, and was {v}" for k, v in fitted.items() if now.get(k) != v]:
        raise Edited(
            f"{run / 'config.json'} was changed after the model was fitted. Put it back, or train "
            f"anew with `pneumojax run {run / 'config.json'}`:{listing(edits, 5)}"
        )


def load_model(run: Path, reading: Mapping[str, Any] | None = None) -> Model:
    """`reading` changes the settings by which the model reads its inputs."""
    if not (run / "config.json").is_file():
        raise InputError(f"{run} is not a run folder: it has no config.json.")
    record, stored = read_config(run / "config.json")
    require_plugins(run, record)
    try:
        model = _read_model(run / "model", settings.override(defaults(), stored))
    except Edited:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The run folder {run} is damaged: {error}") from error
    return dataclasses.replace(model, experiment=settings.override(model.experiment, reading or {}))


def _read_model(folder: Path, experiment: Experiment) -> Model:
    facts = json.loads((folder / "model.json").read_bytes())
    experiment.check()
    _check_unedited(folder.parent, experiment, facts.get("settings", {}))
    classes, width = tuple(facts["classes"]), facts["feature_width"]

    def tree(name: str) -> dict[str, Any]:
        content = (folder / f"{name}.safetensors").read_bytes()
        if hashlib.sha256(content).hexdigest() != facts["sha256"][name]:
            raise ValueError(f"model/{name}.safetensors does not match its checksum.")
        arrays: dict[str, np.ndarray] = safetensors.numpy.load(content)
        return traverse_util.unflatten_dict(arrays, sep="/")

    def network(arrays: dict[str, np.ndarray], first: Network | None) -> Network:
        def build() -> Network:
            inputs = len(arrays["head.dense.0.kernel"])
            return Network(experiment.network, len(classes), nnx.Rngs(0), inputs)

        if first is None or not all(key.startswith("head.") for key in arrays):
            return from_arrays(build, arrays)
        own = copy.copy(first)
        own.head = from_arrays(lambda: build().head, {k[5:]: v for k, v in arrays.items()})
        return own

    folds: list[FoldModel] = []
    for states in map(tree, _file_names(experiment, facts["folds"])):
        if not experiment.has_network(width is None):
            folds.append(FoldModel(None, states))
        else:
            first = folds[0].network if folds else None
            folds.append(FoldModel(network(states.pop("network"), first), states))
    model = Model(experiment, classes, facts["positive"], width, tuple(folds), tree("seen"))
    if found := facts.get("graph_network"):
        model = dataclasses.replace(model, graph_encoder=_graph_encoder(found, tree("graph")))
    if found := facts.get("adaptation"):
        model = dataclasses.replace(model, adaptation=_adaptation(found, tree("adaptation")))
    return model
