"""From held-out probabilities to `metrics.json`, `predictions.csv` and the report."""

import dataclasses
import importlib.metadata
import platform
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import pneumojax
from pneumojax import metrics, report
from pneumojax.adaptation.assessment import verdict
from pneumojax.adaptation.candidates import UNADAPTED
from pneumojax.core import outputs
from pneumojax.core.processes import cores
from pneumojax.core.progress import log
from pneumojax.core.steps import SORTED
from pneumojax.data import Dataset
from pneumojax.data.classes import encode
from pneumojax.data.dataset import seeded_hashes
from pneumojax.data.splits import link_groups
from pneumojax.metrics.decision import Decided
from pneumojax.metrics.seeds import paired_gain
from pneumojax.pipeline import effects, migration, seen
from pneumojax.pipeline.commands import breakdown
from pneumojax.pipeline.explain import heat
from pneumojax.pipeline.familiar import FAR
from pneumojax.pipeline.model import Model, prediction_table
from pneumojax.pipeline.stages.chain import RESULT
from pneumojax.report import html

BY_SEED = "seeds.csv"
FILES = (
    *("metrics.json", "predictions.csv", "report.html", "figures", "rows.csv", BY_SEED),
    *report.FOR_A_PAPER,
)
OPTIONAL = (*migration.FILES, BY_SEED)
USUALLY_UNFAMILIAR = 0.05
LIBRARIES = ("jax", "flax", "optax", "numpy", "scipy", "scikit-learn", "pillow")


class HeldOut(NamedTuple):
    """One split, over all folds: its rows, their folds, and each chain's or control's output.

    Attributes:
        decided: Of the mean over the seeds.
    """

    rows: np.ndarray
    folds: np.ndarray
    decided: dict[str, Decided]
    by_seed: list[dict[str, Decided]]

    def own_folds(self) -> list[int | None]:
        """An evaluation averages the folds' models, so its rows have no fold of their own."""
        return self.folds.tolist() if self.folds.any() else [None] * len(self.folds)


@dataclasses.dataclass(frozen=True)
class Results(outputs.Written):
    """What `run`, `evaluate` and `adapt` return: a folder, and the content of two of its files."""

    metrics: dict[str, Any] = dataclasses.field(repr=False)
    predictions: pd.DataFrame = dataclasses.field(repr=False)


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
            "images": dataset.inputs.are_images,
            "numbered": dataset.numbered,
        },
        "versions": {
            "pneumojax": pneumojax.__version__,
            "python": platform.python_version(),
            **versions,
        },
        "hardware": f"{devices}, {cores()} cores, {platform.system()} {platform.machine()}",
    }


