"""Fitting a stored model to a new site, as a run of its own."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax import report
from pneumojax.adaptation import assessment
from pneumojax.adaptation.adapted import Adapted
from pneumojax.adaptation.candidates import METHODS, UNADAPTED
from pneumojax.adaptation.choice import Site
from pneumojax.adaptation.local_graph import LocalGraph
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.core.settings import setting
from pneumojax.data import classes, sources, splits
from pneumojax.data.config import DataConfig
from pneumojax.metrics.decision import Decided
from pneumojax.pipeline import exposure, familiar, migration, seen, storage
from pneumojax.pipeline.commands import local_rows, results, run
from pneumojax.pipeline.description import describe, folds_words
from pneumojax.pipeline.model import Adaptation, Model
from pneumojax.pipeline.stages import graph_features
from pneumojax.pipeline.stages.chain import own_chain

INHERITED = ("recipe", "preset", "weights")


@dataclasses.dataclass(frozen=True)
class _Point:
    sensitivity: float | None = setting(None, "Find this share of the positive local rows", 0.01, 1)


@dataclasses.dataclass(frozen=True)
class Settings:
    adapt: LocalGraph = LocalGraph()
    decision: _Point = _Point()


def adapt(
    stored: Path,
    source: sources.Source,
    out: Path,
    *,
    graph: LocalGraph,
    rule: Mapping[str, Any],
    selection: DataConfig,
    reading: Mapping[str, Any],
    command: str,
    other_patients: bool = False,
    overwrite: bool = False,
) -> results.Results:
    """
    Args:
        rule: Any `sensitivity`, in place of the stored run's.
    """
    if out.resolve().is_relative_to(stored.resolve()):
        raise InputError(f"The run {stored} is never changed. Choose an --out outside it.")
    (target := run.output_folder(out)).check(overwrite)
    model = storage.load_model(stored, reading)
    earlier = model.adaptation
    sensitivity = rule.get("sensitivity", model.sensitivity)
    dataset = local_rows.read(model, source, selection, reading)
    model, gaps = migration.with_memory(
        dataclasses.replace(model, adaptation=None), stored, dataset
    )
    local = local_rows.divide(model, dataset, other_patients)
    if rule.get("sensitivity") and model.positive not in local.dataset.labels[local.labelled]:
        raise InputError(f"decision.sensitivity needs local rows labelled {model.positive}.")

    model, site, of_test = fit(model, local, graph, sensitivity)
    trained, _ = storage.read_config(stored / "config.json")
    notes = [*local.dataset.notes, *gaps, *_notes(model, site, earlier is not None)]
    notes += exposure.of_model(model, trained, local.dataset, local.rows)
    for note in notes:
        log.info(note)
    held_out = {}
    if len(labelled := local.labelled):
        log.info("Cross-validating on the labelled patients")
        decided = {name: assessment.held_out(site, method) for name, method in METHODS.items()}
        decided[UNADAPTED] = site.base.take(site.labelled)
        held_out["validation"] = results.HeldOut(labelled, 0 * labelled, decided, [decided])
    if of_test:
        held_out["test"] = results.HeldOut(local.test, 0 * local.test, of_test, [of_test])

    record = {key: trained[key] for key in INHERITED if key in trained}
    record |= {"command": command, "trained_on": storage.training_data(trained)}
    record |= {"source_run": storage.identity(stored), **results.provenance(local.dataset)}
    counted = {"labelled": labelled} | ({"test": local.test} if of_test else {})
    about = report.About(
        record=record,
        method=describe(model),
        rows=counted,
        notes=notes,
        training=folds_words(model),
        scored="" if of_test else "labelled rows, cross-validated",
        adaptation=assessment.summary(site, model.adaptation.fitted),  # type: ignore[union-attr]
    )
    with target.write(overwrite) as folder:
        storage.write_config(folder / "config.json", model.experiment, record)
        storage.save_model(folder / "model", model)
        if held_out:
            written = results.write_results(folder, model, local.dataset, held_out, about)
        else:
            written = results.write_unscored(folder, model, local.dataset, about)
    return results.Results(out, *written)


def fit(
    model: Model, local: local_rows.Local, graph: LocalGraph, sensitivity: float | None = None
) -> tuple[Model, Site, dict[str, Decided]]:
    """The adapted model, the local rows as it saw them, and its output on any test rows."""
    dataset, images = local.dataset.take(local.rows), local.dataset.inputs.are_images
    wanted = graph_features.network_for(graph.features, model.experiment, images)
    known = model.graph_encoder and model.graph_encoder.config == wanted
    encoder = None if known else graph_features.load(wanted)
    encoders = dataclasses.replace(model.encoders(), for_site=encoder, cached=True)
    rows = model.local_rows(dataset, None, encoders(dataset))
    fitted, inputs = Adapted.of_images(graph, rows, model.base_offsets())
    site = Site(
        inputs,
        rows.base,
        classes.encode(dataset.labels, model.classes),
        splits.link_groups(local.dataset)[local.rows],
        model.classes.index(model.positive),
        bool(model.familiar().differs(dataset)),
        sensitivity,
    )
    labelled, unlabelled = (
        dataset.take(np.flatnonzero(m)) for m in (site.labels >= 0, site.labels < 0)
    )
    first = np.unique(rows.hashes, return_index=True)[1]
    adaptation = Adaptation(
        fitted.with_labels(site),
        sensitivity,
        encoder,
        seen.with_unlabelled(seen.remembered(labelled), unlabelled),
        {"rows": local.rows[first], "images": rows.hashes[first]},
        familiar.of_site(dataset.take(first)),
    )
    model = dataclasses.replace(model, adaptation=adaptation)
    return model, site, model.adapted(local.dataset.take(local.test)) if len(local.test) else {}


def _notes(model: Model, site: Site, again: bool) -> list[str]:
    rows, notes = site.labelled, []
    patients = site.patients_by_class(rows)
    if again:
        notes.append("The run was adapted before. That adaptation is replaced, and not built on.")
    if own_chain(model.experiment).declares("needs_company"):
        notes.append(
            "The run's own graph makes an image's result depend on its companions, so its "
            "`no_graph` control is what was adapted."
        )
    if not site.can_learn(rows):
        notes.append(
            "The threshold and calibration were not fitted, as that needs two labelled patients "
            "in each of two classes. Label 25 or more, drawn at random."
        )
    elif missing := [name for name, n in zip(model.classes, patients, strict=True) if not n]:
        notes.append(
            f"No local row is labelled {', '.join(missing)}, so that is taken as rare here."
        )
    if (aim := site.sensitivity) and (count := patients[site.positive]) * (1 - aim) < aim:
        notes.append(
            f"{count} patients with {model.positive} are too few to hold a sensitivity of {aim:g}: "
            f"expect about {count / (count + 1):.2f}."
            if count
            else f"No local row is labelled {model.positive}, so the run keeps its operating point."
        )
    return notes
