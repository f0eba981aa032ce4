"""From listed files, or named arrays, to a `Dataset`."""

import dataclasses
import functools
import hashlib
import io
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pneumojax.core.cache import fingerprint
from pneumojax.core.errors import InputError, listing
from pneumojax.data import arrays, decoding, images
from pneumojax.data.annotations import Annotations, Listing, to_columns
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import Dataset, Rows
from pneumojax.data.grey import to_grey


def from_files(listed: Listing, name: str, size: int, config: DataConfig) -> Dataset:
    columns = to_columns(listed.annotations)  # Its errors come before the slow part.
    files = [path.absolute() for path in listed.files]
    decoded = images.read_files(files, size)
    dataset = dataclasses.replace(
        _dataset(name, decoded, columns, listed.annotations),
        files=np.array(files, str),
        originals=np.array([functools.partial(_original, path) for path in files]),
        notes=listed.notes,
    )
    if config.dicom_patients:
        dataset = _with_header_patients(dataset, decoded.patients)
    return _readable(dataset, decoded.failures, config)


def from_arrays(
    named: Mapping[str, ArrayLike], name: str, size: int, config: DataConfig
) -> Dataset:
    inputs, annotations = arrays.read_arrays(named, name)
    columns = to_columns(annotations)
    decoded = (
        images.read_arrays(inputs, size)
        if inputs.ndim > 2
        else _vectors(inputs, columns["ids"], name)
    )
    dataset = dataclasses.replace(
        _dataset(name, decoded, columns, annotations),
        synthetic=bool(np.any(named.get("synthetic", False))),
    )
    if inputs.ndim > 2:
        originals = np.array([functools.partial(to_grey, image) for image in inputs])
        dataset = dataclasses.replace(dataset, originals=originals)
    return _readable(dataset, decoded.failures, config)


def from_encoded(
    encoded: Callable[[int], bytes],
    annotations: Annotations,
    name: str,
    size: int,
    config: DataConfig,
    synthetic: bool,
) -> Dataset:
    """From a function that gives the content of each row's image file."""

    def picture(row: int) -> decoding.Picture:
        return decoding.decode_picture(io.BytesIO(encoded(row)))

    def original(row: int) -> Image.Image:
        return picture(row).image

    rows = range(len(annotations["ids"]))
    decoded = images.read_pictures(
        [hashlib.sha256(encoded(row)).hexdigest() for row in rows], picture, size
    )
    dataset = dataclasses.replace(
        _dataset(name, decoded, to_columns(annotations), annotations),
        originals=np.array([functools.partial(original, row) for row in rows]),
        synthetic=synthetic,
    )
    return _readable(dataset, decoded.failures, config)


def _original(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="ignore"):  # They can quote a DICOM header.
        return decoding.decode(path).image


def _vectors(inputs: np.ndarray, ids: np.ndarray, name: str) -> images.Decoded:
    if bad := ids[~(np.abs(inputs, dtype=float) < 1e15).all(1)].tolist():
        raise InputError(
            f"The features of {len(bad)} rows in {name} are NaN, infinite or above 1e15. Mend or "
            f"remove them:{listing(bad, 10)}"
        )
    vectors = inputs.astype(np.float32) + 0  # Adding zero makes -0 and 0 hash alike.
    digests, blank = np.array([fingerprint(vector) for vector in vectors]), np.full(len(ids), "")
    shapes = np.zeros((len(ids), 2), int)
    return images.Decoded(Rows.all_of(vectors), None, digests, shapes, blank, blank, blank)


def _dataset(
    name: str, decoded: images.Decoded, columns: Mapping[str, Any], annotations: Annotations
) -> Dataset:
    given = np.array(annotations.get("copies", decoded.digests))
    return Dataset(
        name,
        decoded.images,
        digests=decoded.digests,
        copies=np.where(given == "", decoded.digests, given),
        files=np.full(len(given), ""),
        forms=decoded.forms,
        originals=np.full(len(given), None),
        shapes=decoded.shapes,
        thumbnails=decoded.thumbnails,
        **columns,
    )


def _with_header_patients(dataset: Dataset, pseudonyms: np.ndarray) -> Dataset:
    taken = (dataset.patients == "") & (pseudonyms != "")
    if not taken.any():
        return dataset
    dataset = dataclasses.replace(dataset, patients=np.where(taken, pseudonyms, dataset.patients))
    return dataset.noting(
        f"The DICOM headers of {taken.sum()} images name {len(set(pseudonyms[taken]))} patients. "
        "If anonymising gave different people one id, set data.dicom_patients=false."
    )


def _readable(dataset: Dataset, failures: np.ndarray, config: DataConfig) -> Dataset:
    bad = failures != ""
    if not bad.any():
        return dataset
    if bad.all() or not config.skip_unreadable:
        names = np.where(dataset.files == "", dataset.ids, dataset.files)[bad]
        mend = "" if bad.all() else ", or add --set data.skip_unreadable=true"
        lines = sorted(f"{name}: {why}" for name, why in zip(names, failures[bad], strict=True))
        raise InputError(
            f"{bad.sum()} of {len(bad)} images cannot be read. Mend or remove them{mend}:"
            + listing(lines, 10 if bad.all() and len(bad) > 200 else len(lines))
        )
    skipped = tuple(zip(dataset.ids[bad].tolist(), failures[bad].tolist(), strict=True))
    return dataclasses.replace(dataset.take(np.flatnonzero(~bad)), skipped=skipped).noting(
        f"Skipped {bad.sum()} unreadable images: {', '.join(name for name, _ in skipped)}."
    )
