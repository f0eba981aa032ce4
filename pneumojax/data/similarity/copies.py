"""The rows of a data set that are copies of one picture."""

import dataclasses
from pathlib import Path

import numpy as np

from pneumojax.core import cache
from pneumojax.data.dataset import Dataset
from pneumojax.data.linking import components, named_by_first, sharing, spread
from pneumojax.data.similarity import matching, sketches
from pneumojax.data.similarity.matching import Pairs

# One patient's rows are linked anyway, and two visits or slices can agree almost as copies do.
THRESHOLD_WITHIN_A_PATIENT = 0.8


def similar_pairs(dataset: Dataset) -> Pairs:
    """Look-alike images that are not identical, whether copies or not."""
    rows = distinct_rows(dataset)
    if len(rows) < 2:
        return Pairs(np.empty((0, 2), int), np.empty(0), np.empty(0, bool))
    own = dataset.sketches[rows]

    def build(folder: Path) -> None:
        np.savez(folder / "pairs.npz", **matching.among(own)._asdict())

    folder = cache.stage("copies", cache.fingerprint(own), build)
    with np.load(folder / "pairs.npz") as arrays:
        pairs = Pairs(**arrays)
    pairs = pairs._replace(rows=rows[pairs.rows])
    # A row stands for its identical twins too, which may be another patient's.
    owners = np.where(spread(dataset.patients, dataset.digests) > 1, "", dataset.patients)
    one, other = owners[pairs.rows.T]
    visits = (one == other) & (one != "") & (pairs.similarity < THRESHOLD_WITHIN_A_PATIENT)
    return pairs._replace(are_copies=pairs.are_copies & ~visits)


def distinct_rows(dataset: Dataset) -> np.ndarray:
    """A row for each distinct picture that has a sketch, in an order set by their content."""
    _, rows = np.unique(dataset.digests, return_index=True)
    if not dataset.sketches.size:
        return rows[:0]
    rows = rows[sketches.sides(dataset.sketches)[rows] > 0]
    return rows[np.argsort([cache.fingerprint(dataset.sketches[r]) for r in rows], kind="stable")]


def with_near_copies(dataset: Dataset) -> Dataset:
    """Name in `copies`, by its lowest name there, each set that pairs, digests or `copies` join."""
    found = similar_pairs(dataset)
    pairs = [found.rows[found.are_copies], sharing(dataset.digests), sharing(dataset.copies)]
    component = components(len(dataset), np.concatenate(pairs))
    order = np.argsort(dataset.copies)
    return dataclasses.replace(dataset, copies=named_by_first(dataset.copies, component, order))
