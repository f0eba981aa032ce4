"""From a study to a model: each fold's network, chains and decision rules."""

from typing import Any, NamedTuple

import numpy as np

from pneumojax.backbones.named_arrays import are_equal
from pneumojax.core.progress import log
from pneumojax.data.similarity import familiarity
from pneumojax.metrics import localisation
from pneumojax.metrics.decision import Vote
from pneumojax.pipeline import seen
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.familiar import FAMILIAR
from pneumojax.pipeline.model import BOXES, FoldModel, Model
from pneumojax.pipeline.stages.chain import DECISION, RESULT, TRAINING_ROWS, chains, own_chain
from pneumojax.pipeline.stages.study import Extracted, Study, keys
from pneumojax.pipeline.stages.sweep import sweep


class FittedFold(NamedTuple):
    model: FoldModel
    extracted: Extracted
    votes: dict[str, dict[str, Vote]]  # By chain or control, then by split.


def fit(
    experiment: Experiment, study: Study, controls: bool = True
) -> tuple[Model, list[FittedFold]]:
    """The model, and what was found for each of its `folds`."""
    study.check(experiment)
    folds, dataset = list[FittedFold](), study.dataset
    for number in range(count := len(study.split.folds)):
        if count > 1:
            log.info("Fold %d (0 to %d)", number, count - 1)
        for single in experiment.each_seed():
            if experiment.seeds > 1:
                log.info("Seed %d", single.seed)
            folds.append(_fit_fold(single, study, number, controls))
            first, last = folds[0].model.network, folds[-1].model.network
            if first and last and last.frozen and are_equal(first.encoder, last.encoder):
                last.encoder = first.encoder  # It is then held, stored and run once.
    fitted = np.unique(np.concatenate([rows for fold in study.split.folds for rows in fold[:2]]))
    memory = seen.remembered(dataset.take(fitted), [study.parent.seen] if study.parent else [])
    model = Model(
        experiment,
        study.classes,
        study.positive,
        None if dataset.inputs.are_images else dataset.inputs.pool.shape[1],
        tuple(fold.model for fold in folds),
        seen.with_unlabelled(memory, dataset.take(np.concatenate(study.split.unlabelled))),
        study.graph_encoder(experiment),
    )
    return model, folds


def _fit_fold(experiment: Experiment, study: Study, number: int, controls: bool) -> FittedFold:
    extracted, fold = study.extract(experiment, number), study.split.folds[number]
    labels, key, own = study.labels_of(number), keys(experiment, number)[1], own_chain(experiment)
    log.info("Fitting the classifier%s", " and its controls" * controls)
    stored = chains(experiment, study.has_sites) if controls else {RESULT: own}
    rounds = [(stored | (own.comparisons(len(fold.train)) if controls else {}), extracted.parts)]
    if extracted.unsupervised and controls:
        rounds.append(({"no_supervision": own}, extracted.unsupervised))
    states: dict[str, Any] = {}
    votes = {}
    for named, parts in rounds:
        found = sorted(sweep(list(named.values()), parts, labels, key), key=lambda one: one.number)
        for (name, chain), (_, state, outputs) in zip(named.items(), found, strict=True):
            rule, decided = study.decide(experiment.decision, chain, number, outputs)
            votes[name] = {split: Vote(p, rule.get("offsets")) for split, (p, _) in decided.items()}
            if name in stored:
                states[name] = state | ({DECISION: rule} if rule else {})
    if own.graphs:
        rows = study.training_rows(number)
        images = seen.image_hashes(study.dataset.take(rows))
        states[RESULT][TRAINING_ROWS] = {"rows": rows, "images": images}
    if (small := study.dataset.thumbnails) is not None:
        states[FAMILIAR] = familiarity.fit(small.take(fold.train), small.take(fold.validation))
    if drawn := [own for own in study.dataset.boxes[fold.train] if len(own)]:
        mean = sum(map(localisation.covered, drawn), np.float32(0)) / len(drawn)
        states[BOXES] = {"mean": mean}
    return FittedFold(FoldModel(extracted.network, states), extracted, votes)
