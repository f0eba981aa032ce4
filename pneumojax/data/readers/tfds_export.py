"""Writing a source as a TensorFlow Datasets data set, without TensorFlow."""

import contextlib
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pneumojax.core import progress
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import STAGING
from pneumojax.data import attributes
from pneumojax.data.dataset import SPLITS, Dataset
from pneumojax.data.readers.tfds import PREFIX, library

Examples = Iterable[tuple[int, dict[str, Any]]]

RELEASE = "1.0.0"
TEXT = {"id": "ids", "site": "sites", "patient": "patients", "subtype": "subtypes"}


def export(dataset: Dataset, folder: Path, name: str | None, overwrite: bool) -> Path:
    """Write `folder/name/1.0.0`, with each image as a full-size grey PNG."""
    if name is None:
        stem = re.sub(r"\.(npz|csv|tsv|xlsx)$", "", dataset.name.removeprefix(PREFIX).lower())
        name = re.sub(r"[^a-z0-9]+", "_", stem).strip("_")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"{name!r} is no TFDS name. Give --name one like chest_xray.")
    target = folder / name / RELEASE
    if target.exists() and not (overwrite and (target / "dataset_info.json").exists()):
        raise InputError(
            f"{target} exists. Choose another --name or, if it is a data set, add --overwrite."
        )
    sides = dataset.splits if (dataset.splits != "").any() else np.full(len(dataset), "train")
    if (sides == "").any():
        raise InputError(
            f"{(sides == '').sum()} rows have no split, and the others do. Give them one."
        )
    features, columns = _described(dataset)
    target.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=STAGING, dir=folder)))
        advance = stack.enter_context(progress.bar("Exporting", len(dataset)))

        def examples(split: str) -> Examples:
            for row in np.flatnonzero(sides == split).tolist():
                yield (
                    row,
                    {key: values[row] for key, values in columns.items()} | _input(dataset, row),
                )
                advance(1)

        splits = {split: examples(split) for split in SPLITS if split in sides}
        prepare(scratch, name, features, splits)
        if target.exists():
            target.rename(scratch / ".replaced")
        (scratch / name / RELEASE).rename(target)
    return target


def prepare(folder: Path, called: str, features: Any, splits: Mapping[str, Examples]) -> None:
    """Write numbered examples. TFDS's own `store_as_tfds_dataset` would import TensorFlow."""
    core = library().core

    class Exported(core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[name-defined,call-arg]
        name, VERSION = called, core.Version(RELEASE)

        def _info(self) -> Any:
            return core.DatasetInfo(builder=self, features=features, description="From pneumojax.")

        def _split_generators(self, dl_manager: object) -> dict[str, Examples]:
            return {split: self._generate_examples(split) for split in splits}

        def _generate_examples(self, split: str) -> Examples:
            yield from splits[split]

    with _quiet():
        Exported(data_dir=folder, file_format="array_record").download_and_prepare()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """TFDS prints its own bars, and warns that the folder that it is about to fill is empty."""
    library().disable_progress_bar()
    try:
        with progress.silenced("absl"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        library().enable_progress_bar()


def _described(dataset: Dataset) -> tuple[Any, dict[str, list[Any]]]:
    """The features, and the values of all of them but the input."""
    kinds = library().features
    texts = {key: getattr(dataset, column) for key, column in TEXT.items()}
    texts |= attributes.as_columns(dataset.attributes)
    if (dataset.aliases != dataset.patients).any():
        texts["aliases"] = dataset.aliases
    if dataset.inputs.are_images:
        features = {"image": kinds.Image(shape=(None, None, 1), encoding_format="png")}
    else:
        features = {"features": kinds.Tensor(shape=dataset.inputs.pool.shape[1:], dtype=np.float32)}
        texts |= {"copies": dataset.copies, "fitted": np.where(dataset.fitted, "true", "")}
        if dataset.sketches.size:
            features["sketch"] = kinds.Tensor(shape=dataset.sketches.shape[1:], dtype=np.uint8)
    columns: dict[str, list[Any]] = {
        key: column.tolist() for key, column in texts.items() if (column != "").any()
    }
    features |= {key: kinds.Text() for key in columns}
    if classes := sorted(set(dataset.labels.tolist()) - {""}):
        features["label"] = kinds.ClassLabel(names=classes)
        columns["label"] = [label or -1 for label in dataset.labels.tolist()]
    if dataset.synthetic:
        features["synthetic"], columns["synthetic"] = kinds.Scalar(np.bool_), [True] * len(dataset)
    return kinds.FeaturesDict(features), columns


def _input(dataset: Dataset, row: int) -> dict[str, Any]:
    if not dataset.inputs.are_images:
        sketch = {"sketch": dataset.sketches[row]} if dataset.sketches.size else {}
        return {"features": dataset.inputs[row], **sketch}
    dataset.originals[row]().save(file := io.BytesIO(), "png", compress_level=3)
    return {"image": file.getvalue()}
