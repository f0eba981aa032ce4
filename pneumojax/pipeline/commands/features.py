"""A network's features, as an .npz file that `run` accepts as a source."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.data import Dataset, sources
from pneumojax.data.readers import arrays
from pneumojax.pipeline import exposure, migration, seen, storage
from pneumojax.pipeline.commands import pairing
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.stages.network_stages import encode_cached, starting_network, to_features


def of_backbone(source: sources.Source, experiment: Experiment) -> dict[str, np.ndarray]:
    """The pooled features of an untrained backbone."""
    config = experiment.network
    config.check()
    encoder = starting_network(config, 2, jax.random.key(experiment.seed)).encoder
    dataset = _images(source, experiment)
    for note in exposure.notes(exposure.trained_on(config), dataset, np.arange(len(dataset))):
        log.warning(note)
    return _described(encode_cached(encoder, dataset), dataset)


def of_run(
    source: sources.Source,
    run: Path,
    fold: int | None,
    seed: int | None,
    reading: Mapping[str, Any],
) -> dict[str, np.ndarray]:
    """What a trained model gives its transforms, with a mark on the rows that it has seen."""
    model = storage.load_model(run, reading)
    if model.feature_width:
        raise InputError(f"{run} was trained on features, so it makes none of its own.")
    if fold is None and model.fold_count > 1:
        raise InputError(f"Each fold of {run} has features of its own. Choose one with --fold.")
    seeds = [single.seed for single in model.experiment.each_seed()]
    if seed not in seeds and (seed is not None or len(seeds) > 1):
        raise InputError(f"{run} has features for each of the seeds {seeds}. Choose with --seed.")
    network = model.chosen(fold)[0 if seed is None else seeds.index(seed)].network
    dataset = _images(source, model.experiment)
    model, gaps = migration.with_memory(model, run, dataset)
    for gap in gaps:
        log.warning(gap)
    fitted = seen.linked(model.seen, dataset)
    dataset = dataclasses.replace(dataset, fitted=fitted)
    if (dataset.splits == "").all() and fitted.any() and not fitted.all():
        dataset = dataclasses.replace(dataset, splits=np.where(fitted, "train", "test"))
    held_out = fitted & (dataset.splits == "train") & _validated(run, fold, dataset)
    dataset = dataclasses.replace(dataset, splits=np.where(held_out, "validation", dataset.splits))
    return _described(to_features(model.experiment, dataset, network).vectors, dataset)


def _validated(run: Path, fold: int | None, dataset: Dataset) -> np.ndarray:
    """The run's validation rows. Any that were drawn anew would be its network's training rows."""
    names: list[str] = []
    if all((run / name).exists() for name in ("predictions.csv", "rows.csv", "metrics.json")):
        rows = pairing.read(run, run.name).rows("validation")
        rows = rows[rows["fold"] == str(fold)] if "fold" in rows else rows
        names = list(rows.get("image", ()))
    return np.isin(seen.image_names(dataset), names)


def _images(source: sources.Source, experiment: Experiment) -> Dataset:
    dataset = sources.read(source, experiment.network.image_size, experiment.data, loose=True)
    if not dataset.inputs.are_images:
        raise InputError(f"{dataset.name} holds features already. Give a source of images.")
    for note in dataset.notes:
        log.warning(note)
    return dataset


def _described(features: np.ndarray, dataset: Dataset) -> dict[str, np.ndarray]:
    marks = {"synthetic": np.ones(len(dataset), bool)} if dataset.synthetic else {}
    return {"features": features, **arrays.columns_of(dataset), **marks}
