"""Scoring a stored model on another labelled set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax import report
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import OutputFolder, write_json
from pneumojax.core.progress import log
from pneumojax.data import Dataset, classes, sources
from pneumojax.data.config import DataConfig
from pneumojax.pipeline import results, storage
from pneumojax.pipeline.chain import RESULT
from pneumojax.pipeline.description import describe
from pneumojax.pipeline.model import NEW_SITE, Model

FILES = ("evaluation.json", *results.FILES)


def evaluate(
    run: Path,
    source: sources.Source,
    out: Path,
    *,
    selection: DataConfig,
    reading: Mapping[str, Any],
    command: str,
    other_patients: bool = False,
    overwrite: bool = False,
) -> results.Results:
    target = OutputFolder(out, FILES, report.FIGURE_FILES, results.LATER_FILES)
    target.check(overwrite)
    model = storage.load_model(run, reading)
    size, own = model.experiment.network.image_size, model.experiment.data
    dataset = classes.select(sources.read(source, size, own, strict=bool(reading)), selection)
    classes.require_labels(dataset)
    dataset = classes.select(dataset, own, strict=False)
    labels = classes.encode(dataset.labels, model.classes)
    rows, notes = _unseen(model, dataset, other_patients)
    notes = [*dataset.notes, *notes]
    if new := model.new_sites(dataset)[rows].sum():
        notes.append(f"{new} of {len(rows)} rows: {NEW_SITE}.")
    for note in notes:
        log.info(note)
    stored = dict.fromkeys([RESULT, *model.folds[0].states])
    names = [name for name in (RESULT, *report.CONTROLS) if name in stored]
    decided = model.decide(dataset.take(rows), names)
    trained, _ = storage.read_config(run / "config.json")
    record = {key: trained.get(key) for key in ("recipe", "preset")}
    record |= {
        "command": command,
        "trained_on": trained.get("dataset"),
        **results.provenance(dataset),
    }
    about = report.About(
        record=record,
        method=describe(model),
        counts={"test": np.bincount(labels[rows], minlength=len(model.classes))},
        notes=notes,
    )
    with target.write(overwrite) as folder:
        write_json(folder / "evaluation.json", record)
        test = results.HeldOut(rows, np.zeros_like(rows), decided)
        written = results.write_results(folder, model, dataset, {"test": test}, about)
    return results.Results(out, *written)


def _unseen(model: Model, dataset: Dataset, other_patients: bool) -> tuple[np.ndarray, list[str]]:
    """The rows that share no image and no patient with what the model was fitted on."""
    by_image, by_name = model.has_seen(dataset)
    by_name &= not other_patients
    notes = []
    if by_image.any():
        notes.append(
            f"Left out {by_image.sum()} rows: the model was trained or validated on these images, "
            "or on others of their patients."
        )
    if by_name.any():
        notes.append(
            f"Left out {by_name.sum()} rows whose patient ids the model was trained or validated "
            "on. If the same ids name other people here, add --other-patients."
        )
    if (by_image | by_name).all():
        raise InputError(" ".join(["Nothing is left to evaluate.", *notes]))
    return np.flatnonzero(~(by_image | by_name)), notes
