"""From listed files, or named arrays, to a `Dataset`."""

import dataclasses
import functools
import hashlib
import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pneumojax.core.cache import fingerprint
from pneumojax.core.errors import InputError, listing
from pneumojax.data import attributes, boxes
from pneumojax.data.annotations import Annotations, Layout, Listing, printable, to_columns
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.dataset import Dataset, Rows
from pneumojax.data.imaging import decoding, images
from pneumojax.data.imaging.grey import to_grey
from pneumojax.data.readers import arrays, expansion, patients
from pneumojax.data.similarity import sketches

MOST_NAMED = 1000


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a source is read.

    Attributes:
        strict: Whether each column that `config.columns` names must be there.
    """

    size: int
    config: DataConfig
    use: Use = Use.TRAIN
    strict: bool = False

    @property
    def sketched(self) -> bool:
        return self.config.near_copies and self.use.reads_labels


def from_files(listed: Listing, name: str, how: Reading) -> Dataset:
    columns = to_columns(listed.annotations)  # Its errors come before the slow part.
    found = expansion.expanded(listed)
    decoded, given = expansion.decoded(found, how.size, how.sketched), found.listed.annotations
    columns = {name: column[found.sources] for name, column in columns.items()}
    dataset = dataclasses.replace(
        _dataset(name, decoded, columns, given),
        ids=np.array([printable(name) for name in given["ids"]], str),
        files=np.array(found.listed.files, str),
        originals=np.array([functools.partial(_original, picture) for picture in found.pictures]),
        notes=found.listed.notes,
    )
    readable = decoded.failures == ""
    if "boxes" in given:
        drawn = np.where(readable, given["boxes"], "").tolist()
        own = boxes.as_fractions(drawn, dataset.shapes, dataset.ids, listed.frame)
        dataset = dataclasses.replace(dataset, boxes=own)
    scans = np.array(found.scans, str)[readable], columns["ids"][readable]
    return _finished(dataset, decoded, how, listed.layout, scans if any(found.scans) else None)


def from_arrays(named: Mapping[str, ArrayLike], name: str, how: Reading) -> Dataset:
    inputs, annotations, notes = arrays.read_arrays(named, name, how.config, how.use, how.strict)
    columns = to_columns({"ids": [str(row) for row in range(len(inputs))]} | annotations)
    if inputs.ndim > 2:
        decoded = images.read_arrays(inputs, how.size, how.sketched)
    else:
        decoded = _vectors(inputs, columns["ids"], name)
        if how.sketched and "sketches" in named:
            decoded = decoded._replace(sketches=_given_sketches(named["sketches"], inputs, name))
    dataset = dataclasses.replace(
        _dataset(name, decoded, columns, annotations),
        synthetic=bool(np.any(named.get("synthetic", False))),
        numbered="ids" not in annotations,
        notes=tuple(notes),
    )
    if inputs.ndim > 2:
        originals = np.array([functools.partial(to_grey, image) for image in inputs])
        dataset = dataclasses.replace(dataset, originals=originals)
    return _finished(dataset, decoded, how)


def from_encoded(
    encoded: Callable[[int], bytes],
    annotations: Annotations,
    name: str,
    how: Reading,
    synthetic: bool,
) -> Dataset:
    """From a function that gives the content of each row's image file."""

    def picture(row: int) -> decoding.Picture:
        return decoding.decode_picture(io.BytesIO(encoded(row)))

    rows = range(len(annotations["ids"]))
    hashes = [hashlib.sha256(encoded(row)).hexdigest() for row in rows]
    decoded = images.read_pictures(hashes, picture, how.size, how.sketched)
    dataset = dataclasses.replace(
        _dataset(name, decoded, to_columns(annotations), annotations),
        originals=np.array(
            [functools.partial(_original, functools.partial(picture, row)) for row in rows]
        ),
        synthetic=synthetic,
    )
    return _finished(dataset, decoded, how)


def _original(picture: Callable[[], decoding.Picture]) -> Image.Image:
    return picture().image


def _given_sketches(given: ArrayLike, inputs: np.ndarray, name: str) -> np.ndarray:
    found = np.asarray(given)
    if (found.shape, found.dtype) != ((len(inputs), sketches.BYTES), np.uint8):
        raise InputError(
            f"`sketches` in {name} is not as `pneumojax features` writes it, with a row for each "
            f"of the {len(inputs)} rows. Select its rows as you did the others', or remove it."
        )
    return found


def _vectors(inputs: np.ndarray, ids: np.ndarray, name: str) -> images.Decoded:
    if bad := ids[~(np.abs(inputs, dtype=float) < 1e15).all(1)].tolist():
        raise InputError(
            f"The features of {len(bad)} rows in {name} are NaN, infinite or above 1e15. Mend or "
            f"remove them:{listing(bad, 10)}"
        )
    vectors = inputs.astype(np.float32) + 0  # Adding zero makes -0 and 0 hash alike.
    digests, blank = np.array([fingerprint(vector) for vector in vectors]), np.full(len(ids), "")
    shapes = np.zeros((len(ids), 2), int)
    none, headers = np.zeros((len(ids), 0), np.uint8), np.full((len(ids), 4), "")
    return images.Decoded(
        Rows.all_of(vectors), None, none, digests, shapes, blank, headers, blank, blank
    )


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
        boxes=boxes.as_fractions([""] * len(given), decoded.shapes, given),
        originals=np.full(len(given), None),
        shapes=decoded.shapes,
        sketches=decoded.sketches,
        thumbnails=decoded.thumbnails,
        **columns,
    )


def _finished(
    dataset: Dataset,
    decoded: images.Decoded,
    how: Reading,
    layout: Layout = "listed",
    scans: tuple[np.ndarray, np.ndarray] | None = None,
) -> Dataset:
    """`scans` is each readable row's volume or folder, if any has one, and the id of that."""
    config, readable = how.config, decoded.failures == ""
    dataset = _readable(dataset, decoded.failures, config)
    described, notes = attributes.completed(
        dataset.attributes,
        decoded.attributes[readable],
        config.attributes,
        config.ignore,
        how.strict,
    )
    dataset = dataclasses.replace(dataset.noting(*notes), attributes=described)
    if how.use is Use.PREDICT:
        return dataset
    if scans:
        return patients.of_scans(dataset, decoded.pseudonyms[readable], config, layout, *scans)
    return patients.identified(dataset, decoded.pseudonyms[readable], config, layout)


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
            + listing(lines, 10 if bad.all() and len(bad) > 200 else MOST_NAMED)
        )
    skipped = tuple(zip(dataset.ids[bad].tolist(), failures[bad].tolist(), strict=True))
    named = ", ".join(name for name, _ in skipped[:MOST_NAMED])
    others = " and others, which an audit lists" * (len(skipped) > MOST_NAMED)
    return dataclasses.replace(dataset.take(np.flatnonzero(~bad)), skipped=skipped).noting(
        f"Skipped {bad.sum()} unreadable images: {named}{others}."
    )
