"""Finished runs side by side on the same images."""

import dataclasses
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax import metrics
from pneumojax.core import outputs
from pneumojax.core.errors import InputError, unknown
from pneumojax.data.classes import encode
from pneumojax.data.linking import components, sharing
from pneumojax.metrics import seeds, significance
from pneumojax.pipeline import migration, storage
from pneumojax.report import comparison as page

MOST_RUNS = 30
SPLITS = ("test", "validation")


@dataclasses.dataclass(frozen=True)
class Comparison(outputs.Written):
    """What `compare` returns: its folder, the content of comparison.json, and its pairs."""

    summary: dict[str, Any] = dataclasses.field(repr=False)
    pairs: pd.DataFrame = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class _Run:
    name: str
    record: dict[str, Any]
    metrics: dict[str, Any]
    table: pd.DataFrame  # predictions.csv, with what rows.csv adds.
    by_seed: dict[str, dict[str, np.ndarray]]  # For each split, each single model's figures.


def compare(
    folders: Sequence[Path], out: Path, split: str | None = None, overwrite: bool = False
) -> Comparison:
    target = outputs.OutputFolder(out, page.FILES, page.FIGURE_FILES)
    target.check(overwrite)
    paths = [os.path.abspath(folder) for folder in folders]  # noqa: PTH100 (links keep their name)
    if not 2 <= len(set(paths)) == len(paths) <= MOST_RUNS:
        raise InputError(f"Give from 2 to {MOST_RUNS} different run folders.")
    common = os.path.commonpath([Path(path).parent for path in paths])
    runs = [_read(Path(path), os.path.relpath(path, common)) for path in paths]
    if split is None:
        split = "test" if any(run.metrics["test"] for run in runs) else "validation"
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    scored = _aligned(runs, split)
    samples = {
        run.name: seeds.widened(scored[run.name].samples, run.by_seed.get(split, {}), draw)
        for draw, run in enumerate(runs)
    }
    pairs = []
    for a, b in itertools.combinations(scored, 2):
        tests = {
            "delong_p": significance.delong(scored[a], scored[b]),
            "mcnemar_p": significance.mcnemar(scored[a], scored[b]),
        }
        if any(run.by_seed for run in runs):
            # Those two tests know nothing of seeds, and the bootstrap is loose with few patients.
            for metric, p in zip(("auc", "accuracy"), list(tests.values()), strict=True):
                both = (p, seeds.p_value(samples[a][metric] - samples[b][metric]))
                tests[f"{metric}_seeds_p"] = None if None in both else max(both)  # type: ignore[type-var]
        gap = metrics.difference(samples[a], samples[b])
        pairs.append({"first": a, "second": b, "difference": gap, **tests})
    for test in tests:
        adjusted = significance.holm([pair[test] for pair in pairs])  # type: ignore[misc]
        for pair, p in zip(pairs, adjusted, strict=True):
            pair[f"{test}_holm"] = p
    summary = {
        "split": split,
        **{name: runs[0].metrics[name] for name in ("classes", "positive")},
        "synthetic": any(run.metrics["synthetic"] for run in runs),
        "runs": {run.name: run.record | metrics.summarise(scored[run.name]) for run in runs},
        "pairs": pairs,
    }
    with target.write(overwrite) as folder:
        table = page.write(folder, summary, scored)
    return Comparison(out, summary, table)


def _read(folder: Path, name: str) -> _Run:
    about = [file for n in ("config.json", "evaluation.json") if (file := folder / n).is_file()]
    if not about:
        raise InputError(f"{folder} is not the folder of a run or of an evaluation.")
    record, _ = storage.read_config(about[0])
    try:
        table = outputs.read_csv(folder / "predictions.csv")
        if (folder / "rows.csv").exists():
            rows = outputs.read_csv(folder / "rows.csv").drop(columns=["label", "site", "file"])
            table = table.merge(rows, "left", "id", validate="many_to_one")
        found = json.loads((folder / "metrics.json").read_bytes())
        for split in SPLITS:
            if (table["split"] == split).sum() != (found[split] or {"n": 0})["n"]:
                raise ValueError(f"predictions.csv does not hold the {split} rows of metrics.json")
        table = table.astype({f"p_{name}": float for name in found["classes"]})
        facts = migration.dataset_facts(record["dataset"], table["id"].tolist())
        kept = {key: record.get(key) for key in ("recipe", "preset", "command")}
        by_seed = {
            split: {m: np.array([one[m] for one in each], float) for m in ("accuracy", "auc")}
            for split in SPLITS
            if (each := (found[split] or {}).get("seeds"))
        }
        kept["seeds"] = max((len(each["auc"]) for each in by_seed.values()), default=1)
        return _Run(name, kept | {"dataset": facts}, found, table, by_seed)
    except pd.errors.MergeError as error:
        raise InputError(f"Rows of {folder} share an id. Run it with distinct `ids`.") from error
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The folder {folder} is damaged: {error}") from error


