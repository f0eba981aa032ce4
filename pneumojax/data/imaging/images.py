"""Images as grey squares, decoded once for each content and size."""

import contextlib
import json
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pneumojax.core import cache, progress
from pneumojax.core.outputs import array_file
from pneumojax.core.processes import cores
from pneumojax.data.dataset import THUMBNAIL, Rows
from pneumojax.data.imaging import decoding
from pneumojax.data.imaging.decoding import Picture
from pneumojax.data.imaging.grey import to_grey
from pneumojax.data.similarity import sketches

THREADS = min(16, cores())


class Decoded(NamedTuple):
    """`failures` says why a row could not be decoded, and is empty for the others."""

    images: Rows
    thumbnails: Rows | None
    sketches: np.ndarray
    digests: np.ndarray
    shapes: np.ndarray
    forms: np.ndarray
    pseudonyms: np.ndarray
    attributes: np.ndarray
    failures: np.ndarray


def read_arrays(images: np.ndarray, size: int, sketched: bool) -> Decoded:
    """Of pixels `[n, height, width]` or `[n, height, width, channels]`."""
    hashes = [cache.fingerprint(image) for image in images]
    return read_pictures(hashes, lambda row: Picture(to_grey(images[row]), "array"), size, sketched)


def read_pictures(
    hashes: list[str], picture: Callable[[int], Picture], size: int, sketched: bool
) -> Decoded:
    """Of any pictures, given a hash of what each row is decoded from."""
    distinct, first, index = np.unique(hashes, return_index=True, return_inverse=True)
    shapes = {
        "images.npy": (size, size),
        "thumbnails.npy": (THUMBNAIL, THUMBNAIL),
        "sketches.npy": (sketches.BYTES * sketched,),
    }

    def convert(row: int) -> tuple[list[np.ndarray], tuple[object, ...]]:
        failure = ""
        try:
            image, *about = picture(row)
        except MemoryError:
            raise
        except Exception as error:  # The decoders raise many kinds on a damaged file.
            image, *about = Picture(Image.new("L", (1, 1)), "")
            failure = decoding.reason(error) or "it is damaged"
        squares = [image.resize((s, s), Image.Resampling.BILINEAR) for s in (size, THUMBNAIL)]
        arrays = [*map(np.asarray, squares), sketches.sketch(image) if sketched else np.empty(0)]
        digest = cache.fingerprint(np.asarray(image))
        return arrays, (digest, image.size[::-1], *about, failure)

    def build(folder: Path) -> None:
        facts = []
        with contextlib.ExitStack() as stack:
            # They warn of large images, which have our own limit.
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            advance = stack.enter_context(progress.bar("Reading images", len(first)))
            writers = [
                stack.enter_context(array_file(folder / name, np.uint8, (len(first), *shape)))
                for name, shape in shapes.items()
            ]
            threads = ThreadPoolExecutor(THREADS)
            stack.callback(threads.shutdown, cancel_futures=True)
            for arrays, known in threads.map(convert, first):
                for write, array in zip(writers, arrays, strict=True):
                    write(array)
                facts.append(known)
                advance(1)
        (folder / "facts.json").write_text(json.dumps(facts))

    versions = [version(name) for name in ("pillow", "pydicom", "python-gdcm")]
    folder = cache.stage("images", cache.fingerprint(distinct, shapes, versions), build)
    large, small = (Rows(np.load(folder / name, "r"), index) for name in list(shapes)[:2])
    columns = zip(*json.loads((folder / "facts.json").read_text()), strict=True)
    drawn = np.load(folder / "sketches.npy")[index]
    return Decoded(large, small, drawn, *(np.array(column)[index] for column in columns))
