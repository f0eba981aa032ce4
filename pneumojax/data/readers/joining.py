"""Several data sets as the sites of one."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.core import cache, code
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import array_file
from pneumojax.data.dataset import Dataset, Rows
from pneumojax.data.imaging import images
from pneumojax.data.readers import patients

BLOCK = 256


def join(parts: Mapping[str, Dataset]) -> Dataset:
    """One data set, with each part's name before its rows' ids."""
    shapes = {name: part.inputs.pool.shape[1:] for name, part in parts.items()}
    if len(set(shapes.values())) > 1:
        kinds = (
            f"{n} has {f'{s[0]} features' if len(s) == 1 else 'images'}" for n, s in shapes.items()
        )
        raise InputError(
            f"Joined sources must all hold images, or features of one width: {', '.join(kinds)}."
        )
    tables = [part.columns() | {"ids": np.char.add(f"{n}/", part.ids)} for n, part in parts.items()]
    width = max(part.sketches.shape[1] for part in parts.values())
    for table in tables:  # Some files of features have none.
        table["sketches"] = np.pad(
            table["sketches"], [(0, 0), (0, width - len(table["sketches"].T))]
        )
    notes = [f"{name}: {note}" for name, part in parts.items() for note in part.notes]
    own = [set(part.patients.tolist()) - {""} for part in parts.values()]
    if shared := {p for a, b in itertools.combinations(own, 2) for p in a & b}:
        notes.append(
            f"{len(shared)} patient ids occur in several sources, and count as the same people. "
            "If each source numbers its own patients, put its name before its ids."
        )
    columns: dict[str, Any] = {key: np.concatenate([t[key] for t in tables]) for key in tables[0]}
    thumbnails = [part.thumbnails for part in parts.values() if part.thumbnails is not None]
    joined = Dataset(
        " + ".join(parts),
        _stacked([part.inputs for part in parts.values()], columns["digests"]),
        thumbnails=_stacked(thumbnails, columns["digests"]) if thumbnails else None,
        synthetic=any(part.synthetic for part in parts.values()),
        numbered=any(part.numbered for part in parts.values()),
        notes=tuple(notes),
        skipped=tuple((f"{n}/{id}", why) for n, part in parts.items() for id, why in part.skipped),
        **columns,
    )
    return patients.merged(joined)


def _stacked(parts: list[Rows], digests: np.ndarray) -> Rows:
    """The parts' rows in one array on disk, since together they may not fit in memory."""
    shape, dtype = (len(digests), *parts[0].pool.shape[1:]), parts[0].pool.dtype

    def build(folder: Path) -> None:
        with array_file(folder / "rows.npy", dtype, shape) as write:
            for block in (p[at : at + BLOCK] for p in parts for at in range(0, len(p), BLOCK)):
                write(block)

    key = cache.fingerprint(digests, shape, code.of_module(images.__name__))
    return Rows.all_of(np.load(cache.stage("joined", key, build) / "rows.npy", mmap_mode="r"))
