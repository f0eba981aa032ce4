"""Copies of one image: identical, or resized, recompressed, cropped or given another contrast.

Different chests look alike at a coarse scale, so that scale only proposes pairs. A pair is a copy
if its finest detail agrees too.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, sparse

from pneumojax.core import cache
from pneumojax.data import alignment
from pneumojax.data.dataset import THUMBNAIL, Dataset, Rows
from pneumojax.kernels import nearest_neighbors

COARSE = 16
CANDIDATES = 5
# Different chests reach 0.45. Below the thumbnail's size they have less detail, and reach 0.66.
THRESHOLD, THRESHOLD_IF_SMALL = 0.6, 0.72
# Below this correlation, lining a pair up does not lift it to the threshold.
WORTH_ALIGNING = 0.4
# Undoing a crop lifts different chests too, to 0.6, so it must gain more than this.
CHANCE_GAIN = 0.1
# Once lined up, crops of one image agree at half size by 0.76 or more.
WORTH_REFINING = 0.7
SIGNATURE_SIDE = 32
BLOCK = 256


class Pairs(NamedTuple):
    """Two row numbers for each pair, `[n, 2]`, and how well their detail agrees, at most 1."""

    rows: np.ndarray
    similarity: np.ndarray
    are_copies: np.ndarray


def similar_pairs(dataset: Dataset) -> Pairs:
    """Look-alike images that are not identical, whether copies or not."""
    if dataset.thumbnails is None:
        return Pairs(np.empty((0, 2), int), np.empty(0), np.empty(0, bool))
    folder, first, _ = _compared(dataset.thumbnails, dataset.digests)
    rows, (similarity, uncropped) = (
        first[np.load(folder / "pairs.npy")],
        np.load(folder / "similarity.npy"),
    )
    # Small images have too little detail for it, and one patient's slices would all line up.
    one, other = dataset.patients[rows.T]
    counts = (dataset.shapes.min(1)[rows].min(1) >= THUMBNAIL) & ((one != other) | (one == ""))
    similarity = np.where(counts, np.maximum(similarity, uncropped - CHANCE_GAIN), similarity)
    return Pairs(rows, similarity, similarity >= _thresholds(dataset)[rows].min(1))


def with_near_copies(dataset: Dataset) -> Dataset:
    """The same rows, with near copies joined in `copies`."""
    pairs = similar_pairs(dataset)
    return joined(dataset, pairs.rows[pairs.are_copies])


def joined(dataset: Dataset, pairs: np.ndarray) -> Dataset:
    """Name in `copies`, by its lowest name there, each set that pairs, digests or `copies` join."""
    for column in (dataset.digests, dataset.copies):
        _, first, back = np.unique(column, return_index=True, return_inverse=True)
        pairs = np.concatenate([pairs, np.c_[np.arange(len(dataset)), first[back]]])
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(len(dataset),) * 2)
    _, component = sparse.csgraph.connected_components(graph, directed=False)
    order = np.argsort(dataset.copies)
    _, lowest = np.unique(component[order], return_index=True)
    return dataclasses.replace(dataset, copies=dataset.copies[order[lowest]][component])


def signatures(dataset: Dataset) -> np.ndarray:
    """128 bytes for each row, which recognise a near copy and do not show the picture.

    They are the signs of random projections of its detail (Charikar, 2002). Rows of features
    have none, and give no rows.
    """
    if dataset.thumbnails is None:
        return np.empty((0, SIGNATURE_SIDE**2 // 8), np.uint8)
    folder, _, back = _compared(dataset.thumbnails, dataset.digests)
    return np.load(folder / "signatures.npy")[back]


def matches(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """Whether each row is a near copy of an image whose signature is in `stored`."""
    own = signatures(dataset)
    if not len(own) or not len(stored):
        return np.zeros(len(dataset), bool)
    bits, reference = (np.unpackbits(part, axis=1).astype(np.float32) for part in (own, stored))
    nearest = nearest_neighbors(bits, 1, reference=reference, metric="sqeuclidean")
    # The share of bits that differ estimates the angle between two images' detail.
    angle = np.pi * np.asarray(nearest.distances)[:, 0] / bits.shape[1]
    return (np.cos(angle) >= _thresholds(dataset)) & own.any(1)


def _thresholds(dataset: Dataset) -> np.ndarray:
    return np.where(dataset.shapes.min(1) < THUMBNAIL, THRESHOLD_IF_SMALL, THRESHOLD)


def _compared(thumbnails: Rows, digests: np.ndarray) -> tuple[Path, np.ndarray, np.ndarray]:
    """The cached comparison of the distinct images, a row for each, and each row's image."""
    distinct, first, back = np.unique(digests, return_index=True, return_inverse=True)

    def build(folder: Path) -> None:
        images = thumbnails.take(first)
        detail = np.empty((len(images), THUMBNAIL, THUMBNAIL), np.int8)
        halves, signs = [], []
        for at in range(0, len(images), BLOCK):
            block = images[at : at + BLOCK].astype(np.float32)
            detail[at : at + BLOCK] = _detail(block)
            signs.append(_signature(detail[at : at + BLOCK]))
            halves.append(_shrunk(block, THUMBNAIL // 2))
        half = np.concatenate(halves)
        pairs = _candidates(_shrunk(half, COARSE).reshape(len(half), -1))
        blocks = np.array_split(pairs, len(pairs) // BLOCK + 1)
        plain = np.concatenate([_similarity(*detail[block.T]) for block in blocks])
        uncropped = np.concatenate([*_uncropped(images, half, blocks)])
        alike = np.maximum(plain, uncropped - CHANCE_GAIN) >= WORTH_ALIGNING
        np.save(folder / "pairs.npy", pairs[alike])
        np.save(folder / "similarity.npy", [plain[alike], uncropped[alike]])
        np.save(folder / "signatures.npy", np.concatenate(signs))

    key = cache.fingerprint(
        distinct, cache.code("data/copies.py", "data/alignment.py", "data/images.py")
    )
    return cache.stage("copies", key, build), first, back


def _shrunk(images: np.ndarray, side: int) -> np.ndarray:
    return images.reshape(len(images), *(side, images.shape[1] // side) * 2).mean((2, 4))


def _uncropped(images: Rows, half: np.ndarray, blocks: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The similarity of each block's pairs once lined up, or 0 where half size rules a copy out."""
    bands = [alignment.band(level, 0.7) for level in (_shrunk(half, COARSE), half)]
    detail = _detail(half, sigma=1, window=5).astype(np.float32)
    for pairs in blocks:
        motions = np.zeros((len(pairs), 2, 2), np.float32)
        for band, steps in zip(bands, (4, 3), strict=True):
            motions = alignment.refined(band[pairs[:, 0]], band[pairs[:, 1]], motions, steps)
        a, b = detail[pairs[:, 0]], alignment.moved(detail[pairs[:, 1]], motions)
        ab, aa, bb = (np.einsum("nij,nij->n", *two) for two in ((a, b), (a, a), (b, b)))
        close = ab > WORTH_REFINING * np.sqrt(aa * bb)
        a, b = images[pairs[close].T].astype(np.float32)
        fine = alignment.refined(alignment.band(a, 0.7), alignment.band(b, 0.7), motions[close], 3)
        # Each moves half the way, so that resampling blurs both alike.
        a, b = alignment.moved(a, -fine / 2, cubic=True), alignment.moved(b, fine / 2, cubic=True)
        similarity = np.zeros(len(pairs), np.float32)
        similarity[close] = _similarity(_detail(a), _detail(b))
        yield similarity


def _detail(images: np.ndarray, sigma: float = 0.7, window: int = 9) -> np.ndarray:
    """The finest band, at one strength everywhere so that frames and letters do not rule it."""
    band = images - ndimage.gaussian_filter(images, sigma, axes=(1, 2))
    strength = np.sqrt(ndimage.uniform_filter(band**2, window, axes=(1, 2)) + 0.1)
    return np.rint(14 * band / strength)  # The ratio is at most 9, so this fits in int8.


def _signature(detail: np.ndarray) -> np.ndarray:
    # Stored runs hold signatures, so the signs must not depend on NumPy's generators.
    stream = np.frombuffer(hashlib.shake_256(b"pneumojax").digest(THUMBNAIL**2), np.uint8)
    flips = np.where(stream % 2, 1, -1).astype(np.float32).reshape(THUMBNAIL, THUMBNAIL)
    mixed = fft.dctn(detail * flips, axes=(1, 2))[:, :SIGNATURE_SIDE, :SIGNATURE_SIDE]
    return np.packbits(mixed.reshape(len(detail), -1) > 0, axis=1)


def _candidates(coarse: np.ndarray) -> np.ndarray:
    if len(coarse) <= 32:  # Trying every pair is quicker than compiling a search.
        return np.transpose(np.triu_indices(len(coarse), 1))
    found = np.asarray(nearest_neighbors(coarse, CANDIDATES, metric="correlation").indices)
    pairs = np.c_[np.arange(len(coarse)).repeat(CANDIDATES), found.ravel()]
    return np.unique(np.sort(pairs), axis=0)


def _similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """2⟨a, b⟩ / (|a|² + |b|²), less the part of a − b that a slight shift or stretch explains."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    total, apart = (np.einsum("nij,nij->n", x, x) for x in (a + b, a - b))
    close = np.flatnonzero(total - apart > WORTH_ALIGNING * (total + apart))
    down, across = np.gradient(a[close] + b[close], axis=(1, 2))
    ramp = np.linspace(-1, 1, THUMBNAIL, dtype=np.float32)
    motions = np.stack([down, down * ramp[:, None], across, across * ramp], 1)
    motions = motions.reshape(len(close), 4, THUMBNAIL**2)
    along = motions @ (a[close] - b[close]).reshape(len(close), THUMBNAIL**2, 1)
    apart[close] -= (along * np.linalg.solve(motions @ motions.mT + np.eye(4), along)).sum((1, 2))
    return (total - apart) / (total + apart + 1)
