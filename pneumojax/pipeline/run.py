"""read → split → train a backbone → features → transforms → classifier → evaluate → report."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pneumojax import report
from pneumojax.backbones import weights
from pneumojax.core.outputs import OutputFolder
from pneumojax.core.progress import log
from pneumojax.data import familiarity, sources, splits
from pneumojax.metrics import decision
from pneumojax.pipeline import effects, results, seen, storage
from pneumojax.pipeline.batch_controls import batch_controls, paper_batches
from pneumojax.pipeline.chain import DECISION, RESULT, TRAINING_ROWS, chains
from pneumojax.pipeline.description import describe
from pneumojax.pipeline.experiment import GCNS, Experiment
from pneumojax.pipeline.model import FAMILIAR, FoldModel, Model
from pneumojax.pipeline.study import Extracted, Study, keys, prepare
from pneumojax.pipeline.sweep import sweep

FILES = ("config.json", "model", *results.FILES)


class FoldOutcome(NamedTuple):
    model: FoldModel
    extracted: Extracted
    decided: dict[str, dict[str, decision.Decided]]  # By chain or control, then by split.


def run(
    experiment: Experiment,
    source: sources.Source,
    out: Path,
    *,
    record: Mapping[str, str],
    typed: Collection[str] = (),
    test: bool = True,
    overwrite: bool = False,
) -> results.Results:
    """Run an experiment and write its folder.

    Args:
        record: The recipe, preset and command.
        typed: The settings that the user gave. The run says so if one has no effect.
    """
    inside = storage.MODEL_FILES + report.FIGURE_FILES
    target = OutputFolder(out, FILES, inside, results.LATER_FILES)
    target.check(overwrite)
    study = prepare(experiment, source, test)
    experiment = dataclasses.replace(experiment, data=study.selection)
    idle = effects.idle(experiment, study.dataset.inputs.are_images)
    for key in filter(idle.__contains__, typed):
        study.notes.append(f"{key} has no effect, because {idle[key]}.")
        log.warning(study.notes[-1])
    study.check(chains(experiment)[RESULT])
    outcomes = []
    for number in range(count := len(study.split.folds)):
        if count > 1:
            log.info("Fold %d (0 to %d)", number, count - 1)
        outcomes.append(_run_fold(experiment, study, number))

    model = _model(experiment, study, outcomes)
    described = {**record, **results.provenance(study.dataset)}
    if model.folds[0].network and not study.donor and (found := weights.origin(experiment.network)):
        described["weights"] = found
    log.info("Writing the report")
    with target.write(overwrite) as folder:
        storage.write_config(folder / "config.json", experiment, described)
        storage.save_model(folder / "model", model)
        pooled = {name: _pool(name, study, outcomes) for name in study.held_out}
        about = _about(described, model, study, outcomes)
        written = results.write_results(folder, model, study.dataset, pooled, about)
    return results.Results(out, *written)


def _run_fold(experiment: Experiment, study: Study, number: int) -> FoldOutcome:
    extracted = study.extract(experiment, number)
    parts, labels, key = extracted.parts, study.labels_of(number), keys(experiment, number)[1]
    log.info("Fitting the classifier and its controls")
    steps = chains(experiment, study.has_sites)
    states: dict[str, Any] = {}
    probabilities = {}
    for name, chain in steps.items():
        states[name] = chain.fit(parts["train"], labels["train"], key)
        probabilities[name] = {
            split: chain.predict(states[name], parts[split]) for split in study.held_out
        }
    if experiment.has_graph:
        rows = study.split.folds[number].train
        images = seen.image_hashes(study.dataset.take(rows))
        states[RESULT][TRAINING_ROWS] = {"rows": rows, "images": images}
    if extracted.unsupervised:
        ((_, before),) = sweep([steps[RESULT]], extracted.unsupervised, labels["train"], key)
        probabilities["no_supervision"] = before
    if "graph" in experiment.transforms and experiment.classifier not in GCNS:
        probabilities |= batch_controls(steps[RESULT], parts, labels, key)
    decided = {}
    for name, outputs in probabilities.items():
        rule, decided[name] = study.decide(experiment.decision, name, number, outputs)
        if rule and name in states:
            states[name][DECISION] = rule
    if (small := study.dataset.thumbnails) is not None:
        states[FAMILIAR] = familiarity.fit(*map(small.take, study.split.folds[number][:2]))
    return FoldOutcome(FoldModel(extracted.network, states), extracted, decided)


def _model(experiment: Experiment, study: Study, outcomes: list[FoldOutcome]) -> Model:
    dataset = study.dataset
    fitted = np.unique(np.concatenate([rows for fold in study.split.folds for rows in fold[:2]]))
    return Model(
        experiment,
        study.classes,
        study.positive,
        None if dataset.inputs.are_images else dataset.inputs.pool.shape[1],
        tuple(outcome.model for outcome in outcomes),
        seen.remembered(dataset.take(fitted), [study.donor.seen] if study.donor else []),
    )


def _about(
    record: Mapping[str, object], model: Model, study: Study, outcomes: list[FoldOutcome]
) -> report.About:
    first, lead, extracted = study.split.folds[0], study.held_out[-1], outcomes[0].extracted
    stages = {"Features": extracted.parts}
    if extracted.unsupervised:
        stages = {"Without supervision": extracted.unsupervised, "With it": extracted.parts}
    return report.About(
        record=record,
        method=describe(model) | {"Split": study.split.kind},
        counts={
            name: np.bincount(study.labels[rows], minlength=len(study.classes))
            for name, rows in first._asdict().items()
        },
        notes=study.notes,
        fold_names=study.split.names if study.split.kind == splits.BY_SITE else (),
        histories=[outcome.extracted.histories for outcome in outcomes],
        features={name: parts[lead].vectors for name, parts in stages.items()},
        paper_batches=paper_batches(len(first.train)),
    )


def _pool(split: str, study: Study, outcomes: list[FoldOutcome]) -> results.HeldOut:
    return results.HeldOut(
        *study.pooled(split),
        {
            name: decision.joined(outcome.decided[name][split] for outcome in outcomes)
            for name in outcomes[0].decided
        },
    )
