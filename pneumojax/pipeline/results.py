"""From held-out probabilities to `metrics.json`, `predictions.csv` and the report."""

import dataclasses
import importlib.metadata
import os
import platform
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import pneumojax
from pneumojax import metrics, report
from pneumojax.core import outputs, settings
from pneumojax.data import Dataset
from pneumojax.data.classes import encode
from pneumojax.data.splits import link_groups
from pneumojax.pipeline.chain import RESULT
from pneumojax.pipeline.model import Model, prediction_table

FILES = ("metrics.json", "predictions.csv", "report.html", "figures")
LIBRARIES = ("jax", "flax", "optax", "numpy", "pillow")


class HeldOut(NamedTuple):
    """One split, over all folds: its rows, their folds, and each chain's or control's output."""

    rows: np.ndarray
    folds: np.ndarray
    probabilities: dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Results:
    """What `run` and `evaluate` return: their folder, and the content of two of its files."""

    path: Path
    metrics: dict[str, Any] = dataclasses.field(repr=False)
    predictions: pd.DataFrame = dataclasses.field(repr=False)

    @property
    def report(self) -> Path:
        return self.path / "report.html"


def provenance(dataset: Dataset) -> dict[str, Any]:
    """What was read, and what read it."""
    versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    devices = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
    return {
        "dataset": {
            "name": dataset.name,
            "rows": len(dataset),
            "hash": dataset.content_hash(),
            "synthetic": dataset.synthetic,
        },
        "versions": {
            "pneumojax": pneumojax.__version__,
            "python": platform.python_version(),
            **versions,
        },
        "hardware": f"{devices}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}",
    }


def write_results(
    folder: Path, model: Model, dataset: Dataset, held_out: dict[str, HeldOut], about: report.About
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Write `FILES`. The last split of `held_out` is the one that the report leads with."""
    labels, groups = encode(dataset.labels, model.classes), link_groups(dataset)
    positive = model.classes.index(model.positive)
    scored = {
        split: {
            name: metrics.Scored(labels[part.rows], output, groups[part.rows], positive)
            for name, output in part.probabilities.items()
        }
        for split, part in held_out.items()
    }
    *_, lead = held_out
    summary: dict[str, Any] = {
        "classes": list(model.classes),
        "positive": model.positive,
        "synthetic": dataset.synthetic,
        "validation": None,
        "test": None,
        **{split: metrics.summarise(by_name[RESULT]) for split, by_name in scored.items()},
        "controls": {name: _control(name, scored, lead) for name in scored[lead] if name != RESULT},
        "notes": about.notes + _absent_classes(scored, model.classes),
    }
    if len(folds := np.unique(held_out[lead].folds)) > 1:
        own = scored[lead][RESULT]
        summary["folds"] = [metrics.summarise(own.take(held_out[lead].folds == f)) for f in folds]
    table = pd.concat(
        [_table(split, part, dataset, model) for split, part in held_out.items()], ignore_index=True
    )
    if len(folds) == 1:
        table = table.drop(columns="fold")
    outputs.write_json(folder / "metrics.json", summary)
    outputs.write_csv(folder / "predictions.csv", table)
    used = {entry.key: entry.value for entry in settings.walk(model.experiment)}
    report.write(
        folder, about, summary, lead, scored[lead], dataset.take(held_out[lead].rows), used
    )
    return summary, table


def _control(name: str, scored: dict[str, dict[str, metrics.Scored]], lead: str) -> dict[str, Any]:
    def figures(split: str) -> dict[str, Any]:
        gain = metrics.difference(scored[split][RESULT], scored[split][name])
        return metrics.summarise(scored[split][name]) | {"result_minus_control": gain}

    others = {split: figures(split) for split in scored if split != lead}
    return {"split": lead, "leaks_labels": name == "sorted_batches", **figures(lead), **others}


def _absent_classes(
    scored: dict[str, dict[str, metrics.Scored]], classes: tuple[str, ...]
) -> list[str]:
    return [
        f"The {split} split has no {name} row, so some metrics are undefined or leave it out."
        for split, by_name in scored.items()
        for number, name in enumerate(classes)
        if number not in by_name[RESULT].labels
    ]


def _table(split: str, part: HeldOut, dataset: Dataset, model: Model) -> pd.DataFrame:
    order = np.argsort(part.rows, kind="stable")
    rows, probabilities = part.rows[order], part.probabilities[RESULT][order]
    columns = {"split": split, "fold": part.folds[order], "label": dataset.labels[rows]}
    return prediction_table(dataset.ids[rows], probabilities, model.classes, **columns)