def _aligned(runs: list[_Run], split: str) -> dict[str, metrics.Scored]:
    """Each run's rows in one order."""
    first, by = runs[0], _key(runs, split)
    tables = [
        run.table[run.table["split"] == split].sort_values([by, "label", "id"]) for run in runs
    ]
    for run, table in zip(runs, tables, strict=True):
        both = f"{first.name} and {run.name}"
        if table.empty:
            raise InputError(f"{run.name} has no {split} rows. Choose the other --split.")
        for key in ("classes", "positive"):
            if run.metrics[key] != first.metrics[key]:
                raise InputError(
                    f"{both} differ in their {key}: {first.metrics[key]} and {run.metrics[key]}."
                )
        if list(table[by]) != list(tables[0][by]):
            raise InputError(
                f"{both} were scored on different {split} sets: {len(tables[0])} and {len(table)} "
                f"rows, of which {table[by].isin(tables[0][by]).sum()} are in both. Use the same "
                "data and split, or `evaluate` both on one set."
            )
        if by == "id" and not _same_rows(
            tables[0], table, any(r.record["dataset"]["numbered"] for r in (first, run))
        ):
            raise InputError(
                f"{both} hold different features, and nothing shows that their {split} rows are "
                "the same: the patients or images differ, or the rows have only their numbers. "
                "Give both sources the same `ids` and `patients`, or `evaluate` both on one set."
            )
        if differ := (table["label"].to_numpy() != tables[0]["label"].to_numpy()).sum():
            raise InputError(f"{both} give different labels to {differ} of the same {split} rows.")
    classes, groups = tuple(first.metrics["classes"]), _groups(tables)
    labels = encode(tables[0]["label"].to_numpy(str), classes)
    positive, columns = classes.index(first.metrics["positive"]), [f"p_{c}" for c in classes]
    return {
        run.name: metrics.Scored(
            labels,
            table[columns].to_numpy(),
            groups,
            positive,
            encode(table["predicted"].to_numpy(str), classes),
        )
        for run, table in zip(runs, tables, strict=True)
    }


def _key(runs: list[_Run], split: str) -> str:
    """Images are matched by their pixels. So are features, by their values, if they are equal."""
    if all("image" in run.table for run in runs):
        images = [set(run.table["image"][run.table["split"] == split]) for run in runs]
        if all(run.record["dataset"]["images"] for run in runs) or all(
            own == images[0] for own in images
        ):
            return "image"
    return "id"


def _same_rows(first: pd.DataFrame, second: pd.DataFrame, numbered: bool) -> bool:
    """Whether rows with equal ids are the same. Row numbers need another column to agree."""
    # A picture is named after its group of copies, which two sources may draw a little differently.
    for column, enough in (("picture", 0.5), ("patient", 1)):
        if column in first and column in second:
            a, b = first[column].to_numpy(), second[column].to_numpy()
            if (both := (a != "") & (b != "")).any():
                return bool((a == b)[both].mean() >= enough)
    return not numbered


def _groups(tables: list[pd.DataFrame]) -> np.ndarray:
    """Rows are one patient's if any run says so."""
    known = [table["group"].to_numpy(int) for table in tables if "group" in table]
    if not known:
        raise InputError(
            "None of these folders has a rows.csv, which says whose each image is. Repeat one of "
            "the runs from its config.json."
        )
    order = np.argsort(known[0], kind="stable")  # The numbers then follow the first run's groups.
    pairs = np.concatenate([sharing(groups[order]) for groups in known])
    return components(len(order), pairs)[np.argsort(order)]
