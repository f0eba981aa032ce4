"""Rows that share an image or a patient, and the splits, sites and labels that they cross."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.core.hashing import file_hash
from pneumojax.data import Dataset, attributes

CROSSED = ("splits", "sites", "labels")


def groups_of(keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each known key that occurs more than once."""
    rows = pd.Series(keys).groupby(keys).indices
    return [np.asarray(found) for key, found in rows.items() if key != "" and len(found) > 1]


def crossings(dataset: Dataset, rows: np.ndarray) -> list[str]:
    return [name for name in CROSSED if len(set(getattr(dataset, name)[rows]) - {""}) > 1]


def duplicates(dataset: Dataset) -> dict[str, Any]:
    """Groups of identical `files`, of `exact`ly equal pixels, and of `near` copies that differ."""
    copies, exact = groups_of(dataset.copies), groups_of(dataset.digests)
    contents = np.full(len(dataset), "", object)
    for row in itertools.chain(*exact):
        if (file := Path(dataset.files[row])).is_file():  # A volume's slice is none.
            contents[row] = file_hash(file)
    near = [rows for rows in copies if len(set(dataset.digests[rows])) > 1]
    return {
        "images_with_a_copy": sum(map(len, copies)),
        "files": _described(dataset, groups_of(contents)),
        "exact": _described(dataset, exact),
        "near": _described(dataset, near),
    }


def patients(dataset: Dataset) -> dict[str, Any]:
    """`list` has the patients who are in more than one split, site or class."""
    crossing = [rows for rows in groups_of(dataset.patients) if crossings(dataset, rows)]
    described = _described(dataset, crossing)
    return {
        "count": len(set(dataset.patients.tolist()) - {""}),
        "rows_without": int((dataset.patients == "").sum()),
        **{f"across_{name}": described[f"across_{name}"] for name in CROSSED},
        "list": [
            {"patient": str(dataset.patients[rows[0]]), **entry}
            for rows, entry in zip(crossing, described["list"], strict=True)
        ],
    }


def balance(dataset: Dataset) -> dict[str, dict[str, dict[str, int]]]:
    """The count of each class in each split and at each site, where the source has those."""
    columns = {"split": dataset.splits, "site": dataset.sites}
    return {
        f"by_{name}": _counts(dataset, column, f"(no {name})") if (column != "").any() else {}
        for name, column in columns.items()
    }


def by_attribute(dataset: Dataset) -> dict[str, dict[str, dict[str, int]]]:
    """The same for each value of each attribute."""
    columns = attributes.unpacked(dataset.attributes)
    return {name: _counts(dataset, column, "unknown") for name, column in columns.items()}


def _counts(dataset: Dataset, column: np.ndarray, blank: str) -> dict[str, dict[str, int]]:
    table = pd.crosstab(column, np.where(dataset.labels == "", "(no label)", dataset.labels))
    return {
        str(value) or blank: {str(label): int(n) for label, n in counts.items()}
        for value, counts in table.loc[attributes.in_order(table.index)].iterrows()
    }


def _described(dataset: Dataset, groups: list[np.ndarray]) -> dict[str, Any]:
    entries = [
        {
            **{name: getattr(dataset, name)[rows].tolist() for name in ("ids", *CROSSED)},
            "crosses": crossings(dataset, rows),
        }
        for rows in groups
    ]
    across = {f"across_{name}": sum(name in e["crosses"] for e in entries) for name in CROSSED}
    return {"groups": len(groups), "images": sum(map(len, groups)), **across, "list": entries}