def write_results(
    folder: Path, model: Model, dataset: Dataset, held_out: dict[str, HeldOut], about: report.About
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Write `FILES`. The last split of `held_out` is the one that the report leads with."""
    labels, groups = encode(dataset.labels, model.classes), link_groups(dataset)
    positive = model.classes.index(model.positive)

    def as_scored(split: str, decided: Decided) -> metrics.Scored:
        rows = held_out[split].rows
        return metrics.Scored(labels[rows], decided[0], groups[rows], positive, decided[1])

    def by_seed(split: str, name: str) -> list[metrics.Scored]:
        return [as_scored(split, decided[name]) for decided in held_out[split].by_seed]

    scored = {
        split: {name: as_scored(split, decided) for name, decided in part.decided.items()}
        for split, part in held_out.items()
    }
    *_, reported = held_out
    seeds = [one.seed for one in model.experiment.each_seed()][: len(held_out[reported].by_seed)]
    sites = {split: dataset.sites[part.rows] for split, part in held_out.items()}

    def parts_of(part: HeldOut, rows: metrics.Scored) -> dict[str, Any]:
        points = {fold or 0: model.operating_point(fold) for fold in set(part.own_folds())}
        found = {
            "subgroups": breakdown.subgroups(rows, dataset.attributes[part.rows]),
            "by_patient": breakdown.by_patient(
                rows, dataset.patients[part.rows], part.folds, points
            ),
        }
        return {key: value for key, value in found.items() if value}

    def figures(split: str, name: str) -> dict[str, Any]:
        rows = scored[split][name]
        found = metrics.summarise(rows)
        if name != RESULT:
            both = scored[split][RESULT].samples, rows.samples
            each = by_seed(split, RESULT), by_seed(split, name)
            found["result_minus_control"] = paired_gain(both, *each)
        if name == RESULT and len(seeds) > 1:
            singles = [metrics.summarise(one) for one in by_seed(split, name)]
            found["seeds"] = [{"seed": s} | one for s, one in zip(seeds, singles, strict=True)]
            found["over_seeds"] = _spreads(singles, "seeds")
        if name == RESULT and len(model.classes) > 2:
            found["against_the_rest"] = dict(zip(model.classes, _each_class(rows), strict=True))
        if (sites[split] != "").any() and (name == RESULT or split == reported):
            found["sites"] = breakdown.by_site(rows, sites[split], split)
        if name == RESULT:
            found |= parts_of(held_out[split], rows)
        return found

    def control(name: str) -> dict[str, Any]:
        others = {split: figures(split, name) for split in scored if split != reported}
        return {
            "split": reported,
            "leaks_labels": name == SORTED,
            **figures(reported, name),
            **others,
        }

    summary: dict[str, Any] = {
        **_facts(model, dataset),
        **{split: figures(split, RESULT) for split in scored},
        "controls": {name: control(name) for name in scored[reported] if name != RESULT},
        "notes": about.notes + _absent_classes(scored, model.classes),
    }
    if cohort := breakdown.cohort(dataset, about.rows, model.classes):
        summary["cohort"] = cohort
    if about.adaptation:
        gain = summary["controls"][UNADAPTED]["result_minus_control"]
        summary["adaptation"] = about.adaptation | verdict(gain, scored[reported][RESULT])
    # The validation rows set the limit, so their own count would say nothing.
    if reported == "test" and (far := _unfamiliar(model, dataset, held_out[reported])) is not None:
        summary[reported]["unfamiliar"], count = far, summary[reported]["n"]
        if far > USUALLY_UNFAMILIAR * count:
            summary["notes"].append(f"{far} of the {count} {reported} images {FAR}.")
            log.warning(summary["notes"][-1])
    if len(folds := np.unique(held_out[reported].folds)) > 1:
        own = scored[reported][RESULT]
        summary["folds"] = [
            metrics.summarise(own.take(held_out[reported].folds == f)) for f in folds
        ]
        summary["over_folds"] = _spreads(summary["folds"], "folds")
        for fold, name in zip(summary["folds"], about.fold_names, strict=False):
            fold["site"] = name

    def predictions(chosen: Callable[[HeldOut], dict[str, Decided]], **more: int) -> pd.DataFrame:
        parts = [
            _table(part, chosen(part)[RESULT], dataset, model, split=split, **more)
            for split, part in held_out.items()
        ]
        return pd.concat(parts, ignore_index=True).drop(columns=["fold"] * (len(folds) == 1))

    outputs.write_json(folder / "metrics.json", summary)
    outputs.write_csv(folder / "predictions.csv", table := predictions(lambda part: part.decided))
    if len(seeds) > 1:
        singles = [predictions(lambda p, n=n: p.by_seed[n], seed=s) for n, s in enumerate(seeds)]  # type: ignore[misc]
        outputs.write_csv(folder / BY_SEED, pd.concat(singles))
    outputs.write_csv(folder / "rows.csv", _rows(dataset, groups))
    count = len(model.classes)
    counts = {name: np.bincount(labels[at], minlength=count) for name, at in about.rows.items()}
    used = effects.in_effect(model.experiment, dataset.inputs.are_images)
    site_counts = {
        site: np.bincount(
            labels[(dataset.sites == site) & (labels >= 0)], minlength=len(model.classes)
        )
        for site in (np.unique(dataset.sites).tolist() if (dataset.sites != "").any() else ())
    }
    shown = dataset.take(held_out[reported].rows)

    def overlays(rows: np.ndarray) -> list[np.ndarray]:
        called = scored[reported][RESULT].predicted[rows]
        own = held_out[reported].own_folds()
        return heat.small_overlays(model, shown.take(rows), called, [own[row] for row in rows])

    heat_maps = overlays if model.folds[0].network else None
    report.write(
        folder,
        about,
        summary,
        reported,
        scored[reported],
        shown,
        used,
        counts,
        site_counts,
        heat_maps,
    )
    return summary, table


def write_unscored(
    folder: Path, model: Model, dataset: Dataset, about: report.About
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The same files for an adaptation with no labelled row."""
    summary = _facts(model, dataset) | {"controls": {}, "notes": about.notes}
    summary["adaptation"] = about.adaptation
    nothing = Decided(np.zeros((0, len(model.classes))), np.zeros(0, int))
    table = prediction_table(dataset.ids[:0], nothing, model.classes, split=[], label=[])
    outputs.write_json(folder / "metrics.json", summary)
    outputs.write_csv(folder / "predictions.csv", table)
    outputs.write_csv(folder / "rows.csv", _rows(dataset, link_groups(dataset)))
    html.write(
        folder / "report.html", "unscored", about=about, record=about.record, summary=summary
    )
    return summary, table


def _facts(model: Model, dataset: Dataset) -> dict[str, Any]:
    return {
        "classes": list(model.classes),
        "positive": model.positive,
        "threshold": model.threshold(),
        "synthetic": dataset.synthetic,
        "validation": None,
        "test": None,
    }


def _unfamiliar(model: Model, dataset: Dataset, part: HeldOut) -> int | None:
    own, count = part.own_folds(), 0
    for fold in set(own):
        flags = model.familiar(fold).unfamiliar(dataset.take(part.rows[[f == fold for f in own]]))
        if flags is None:
            return None
        count += int(flags.sum())
    return count


def _each_class(scored: metrics.Scored) -> list[dict[str, Any]]:
    found = []
    for alone in map(scored.against_the_rest, range(scored.probabilities.shape[1])):
        (samples,) = metrics.headline_samples([alone])
        found.append(metrics.estimates({"auc": samples["auc"]}, alone))
    return found


def _spreads(parts: list[dict[str, Any]], kind: str) -> dict[str, Any]:
    """Each metric over the folds or seeds in which it is defined."""
    found = {}
    for metric in metrics.METRICS:
        values = [part[metric] for part in parts if part[metric] is not None]
        found[metric] = {
            kind: len(values),
            "mean": statistics.mean(values) if values else None,
            "sd": statistics.stdev(values) if len(values) > 1 else None,
        }
    return found


def _rows(dataset: Dataset, groups: np.ndarray) -> pd.DataFrame:
    """What `compare` and `explain` need of every row. A group is a patient and any copies."""

    def hashed(names: np.ndarray, known: np.ndarray) -> np.ndarray:
        return np.where(known, seen.names_of(seeded_hashes(names, 0)), "")

    columns = {"id": dataset.ids, "label": dataset.labels, "site": dataset.sites}
    columns |= {
        "image": np.array(seen.image_names(dataset)),
        "group": groups,
        "file": dataset.files,
    }
    pictures = seen.pictures(dataset)
    has_picture = dataset.inputs.are_images | ~np.isin(pictures, dataset.digests)
    columns["patient"] = hashed(dataset.patients, dataset.patients != "")
    return pd.DataFrame(columns | {"picture": hashed(pictures, has_picture)})


def _absent_classes(
    scored: dict[str, dict[str, metrics.Scored]], classes: tuple[str, ...]
) -> list[str]:
    return [
        f"The {split} split has no {name} row, so some metrics are undefined or leave it out."
        for split, by_name in scored.items()
        for number, name in enumerate(classes)
        if number not in by_name[RESULT].labels
    ]


def _table(
    part: HeldOut, decided: Decided, dataset: Dataset, model: Model, **columns: object
) -> pd.DataFrame:
    order = np.argsort(part.rows, kind="stable")
    rows, decided = part.rows[order], decided.take(order)
    columns |= {"fold": part.folds[order], "label": dataset.labels[rows]}
    return prediction_table(dataset.ids[rows], decided, model.classes, **columns)
