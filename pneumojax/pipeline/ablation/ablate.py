"""Running a grid, choosing its winner on validation rows, and writing what it found."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax import metrics
from pneumojax.core import cache, outputs, settings
from pneumojax.core.errors import InputError, listing
from pneumojax.core.progress import log
from pneumojax.data import sources
from pneumojax.data.splits import link_groups
from pneumojax.metrics.scores import scores
from pneumojax.pipeline import effects, results, storage
from pneumojax.pipeline.ablation.grid import Cell, Grid
from pneumojax.pipeline.ablation.outcomes import Job, compute
from pneumojax.pipeline.batch_controls import SORTED
from pneumojax.pipeline.chain import RESULT
from pneumojax.pipeline.study import Study, prepare
from pneumojax.report import ablation as page

FILES = ("ablation.json", "results.csv", "best_config.json", *page.FILES)
Placed = tuple[Cell, Study]


@dataclasses.dataclass(frozen=True)
class Ablation:
    """What `ablate` returns: its folder, and the content of ablation.json and results.csv."""

    path: Path
    summary: dict[str, Any] = dataclasses.field(repr=False)
    results: pd.DataFrame = dataclasses.field(repr=False)

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def best_config(self) -> Path:
        return self.path / "best_config.json"


@dataclasses.dataclass(frozen=True)
class _Scores:
    """A cell's or a control's rows under each seed, and the bootstrap of their mean, by split."""

    scored: dict[str, list[metrics.Scored]]
    samples: dict[str, dict[str, np.ndarray]]

    def figures(self) -> dict[str, Any]:
        return {
            split: {"n": len(rows[0].labels), **metrics.estimates(self.samples[split], rows[0])}
            for split, rows in self.scored.items()
        }

    def columns(self, seed: int, prefix: str = "") -> dict[str, float]:
        found: dict[str, float] = {}
        for split, rows in self.scored.items():
            labels, probabilities = rows[seed].labels, rows[seed].probabilities
            values = scores(labels, probabilities, rows[seed].positive, np.ones((1, len(labels))))
            found |= {f"{prefix}{split}_{name}": value[0] for name, value in values.items()}
        return found


def ablate(
    grid: Grid,
    source: sources.Source,
    out: Path,
    *,
    record: Mapping[str, str],
    test: bool = True,
    sorted_control: bool = False,
    overwrite: bool = False,
) -> Ablation:
    target = outputs.OutputFolder(out, FILES, page.FIGURE_FILES)
    target.check(overwrite=True)
    placed, skipped = _place(grid, source, test)
    if sorted_control and not all(_has_batches(cell) for cell, _ in placed):
        raise InputError("--sorted-control needs graph.scope=batch in every cell.")
    contents = _contents(placed, grid.seeds, sorted_control)
    overwrite = overwrite or _extends(out / FILES[0], contents)
    target.check(overwrite)

    own, fitted = _score(placed, grid.seeds, RESULT, "Cells")
    log.info("Fitted %d classifiers; any others came from the cache.", fitted)
    leaking = _score(placed, grid.seeds, SORTED, "Sorted control")[0] if sorted_control else []
    cells = [
        {"values": cell.values, **_batch(cell), **s.figures()}
        for (cell, _), s in zip(placed, own, strict=True)
    ]
    for cell, control in zip(cells, leaking, strict=False):
        cell[SORTED] = {"leaks_labels": True, **control.figures()}
    # AUC chooses, and accuracy settles a tie.
    ranks = [(c["validation"]["auc"] or 0, c["validation"]["accuracy"]) for c in cells]
    winner = ranks.index(max(ranks))
    best, study = placed[winner]
    record = {**record, **results.provenance(study.dataset)}
    summary = {
        **record,
        "classes": list(study.classes),
        "positive": study.positive,
        "seeds": grid.seeds,
        "winner": winner,
        "controls": _controls(placed[winner], own[winner], grid.seeds),
        "cells": cells,
        "skipped": skipped,
        "notes": _notes(placed),
        "contents": contents,
    }
    table = pd.DataFrame(
        {key: _column(value) for key, value in cell.values.items()}
        | {"seed": seed, **own[at].columns(number)}
        | (leaking[at].columns(number, f"{SORTED}_") if leaking else {})
        for at, (cell, _) in enumerate(placed)
        for number, seed in enumerate(grid.seeds)
    )
    with target.write(overwrite) as folder:
        outputs.write_json(folder / "ablation.json", summary)
        outputs.write_csv(folder / "results.csv", table)
        storage.write_config(folder / "best_config.json", best.experiment, record)
        page.write(folder, summary)
    return Ablation(out, summary, table)


def _column(value: object) -> object:
    return settings.as_text(value) if value is None or isinstance(value, tuple | bool) else value


def _has_batches(cell: Cell) -> bool:
    return "graph" in cell.experiment.transforms and cell.experiment.graph.scope == "batch"


def _batch(cell: Cell) -> dict[str, Any]:
    graph = cell.experiment.graph
    return {"batch": {"size": graph.batch_size, "k": graph.neighbors}} if _has_batches(cell) else {}


def _place(grid: Grid, source: sources.Source, test: bool) -> tuple[list[Placed], list[Any]]:
    """Each possible cell with its data, and the others with their reasons."""
    grid.check_effects(images=True)  # Before the data is read, as far as that goes.
    studies: dict[object, Study] = {}
    placed, skipped = [], []
    for cell in grid.cells:
        experiment, network = cell.experiment, cell.experiment.network
        donor = Path(network.weights).expanduser().is_dir() and (network.weights, network.backbone)
        key = (experiment.data, experiment.split, network.image_size, donor)
        if key not in studies:
            studies[key] = prepare(experiment, source, test)
            grid.check_effects(studies[key].dataset.inputs.are_images)
        try:
            studies[key].check(Job(studies[key], experiment).chain)
            placed.append((cell, studies[key]))
        except InputError as error:
            skipped.append({"values": cell.values, "reason": str(error)})
    lines = [f"{page.describe(cell['values'])}: {cell['reason']}" for cell in skipped]  # type: ignore[arg-type]
    if not placed:
        raise InputError(f"No cell is possible:{listing(lines, 5)}")
    if skipped:
        log.info("Skipping %d impossible cells:%s", len(skipped), listing(lines, 10))
    return placed, skipped


def _contents(placed: Sequence[Placed], seeds: list[int], sorted_control: bool) -> list[str]:
    """A short hash for each figure's origin, to tell whether a later grid holds this one."""
    data = {id(study): study.dataset.content_hash() for study in _studies(placed)}
    found = []
    for cell, study in placed:
        used = effects.in_effect(cell.experiment, study.dataset.inputs.are_images)
        origin = cache.fingerprint(data[id(study)], used | {"seed": None})
        found += [
            cache.fingerprint(origin, seed, split, name)[:12]
            for seed in seeds
            for split in study.held_out
            for name in (RESULT, SORTED)[: 1 + sorted_control]
        ]
    return found


