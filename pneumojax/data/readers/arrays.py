"""Named arrays, in memory or in an .npz file: MedMNIST, images, or features."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pneumojax.core.errors import InputError
from pneumojax.data import attributes
from pneumojax.data.annotations import Annotations
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.dataset import Dataset
from pneumojax.data.readers import columns, finding_labels

MAX_BYTES = 8 * 2**30
COLUMNS = ("ids", "labels", "splits", "sites", "patients", "subtypes", "copies")
EXACT = ("ids", "copies", "aliases", "fitted")  # These go by their own names alone.
MEDMNIST_SPLITS = ("train", "val", "test")
CHESTMNIST = (
    *("atelectasis", "cardiomegaly", "effusion", "infiltration", "mass", "nodule", "pneumonia"),
    *("pneumothorax", "consolidation", "edema", "emphysema", "fibrosis", "pleural thickening"),
    "hernia",
)


def load_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise ValueError(f"it unpacks to {size / 2**30:.0f} GiB, and the limit is 8")
        with np.load(path) as arrays:
            return dict(arrays)
    except Exception as error:  # zipfile and NumPy's header parser raise many kinds.
        hint = " Save text with `.astype(str)`." if "Object arrays" in str(error) else ""
        raise InputError(f"{path} cannot be read as an .npz file: {error}.{hint}") from error


def read_arrays(
    named: Mapping[str, ArrayLike], name: str, config: DataConfig, use: Use, strict: bool
) -> tuple[np.ndarray, Annotations, list[str]]:
    """Images or feature vectors, their annotations, and notes. Rows may have no ids."""
    try:
        arrays = {key: np.asarray(value) for key, value in named.items()}
    except ValueError as error:
        raise InputError(
            "The rows of an array must have one shape. Resize them, or give files."
        ) from error
    if "train_images" in arrays:
        arrays = _join_medmnist(arrays, name, config)
    kind = next((kind for kind in ("features", "images") if kind in arrays), None)
    if kind is None:
        raise InputError(
            f"{name} needs an array named features, images or train_images. It has: "
            f"{', '.join(arrays) or 'none'}."
        )
    inputs = arrays[kind]
    _check_inputs(inputs, kind, name)
    keys = [key for key in arrays if key not in (kind, "sketches", "synthetic")]
    at = columns.positions(keys, config, name, strict)
    at |= {key: keys.index(key) for key in EXACT if key in keys}
    table = []
    for number, key in enumerate(keys):
        fits = arrays[key].shape in ((len(inputs),), (len(inputs), 1))
        if number in at.values() and not fits:
            raise InputError(
                f"`{key}` in {name} has shape {arrays[key].shape}. It needs one value for each "
                f"of the {len(inputs)} rows."
            )
        table.append((key, [as_text(v) for v in arrays[key].ravel().tolist()] if fits else []))
    return inputs, *columns.annotate(table, at, config, name, use)


def columns_of(dataset: Dataset) -> dict[str, np.ndarray]:
    """All that is known of rows of features, as `read_arrays` takes it back."""
    found = {name: column for name in COLUMNS if ((column := getattr(dataset, name)) != "").any()}
    more = {
        "aliases": (dataset.aliases != dataset.patients).any(),
        "fitted": dataset.fitted.any(),
        "sketches": dataset.sketches.size,
    }
    found |= attributes.as_columns(dataset.attributes)
    return found | {name: getattr(dataset, name) for name, known in more.items() if known}


def _check_inputs(inputs: np.ndarray, kind: str, name: str) -> None:
    shape = inputs.shape
    if kind == "features":
        fits, wanted = inputs.ndim == 2, "[rows, features]"
    else:
        # A last axis of 3 with no axis for the rows is one colour image, not many thin grey ones.
        fits = (inputs.ndim == 3 and shape[2] > 4) or (inputs.ndim == 4 and shape[3] <= 4)
        wanted = "[rows, height, width] or [rows, height, width, channels]"
    if not fits or not inputs.size or inputs.dtype.kind not in "biuf":
        raise InputError(f"`{kind}` in {name} must be numbers of shape {wanted}; got {shape}.")


def as_text(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _join_medmnist(
    arrays: dict[str, np.ndarray], name: str, config: DataConfig
) -> dict[str, np.ndarray]:
    splits = [split for split in MEDMNIST_SPLITS if f"{split}_images" in arrays]
    for key in (f"{split}_labels" for split in splits):
        if key in arrays and arrays[key].shape[1:] == (len(CHESTMNIST),):
            finding = finding_labels.chosen(config, CHESTMNIST)
            present = arrays[key][:, CHESTMNIST.index(finding)] == 1
            arrays[key] = np.array(finding_labels.labels(finding, present), str)
    for split in splits:
        images = arrays[f"{split}_images"]
        labels = arrays.setdefault(f"{split}_labels", np.empty(0, int))
        if (
            images.shape[:1] != (labels.size,)
            or images.shape[1:] != arrays["train_images"].shape[1:]
        ):
            raise InputError(
                f"{name} needs one label in {split}_labels for each of {split}_images, and "
                "images of one size."
            )
    counts = {split: len(arrays[f"{split}_images"]) for split in splits}
    labels = np.concatenate([arrays[f"{split}_labels"].ravel() for split in splits])
    # The file holds class numbers only. These are the names that MedMNIST gives them.
    if "pneumoniamnist" in Path(name).name.lower() and set(labels.tolist()) <= {0, 1}:
        labels = np.where(labels, "pneumonia", "normal")
    return {
        "images": np.concatenate([arrays[f"{split}_images"] for split in splits]),
        "labels": labels,
        "splits": np.repeat(splits, list(counts.values())),
        "ids": np.array([f"{split}/{row}" for split in splits for row in range(counts[split])]),
    }
