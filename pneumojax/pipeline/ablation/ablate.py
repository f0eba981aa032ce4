"""Running a grid, choosing its winner on validation rows, and writing what it found."""

import dataclasses
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pneumojax import metrics
from pneumojax.backbones import weights
from pneumojax.core import cache, outputs, settings
from pneumojax.core.errors import Diverged, InputError, listing
from pneumojax.core.progress import log
from pneumojax.core.steps import NO_GRAPH, SORTED
from pneumojax.data import sources
from pneumojax.pipeline import effects, storage
from pneumojax.pipeline.ablation.grid import Cell, Grid
from pneumojax.pipeline.ablation.outcomes import compute, share
from pneumojax.pipeline.ablation.scoring import (
    Placed,
    Scores,
    best,
    jobs_of,
    nested,
    score,
    studies,
)
from pneumojax.pipeline.commands import results
from pneumojax.pipeline.stages.chain import RESULT, chains, own_chain
from pneumojax.pipeline.stages.study import Study, prepare
from pneumojax.report import ablation as page

FILES = ("ablation.json", "results.csv", "best_config.json", *page.FILES)


@dataclasses.dataclass(frozen=True)
class Ablation(outputs.Written):
    """What `ablate` returns: its folder, and the content of ablation.json and results.csv.

    Attributes:
        scores: The predictions and resamples of each cell and its controls, to pair any two.
    """

    summary: dict[str, Any] = dataclasses.field(repr=False)
    results: pd.DataFrame = dataclasses.field(repr=False)
    scores: list[dict[str, Scores]] = dataclasses.field(repr=False)

    @property
    def best_config(self) -> Path | None:
        """There is none if the cells were scored on different rows."""
        return None if self.summary["winner"] is None else self.path / "best_config.json"


