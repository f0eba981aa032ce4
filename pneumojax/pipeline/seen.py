"""What a model remembers of the rows that it was fitted on, so that it is never scored on them."""

import re
from collections.abc import Iterable

import numpy as np

from pneumojax.data import Dataset
from pneumojax.data.dataset import seeded_hashes
from pneumojax.data.readers import patients
from pneumojax.data.similarity import copies, matching, sketches
from pneumojax.data.splits import link_groups

Seen = dict[str, np.ndarray]
"""Hashes of `images` and of `patients`, so that a model holds no names, and `sketches`.

Any `unlabelled` are hashes of the images that only joined a graph."""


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


def _content_hashes(dataset: Dataset) -> np.ndarray:
    """Of each row's image, and then of the picture that each stands for."""
    return seeded_hashes(np.r_[dataset.digests, pictures(dataset)], 0)


def remembered(dataset: Dataset, earlier: Iterable[Seen] = ()) -> Seen:
    """Of these rows, and of those behind the weights that the model started from."""
    own = {
        "images": _content_hashes(dataset),
        "patients": seeded_hashes(patients.every_name(dataset)[0], 0),
        "sketches": dataset.sketches[copies.distinct_rows(dataset)].reshape(-1, sketches.BYTES),
    }
    for seen in earlier:
        own |= {k: np.concatenate([own.get(k, rows[:0]), rows]) for k, rows in seen.items()}
    return {kind: np.unique(found, axis=0) for kind, found in own.items()}


def with_unlabelled(seen: Seen, dataset: Dataset) -> Seen:
    """The memory, with these as the rows that are in a graph without their labels."""
    labelled = {kind: found for kind, found in seen.items() if kind != "unlabelled"}
    return labelled | ({"unlabelled": np.unique(_content_hashes(dataset))} if len(dataset) else {})


def _among(hashes: np.ndarray, dataset: Dataset) -> np.ndarray:
    picture = np.isin(seeded_hashes(pictures(dataset), 0), hashes)
    return picture | np.isin(image_hashes(dataset), hashes)


def in_graph(seen: Seen, dataset: Dataset) -> np.ndarray:
    """The rows that the model has met without their labels."""
    return _among(seen.get("unlabelled", seen["images"][:0]), dataset)


def unseen(
    seen: Seen, dataset: Dataset, other_patients: bool, among: np.ndarray | bool = True
) -> tuple[np.ndarray, list[str]]:
    """The rows `among` that share no image or patient with the memory, and notes on the others."""
    by_image, by_name = (shared & among for shared in overlap(seen, dataset))
    by_name &= not other_patients
    notes = []
    if by_image.any():
        notes.append(
            f"Left out {by_image.sum()} rows: the model was trained or validated on these images, "
            "or on others of their patients."
        )
    if by_name.any():
        notes.append(
            f"Left out {by_name.sum()} rows whose patient ids the model was trained or validated "
            "on. If the same ids name other people here, add --other-patients."
        )
    return ~(by_image | by_name) & among, notes


def linked(seen: Seen, dataset: Dataset) -> np.ndarray:
    """The rows of either kind of `overlap`."""
    return np.logical_or(*overlap(seen, dataset))


def overlap(seen: Seen, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The rows linked to a remembered image, and the others that a patient's name links."""
    image = _among(seen["images"], dataset) | dataset.fitted
    rows = copies.distinct_rows(dataset)
    if len(rows := rows[~image[rows]]) and len(seen.get("sketches", ())):
        image[rows] = matching.found_in(dataset.sketches[rows], seen["sketches"])
    names, owners = patients.possible_names(dataset)
    named = owners[np.isin(seeded_hashes(names, 0), seen["patients"])]
    groups = link_groups(dataset)
    by_image = np.isin(groups, groups[image])
    return by_image, np.isin(groups, groups[named]) & ~by_image
