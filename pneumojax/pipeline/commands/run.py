"""read → split → train a backbone → features → transforms → classifier → evaluate → report."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

from pneumojax import report
from pneumojax.backbones import weights
from pneumojax.core.outputs import OutputFolder
from pneumojax.core.progress import log
from pneumojax.data import sources, splits
from pneumojax.metrics import decision
from pneumojax.pipeline import effects, exposure, storage
from pneumojax.pipeline.commands import results
from pneumojax.pipeline.description import describe, training_words
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.explain.graph_sample import graph_sample
from pneumojax.pipeline.model import Model
from pneumojax.pipeline.stages import attribute_control, fitting
from pneumojax.pipeline.stages.chain import own_chain
from pneumojax.pipeline.stages.fitting import FittedFold
from pneumojax.pipeline.stages.study import Study, prepare

FILES = ("config.json", "model", *results.FILES)


def output_folder(out: Path) -> OutputFolder:
    inside = storage.MODEL_FILES + report.FIGURE_FILES
    return OutputFolder(out, FILES, inside, (*results.OPTIONAL, "figures"))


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
    target = output_folder(out)
    target.check(overwrite)
    study = prepare(experiment, source, test)
    experiment = dataclasses.replace(experiment, data=study.selection)
    idle = effects.idle(experiment, study.dataset.inputs.are_images)
    for key in filter(idle.__contains__, typed):
        study.notes.append(f"{key} has no effect, because {idle[key]}.")
        log.warning(study.notes[-1])
    for note in study.exposure(experiment):
        study.notes.append(note)
        log.warning(note)
    model, outcomes = fitting.fit(experiment, study)
    described = {**record, **results.provenance(study.dataset)}
    if model.folds[0].network and experiment.network.weights != "random":
        file = {} if study.parent else weights.origin(experiment.network)
        described["weights"] = file | {"trained_on": exposure.trained_on(experiment.network)}
    log.info("Writing the report")
    with target.write(overwrite) as folder:
        storage.write_config(folder / "config.json", experiment, described)
        storage.save_model(folder / "model", model)
        pooled = {name: _pool(name, study, outcomes, experiment.seeds) for name in study.held_out}
        about = _about(described, model, study, outcomes)
        written = results.write_results(folder, model, study.dataset, pooled, about)
    return results.Results(out, *written)


def _about(
    record: Mapping[str, object], model: Model, study: Study, outcomes: list[FittedFold]
) -> report.About:
    first, reported, extracted = study.split.folds[0], study.held_out[-1], outcomes[0].extracted
    stages = {"Features": extracted.parts}
    if extracted.unsupervised:
        stages = {"Without supervision": extracted.unsupervised, "With it": extracted.parts}
    compared = own_chain(model.experiment).comparisons(len(first.train))
    return report.About(
        record=record,
        method=describe(model) | {"Split": study.split.kind},
        rows=first._asdict(),
        notes=study.notes,
        fold_names=study.split.names if study.split.kind == splits.BY_SITE else (),
        histories=[outcome.extracted.histories for outcome in outcomes],
        features={name: parts[reported].vectors for name, parts in stages.items()},
        graph=graph_sample(model, study, extracted.parts, reported),
        training=training_words(model, len(first.train)),
        division=study.split.kind,
        drawn=[
            side
            for side in ("validation", "test")
            if (study.dataset.splits[getattr(first, side)] != side).any()
        ],
        paper_batches=next((chain.batches for chain in compared.values()), None),
    )


def _pool(split: str, study: Study, outcomes: list[FittedFold], seeds: int) -> results.HeldOut:
    def joined(chosen: slice) -> dict[str, decision.Decided]:
        """The mean of some seeds' models, fold after fold."""
        folds = [outcomes[at : at + seeds][chosen] for at in range(0, len(outcomes), seeds)]
        return {
            name: decision.joined(
                decision.averaged([one.votes[name][split] for one in fold]) for fold in folds
            )
            for name in outcomes[0].votes
        }

    control, folds = {}, study.split.folds
    if attribute_control.applies(study.dataset, folds[0].train):
        given = study.dataset, study.labels, len(study.classes)
        control[attribute_control.NAME] = decision.joined(
            attribute_control.predicted(*given, fold.train, getattr(fold, split)) for fold in folds
        )
    each = [joined(slice(n, n + 1)) | control for n in range(seeds)]
    return results.HeldOut(*study.pooled(split), joined(slice(None)) | control, each)