def ablate(
    grid: Grid,
    source: sources.Source,
    out: Path,
    *,
    record: Mapping[str, str],
    typed: Collection[str] = (),
    test: bool = True,
    sorted_control: bool = False,
    overwrite: bool = False,
) -> Ablation:
    target = outputs.OutputFolder(out, FILES, page.FIGURE_FILES, ("best_config.json",))
    target.check(overwrite=True)
    placed, skipped = _place(grid, source, test, sorted_control)
    contents = _contents(placed, grid.seeds, sorted_control)
    overwrite = overwrite or _extends(out / FILES[0], contents)
    target.check(overwrite)

    found = _score_or_skip(placed, skipped, grid.seeds, _chains(placed, sorted_control))
    own, leaking = ([cell[name] for cell in found if name in cell] for name in (RESULT, SORTED))
    # A cell that is scored on other rows or labels may only have the easiest.
    one_split = len({_scored_on(study) for study in studies(placed)}) == 1
    winner = best(own) if one_split else None
    cells = [
        _figures(cell, scores, None if winner is None else own[winner])
        for (cell, _), scores in zip(placed, found, strict=True)
    ]
    chosen, study = placed[winner or 0]
    several = len(study.split.folds) > 1
    record = {**record, **results.provenance(study.dataset)}
    summary = {
        **record,
        "classes": list(study.classes),
        "positive": study.positive,
        "seeds": grid.seeds,
        "winner": winner,
        "test_is_unseen": one_split and not several,
        "nested": nested(own, study) if test and one_split and several else None,
        "controls": {} if winner is None else _controls(placed[winner], found[winner], grid.seeds),
        "cells": cells,
        "skipped": skipped,
        "notes": _notes(placed, one_split, typed),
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
        if winner is not None:
            storage.write_config(folder / "best_config.json", chosen.experiment, record)
        page.write(folder, summary)
    return Ablation(out, summary, table, found)


def fit_part(
    grid: Grid, source: sources.Source, part: int, parts: int, *, test: bool, sorted_control: bool
) -> None:
    """Fit a share of the grid into the cache, where `ablate` then finds it."""
    placed, _ = _place(grid, source, test, sorted_control)
    own = share(jobs_of(placed, grid.seeds, RESULT), part, parts)
    names = _chains(placed, sorted_control)
    compute([dataclasses.replace(job, name=name) for name in names for job in own], "Cells")
    log.info("Part %d is done. Once all %d are, run this without --part to merge.", part, parts)


def _chains(placed: Sequence[Placed], sorted_control: bool) -> list[str]:
    """What is fitted for every cell."""
    graphs = any(own_chain(cell.experiment).graphs for cell, _ in placed)
    return [RESULT, *[NO_GRAPH] * graphs, *[SORTED] * sorted_control]


def _figures(cell: Cell, scores: Mapping[str, Scores], winner: Scores | None) -> dict[str, Any]:
    own, others = scores[RESULT], {"less_no_graph": scores.get(NO_GRAPH), "less_winner": winner}
    found = {"values": cell.values, **_batch(cell)}
    for split, figures in own.figures().items():
        paired = {
            name: own.less(other, split) | {"for_these_seeds": fixed["intervals"]}
            for name, other in others.items()
            if other
            for fixed in [metrics.difference(own.samples[split], other.samples[split])]
        }
        found[split] = figures | {"seeds": own.by_seed(split)} | paired
    if SORTED in scores:
        found[SORTED] = {"leaks_labels": True, **scores[SORTED].figures()}
    return found


def _scored_on(study: Study) -> str:
    """A hash of the held-out rows, fold by fold, and of the question that is asked of them."""
    data, held_out = study.dataset, [rows for fold in study.split.folds for rows in fold[1:]]
    return cache.fingerprint(*(c[rows] for rows in held_out for c in (data.ids, data.labels)))


def _column(value: object) -> object:
    return settings.as_text(value) if value is None or isinstance(value, tuple | bool) else value


def _batch(cell: Cell) -> dict[str, Any]:
    found = own_chain(cell.experiment).batches
    return {"batch": {"size": found[0], "k": found[1]}} if found else {}


def _place(
    grid: Grid, source: sources.Source, test: bool, sorted_control: bool
) -> tuple[list[Placed], list[Any]]:
    """Each possible cell with its data, and the others with their reasons."""
    grid.check_effects(images=True)  # Before the data is read, as far as that goes.
    prepared: dict[object, Study] = {}
    placed, skipped = [], []
    for cell in grid.cells:
        experiment, network = cell.experiment, cell.experiment.network
        try:
            network.check()
        except InputError as error:
            skipped.append({"values": cell.values, "reason": str(error)})
            continue
        parent = weights.is_a_run(network) and (network.weights, network.backbone)
        key = (experiment.data, experiment.split, network.image_size, parent)
        if key not in prepared:
            prepared[key] = prepare(experiment, source, test)
            grid.check_effects(prepared[key].dataset.inputs.are_images)
        try:
            prepared[key].check(experiment)
            placed.append((cell, prepared[key]))
        except InputError as error:
            skipped.append({"values": cell.values, "reason": str(error)})
    lines = [f"{page.describe(cell['values'])}: {cell['reason']}" for cell in skipped]  # type: ignore[arg-type]
    if not placed:
        raise InputError(f"No cell is possible:{listing(lines, 5)}")
    if sorted_control and not all(_batch(cell) for cell, _ in placed):
        raise InputError("--sorted-control needs graph.scope=batch in every cell.")
    if skipped:
        log.info("Skipping %d impossible cells:%s", len(skipped), listing(lines, 10))
    return placed, skipped


def _score_or_skip(
    placed: list[Placed], skipped: list[Any], seeds: list[int], names: Sequence[str]
) -> list[dict[str, Scores]]:
    """Cells whose training diverges move from `placed` to `skipped`."""
    found, fitted = score(placed, seeds, names, "Cells")
    for (cell, _), outcome in zip(placed, found, strict=True):
        if isinstance(outcome, Diverged):
            skipped.append({"values": cell.values, "reason": str(outcome)})
            log.info("Skipping %s: %s", page.describe(cell.values), outcome)
    placed[:] = [
        one for one, outcome in zip(placed, found, strict=True) if isinstance(outcome, dict)
    ]
    if not placed:
        raise Diverged(skipped[-1]["reason"])
    log.info("Fitted %d classifiers; any others came from the cache.", fitted)
    return [outcome for outcome in found if isinstance(outcome, dict)]


def _contents(placed: Sequence[Placed], seeds: list[int], sorted_control: bool) -> list[str]:
    """A short hash for each figure's origin, to tell whether a later grid holds this one."""
    data = {id(study): study.dataset.content_hash() for study in studies(placed)}
    found = []
    for cell, study in placed:
        used = effects.in_effect(cell.experiment, study.dataset.inputs.are_images)
        origin = cache.fingerprint(data[id(study)], used | {"seed": None, "seeds": None})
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


def _controls(winner: Placed, known: Mapping[str, Scores], seeds: list[int]) -> dict[str, Any]:
    cell, study = winner
    names = [name for name in chains(cell.experiment, study.has_sites) if name != RESULT]
    (others,), _ = score([winner], seeds, [name for name in names if name not in known])
    if isinstance(others, Diverged):
        raise others
    found = {}
    for name in names:
        control = known.get(name) or others[name]
        found[name] = control.figures()
        for split, figures in found[name].items():
            figures["result_minus_control"] = known[RESULT].less(control, split)
    return found


def _notes(placed: Sequence[Placed], one_split: bool, typed: Collection[str]) -> list[str]:
    notes = [note for study in studies(placed) for note in study.notes]
    starts = {(id(study), cell.experiment.network): (cell, study) for cell, study in placed}
    notes += [note for cell, study in starts.values() for note in study.exposure(cell.experiment)]
    idle = [effects.idle(cell.experiment, s.dataset.inputs.are_images) for cell, s in placed]
    for key in [*placed[0][0].values, *typed]:
        reasons = [own[key] for own in idle if key in own]
        if len(reasons) > (0 if key not in typed else len(placed) - 1):
            notes.append(f"{key} has no effect in {len(reasons)} of the cells: {reasons[0]}.")
            log.info(notes[-1])
    if not one_split:
        notes.append(page.NO_WINNER)
    return list(dict.fromkeys(notes))