def _extends(earlier: Path, contents: list[str]) -> bool:
    try:
        return set(json.loads(earlier.read_bytes())["contents"]) <= set(contents)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _studies(placed: Sequence[Placed]) -> list[Study]:
    return list({id(study): study for _, study in placed}.values())


def _score(
    placed: Sequence[Placed], seeds: list[int], name: str, description: str = ""
) -> tuple[list[_Scores], int]:
    jobs = [Job(study, cell.with_seed(seed), name) for cell, study in placed for seed in seeds]
    outcomes, fitted = compute(jobs, description)
    found = [_Scores({}, {}) for _ in placed]
    for study in _studies(placed):
        members = [at for at, (_, own) in enumerate(placed) if own is study]
        groups, positive = link_groups(study.dataset), study.classes.index(study.positive)
        for split in study.held_out:
            rows, _ = study.pooled(split)
            for at in members:
                found[at].scored[split] = [
                    metrics.Scored(study.labels[rows], outcome[split], groups[rows], positive)
                    for outcome in outcomes[at * len(seeds) : (at + 1) * len(seeds)]
                ]
            samples = iter(
                metrics.headline_samples([s for at in members for s in found[at].scored[split]])
            )
            for at in members:
                each = [next(samples) for _ in seeds]
                found[at].samples[split] = {m: np.mean([s[m] for s in each], 0) for m in each[0]}
    return found, fitted


def _controls(winner: Placed, own: _Scores, seeds: list[int]) -> dict[str, Any]:
    cell, study = winner
    names = ["no_graph", "random_graph"] * cell.experiment.has_graph + [
        "site_only"
    ] * study.has_sites
    found = {}
    for name in names:
        (control,), _ = _score([winner], seeds, name)
        found[name] = control.figures()
        for split, figures in found[name].items():
            gain = metrics.difference(own.samples[split], control.samples[split])
            figures["result_minus_control"] = gain
    return found


def _notes(placed: Sequence[Placed]) -> list[str]:
    notes = [note for study in _studies(placed) for note in study.notes]
    if len({(cell.experiment.data, cell.experiment.split) for cell, _ in placed}) > 1:
        notes.append(
            "The cells differ in their data or split, so they are scored on different rows, and "
            "the winner may only have the easiest."
        )
    return list(dict.fromkeys(notes))
