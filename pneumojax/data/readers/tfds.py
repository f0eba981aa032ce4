"""Reading TensorFlow Datasets from local ArrayRecord files, without TensorFlow."""

import dataclasses
import os
import re
import threading
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data import attributes
from pneumojax.data.annotations import Annotations, split_name
from pneumojax.data.dataset import Dataset
from pneumojax.data.readers import building, columns
from pneumojax.data.readers.arrays import as_text

PREFIX = "tfds:"
OWN_KEYS = {"id": "ids", "copies": "copies", "aliases": "aliases", "fitted": "fitted"}


def library() -> Any:
    import tensorflow_datasets as tfds  # Slow to import.

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Or each builder asks Google's servers.
    return tfds


def read(name: str, how: building.Reading) -> Dataset:
    """A data set that is prepared already. Nothing is downloaded."""
    if not re.fullmatch(r"\w+(/[\w.+-]+)?(:\d[\d.*]*)?", name):
        raise InputError(f"Write a TFDS source as tfds:NAME[/CONFIG][:VERSION]; got {name!r}.")
    given = how.config.tfds_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    folder, tfds = Path(given).expanduser().absolute(), library()
    try:
        info = tfds.core.read_only_builder.builder_from_files(name, data_dir=folder).info
        key = _input_key(info.features, name)
        splits = [split for split in info.splits if split_name(split)] or list(info.splits)
        parts = tfds.data_source(
            ":".join(info.full_name.rsplit("/", 1)),
            split=splits,
            data_dir=folder,
            download=False,
            decoders={k: tfds.decode.SkipDecoding() for k in _images(info.features)},
        )
        places = [(part, row) for part in parts for row in range(len(part))]
        examples = [_without_images(part[row], info.features) for part, row in places]
    except tfds.core.DatasetNotFoundError as error:
        raise InputError(
            f"{folder} holds no TFDS data set {name}. Make it with `pneumojax export`, or with "
            f"`tfds build {name} --file_format=array_record`. TFDS_DATA_DIR or data.tfds_dir "
            "names another folder."
        ) from error
    except InputError:
        raise
    except Exception as error:  # TFDS, protobuf and ArrayRecord each raise their own kinds.
        raise InputError(
            f"{PREFIX}{name} in {folder} cannot be read. It must be whole, and in the "
            f"array_record format: {str(error).partition(chr(10))[0][:200]}"
        ) from error
    rows = [
        (split, row) for split, part in zip(splits, parts, strict=True) for row in range(len(part))
    ]
    annotations, notes = _annotations(examples, rows, info.features, name, how)
    synthetic = any(example.get("synthetic") for example in examples)
    lock = threading.Lock()

    def encoded(row: int) -> bytes:
        with lock:
            part, at = places[row]
            return bytes(part[at][key])

    if key in _images(info.features):
        dataset = building.from_encoded(encoded, annotations, PREFIX + name, how, synthetic)
    else:
        named: dict[str, Any] = {"features": [example[key] for example in examples]}
        if "sketch" in info.features:
            named["sketches"] = [example["sketch"] for example in examples]
        named |= {"synthetic": synthetic, **annotations}
        named |= attributes.as_columns(np.array(named.pop("attributes", ()), str))
        dataset = building.from_arrays(named, PREFIX + name, dataclasses.replace(how, strict=False))
    dataset = dataclasses.replace(dataset.noting(*notes), numbered="id" not in info.features)
    if others := sorted(set(info.splits) - set(splits)):
        return dataset.noting(f"Left out the splits {', '.join(others)} of {PREFIX}{name}.")
    return dataset


def _images(features: Any) -> list[str]:
    return [key for key, kind in features.items() if isinstance(kind, library().features.Image)]


def _without_images(example: dict[str, Any], features: Any) -> dict[str, Any]:
    return {key: example[key] for key in example.keys() - _images(features)}


def _input_key(features: Any, name: str) -> str:
    images = _images(features)
    found = [key for key in ("image", "features") if key in features] or images
    if len(found) != 1 or (found == ["image"] and "image" not in images):
        raise InputError(
            f"{PREFIX}{name} needs an image feature called `image`, or vectors called `features`. "
            f"It has: {', '.join(features.keys())}."
        )
    return found[0]


def _annotations(
    examples: list[dict[str, Any]],
    rows: list[tuple[str, int]],
    features: Any,
    name: str,
    how: building.Reading,
) -> tuple[Annotations, list[str]]:
    keys = sorted(key for key in features.keys() - _images(features) if features[key].shape == ())

    def column(key: str) -> list[str]:
        values = [np.asarray(example[key]).item() for example in examples]
        if isinstance(features[key], library().features.ClassLabel):
            return [features[key].int2str(value) if value >= 0 else "" for value in values]
        return list(map(as_text, values))

    table = [(key, column(key)) for key in keys]
    at = columns.positions(keys, how.config, PREFIX + name, how.strict)
    at.pop("ids", None)
    at |= {ours: keys.index(key) for key, ours in OWN_KEYS.items() if key in keys}
    # TFDS calls the only split of an undivided data set `train`.
    if {split for split, _ in rows} != {"train"}:
        at["splits"] = len(table)
        table.append(("split", [split_name(split) for split, _ in rows]))
    found, notes = columns.annotate(table, at, how.config, PREFIX + name, how.use)
    return {"ids": [f"{split}/{row}" for split, row in rows]} | found, notes
