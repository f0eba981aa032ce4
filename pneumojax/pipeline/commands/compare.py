"""Finished runs side by side: paired on the same images, and each across its sets of images."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pneumojax import metrics
from pneumojax.core import outputs
from pneumojax.core.errors import InputError, unknown
from pneumojax.metrics import seeds, significance
from pneumojax.pipeline.commands import pairing
from pneumojax.pipeline.commands.pairing import SPLITS, Finished
from pneumojax.report import comparison as page

MOST_RUNS = 30


@dataclasses.dataclass(frozen=True)
class Comparison(outputs.Written):
    """What `compare` returns: its folder, the content of comparison.json, and its pairs."""

    summary: dict[str, Any] = dataclasses.field(repr=False)
    pairs: pd.DataFrame = dataclasses.field(repr=False)


def compare(
    folders: Sequence[Path], out: Path, split: str | None = None, overwrite: bool = False
) -> Comparison:
    target = outputs.OutputFolder(out, page.FILES, page.FIGURE_FILES)
    target.check(overwrite)
    paths = [os.path.abspath(folder) for folder in folders]  # noqa: PTH100 (links keep their name)
    if not 2 <= len(set(paths)) == len(paths) <= MOST_RUNS:
        raise InputError(f"Give from 2 to {MOST_RUNS} different run folders.")
    common = os.path.commonpath([Path(path).parent for path in paths])
    runs = [pairing.read(Path(path), os.path.relpath(path, common)) for path in paths]
    if split is None:
        split = "test" if any(run.metrics["test"] for run in runs) else "validation"
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    sets = pairing.by_rows(runs, split)
    scored = {name: rows for own in sets for name, rows in pairing.aligned(own, split).items()}
    several = any(run.by_seed for run in runs)
    pairs = [pair for own in sets for pair in _pairs(own, scored, split, several)]
    for test in [key for key in next(iter(pairs), ()) if key.endswith("_p")]:
        for pair, p in zip(pairs, significance.holm([own[test] for own in pairs]), strict=True):
            pair[f"{test}_holm"] = p
    summary = {
        "split": split,
        **{name: runs[0].metrics[name] for name in ("classes", "positive")},
        "synthetic": any(run.metrics["synthetic"] for run in runs),
        "runs": {run.name: run.record | metrics.summarise(scored[run.name]) for run in runs},
        "sets": [[run.name for run in own] for own in sets],
        "models": _models(sets),
        "pairs": pairs,
    }
    with target.write(overwrite) as folder:
        table = page.write(folder, summary, scored)
    return Comparison(out, summary, table)


def _pairs(
    runs: list[Finished], scored: Mapping[str, metrics.Scored], split: str, several: bool
) -> Iterator[dict[str, Any]]:
    samples = {
        run.name: seeds.widened(scored[run.name].samples, run.by_seed.get(split, {}), draw)
        for draw, run in enumerate(runs)
    }
    for a, b in itertools.combinations(samples, 2):
        tests = {
            "delong_p": significance.delong(scored[a], scored[b]),
            "mcnemar_p": significance.mcnemar(scored[a], scored[b]),
        }
        if several:
            # Those two tests know nothing of seeds, and the bootstrap is loose with few patients.
            for metric, p in zip(("auc", "accuracy"), list(tests.values()), strict=True):
                both = (p, seeds.p_value(samples[a][metric] - samples[b][metric]))
                tests[f"{metric}_seeds_p"] = None if None in both else max(both)  # type: ignore[type-var]
        gap = metrics.difference(samples[a], samples[b])
        yield {"first": a, "second": b, "difference": gap, **tests}


def _models(sets: list[list[Finished]]) -> list[dict[str, Any]]:
    """Each model's name, and for each set the folder in which it was scored on that, if any."""
    found: dict[str, dict[str, Any]] = {}
    for number, runs in enumerate(sets):
        for run in runs:
            key = run.model["hash"]
            if key in found and found[key]["folders"][number]:
                key = run.name
            model = found.setdefault(
                key, {"name": run.model["name"], "folders": [None] * len(sets)}
            )
            model["folders"][number] = run.name
            if run.model["name"] == run.name:
                model["name"] = run.name
    return list(found.values())
