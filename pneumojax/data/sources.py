"""From what the user names to a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pneumojax.core.cache import fingerprint
from pneumojax.core.errors import InputError, listing
from pneumojax.data import arrays, folders, images, manifests, phantom, pneumoniamnist
from pneumojax.data.annotations import Annotations, to_columns
from pneumojax.data.dataset import Dataset, Rows

Source = str | os.PathLike[str] | Mapping[str, ArrayLike]
Unlabelled = Source | np.ndarray | Sequence[str | os.PathLike[str]]

KINDS = "a folder, a manifest (.csv or .tsv), an .npz file, pneumoniamnist or phantom"


def read(source: Source, image_size: int) -> Dataset:
    """Read a folder, a manifest, an .npz file, a mapping of arrays, or a data set by name."""
    if isinstance(source, Mapping):
        return _from_arrays(source, "arrays", image_size)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A source is {KINDS}, or a mapping of arrays; got {type(source).__name__}."
        )
    if source == "phantom":
        return _from_arrays(phantom.draw(), "phantom", image_size)
    path = pneumoniamnist.fetch() if source == "pneumoniamnist" else Path(source).expanduser()
    name = path.resolve().name
    if not path.exists():
        raise InputError(f"{source} does not exist. A source is {KINDS}.")
    if manifest := manifests.find_manifest(path):
        return _from_files(manifest.parent, manifests.read_manifest(manifest), name, image_size)
    if path.is_dir():
        return _from_files(path, folders.read_folder(path), name, image_size)
    if path.suffix.lower() == ".npz":
        return _from_arrays(arrays.load_npz(path), name, image_size)
    raise InputError(f"{source} is not {KINDS}.")


def read_unlabelled(inputs: Unlabelled, image_size: int) -> Dataset:
    """Read what `read` does, and also loose images, folders of any layout, and a bare array."""
    if hasattr(inputs, "shape") and np.ndim(inputs) > 1:  # type: ignore[arg-type]
        array = np.asarray(inputs)
        inputs = {"features" if array.ndim == 2 else "images": array}
    if isinstance(inputs, Mapping):
        return read(inputs, image_size)
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    files: dict[str, Path] = {}
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise InputError("Give paths, or one array of shape [rows, height, width].")
        path = Path(item).expanduser()
        prefix = path.as_posix() + "/" if len(given) > 1 else ""
        if item in ("phantom", "pneumoniamnist") or path.suffix.lower() == ".npz":
            if len(given) > 1:
                raise InputError(f"Give {item} alone, not among other paths.")
            return read(item, image_size)
        if manifest := manifests.find_manifest(path):
            if len(given) == 1:
                return read(item, image_size)
            listed = [manifest.parent / name for name in manifests.read_manifest(manifest)["ids"]]
            files |= {file.as_posix(): file for file in listed}
        elif path.is_dir():
            if not (found := folders.image_files(path)):
                raise InputError(f"{path} holds no images.")
            files |= {prefix + file.relative_to(path).as_posix(): file for file in found}
        else:
            files[path.as_posix()] = path
    if not files:
        raise InputError("No images were given.")
    rows, digests = images.read_files(list(files.values()), image_size)
    return _dataset("images", rows, digests, {"ids": list(files)})


def read_any(source: Source, image_size: int) -> Dataset:
    """Read a source with its annotations, or a folder of loose images without any."""
    folder = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if folder and folder.is_dir() and all(f.parent == folder for f in folders.image_files(folder)):
        return read_unlabelled(source, image_size)
    return read(source, image_size)


def _from_files(root: Path, annotations: Annotations, name: str, size: int) -> Dataset:
    rows, digests = images.read_files([root / path for path in annotations["ids"]], size)
    return _dataset(name, rows, digests, annotations)


def _from_arrays(named: Mapping[str, ArrayLike], name: str, size: int) -> Dataset:
    inputs, annotations = arrays.read_arrays(named, name)
    synthetic = bool(np.any(named.get("synthetic", False)))
    if inputs.ndim > 2:
        return _dataset(name, *images.read_arrays(inputs, size), annotations, synthetic)
    bad = [annotations["ids"][row] for row in np.flatnonzero(~(np.abs(inputs) < 1e15).all(1))]
    if bad:
        raise InputError(
            f"The features of {len(bad)} rows in {name} are NaN, infinite or above 1e15. Mend or "
            f"remove them:{listing(bad, 10)}"
        )
    vectors = inputs.astype(np.float32) + 0  # Adding zero makes -0 and 0 hash alike.
    digests = np.array([fingerprint(vector) for vector in vectors])
    return _dataset(name, Rows.all_of(vectors), digests, annotations, synthetic)


def _dataset(
    name: str, rows: Rows, digests: np.ndarray, annotations: Annotations, synthetic: bool = False
) -> Dataset:
    return Dataset(name, rows, digests=digests, synthetic=synthetic, **to_columns(annotations))
