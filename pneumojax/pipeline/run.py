"""read → split → train a backbone → features → transforms → classifier → evaluate → report."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from pneumojax import report, training
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import OutputFolder
from pneumojax.core.progress import log
from pneumojax.data import Dataset, classes, sources, splits
from pneumojax.pipeline import network_stages, results, storage
from pneumojax.pipeline.batch_controls import batch_controls, paper_batches
from pneumojax.pipeline.chain import chains
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.model import FoldModel, Model, identities

FILES = ("config.json", "model", *results.FILES)


class FoldOutcome(NamedTuple):
    model: FoldModel
    history: training.History | None
    probabilities: dict[str, dict[str, np.ndarray]]  # By chain or control, then by split.


def run(
    experiment: Experiment,
    source: sources.Source,
    out: Path,
    *,
    record: Mapping[str, str],
    test: bool = True,
    overwrite: bool = False,
) -> results.Results:
    """Run an experiment and write its folder. `record` gives the recipe, preset and command."""
    target = OutputFolder(out, FILES, storage.MODEL_FILES + report.FIGURE_FILES)
    target.check(overwrite)
    experiment.network.check()
    experiment.split.check()
    dataset = sources.read(source, experiment.network.image_size)
    names = classes.find_classes(dataset)
    positive, settled = classes.find_positive(names, experiment.data.positive)
    split = splits.make_split(dataset, experiment.split)
    held_out = ("validation", "test") if test else ("validation",)
    _check_graph(experiment, split.folds, held_out)
    notes = list(split.notes)
    if not settled and len(names) == 2:
        notes.append(
            f"The names do not say which class is the disease. {positive!r} is taken as "
            "positive; --positive chooses."
        )
    log.info(
        "Classes: %s", ", ".join(f"{name} ({(dataset.labels == name).sum()})" for name in names)
    )
    for note in notes:
        log.info(note)

    labels, key = classes.encode(dataset.labels, names), jax.random.key(experiment.seed)
    outcomes = []
    for number, fold in enumerate(split.folds):
        if len(split.folds) > 1:
            log.info("Fold %d (0 to %d)", number, len(split.folds) - 1)
        outcomes.append(
            _run_fold(experiment, dataset, labels, fold, held_out, jax.random.fold_in(key, number))
        )

    fitted = dataset.take(np.unique(np.concatenate([r for fold in split.folds for r in fold[:2]])))
    width = None if dataset.inputs.are_images else dataset.inputs.pool.shape[1]
    folds = tuple(outcome.model for outcome in outcomes)
    model = Model(
        experiment,
        names,
        positive,
        width,
        folds,
        {k: np.unique(v) for k, v in identities(fitted).items()},
    )
    described = {**record, **results.provenance(dataset)}
    about = report.About(
        record=described,
        method=model.describe() | {"Split": split.kind},
        counts={
            name: np.bincount(labels[rows], minlength=len(names))
            for name, rows in split.folds[0]._asdict().items()
        },
        notes=notes,
        histories=[outcome.history for outcome in outcomes if outcome.history],
        paper_batches=paper_batches(len(split.folds[0].train)),
    )
    log.info("Writing the report")
    with target.write(overwrite) as folder:
        storage.write_config(folder, experiment, described)
        storage.save_model(folder / "model", model)
        pooled = {name: _pool(name, split.folds, outcomes) for name in held_out}
        written = results.write_results(folder, model, dataset, pooled, about)
    return results.Results(out, *written)


def _check_graph(
    experiment: Experiment, folds: list[splits.Fold], held_out: tuple[str, ...]
) -> None:
    if "graph" not in experiment.transforms:
        return
    graph = experiment.graph
    graph.check(min(len(fold.train) for fold in folds))
    fewest, name = min((len(getattr(fold, name)), name) for fold in folds for name in held_out)
    if graph.scope == "cohort" and graph.neighbors >= fewest:
        raise InputError(
            f"Under scope cohort, graph.k must be below the {fewest} {name} rows; "
            f"got {graph.neighbors}."
        )


def _run_fold(
    experiment: Experiment,
    dataset: Dataset,
    labels: np.ndarray,
    fold: splits.Fold,
    held_out: tuple[str, ...],
    key: Array,
) -> FoldOutcome:
    network_key, chain_key = jax.random.split(key)
    network, history = None, None
    if dataset.inputs.are_images:
        network, history = network_stages.train_network(
            experiment, dataset, labels, fold, network_key
        )
    features = network_stages.to_features(dataset, network, experiment.network, cached=True)
    rows = {name: getattr(fold, name) for name in ("train", *held_out)}
    parts = {name: features.take(chosen) for name, chosen in rows.items()}
    log.info("Fitting the classifier and its controls")
    states, probabilities = {}, {}
    for name, chain in chains(experiment).items():
        states[name] = chain.fit(parts["train"], labels[fold.train], chain_key)
        probabilities[name] = {
            split: chain.predict(states[name], parts[split]) for split in held_out
        }
    if "graph" in experiment.transforms:
        labelled = {name: (part, labels[rows[name]]) for name, part in parts.items()}
        probabilities |= batch_controls(
            getattr(experiment, experiment.classifier), labelled, chain_key
        )
    return FoldOutcome(FoldModel(network, states), history, probabilities)


def _pool(split: str, folds: list[splits.Fold], outcomes: list[FoldOutcome]) -> results.HeldOut:
    rows = [getattr(fold, split) for fold in folds]
    return results.HeldOut(
        np.concatenate(rows),
        np.repeat(np.arange(len(folds)), [len(part) for part in rows]),
        {
            name: np.concatenate([outcome.probabilities[name][split] for outcome in outcomes])
            for name in outcomes[0].probabilities
        },
    )
