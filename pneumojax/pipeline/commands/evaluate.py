"""Scoring a stored model on another labelled set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax import report
from pneumojax.core.errors import InputError, unknown
from pneumojax.core.outputs import OutputFolder, write_json
from pneumojax.core.progress import log
from pneumojax.data import Dataset, classes, sources
from pneumojax.data.annotations import split_name
from pneumojax.data.config import DataConfig, Use
from pneumojax.metrics import decision
from pneumojax.pipeline import exposure, migration, seen, storage
from pneumojax.pipeline.commands import local_rows, results
from pneumojax.pipeline.description import describe, folds_words
from pneumojax.pipeline.model import NEW_SITE, Model
from pneumojax.pipeline.stages import attribute_control, site_control
from pneumojax.pipeline.stages.chain import chains

FILES = ("evaluation.json", *results.FILES)


def evaluate(
    run: Path,
    source: sources.Source,
    out: Path,
    *,
    selection: DataConfig,
    reading: Mapping[str, Any],
    command: str,
    split: str | None = None,
    other_patients: bool = False,
    overwrite: bool = False,
) -> results.Results:
    target = OutputFolder(out, FILES, report.FIGURE_FILES, results.OPTIONAL)
    target.check(overwrite)
    model = storage.load_model(run, reading)
    dataset = local_rows.read(model, source, selection, reading, Use.TRAIN if split else Use.SCORE)
    labels = classes.encode(dataset.labels, model.classes)
    model, gaps = migration.with_memory(model, run, dataset)
    rows, notes = _unseen(model, dataset, _in_split(dataset, split), other_patients)
    trained, _ = storage.read_config(run / "config.json")
    notes = [*dataset.notes, *notes, *gaps]
    notes += exposure.of_model(model, trained, dataset, rows)
    if met := np.any([seen.in_graph(own, dataset) for own in model.memories], 0)[rows].sum():
        notes.append(
            f"{met} of the {len(rows)} scored rows are in the model's graph, without their labels. "
            "Images that it has never met may score a little differently."
        )
    if new := model.new_sites(dataset)[rows].sum():
        notes.append(f"{new} of {len(rows)} rows: {NEW_SITE}.")
    for note in notes:
        log.info(note)
    scored = dataset.take(rows)
    if warning := model.familiar().differs(scored):
        notes.append(warning)
        log.warning(warning)
    decided, *each = [model.adapted(scored)] * 2 if model.adaptation else _outputs(model, scored)
    if attribute_control.applies(dataset, rows):
        control = attribute_control.cross_validated(scored, labels[rows], len(model.classes))
        decided, *each = (own | {attribute_control.NAME: control} for own in (decided, *each))
    record = {key: trained.get(key) for key in ("recipe", "preset")}
    record |= {
        "command": command,
        "trained_on": storage.training_data(trained),
        "source_run": storage.identity(run),
        **results.provenance(dataset),
    }
    about = report.About(
        record=record,
        method=describe(model),
        rows={"test": rows},
        notes=notes,
        training=folds_words(model),
        source_split=split_name(split) if split else "",
        scored="" if split else "every row that is new to the model",
    )
    with target.write(overwrite) as folder:
        write_json(folder / "evaluation.json", record)
        test = results.HeldOut(rows, np.zeros_like(rows), decided, each)
        written = results.write_results(folder, model, dataset, {"test": test}, about)
    return results.Results(out, *written)


def _outputs(model: Model, scored: Dataset) -> list[dict[str, decision.Decided]]:
    """Of the result and of each stored control: for all the seeds, and then for each."""
    stored = {
        n: c
        for n, c in chains(model.experiment).items()
        if not c.is_baseline or n in model.folds[0].states
    }
    votes = model.votes(stored, None, model.encoded(scored).features)
    labels, seeds = classes.encode(scored.labels, model.classes), model.experiment.seeds
    for name in (name for name, chain in stored.items() if chain.is_baseline):
        given = decision.averaged(votes[name]).probabilities, scored.sites, labels
        told = site_control.at_new_sites(model.new_sites(scored, name=name), *given)
        votes[name] = [decision.Vote(told, None)] * len(votes[name])
    return [
        {name: decision.averaged(own[chosen]) for name, own in votes.items()}
        for chosen in (slice(None), *(slice(n, None, seeds) for n in range(seeds)))
    ]


def _in_split(dataset: Dataset, split: str | None) -> np.ndarray:
    """The other splits stay in the set, as they may tie a patient to what the model has seen."""
    if not split:
        return np.ones(len(dataset), bool)
    if not (given := sorted({*dataset.splits.tolist()} - {""})):
        raise InputError(f"{dataset.name} has no split of its own. Drop --split to score it all.")
    if split_name(split) not in given:
        raise unknown("split", split, given)
    chosen = dataset.splits == split_name(split)
    classes.require_labels(dataset.take(np.flatnonzero(chosen)))
    return chosen


def _unseen(
    model: Model, dataset: Dataset, among: np.ndarray, other_patients: bool
) -> tuple[np.ndarray, list[str]]:
    """The rows that share no image and no patient with what the model was fitted on."""
    free, notes = seen.unseen(model.seen, dataset, other_patients, among)
    if model.adaptation:  # A site that needs `other_patients` must still not be scored on these.
        local = free & seen.linked(model.adaptation.seen, dataset)
        free &= ~local
        if count := local.sum():
            notes.append(
                f"Left out {count} rows: the model was adapted to the labels of these images, or "
                "of others with their patient ids."
            )
    if not free.any():
        raise InputError(" ".join(["Nothing is left to evaluate.", *notes]))
    return np.flatnonzero(free), notes
