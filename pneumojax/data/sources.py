"""From what the user names to a `Dataset`."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.data import phantom
from pneumojax.data.annotations import Listing, bare, tidy
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.dataset import Dataset
from pneumojax.data.readers import (
    arrays,
    building,
    discovery,
    folders,
    joining,
    manifests,
    pneumoniamnist,
    tfds,
    walking,
)
from pneumojax.data.readers.building import Reading
from pneumojax.data.similarity import copies

OneSource = str | os.PathLike[str] | Mapping[str, ArrayLike] | pd.DataFrame
Source = OneSource | Sequence[OneSource]
Unlabelled = OneSource | np.ndarray | Sequence[str | os.PathLike[str]]

DEFAULTS = DataConfig()
KINDS = (
    "a folder, a manifest (.csv, .tsv or .xlsx), an .npz file, tfds:NAME, pneumoniamnist or phantom"
)


def read(
    source: Source,
    image_size: int,
    config: DataConfig = DEFAULTS,
    *,
    use: Use = Use.TRAIN,
    strict: bool = True,
    loose: bool = False,
) -> Dataset:
    """Read a folder, a manifest, an .npz file, a mapping of arrays, or a data set by name.

    A list of them is joined. Each becomes a site, unless it has sites of its own and is not
    written as `NAME=SOURCE`.

    Args:
        strict: False where `config` is a stored run's, whose `columns` this source may lack.
        loose: Also take a folder of loose images, which have no annotations.
    """
    given: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not given:
        raise InputError(f"No source was given. A source is {KINDS}.")
    parts: dict[str, Dataset] = {}
    for number, item in enumerate(given, 1):
        site, place = _site_and_place(item)
        how = Reading(image_size, config, use, strict and len(given) == 1)
        part = (
            _read_loose(place, how) if loose and _is_flat(place, config) else _read_one(place, how)
        )
        labels = map(bare, np.unique(part.labels).tolist())
        if use.reads_labels and config.finding and bare(config.finding) not in labels:
            part = part.noting(
                f"No row has the finding {config.finding!r}, or a list to take it from."
            )
        name = site or _default_name(place, number)
        if name in parts:
            raise InputError(f"Two sources are called {name!r}. Write each as NAME=SOURCE.")
        if site or len(given) > 1:
            sites = np.where((part.sites == "") | bool(site), name, part.sites)
            part = dataclasses.replace(part, sites=sites)
        parts[name] = part
    return with_copies(joining.join(parts) if len(parts) > 1 else part, config)


def with_copies(dataset: Dataset, config: DataConfig) -> Dataset:
    if config.near_copies:
        return copies.with_near_copies(dataset)
    return dataclasses.replace(dataset, copies=dataset.digests)


def places(source: Source | Unlabelled) -> list[Path]:
    """The folders and files that a source names."""
    given: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    named = (_site_and_place(item)[1] for item in given)
    return [Path(place).expanduser() for place in named if isinstance(place, str | os.PathLike)]


def _site_and_place(item: OneSource) -> tuple[str, OneSource]:
    named = re.fullmatch(r"([^=/\\]+)=(.+)", item) if isinstance(item, str) else None
    if named and not Path(named[0]).exists():
        return tidy(named[1]), named[2]
    return "", item


def _is_tfds(source: object) -> bool:
    return isinstance(source, str) and source.startswith(tfds.PREFIX)


def _default_name(source: OneSource, number: int) -> str:
    if isinstance(source, Mapping | pd.DataFrame):
        return f"source{number}"
    if _is_tfds(source):
        return tidy(re.sub(r"[/:]", "-", str(source).removeprefix(tfds.PREFIX)))
    path = _named_after(Path(source).expanduser())
    return tidy(path.stem if path.is_file() else path.name)


def _named_after(path: Path) -> Path:
    """The word "manifest" tells no data set from another, so its folder's name is used."""
    return (path.parent if path.stem.lower() == "manifest" else path).resolve()


