"""The signatures by which runs stored before version 0.4 know their images.

A signature is the signs of 1,024 random projections of an image's finest detail (Charikar, 2002).
It cannot be lined up with another, so it finds a copy only in the same framing.
"""

import hashlib

import numpy as np
from scipy import fft, ndimage

from pneumojax.data.dataset import THUMBNAIL, Dataset
from pneumojax.kernels import nearest_neighbors

SIDE = 32
THRESHOLD, THRESHOLD_IF_SMALL = 0.6, 0.72
BLOCK = 256


def signatures(thumbnails: np.ndarray) -> np.ndarray:
    images = thumbnails.astype(np.float32)
    band = images - ndimage.gaussian_filter(images, 0.7, axes=(1, 2))
    detail = np.rint(14 * band / np.sqrt(ndimage.uniform_filter(band**2, 9, axes=(1, 2)) + 0.1))
    stream = np.frombuffer(hashlib.shake_256(b"pneumojax").digest(THUMBNAIL**2), np.uint8)
    flips = np.where(stream % 2, 1, -1).astype(np.float32).reshape(THUMBNAIL, THUMBNAIL)
    mixed = fft.dctn(detail * flips, axes=(1, 2))[:, :SIDE, :SIDE]
    return np.packbits(mixed.reshape(len(detail), -1) > 0, axis=1)


def matches(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """Whether each row, or its mirror image, is a copy of an image with a `stored` signature."""
    found, small = np.zeros(len(dataset), bool), dataset.thumbnails
    if small is None or not len(stored):
        return found
    least = np.where(dataset.shapes.min(1) < THUMBNAIL, THRESHOLD_IF_SMALL, THRESHOLD)
    for step in (1, -1):
        starts = range(0, len(small), BLOCK)
        own = np.concatenate([signatures(small[at : at + BLOCK][..., ::step]) for at in starts])
        bits, theirs = (np.unpackbits(part, axis=1).astype(np.float32) for part in (own, stored))
        nearest = nearest_neighbors(bits, 1, reference=theirs, metric="sqeuclidean")
        # The share of bits that differ estimates the angle between two images' detail.
        angle = np.pi * np.asarray(nearest.distances)[:, 0] / bits.shape[1]
        found |= (np.cos(angle) >= least) & own.any(1)
    return found
