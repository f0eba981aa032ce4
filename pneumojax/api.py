"""One function for each command. A user's mistake raises `InputError`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import numpy as np
import pandas as pd

from pneumojax import recipes
from pneumojax.backbones import BACKBONES
from pneumojax.core import outputs
from pneumojax.core import settings as keyed
from pneumojax.core.errors import InputError
from pneumojax.data.sources import Source, Unlabelled
from pneumojax.pipeline import evaluate as evaluation
from pneumojax.pipeline import export, storage
from pneumojax.pipeline import run as running
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.model import Model
from pneumojax.pipeline.results import Results

Location = str | os.PathLike[str]


def run(
    recipe: Location,
    data: Source,
    out: Location,
    *,
    preset: str | None = None,
    backbone: str | None = None,
    image_size: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    split: str | None = None,
    positive: str | None = None,
    settings: Mapping[str, Any] | None = None,
    no_test: bool = False,
    overwrite: bool = False,
    command: str = "pneumojax.run, from Python",
) -> Results:
    """Train a recipe on a source, score it beside its controls, and write a run folder.

    Args:
        recipe: A recipe's name, or the path of a `config.json`.
        data: A folder, a manifest, an .npz file, `phantom`, `pneumoniamnist`, or a mapping with
            `images` or `features`, `labels`, and any of `ids`, `splits`, `sites` and `patients`.
        out: The run folder.
        preset: `quick`, `standard` (the default) or `paper`.
        settings: Any other settings, such as `{"graph.k": 8}`.
        no_test: Leave the test split unscored, for tuning.
        overwrite: Replace a finished run in `out`.
        command: What the run records as having started it.
    """
    named = {
        "network.backbone": backbone,
        "network.image_size": image_size,
        "train.epochs": epochs,
        "seed": seed,
        "split.kind": split,
        "data.positive": positive,
    }
    changes = keyed.flatten(settings or {})
    for key, value in named.items():
        if value is not None and str(changes.setdefault(key, value)) != str(value):
            raise InputError(f"{key} is given twice, as {value} and as {changes[key]}.")
    name, stored = str(recipe), dict[str, Any]()
    if name.lower().endswith(".json"):
        record, stored = storage.read_config(_path(name))
        if "recipe" not in record or preset is not None:
            raise InputError(f'{name} must name its "recipe" and any "preset", without --preset.')
        name, preset = str(record["recipe"]), record.get("preset")
    preset = str(preset or recipes.DEFAULT_PRESET)
    experiment = recipes.resolve(name, preset, changes, stored)
    record = {"recipe": name, "preset": preset, "command": command}
    return running.run(
        experiment, data, _path(out), record=record, test=not no_test, overwrite=overwrite
    )


def load(run: Location) -> Model:
    """The trained model in a run folder."""
    return storage.load_model(_path(run))


def predict(
    run: Location,
    inputs: Unlabelled,
    out: Location | None = None,
    *,
    fold: int | None = None,
    site: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Classify images, folders, a manifest or an array, and write the table to `out` if given.

    An earlier table of predictions at `out` is replaced. Any other file needs `overwrite`.
    """
    if out is not None and _occupied(target := _path(out)) and not overwrite:
        with target.open("rb") as file:
            if not re.fullmatch(rb'id,predicted(,p_[^,]*|,"p_[^"]*")+', file.readline(2**16)):
                raise InputError(
                    f"{out} holds something else. Choose another --out, or add --overwrite."
                )
    table = load(run).predict(inputs, fold=fold, site=site)
    if out is not None:
        with outputs.output_file(_path(out)) as partial:
            outputs.write_csv(partial, table)
    return table


def evaluate(
    run: Location,
    data: Source,
    out: Location,
    *,
    other_patients: bool = False,
    overwrite: bool = False,
    command: str = "pneumojax.evaluate, from Python",
) -> Results:
    """Score a run on every row of a source that it was not trained or validated on.

    Args:
        other_patients: Patient ids shared with the training data name other people.
    """
    return evaluation.evaluate(
        _path(run),
        data,
        _path(out),
        command=command,
        other_patients=other_patients,
        overwrite=overwrite,
    )


def features(
    data: Source,
    out: Location | None = None,
    *,
    backbone: str = "resnet18",
    image_size: int = 224,
    weights: Location = "imagenet",
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """A backbone's pooled features for every image, with the source's columns.

    Args:
        out: An .npz file to write them to, which `run` accepts as a source.
        weights: `imagenet`, `random` (drawn from `seed`), or a .safetensors file.
    """
    if out is not None and _path(out).suffix != ".npz":
        raise InputError(f"--out must end in .npz; got {out}.")
    if out is not None and _occupied(_path(out)) and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    network = {"backbone": backbone, "image_size": image_size, "weights": weights}
    experiment = keyed.override(Experiment(), keyed.flatten({"network": network, "seed": seed}))
    arrays = export.extract(data, experiment.network, experiment.seed)
    if out is not None:
        with outputs.output_file(_path(out)) as partial:
            np.savez(partial, allow_pickle=False, **arrays)
    return arrays


def bench(
    suite: str = "kernels",
    out: Location | None = None,
    *,
    scale: float = 1.0,
    peers: Sequence[str] | None = None,
    rounds: int = 3,
) -> list[dict[str, Any]]:
    """Time a suite beside the installed peers, and write `bench.json` to the folder `out` if given.

    Args:
        scale: Multiplies the number of rows in every case.
        peers: Time only these.
        rounds: How many processes time each side. The median counts.
    """
    from pneumojax import benchmarks

    target = None if out is None else outputs.OutputFolder(_path(out), ("bench.json",))
    if target:
        target.check(overwrite=True)
    rows = benchmarks.run_suite(suite, scale, peers, rounds)
    if target:
        with target.write(overwrite=True) as folder:
            outputs.write_json(folder / "bench.json", rows)
    return rows


def catalogue() -> dict[str, list[dict[str, str]]]:
    """The recipes, presets, backbones and settings. This is `pneumojax.list`."""

    def text(value: object) -> str:
        return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()

    def meaning(entry: keyed.Setting) -> str:
        choices = get_args(entry.field.type) if get_origin(entry.field.type) is Literal else ()
        return entry.field.metadata["doc"] + (f" ({', '.join(choices)})" if choices else "")

    default = recipes.resolve("cgnet", recipes.DEFAULT_PRESET, {})
    return {
        "recipes": [{"recipe": name, "method": r.summary} for name, r in recipes.RECIPES.items()],
        "presets": [
            {"recipe": name, "preset": preset, "runs": chosen.summary}
            for name, recipe in recipes.RECIPES.items()
            for preset, chosen in recipe.presets.items()
        ],
        "backbones": [
            {
                "backbone": name,
                "features": str(kind.width),
                "weights": f"{weights.repository} ({weights.licence})"
                if (weights := kind.pretrained)
                else "none: trained from scratch",
            }
            for name, kind in BACKBONES.items()
        ],
        "settings": [
            {"setting": entry.key, "default": text(entry.value), "meaning": meaning(entry)}
            for entry in keyed.walk(default)
        ],
    }


def _path(location: Location) -> Path:
    return Path(location).expanduser()


def _occupied(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Give --out a file name.")
    return path.exists() and path.stat().st_size > 0
