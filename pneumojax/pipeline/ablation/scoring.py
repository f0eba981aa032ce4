"""From the cells' probabilities to figures over seeds, and the choice among cells."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pneumojax import metrics
from pneumojax.core import cache
from pneumojax.core.errors import Diverged
from pneumojax.data.splits import link_groups
from pneumojax.metrics.decision import Decided, joined
from pneumojax.metrics.scores import headline, scores
from pneumojax.metrics.seeds import headlines, mean, paired_gain
from pneumojax.pipeline.ablation.grid import Cell
from pneumojax.pipeline.ablation.outcomes import Job, compute
from pneumojax.pipeline.stages.study import Study

Placed = tuple[Cell, Study]


@dataclasses.dataclass(frozen=True)
class Scores:
    """A cell's or a control's rows under each seed, and the bootstrap of their mean, by split."""

    scored: dict[str, list[metrics.Scored]]
    samples: dict[str, dict[str, np.ndarray]]

    def figures(self) -> dict[str, Any]:
        return {
            split: {"n": len(rows[0].labels), **metrics.estimates(self.samples[split], rows[0])}
            for split, rows in self.scored.items()
        }

    def less(self, other: "Scores", split: str) -> dict[str, Any]:
        both = self.samples[split], other.samples[split]
        return paired_gain(both, self.scored[split], other.scored[split])

    def by_seed(self, split: str) -> dict[str, list[float | None]]:
        each = headlines(self.scored[split])
        return {
            name: [None if np.isnan(v) else v for v in own.tolist()] for name, own in each.items()
        }

    def columns(self, seed: int, prefix: str = "") -> dict[str, float]:
        found: dict[str, float] = {}
        for split, rows in self.scored.items():
            values = rows[seed].weighted(scores)
            found |= {f"{prefix}{split}_{name}": value[0] for name, value in values.items()}
        return found


def _resampled(models: Sequence[metrics.Scored]) -> Iterator[dict[str, np.ndarray]]:
    """Many cells share their control, which is resampled once."""
    names = [cache.fingerprint(model.probabilities, model.predicted) for model in models]
    distinct = dict(zip(names, models, strict=True))
    found = dict(zip(distinct, metrics.headline_samples(list(distinct.values())), strict=True))
    return (found[name] for name in names)


def studies(placed: Sequence[Placed]) -> list[Study]:
    return list({id(study): study for _, study in placed}.values())


def jobs_of(placed: Sequence[Placed], seeds: list[int], name: str) -> list[Job]:
    return [Job(study, cell.with_seed(seed), name) for cell, study in placed for seed in seeds]


def score(
    placed: Sequence[Placed], seeds: list[int], names: Sequence[str], description: str = ""
) -> tuple[list[dict[str, Scores] | Diverged], int]:
    """Each cell's result or controls by name, or why it has none; and how many fits were new."""
    jobs = [job for one in placed for name in names for job in jobs_of([one], seeds, name)]
    outcomes, fitted = compute(jobs, description)
    remaining = iter(outcomes)
    by_cell: list[dict[str, Any]] = [
        {n: [next(remaining) for _ in seeds] for n in names} for _ in placed
    ]
    found: list[Any] = [
        next((o for each in cell.values() for o in each if isinstance(o, Diverged)), None)
        or {name: Scores({}, {}) for name in names}
        for cell in by_cell
    ]
    for study in studies(placed):
        members = [
            (found[at][name], by_cell[at][name])
            for at, (_, own) in enumerate(placed)
            for name in names
            if own is study and not isinstance(found[at], Diverged)
        ]
        groups, positive = link_groups(study.dataset), study.classes.index(study.positive)
        for split in study.held_out if members else ():
            rows, _ = study.pooled(split)
            for figures, each in members:
                figures.scored[split] = [
                    metrics.Scored(study.labels[rows], p, groups[rows], positive, predicted)
                    for p, predicted in (outcome[split] for outcome in each)
                ]
            samples = _resampled([s for f, _ in members for s in f.scored[split]])
            for figures, _ in members:
                figures.samples[split] = mean([next(samples) for _ in seeds])
    return found, fitted


def best(cells: Sequence[Scores], rows: Any = slice(None)) -> int:
    """The cell of highest AUC on these validation rows. Accuracy settles a tie."""
    ranks = []
    for cell in cells:
        found = mean([s.take(rows).weighted(headline) for s in cell.scored["validation"]])
        ranks.append((np.nan_to_num(found["auc"][0]), found["accuracy"][0]))
    return ranks.index(max(ranks))


def nested(cells: Sequence[Scores], study: Study) -> dict[str, Any]:
    """The test figures when each fold chooses its own cell.

    The folds' validation rows together are all test rows, so one winner has seen its own test.
    """
    validation, test = (study.pooled(split)[1] for split in ("validation", "test"))
    chosen = [best(cells, validation == fold) for fold in range(len(study.split.folds))]
    by_seed = []
    for seed, rows in enumerate(cells[0].scored["test"]):
        parts = [cells[at].scored["test"][seed].take(test == f) for f, at in enumerate(chosen)]
        p, predicted = joined(Decided(part.probabilities, part.predicted) for part in parts)
        by_seed.append(dataclasses.replace(rows, probabilities=p, called=predicted))
    found = Scores({"test": by_seed}, {"test": mean(metrics.headline_samples(by_seed))})
    return {"cells": chosen, **found.figures()}
