"""What earlier run folders lack, supplied as they are read.

All are in format 1. Later versions of that format added settings, facts and files.
"""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.core import outputs
from pneumojax.core.errors import InputError
from pneumojax.data.annotations import Listing
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.dataset import THUMBNAIL, Dataset
from pneumojax.data.readers import building
from pneumojax.pipeline import seen
from pneumojax.pipeline.migration import signatures
from pneumojax.pipeline.model import Model

# For each setting that the first version lacked, the value that does what was done without it.
# A new setting joins this table, and its default may then be whatever is best.
BEFORE: dict[str, dict[str, Any]] = {
    "data": {
        "classes": (),
        "merge": (),
        "sites": (),
        "subtypes": False,
        "near_copies": True,
        "columns": (),
        "ignore": (),
        "skip_unreadable": False,
        "dicom_patients": True,
        "name_patients": True,
        "folder_patients": None,
        "tfds_dir": None,
        "attributes": (),
        "finding": None,
        "uncertain": "drop",
        "views": "frontal",
    },
    "enhance": {"brightness": 0.0, "contrast": 1.0, "expansion": 0.0, "standardize": False},
    "network": {
        "width": None,
        "dilation": True,
        "precision": "float32",
        "architecture": None,
        "zero_head": False,
    },
    "augment": {"stretch": 0.0, "gamma": 0.0, "sharpness": 0.0},
    "train": {
        "freeze": 0,
        "loss": "cross_entropy",
        "images": None,
        "blocks": None,
        "backbone_factor": 1.0,
        "layer_decay": 1.0,
        "clip": None,
    },
    "supervision": {"weight": None, "epochs": None},
    "": {"texture": "none", "seeds": 1},
    "graph": {
        "metric": "euclidean",
        "weights": "equal",
        "own": None,
        "order": 3,
        "a": 0.5,
        "b": 0.5,
        "status": True,
        "sigma": None,
        "builder": "knn_graph",
        "attributes": (),
    },
    "propagate": {"k": 10, "strength": 0.5, "features": "auto", "scope": "bank"},
    "pca": {"variance": 0.98},
    "rfe": {"features": 30},
    "gnet": {"dropout": 0.0},
    "mlp": {
        "epochs": 40,
        "batch_size": 128,
        "optimizer": "adam",
        "learning_rate": 0.001,
        "schedule": "cosine",
        "weight_decay": 0.0,
        "balance": True,
        "hidden": 32,
        "scaling": "together",
        "dropout": 0.0,
    },
    "gcn": {
        "hidden": 32,
        "dropout": 0.1,
        "l2": 0.0005,
        "learning_rate": 0.005,
        "epochs": 200,
        "balance": True,
    },
    "svm": {"c": 1.0, "gamma": None, "balance": True},
    "knn": {"k": 3, "metric": "euclidean"},
    "tree": {"depth": None, "balance": True},
    "forest": {"trees": 100, "depth": None, "balance": True},
    "boosting": {"rounds": 200, "learning_rate": 0.01, "depth": 5},
    "decision": {"calibrate": False, "bias": True, "point": "likeliest", "sensitivity": None},
}
FILES = (
    "rows.csv",
    "table.md",
    "table.tex",
    "methods.md",
    "methods.tex",
)  # Finished folders may lack these.


def settings(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's own settings under dotted keys, with those that did not exist when it was made."""
    known = {f"{part}.{name}": v for part, own in BEFORE.items() for name, v in own.items()}
    if "data.attributes" not in stored and stored.get("data.finding") == "pneumonia":
        stored = stored | {"data.finding": None}  # It was the default, and so no user's choice.
    return {key.lstrip("."): value for key, value in known.items()} | stored


def dataset_facts(facts: dict[str, Any], ids: list[str]) -> dict[str, Any]:
    """Whether the rows were `images`, and whether they were only `numbered`, as their ids show."""
    numbered = not facts.get("images") and all(id.rpartition("/")[2].isdecimal() for id in ids)
    return {"images": False, "numbered": numbered} | facts


def with_memory(model: Model, run: Path, met: Dataset) -> tuple[Model, list[str]]:
    """The model, having `seen` the images of `met` that its `signatures` know, and any caveat."""
    remembered = _with_sketches(model.seen, run)
    if "signatures" not in remembered or not met.sketches.size:
        return dataclasses.replace(model, seen=remembered), []
    known = seen.image_hashes(met)[signatures.matches(met, remembered["signatures"])]
    moved = len(remembered["signatures"]) > 1.01 * len(remembered.get("sketches", ()))
    note = (
        f"The run {run.name} has no sketches of its images, and their files have moved, so it "
        "knows their copies only in the same framing. Repeat it from its config.json to mend that."
    )
    images = np.union1d(remembered["images"], known)
    return dataclasses.replace(model, seen=remembered | {"images": images}), [note] * moved


def _with_sketches(remembered: seen.Seen, run: Path) -> seen.Seen:
    """A model with `signatures` alone gains the sketches and names of its files that remain."""
    if "sketches" in remembered or not (run / "rows.csv").is_file():
        return remembered
    with contextlib.suppress(InputError, KeyError, ValueError):
        rows = outputs.read_csv(run / "rows.csv")
        rows = rows[rows["image"].isin(seen.names_of(remembered["images"]))]
        rows = rows[[Path(file).is_file() for file in rows["file"]]]
        if len(rows):
            given = {"ids": rows["id"].tolist(), "labels": rows["label"].tolist()}
            how = building.Reading(THUMBNAIL, DataConfig(skip_unreadable=True), Use.SCORE)
            found = building.from_files(Listing([*map(Path, rows["file"])], given), run.name, how)
            same = found.take(
                np.flatnonzero(np.isin(seen.image_hashes(found), remembered["images"]))
            )
            return seen.remembered(dataclasses.replace(same, copies=same.digests), [remembered])
    return remembered
