"""What a model remembers of the rows that it was fitted on, so that it is never scored on them."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pneumojax.core import outputs
from pneumojax.core.errors import InputError
from pneumojax.data import Dataset, building, copies, matching, patients, signatures, sketches
from pneumojax.data.annotations import Listing
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.dataset import THUMBNAIL, seeded_hashes
from pneumojax.data.splits import link_groups

Seen = dict[str, np.ndarray]
"""Hashes of `images` and of `patients`, so that a model holds no names, and `sketches`.

A run stored before version 0.4 has `signatures` in place of sketches.
"""


def image_hashes(dataset: Dataset) -> np.ndarray:
    return seeded_hashes(dataset.digests, 0)


def names_of(hashes: np.ndarray) -> list[str]:
    """Hashes as text that no spreadsheet takes for a number."""
    return [f"x{number:016x}" for number in hashes.tolist()]


def image_names(dataset: Dataset) -> list[str]:
    return names_of(image_hashes(dataset))


def pictures(dataset: Dataset) -> np.ndarray:
    """The digest of the picture that each row stands for, which a file of `features` gives too."""
    is_digest = [re.fullmatch("[0-9a-f]{32}", name) is not None for name in dataset.copies.tolist()]
    return np.where(is_digest, dataset.copies, dataset.digests)


def remembered(dataset: Dataset, earlier: Iterable[Seen] = ()) -> Seen:
    """Of these rows, and of those behind the weights that the model started from."""
    own = {
        "images": seeded_hashes(np.r_[dataset.digests, pictures(dataset)], 0),
        "patients": seeded_hashes(patients.every_name(dataset)[0], 0),
        "sketches": dataset.sketches[copies.distinct_rows(dataset)].reshape(-1, sketches.BYTES),
    }
    for seen in earlier:
        own |= {k: np.concatenate([own.get(k, rows[:0]), rows]) for k, rows in seen.items()}
    return {kind: np.unique(found, axis=0) for kind, found in own.items()}


def overlap(seen: Seen, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The rows linked to a remembered image, and the others that a patient's name links."""
    image = np.isin(image_hashes(dataset), seen["images"])
    image |= np.isin(seeded_hashes(pictures(dataset), 0), seen["images"])
    rows = copies.distinct_rows(dataset)
    if len(rows := rows[~image[rows]]) and len(seen.get("sketches", ())):
        image[rows] = matching.found_in(dataset.sketches[rows], seen["sketches"])
    if dataset.sketches.size and "signatures" in seen:
        image |= signatures.matches(dataset, seen["signatures"])
    names, owners = patients.every_name(dataset)
    named = owners[np.isin(seeded_hashes(names, 0), seen["patients"])]
    groups = link_groups(dataset)
    by_image = np.isin(groups, groups[image])
    return by_image, np.isin(groups, groups[named]) & ~by_image


def completed(seen: Seen, run: Path) -> Seen:
    """An earlier run's memory, with the sketches and names of those of its files that remain."""
    if "sketches" in seen or not (run / "rows.csv").is_file():
        return seen
    with contextlib.suppress(InputError, KeyError, ValueError):
        rows = outputs.read_csv(run / "rows.csv")
        rows = rows[rows["image"].isin(names_of(seen["images"]))]
        rows = rows[[Path(file).is_file() for file in rows["file"]]]
        if len(rows):
            given = {"ids": rows["id"].tolist(), "labels": rows["label"].tolist()}
            how = building.Reading(THUMBNAIL, DataConfig(skip_unreadable=True), Use.SCORE)
            found = building.from_files(Listing([*map(Path, rows["file"])], given), run.name, how)
            same = found.take(np.flatnonzero(np.isin(image_hashes(found), seen["images"])))
            return remembered(dataclasses.replace(same, copies=same.digests), [seen])
    return seen
