"""The two kinds of row that flow through the pipeline."""

import dataclasses
import hashlib
import mmap
from typing import Any, Self

import jax
import numpy as np

from pneumojax.core.cache import fingerprint
from pneumojax.core.errors import InputError

SPLITS = ("train", "validation", "test")
THUMBNAIL = 64


@dataclasses.dataclass(frozen=True)
class Rows:
    """Chosen rows of an array that may lie on disk. Only indexing reads them."""

    pool: np.ndarray
    index: np.ndarray

    @classmethod
    def all_of(cls, pool: np.ndarray) -> Self:
        return cls(pool, np.arange(len(pool)))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice | int) -> np.ndarray:
        found = np.asarray(self.pool[self.index[rows]])
        if getattr(self.pool, "mode", "") == "r" and hasattr(mmap, "MADV_DONTNEED"):
            # A mapped file would otherwise become resident as a whole.
            self.pool._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]
        return found

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.pool, self.index[rows])

    @property
    def are_images(self) -> bool:
        return self.pool.ndim == 3


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Inputs and what is known of each. Text is empty where nothing is known.

    Attributes:
        inputs: Grey `uint8` images `[n, size, size]`, or feature vectors `[n, width]`.
        digests: A hash of each row's full-size pixels, or of its vector. Identical rows share it.
        copies: A name that a row shares with its copies, identical or near, and with no other.
        splits: The source's own split: `train`, `validation`, `test` or empty.
        patients: One name for each person, whichever signs their rows bear.
        aliases: The name that each of those signs gives, apart by tabs.
        subtypes: A finer label, such as `viral`.
        attributes: An age band, the sex, the view and others; see `attributes.unpacked`.
        boxes: For each row, the boxes around its finding; see `boxes.as_fractions`.
        fitted: Whether the network that made a row's features was trained or validated on it.
        files: The path of each row's image file.
        forms: Each file's container and colour mode, such as `PNG RGBA`.
        originals: For each row, a function that decodes its image at full size; see `original`.
        shapes: Each image's full height and width, `[n, 2]`; zeros for features.
        sketches: What `sketches.sketch` keeps of each image, `[n, bytes]`; `[n, 0]` if nothing.
        numbered: Whether the ids are only row numbers, which say nothing of the rows.
        thumbnails: The images at `THUMBNAIL` px, whatever their size in `inputs`.
        notes: What the user should be told of how the rows were read and chosen.
        skipped: The id of each unreadable image that was left out, and why it is unreadable.
    """

    name: str
    inputs: Rows
    ids: np.ndarray
    digests: np.ndarray
    labels: np.ndarray
    splits: np.ndarray
    sites: np.ndarray
    patients: np.ndarray
    aliases: np.ndarray
    copies: np.ndarray
    subtypes: np.ndarray
    attributes: np.ndarray
    boxes: np.ndarray
    fitted: np.ndarray
    files: np.ndarray
    forms: np.ndarray
    originals: np.ndarray
    shapes: np.ndarray
    sketches: np.ndarray
    numbered: bool = False
    thumbnails: Rows | None = None
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def original(self, row: int) -> np.ndarray:
        """A row's grey `uint8` pixels `[height, width]` before resizing, decoded afresh."""
        if not self.inputs.are_images:
            raise InputError(f"{self.name} holds features, and no images.")
        return np.asarray(self.originals[row]())

    def columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, rows: np.ndarray) -> "Dataset":
        columns: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        small = None if self.thumbnails is None else self.thumbnails.take(rows)
        return dataclasses.replace(self, inputs=self.inputs.take(rows), thumbnails=small, **columns)

    def noting(self, *notes: str) -> "Dataset":
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def content_hash(self) -> str:
        """A hash of the rows' content and annotations, whatever their order and names."""
        columns = (self.digests, self.labels, self.splits, self.sites, self.patients)
        return fingerprint(sorted(zip(*(column.tolist() for column in columns), strict=True)))


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class Features:
    """What transforms and classifiers see of a row. It has no labels, so they cannot leak any.

    It is a pytree of its arrays of numbers. Its text rides along.

    Attributes:
        scores: The network's class probabilities, if the vectors came from one of ours.
        graph_vectors: Other features of the same rows, if a step asked for them.
        attributes: As a `Dataset` has them.
    """

    vectors: np.ndarray
    scores: np.ndarray | None
    ids: np.ndarray
    digests: np.ndarray
    sites: np.ndarray
    graph_vectors: np.ndarray | None = None
    attributes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(*(None if own is None else own[rows] for own in vars(self).values()))  # type: ignore[arg-type]

    def followed_by(self, other: "Features") -> "Features":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Features(*(None if a is None else np.concatenate([a, b]) for a, b in pairs))  # type: ignore[arg-type]

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        columns = (self.ids, self.digests, self.sites, self.attributes)
        texts = tuple(None if text is None else tuple(text.tolist()) for text in columns)
        return (self.vectors, self.scores, self.graph_vectors), texts

    @classmethod
    def tree_unflatten(cls, texts: tuple[Any, ...], arrays: tuple[Any, ...]) -> Self:
        found: list[Any] = [None if text is None else np.array(text, str) for text in texts]
        ids, digests, sites, attributes = found
        return cls(arrays[0], arrays[1], ids, digests, sites, arrays[2], attributes)

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """One row for all copies, in the order of their content, and each row's place among those.

        Copies with another site or other attributes count apart, as a graph may score them apart.
        """
        names = np.char.add(self.digests, self.sites)
        names = names if self.attributes is None else np.char.add(names, self.attributes)
        return np.unique(names, return_index=True, return_inverse=True)[1:]

    def for_graph(self) -> np.ndarray:
        return self.vectors if self.graph_vectors is None else self.graph_vectors

    def with_vectors(self, vectors: np.ndarray) -> "Features":
        return dataclasses.replace(self, vectors=vectors)


def seeded_hashes(names: np.ndarray, seed: int) -> np.ndarray:
    """A random `uint64` for each name, that depends on nothing but the name and the seed."""
    texts = (f"{seed!r}\0{name!r}\0".encode() for name in names.tolist())
    digests = b"".join([hashlib.sha256(text).digest() for text in texts])
    return np.frombuffer(digests, ">u8")[::4].astype(np.uint64)
