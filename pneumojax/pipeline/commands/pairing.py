"""Reading finished folders, and finding which of them were scored on the same rows."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax import metrics
from pneumojax.core import outputs
from pneumojax.core.errors import InputError
from pneumojax.data.classes import encode
from pneumojax.data.linking import components, sharing
from pneumojax.pipeline import migration, storage

SPLITS = ("test", "validation")


@dataclasses.dataclass(frozen=True)
class Finished:
    """
    Attributes:
        table: predictions.csv, with what rows.csv adds.
        by_seed: For each split, each single model's figures.
        model: The name and hash of the run that made the predictions.
        family: That hash, and that of any run from which it was adapted.
    """

    name: str
    record: dict[str, Any]
    metrics: dict[str, Any]
    table: pd.DataFrame
    by_seed: dict[str, dict[str, np.ndarray]]
    model: dict[str, str]
    family: set[str]

    def rows(self, split: str) -> pd.DataFrame:
        return self.table[self.table["split"] == split]


def read(folder: Path, name: str) -> Finished:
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
        trained, source = record.get("trained_on"), record.get("source_run")
        own = (folder / "model").is_dir() and storage.identity(folder) | {"name": name}
        model = own or source or {"name": name, "hash": name}
        family = {one["hash"] for one in (model, source) if one}
        kept["external"] = (trained or facts).get("hash") != facts.get("hash")
        return Finished(name, kept | {"dataset": facts}, found, table, by_seed, model, family)
    except pd.errors.MergeError as error:
        raise InputError(f"Rows of {folder} share an id. Run it with distinct `ids`.") from error
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The folder {folder} is damaged: {error}") from error


def by_rows(runs: list[Finished], split: str) -> list[list[Finished]]:
    """The folders of each set of rows. Sets that no model links stay together, to be refused."""
    sets: list[list[Finished]] = []
    for run in runs:
        if run.rows(split).empty:
            raise InputError(f"{run.name} has no {split} rows. Choose the other --split.")
        for key in ("classes", "positive"):
            if (own := run.metrics[key]) != (first := runs[0].metrics[key]):
                both = f"{runs[0].name} and {run.name}"
                raise InputError(f"{both} differ in their {key}: {first} and {own}.")
        home = next((own for own in sets if _overlap(own[0], run, split)), None)
        if home is None:
            sets.append(home := [])
        home.append(run)
    families = [{name for run in own for name in run.family} for own in sets]
    links = [(a, b) for a in range(len(sets)) for b in range(a) if families[a] & families[b]]
    linked = components(len(sets), np.array(links, int).reshape(-1, 2))
    return sets if len(set(linked)) == 1 else [runs]


def _overlap(first: Finished, second: Finished, split: str) -> bool:
    """Whether most rows of one are the other's. Different features can be of the same rows."""
    exact = first.family & second.family or first.record["dataset"]["images"]
    by = "image" if exact and "image" in first.table and "image" in second.table else "id"
    a, b = (set(run.rows(split)[by]) for run in (first, second))
    return 2 * len(a & b) >= min(len(a), len(b))


def aligned(runs: list[Finished], split: str) -> dict[str, metrics.Scored]:
    """Each run's rows in one order."""
    first, by = runs[0], _key(runs, split)
    tables = [run.rows(split).sort_values([by, "label", "id"]) for run in runs]
    for run, table in zip(runs, tables, strict=True):
        both = f"{first.name} and {run.name}"
        if list(table[by]) != list(tables[0][by]):
            raise InputError(
                f"{both} were scored on different {split} sets: {len(tables[0])} and {len(table)} "
                f"rows, of which {table[by].isin(tables[0][by]).sum()} are in both. Use the same "
                "data and split, or `evaluate` both on one set, with --split for a part of it."
                + " An evaluation from before 0.4 does not name its run, so repeat it."
                * any(one.model["hash"] == one.name for one in runs)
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


def _key(runs: list[Finished], split: str) -> str:
    """Images are matched by their pixels. So are features, by their values, if they are equal."""
    if all("image" in run.table for run in runs):
        images = [set(run.rows(split)["image"]) for run in runs]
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
