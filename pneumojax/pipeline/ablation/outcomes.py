"""The held-out probabilities of many experiments, each cached as soon as it is known."""

import contextlib
import dataclasses
import functools
import importlib.metadata
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from pneumojax.core import cache, code, progress, registry
from pneumojax.core.errors import Diverged
from pneumojax.core.steps import NO_GRAPH, SORTED
from pneumojax.metrics.decision import Decided, joined
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.stages.chain import RESULT, Chain, chains, own_chain
from pneumojax.pipeline.stages.network_stages import environment
from pneumojax.pipeline.stages.study import Study, keys
from pneumojax.pipeline.stages.sweep import sweep

BySplit = dict[str, np.ndarray]
STAGE = "cells"


@dataclasses.dataclass(frozen=True)
class Job:
    """An experiment's result, or the control of this name. With no graph, it is its own control."""

    study: Study
    experiment: Experiment
    name: str = RESULT

    @functools.cached_property
    def chain(self) -> Chain:
        named = chains(self.experiment)
        leaking = dataclasses.replace(named[RESULT], sorts_batches=True)
        return {NO_GRAPH: named[RESULT], **named, SORTED: leaking}[self.name]


def _by_features(jobs: Sequence[Job]) -> list[list[int]]:
    """The numbers of the jobs that share their features."""
    groups: dict[object, list[int]] = {}
    for number, job in enumerate(jobs):
        e = job.experiment
        network = (
            e.seed,
            e.enhance,
            e.network,
            e.augment,
            e.train,
            e.loss,
            e.supervision,
            e.texture,
            own_chain(e).learns,
            own_chain(e).declares("graph_features"),
        )
        groups.setdefault((id(job.study), network), []).append(number)
    return list(groups.values())


def share(jobs: Sequence[Job], part: int, parts: int) -> list[Job]:
    """One of several workers' jobs. A network goes to one worker, if there are enough for all."""
    units = _by_features(jobs)
    if len(units) < parts:
        units = [[number] for group in units for number in group]
    taken = units[len(units) * part // parts : len(units) * (part + 1) // parts]
    return [jobs[number] for unit in taken for number in unit]


def compute(
    jobs: Sequence[Job], description: str
) -> tuple[list[dict[str, Decided] | Diverged], int]:
    """Each job's output over its folds, or why it has none; and how many fits were not cached."""
    folds: list[list[dict[str, Decided]]] = [[] for _ in jobs]
    failures: dict[int, Diverged] = {}
    fitted = 0
    with progress.bar(description, sum(len(job.study.split.folds) for job in jobs)) as advance:
        for numbers in _by_features(jobs):
            study = jobs[numbers[0]].study
            for fold in range(len(study.split.folds)):
                if not (alive := [number for number in numbers if number not in failures]):
                    break
                found, new = _fold([jobs[number] for number in alive], fold, advance)
                fitted += new
                for number, outcome in zip(alive, found, strict=True):
                    rule, chain = jobs[number].experiment.decision, jobs[number].chain
                    if isinstance(outcome, Diverged):
                        failures[number] = outcome
                    else:
                        folds[number].append(study.decide(rule, chain, fold, outcome)[1])
    return [
        failures.get(number) or {split: joined(f[split] for f in each) for split in each[0]}
        for number, each in enumerate(folds)
    ], fitted


def _fold(
    jobs: list[Job], fold: int, advance: Callable[[int], None]
) -> tuple[Sequence[BySplit | Diverged], int]:
    """Jobs that share their features."""
    study, experiment = jobs[0].study, jobs[0].experiment
    try:
        parts, labels = study.extract(experiment, fold).parts, study.labels_of(fold)
    except Diverged as error:
        return [error] * len(jobs), 0
    key = keys(experiment, fold)[1]
    shared = cache.fingerprint(
        *(getattr(rows, f.name) for rows in parts.values() for f in dataclasses.fields(rows)),
        labels["train"],
        np.asarray(jax.random.key_data(key)),
        environment(),
        importlib.metadata.version("scikit-learn"),
    )
    code_of = functools.cache(lambda choice: code.of_class(type(registry.get(*choice))))

    def entry_of(job: Job) -> str:
        held_out = labels.values() if job.chain.sorts_batches else ()
        return cache.fingerprint(
            shared, job.chain, [*map(code_of, job.experiment.choices())], *held_out
        )

    names = [entry_of(job) for job in jobs]
    distinct = {entry: job.chain for entry, job in zip(names, jobs, strict=True)}
    new = [entry for entry in distinct if not cache.location(STAGE, entry, __name__).exists()]

    def cached(entry: str, known: BySplit | None = None) -> BySplit | Diverged:
        def build(folder: Path) -> None:
            found = known or next(sweep([distinct[entry]], parts, labels, key)).outputs
            np.savez(folder / "probabilities.npz", allow_pickle=False, **found)

        try:
            with np.load(cache.stage(STAGE, entry, build) / "probabilities.npz") as arrays:
                return dict(arrays)
        except Diverged as error:
            return error

    advance(len(jobs) - len(new))
    found = {}
    with contextlib.suppress(Diverged):  # What is left is then fitted one by one, to find which.
        for number, _, outputs in sweep([distinct[entry] for entry in new], parts, labels, key):
            found[new[number]] = cached(new[number], outputs)
            advance(1)
    found |= {entry: cached(entry) for entry in distinct if entry not in found}
    return [found[entry] for entry in names], len(new)