def _read_frame(frame: pd.DataFrame, how: Reading) -> Dataset:
    """A manifest in memory or, if a column holds an array in each row, those arrays."""
    frame = frame.reset_index(
        drop=not any(frame.index.names) or bool({*frame.index.names} & {*frame})
    )
    for name in frame.columns if len(frame) else ():
        if str(name).lower().rstrip("s") in ("feature", "image") and np.ndim(frame[name].iloc[0]):
            kind = "features" if np.ndim(frame[name].iloc[0]) == 1 else "images"
            others = {str(key): frame[key].to_numpy(object) for key in frame if key != name}
            return building.from_arrays(others | {kind: frame[name].tolist()}, "DataFrame", how)
    listed = manifests.read_frame(frame, how.config, how.use, how.strict)
    return building.from_files(listed, "DataFrame", how)


def _read_one(source: OneSource, how: Reading) -> Dataset:
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, how)
    if isinstance(source, Mapping):
        return building.from_arrays(source, "arrays", how)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A source is {KINDS}, a DataFrame or a mapping of arrays; got {type(source).__name__}."
        )
    if source == "phantom":
        return building.from_arrays(phantom.draw(), "phantom", how)
    if _is_tfds(source):
        return tfds.read(str(source).removeprefix(tfds.PREFIX), how)
    path = pneumoniamnist.fetch() if source == "pneumoniamnist" else Path(source).expanduser()
    name = _named_after(path).name
    if not path.exists():
        raise InputError(f"{source} does not exist. A source is {KINDS}.")
    if tables := discovery.tables_of(path, how.config):
        listed = manifests.read_manifest(tables, how.config, how.use, how.strict)
        return building.from_files(listed, name, how)
    if path.is_dir():
        return building.from_files(folders.read_folder(path, how.config), name, how)
    if path.suffix.lower() == ".npz":
        return building.from_arrays(arrays.load_npz(path), name, how)
    if re.search(r"(?i)\.(zip|7z|rar|tgz|tar(\.\w+)?)$", path.name):
        raise InputError(f"{source} is an archive. Unpack it, and give its folder.")
    raise InputError(f"{source} is not {KINDS}.")


def read_unlabelled(
    inputs: Unlabelled, image_size: int, config: DataConfig = DEFAULTS, use: Use = Use.PREDICT
) -> Dataset:
    """Read what `read` does, and also loose images, folders of any layout, and a bare array."""
    dataset = _read_loose(inputs, Reading(image_size, config, use))
    for note in dataset.notes:
        log.warning(note)
    return dataset


def _read_loose(inputs: Unlabelled, how: Reading) -> Dataset:
    if isinstance(inputs, pd.DataFrame) and inputs.select_dtypes("number").shape != inputs.shape:
        return _read_frame(inputs, how)
    if hasattr(inputs, "shape") and np.ndim(inputs) > 1:  # type: ignore[arg-type]
        array = np.asarray(inputs)
        inputs = {"features" if array.ndim == 2 else "images": array}
    if isinstance(inputs, Mapping):
        return _read_one(inputs, how)
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    files: dict[str, Path] = {}
    notes: list[str] = []
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise InputError("Give paths, or one array of shape [rows, height, width].")
        path = Path(item).expanduser()
        prefix = path.as_posix() + "/" if len(given) > 1 else ""
        if item in ("phantom", "pneumoniamnist") or _is_tfds(item) or path.suffix.lower() == ".npz":
            if len(given) > 1:
                raise InputError(f"Give {item} alone, not among other paths.")
            return _read_one(item, how)
        if tables := discovery.tables_of(path, how.config):
            if len(given) == 1:
                return _read_one(item, how)
            listed = manifests.read_manifest(tables, how.config, how.use, how.strict).files
            files |= {file.as_posix(): file for file in listed}
        elif path.is_dir():
            images, unread, others = walking.files_below(path)
            if not (found := sorted(images + unread)):
                raise InputError(f"{path} holds no images.")
            notes += walking.passed_over(path, others)
            files |= {prefix + file.relative_to(path).as_posix(): file for file in found}
        else:
            files[path.as_posix()] = path
    if not files:
        raise InputError("No images were given.")
    listing = Listing(list(files.values()), {"ids": list(files)}, tuple(notes))
    name = path.resolve().name if len(given) == 1 and path.is_dir() else "images"
    return building.from_files(listing, name, how)


def _is_flat(source: OneSource, config: DataConfig) -> bool:
    folder = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    return bool(
        folder
        and folder.is_dir()
        and not discovery.find_manifest(folder, config)
        and all(file.parent == folder for file in walking.files_below(folder).images)
    )
