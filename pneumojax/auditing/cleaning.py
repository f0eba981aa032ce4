"""The rows that are left without copies and overlap, as a source that `run` accepts."""

import dataclasses
import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd

from pneumojax.core.outputs import write_csv
from pneumojax.data import Dataset, attributes, boxes, splits
from pneumojax.data.annotations import printable
from pneumojax.data.dataset import SPLITS
from pneumojax.data.readers import arrays

MANIFEST, ARRAYS, IMAGES = "manifest.csv", "cleaned.npz", "cleaned_images"
COLUMNS = ("labels", "splits", "sites", "patients", "subtypes")


def clean(dataset: Dataset) -> tuple[Dataset, list[tuple[str, str]]]:
    """The rows to keep, and why each of the others goes. The test side wins every conflict."""
    groups, reasons = splits.link_groups(dataset), np.full(len(dataset), "", object)

    def remove(rows: np.ndarray, why: str) -> None:
        reasons[rows & (reasons == "")] = why

    if (dataset.labels != "").any():
        remove(dataset.labels == "", "no label")
    tested = dataset.splits == "test"
    for side in (~tested, tested):
        if (rows := side & (reasons == "")).any():
            remove(splits.under_two_labels(dataset, rows), "one image under two labels")
    for at in (2, 1):
        held = (dataset.splits == SPLITS[at]) & (reasons == "")
        shared = np.isin(dataset.splits, SPLITS[:at]) & np.isin(groups, groups[held])
        remove(shared, f"shares a patient or an image with the {SPLITS[at]} split")
    remove(_repeats(dataset, reasons == ""), "a copy of a row that is kept")
    linked = dataclasses.replace(dataset, patients=_linked_patients(dataset, groups))
    gone = reasons != ""
    removed = list(zip(dataset.ids[gone].tolist(), reasons[gone].tolist(), strict=True))
    return linked.take(np.flatnonzero(~gone)), removed


def _repeats(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Which of `rows` copy a larger or earlier one.

    One patient's images that are not identical all stay: they can be neighbouring slices.
    """
    repeats, owners, seen = np.zeros(len(dataset), bool), dict[str, str](), set()
    order = np.lexsort((dataset.ids, dataset.patients == "", -dataset.shapes.prod(1)))
    for row in order[rows[order]]:
        group, patient, digest = dataset.copies[row], dataset.patients[row], dataset.digests[row]
        if group in owners:
            repeats[row] = digest in seen or not patient or patient != owners[group]
        owners.setdefault(group, patient)
        seen.add(digest)
    return repeats


def _linked_patients(dataset: Dataset, groups: np.ndarray) -> np.ndarray:
    """One name for patients who share an image, since removing the copy would hide their link."""
    names: dict[int, str] = {}
    for patient, group in sorted(zip(dataset.patients.tolist(), groups.tolist(), strict=True)):
        names[group] = names.get(group) or patient
    return np.array([names[group] for group in groups.tolist()], str)


def write(kept: Dataset, folder: Path, destination: Path) -> str:
    """Write a manifest or, for arrays of one shape, an .npz file, and return its name.

    Args:
        destination: Where `folder` will be moved to, which paths are relative to.
    """
    columns = {name: column for name in COLUMNS if ((column := getattr(kept, name)) != "").any()}
    described = attributes.as_columns(kept.attributes)
    if (kept.files == "").all() and len(np.unique(kept.shapes, axis=0)) == 1:
        if kept.inputs.are_images:
            columns["images"] = np.stack([kept.original(row) for row in range(len(kept))])
        else:
            columns = arrays.columns_of(kept) | {"features": kept.inputs[:]}
        marks = {"ids": kept.ids, "synthetic": np.array(kept.synthetic)}
        np.savez(folder / ARRAYS, allow_pickle=False, **columns | described | marks)
        return ARRAYS
    resolved = functools.cache(Path.resolve)

    def path(row: int) -> str:
        if not kept.files[row] or printable(kept.files[row]) != kept.files[row]:
            (folder / IMAGES).mkdir(exist_ok=True)
            kept.originals[row]().save(folder / IMAGES / f"{row}.png")
            return f"{IMAGES}/{row}.png"
        file, start = Path(kept.files[row]), resolved(destination)
        file = resolved(file.parent) / file.name
        return (
            Path(os.path.relpath(file, start)) if file.drive == start.drive else file
        ).as_posix()

    named = {name.removesuffix("s"): column for name, column in columns.items()}
    paths = [path(row) for row in range(len(kept))]
    write_csv(
        folder / MANIFEST,
        pd.DataFrame({"path": paths, **named, **described, "source_id": kept.ids}),
    )
    if boxes.counts(kept.boxes).any():
        write_csv(folder / boxes.FILE, boxes.as_table(paths, kept.boxes, kept.shapes))
    return MANIFEST
