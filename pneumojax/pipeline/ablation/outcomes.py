"""The held-out probabilities of many experiments, each cached as soon as it is known."""

import contextlib
import dataclasses
import importlib.metadata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from pneumojax.core import cache, progress
from pneumojax.core.errors import Diverged, InputError
from pneumojax.core.plugins import code_of
from pneumojax.metrics.decision import Decided, joined
from pneumojax.pipeline.batch_controls import SORTED, sorted_by_class
from pneumojax.pipeline.chain import RESULT, Chain, chains
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.network_stages import environment
from pneumojax.pipeline.study import Study, keys
from pneumojax.pipeline.sweep import Outcome, sweep

BySplit = dict[str, np.ndarray]
STAGE = "cells"
SOURCES = (
    *(f"{package}/*.py" for package in ("kernels", "graphs", "training")),
    *("transforms/*.py", "classifiers/*.py", "pipeline/chain.py", "pipeline/sweep.py"),
    *("pipeline/batch_controls.py", "data/dataset.py"),
)


class Job(NamedTuple):
    """An experiment's result, or the control of this name."""

    study: Study
    experiment: Experiment
    name: str = RESULT

    @property
    def chain(self) -> Chain:
        return chains(self.experiment)[RESULT if self.name == SORTED else self.name]


class DivergedJob(InputError):
    def __init__(self, error: Diverged, job: Job):
        super().__init__(str(error))
        self.experiment = job.experiment


@contextlib.contextmanager
def _blaming(job: Job) -> Iterator[None]:
    try:
        yield
    except Diverged as error:
        raise DivergedJob(error, job) from error


def _by_features(jobs: Sequence[Job]) -> list[list[int]]:
    """The numbers of the jobs that share their features."""
    groups: dict[object, list[int]] = {}
    for number, (study, e, name) in enumerate(jobs):
        network = (e.seed, e.enhance, e.network, e.augment, e.train, e.supervision, e.texture)
        groups.setdefault((id(study), network, name == SORTED), []).append(number)
    return list(groups.values())


def share(jobs: Sequence[Job], part: int, parts: int) -> list[Job]:
    """One of several workers' jobs. A network goes to one worker, if there are enough for all."""
    units = _by_features(jobs)
    if len(units) < parts:
        units = [[number] for group in units for number in group]
    own = units[len(units) * part // parts : len(units) * (part + 1) // parts]
    return [jobs[number] for unit in own for number in unit]


def compute(jobs: Sequence[Job], description: str) -> tuple[list[dict[str, Decided]], int]:
    """Each job's output, pooled over its folds, and how many fits were not in the cache."""
    folds: list[list[dict[str, Decided]]] = [[] for _ in jobs]
    fitted = 0
    with progress.bar(description, sum(len(job.study.split.folds) for job in jobs)) as advance:
        for numbers in _by_features(jobs):
            alike = [jobs[number] for number in numbers]
            for fold in range(len(alike[0].study.split.folds)):
                found, new = _fold(alike, fold, advance)
                fitted += new
                for number, outcome in zip(numbers, found, strict=True):
                    study, experiment, name = jobs[number]
                    folds[number].append(study.decide(experiment.decision, name, fold, outcome)[1])
    pooled = [{name: joined(f[name] for f in own) for name in own[0]} for own in folds]
    return pooled, fitted


def _fold(jobs: list[Job], fold: int, advance: Callable[[int], None]) -> tuple[list[BySplit], int]:
    """Jobs that share their features."""
    study, experiment, name = jobs[0]
    with _blaming(jobs[0]):
        parts, labels = study.extract(experiment, fold).parts, study.labels_of(fold)
    key = keys(experiment, fold)[1]

    def run(steps: list[Chain]) -> Iterator[Outcome]:
        if name == SORTED:
            return sorted_by_class(steps, parts, labels, key)
        return sweep(steps, parts, labels["train"], key)

    shared = cache.fingerprint(
        *(getattr(rows, f.name) for rows in parts.values() for f in dataclasses.fields(rows)),
        *(labels.values() if name == SORTED else [labels["train"]]),
        np.asarray(jax.random.key_data(key)),
        environment(*SOURCES),
        importlib.metadata.version("scikit-learn"),
    )
    names = [_entry(shared, job.chain) for job in jobs]
    distinct = {entry: job.chain for entry, job in zip(names, jobs, strict=True)}
    new = [entry for entry in distinct if not (cache.root() / STAGE / entry).exists()]

    def stored(entry: str, known: BySplit | None = None) -> BySplit:
        def build(folder: Path) -> None:
            found = known or next(run([distinct[entry]]))[1]
            np.savez(folder / "probabilities.npz", allow_pickle=False, **found)

        with np.load(cache.stage(STAGE, entry, build) / "probabilities.npz") as arrays:
            return dict(arrays)

    advance(len(jobs) - len(new))
    found = {}
    with contextlib.suppress(Diverged):  # What is left is then fitted one by one, to find which.
        for number, outcome in run([distinct[entry] for entry in new]):
            found[new[number]] = stored(new[number], outcome)
            advance(1)
    for entry, job in zip(names, jobs, strict=True):
        if entry not in found:
            with _blaming(job):
                found[entry] = stored(entry)
    return [found[entry] for entry in names], len(new)


def _entry(shared: str, chain: Chain) -> str:
    parts = (*chain.transforms.values(), chain.classifier)
    return cache.fingerprint(shared, chain, [code_of(type(part)) for part in parts])
