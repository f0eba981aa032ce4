"""Using a stored run, or a backbone alone."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.api.options import Location, Merge, Names, as_path, merges, reading, with_finding
from pneumojax.core import outputs
from pneumojax.core import settings as keyed
from pneumojax.core.errors import InputError
from pneumojax.data.config import DataConfig, is_reading
from pneumojax.data.imaging import decoding
from pneumojax.data.readers import discovery
from pneumojax.data.sources import Source, Unlabelled, places
from pneumojax.pipeline import storage
from pneumojax.pipeline.commands import adapt as adapting
from pneumojax.pipeline.commands import evaluate as evaluation
from pneumojax.pipeline.commands import features as extraction
from pneumojax.pipeline.commands.results import Results
from pneumojax.pipeline.experiment import defaults
from pneumojax.pipeline.explain import explain as explaining
from pneumojax.pipeline.model import Model


def load(run: Location) -> Model:
    """The trained model in a run folder."""
    return storage.load_model(as_path(run))


def predict(
    run: Location,
    inputs: Unlabelled,
    out: Location | None = None,
    *,
    fold: int | None = None,
    site: str | None = None,
    by_patient: bool = False,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Classify images, folders, a manifest or an array, and write the table to `out` if given.

    An earlier table of predictions at `out` is replaced. Any other file needs `overwrite`.
    """
    _check_apart(out, inputs)
    if out is not None and _occupied(target := as_path(out)) and not overwrite:
        with target.open("rb") as file:
            header = (
                rb'id(,patient,images)?,predicted(,p_[^,]*|,"p_[^"]*")+(,unfamiliar)?(,note)?\s*'
            )
            if not re.fullmatch(header, file.readline(2**16)):
                raise InputError(
                    f"{out} holds something else. Choose another --out, or add --overwrite."
                )
    table = storage.load_model(as_path(run), reading(settings)).predict(
        inputs, fold=fold, site=site, by_patient=by_patient
    )
    if out is not None:
        with outputs.output_file(as_path(out)) as partial:
            outputs.write_csv(partial, table)
    return table


def evaluate(
    run: Location,
    data: Source,
    out: Location,
    *,
    classes: Names = None,
    merge: Merge = None,
    sites: Names = None,
    finding: str | None = None,
    split: str | None = None,
    other_patients: bool = False,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    command: str = "pneumojax.evaluate, from Python",
) -> Results:
    """Score a run on every row of a source that it was not trained or validated on.

    Args:
        classes, merge, sites, finding: As for `run`. They apply before the run's own.
        split: Score only this one of the source's own splits, such as `test`.
        other_patients: Patient ids shared with the training data name other people.
        settings: How this source is read, such as `{"data.columns": "label=Diagnosis"}`.
    """
    return evaluation.evaluate(
        as_path(run),
        data,
        as_path(out),
        split=split,
        selection=_selection(classes, merge, sites),
        reading=reading(settings, finding),
        command=command,
        other_patients=other_patients,
        overwrite=overwrite,
    )


def adapt(
    run: Location,
    data: Source,
    out: Location,
    *,
    classes: Names = None,
    merge: Merge = None,
    sites: Names = None,
    finding: str | None = None,
    other_patients: bool = False,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    command: str = "pneumojax.adapt, from Python",
) -> Results:
    """Fit a run to a new site, and write that as another run. The rest is as `evaluate`.

    Args:
        data: The site's images, of which all, some or none have a label.
        settings: `decision.sensitivity`; the graph's `adapt.k`, `adapt.strength`, `adapt.features`
            and `adapt.components`; and how the source is read.
    """
    given = with_finding(settings, finding)
    own = {key: given.pop(key) for key in list(given) if not is_reading(key)}
    chosen = keyed.override(adapting.Settings(), own)
    return adapting.adapt(
        as_path(run),
        data,
        as_path(out),
        graph=chosen.adapt,
        rule=vars(chosen.decision) if "decision.sensitivity" in own else {},
        selection=_selection(classes, merge, sites),
        reading=given,
        command=command,
        other_patients=other_patients,
        overwrite=overwrite,
    )


