"""The one decoding path, from a file or an array to a grey square, and its cache."""

import hashlib
import os
import shutil
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
from PIL import Image, ImageOps

from pneumojax.core import cache, progress
from pneumojax.core.errors import InputError, listing
from pneumojax.data.dataset import THUMBNAIL, Rows

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000")
# DICOM files count as images, so that they are refused by name and never skipped in silence.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2"),
    *(".dcm", ".dicom"),
}

THREADS = min(16, os.cpu_count() or 1)


class Decoded(NamedTuple):
    images: Rows
    thumbnails: Rows | None
    digests: np.ndarray
    shapes: np.ndarray


def to_grey(pixels: np.ndarray) -> Image.Image:
    """An 8-bit grey picture from `[height, width]` or `[height, width, channels]` pixels."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * (255 / _white(pixels))).astype(np.uint8)
    return Image.fromarray(pixels).convert("L")


def _white(pixels: np.ndarray) -> int:
    """The value of white. A 16-bit file often holds 10, 12 or 14 bits, and does not say so."""
    low, high = pixels.min(), pixels.max()
    if not 0 <= low <= high < 2**16:
        raise ValueError(f"its values run from {low} to {high}, and must be within 0 to 65535")
    depths = (8, 10, 12, 14, 16) if pixels.dtype.kind in "iu" else (1, 8, 10, 12, 14, 16)
    return next(2**bits - 1 for bits in depths if high < 2**bits - 0.5)


def decode(path: Path) -> Image.Image:
    """A file's picture at full size, upright and in 8-bit grey."""
    with Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("it holds several frames; save each as its own file")
        ImageOps.exif_transpose(image, in_place=True)
        # Pillow's own conversion would clip deep images to white.
        return to_grey(np.asarray(image)) if image.mode[0] in "IF" else image.convert("L")


def read_files(paths: Sequence[Path], size: int) -> Decoded:
    """Decode image files once for each content and size."""

    def file_hash(path: Path) -> str:
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except (OSError, ValueError):
            return uuid.uuid4().hex  # Decoding then reports it, with every other bad file.

    names = [str(path) for path in paths]
    with ThreadPoolExecutor(THREADS) as threads:
        hashes = list(threads.map(file_hash, paths))
    return _cached(hashes, lambda row: decode(paths[row]), names, size)


def read_arrays(images: np.ndarray, size: int) -> Decoded:
    """The same for pixels `[n, height, width]` or `[n, height, width, channels]`."""
    hashes = [cache.fingerprint(image) for image in images]
    names = [f"image {row}" for row in range(len(images))]
    return _cached(hashes, lambda row: to_grey(images[row]), names, size)


def _cached(
    hashes: list[str], picture: Callable[[int], Image.Image], names: list[str], size: int
) -> Decoded:
    distinct, first, index = np.unique(hashes, return_index=True, return_inverse=True)

    def build(folder: Path) -> None:
        pools = [
            np.lib.format.open_memmap(folder / name, "w+", np.uint8, (len(distinct), side, side))
            for name, side in (("images.npy", size), ("thumbnails.npy", THUMBNAIL))
        ]
        digests, failures = [""] * len(distinct), {}
        shapes = np.zeros((len(distinct), 2), int)

        def store(at: int) -> None:
            try:
                image = picture(first[at])
            except Image.UnidentifiedImageError:
                failures[at] = f"it is empty, damaged or not one of {', '.join(FORMATS)}"
            except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
                failures[at] = str(getattr(error, "strerror", None) or error)
            else:
                for pool in pools:
                    pool[at] = image.resize(pool.shape[1:], Image.Resampling.BILINEAR)
                digests[at] = cache.fingerprint(np.asarray(image))
                shapes[at] = image.height, image.width

        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            progress.bar("Reading images", len(distinct)) as advance,
            ThreadPoolExecutor(THREADS) as threads,
        ):
            for _ in threads.map(store, range(len(distinct))):
                advance(1)
        if failures:
            shutil.rmtree(folder)
            bad = sorted(
                f"{name}: {failures[at]}"
                for name, at in zip(names, index, strict=True)
                if at in failures
            )
            raise InputError(
                f"{len(bad)} of {len(names)} images cannot be read. Mend or remove them:"
                + listing(bad, 200)
            )
        for pool in pools:
            pool.flush()
        np.save(folder / "digests.npy", digests)
        np.save(folder / "shapes.npy", shapes)

    key = cache.fingerprint(distinct, size, cache.code("data/images.py"), PIL.__version__)
    folder = cache.stage("images", key, build)
    large, small = (np.load(folder / f"{n}.npy", mmap_mode="r") for n in ("images", "thumbnails"))
    facts = (np.load(folder / f"{name}.npy")[index] for name in ("digests", "shapes"))
    return Decoded(Rows(large, index), Rows(small, index), *facts)