def _selection(classes: Names, merge: Merge, sites: Names) -> DataConfig:
    chosen = {"classes": classes or (), "merge": merges(merge) or (), "sites": sites or ()}
    return keyed.override(DataConfig(), chosen)


def explain(
    run: Location,
    inputs: Unlabelled,
    out: Location,
    *,
    method: str = "gradcam",
    layer: str | None = None,
    target: str | None = None,
    inner: bool = False,
    fold: int | None = None,
    site: str | None = None,
    data: Source | None = None,
    finding: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> explaining.Explanation:
    """Lay a heat map over each input, and list the neighbours that a graph gave it.

    Args:
        method: `gradcam`, `gradcam++` or `cam`.
        layer: The feature maps to use, if not the last.
        target: The class to explain, if not each input's predicted one.
        inner: Also draw each input's inner feature maps.
        data: The run's source, for pictures of neighbours whose files have moved or never existed.
        finding: Whose boxes to take, of a source that has those of several.
    """
    return explaining.explain(
        as_path(run),
        inputs,
        as_path(out),
        method=method.lower().replace("-", ""),
        layer=layer,
        target=target,
        inner_maps=inner,
        fold=fold,
        site=site,
        data=data,
        reading=reading(settings, finding),
        overwrite=overwrite,
    )


def features(
    data: Source,
    out: Location | None = None,
    *,
    backbone: str | None = None,
    image_size: int | None = None,
    weights: Location | None = None,
    seed: int | None = None,
    run: Location | None = None,
    fold: int | None = None,
    finding: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """A backbone's pooled features, or a trained run's, for every image, with the source's columns.

    Args:
        out: An .npz file to write them to, which `run` accepts as a source.
        backbone, image_size: By default `resnet18`, at 224 px or as its repository declares.
        weights: `pretrained` (the default), `random` (drawn from `seed`), or a .safetensors file.
        run, fold, seed: A run folder, in place of a backbone, and which of its models.
    """
    if out is not None and as_path(out).suffix != ".npz":
        raise InputError(f"--out must end in .npz; got {out}.")
    if out is not None and _occupied(as_path(out)) and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    _check_apart(out, data)
    network = {"backbone": backbone, "image_size": image_size, "weights": weights}
    changes = {f"network.{name}": value for name, value in network.items() if value is not None}
    if run is None and fold is None:
        experiment = keyed.override(
            defaults(), changes | {"seed": seed or 0} | reading(settings, finding)
        )
        config = experiment.network.pinned()
        if image_size is None and (public := config.kind.pretrained):
            config = dataclasses.replace(config, image_size=public.image_size)
        arrays = extraction.of_backbone(data, dataclasses.replace(experiment, network=config))
    elif run is None or changes:
        raise InputError("Give --run and any --fold, or a backbone and its options, but not both.")
    else:
        arrays = extraction.of_run(data, as_path(run), fold, seed, reading(settings, finding))
    if out is not None:
        with outputs.output_file(as_path(out)) as partial:
            np.savez(partial, allow_pickle=False, **arrays)
    return arrays


def _check_apart(out: Location | None, source: Source | Unlabelled) -> None:
    """Even `overwrite` does not replace an input: a named file, or a folder's manifest or image."""
    if out is None or not (target := as_path(out).resolve()).is_file():
        return
    named = [place.resolve() for place in places(source) if place.exists()]
    inside = any(target.is_relative_to(place) for place in named) and decoding.is_image(target)
    if inside or target in (*named, *map(discovery.find_manifest, named)):
        raise InputError(f"{out} is among the inputs. Choose another --out.")


def _occupied(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Give --out a file name.")
    return path.exists() and path.stat().st_size > 0
