"""CT volumes, as lung-windowed slices that lie in the cache."""

import itertools
import json
import math
import re
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pneumojax.core import cache
from pneumojax.core.outputs import array_file
from pneumojax.core.progress import silenced
from pneumojax.data.imaging import decoding, grey
from pneumojax.data.imaging.decoding import Picture

SLICE = re.compile(r"(.+)#(\d{1,5})")  # How a table names one slice of a file, counted from 0.
MOST_SLICES = 10_000
DAMAGED = "it is a truncated or damaged NIfTI file; save it again"


class Volume(NamedTuple):
    """
    Attributes:
        blank: Whether each slice is of one grey, as those beyond the body are.
        about: The fields of each slice's `Picture` but its image.
    """

    folder: Path
    blank: list[bool]
    about: list[Any]

    def picture(self, number: int) -> Picture:
        pixels = np.array(np.load(self.folder / "slices.npy", "r")[number])
        return Picture(Image.fromarray(pixels), *self.about)


def is_volume(path: Path) -> bool:
    if decoding.is_nifti(path):
        return True
    if not decoding.is_dicom(path):
        return False
    from pneumojax.data.imaging import dicom  # pydicom is slow to import.

    return dicom.has_frames(path)


def read(path: Path, digest: str) -> Volume:
    """Decode the file with this `digest`, unless the cache has it."""

    def build(folder: Path) -> None:
        if decoding.is_nifti(path):
            count, pictures = _nifti(path)
        else:
            from pneumojax.data.imaging import dicom

            count, frames = dicom.frames(path)
            pictures = (Picture(*frame) for frame in frames)
        if count > MOST_SLICES:
            raise ValueError(f"it has more than {MOST_SLICES:,} slices; save fewer")
        first, blank = next(pictures), []
        with array_file(folder / "slices.npy", np.uint8, (count, *first.image.size[::-1])) as write:
            for image, *_ in itertools.chain([first], pictures):
                write(pixels := np.asarray(image))
                blank.append(bool(pixels.min() == pixels.max()))
        if all(blank):
            raise ValueError("every slice of it is blank in the lung window")
        (folder / "facts.json").write_text(json.dumps([blank, first[1:]]))

    versions = [version(name) for name in ("nibabel", "pillow", "pydicom", "python-gdcm")]
    folder = cache.stage("volumes", cache.fingerprint(digest, versions), build)
    return Volume(folder, *json.loads((folder / "facts.json").read_text()))


def _nifti(path: Path) -> tuple[int, Iterator[Picture]]:
    """Axial slices from the feet up, with the front at the top and the patient's right at left."""
    import nibabel  # Slow to import.

    with silenced("nibabel", "nibabel.global"), warnings.catch_warnings(action="ignore"):
        try:
            stored: Any = nibabel.load(path, mmap=False)
            shape, size = stored.shape, stored.get_data_dtype().itemsize
        except Exception:  # Its messages can quote the header.
            raise ValueError(DAMAGED) from None
        if math.prod(shape[3:]) > 1 or stored.get_data_dtype().kind not in "iuf":
            raise ValueError("it holds several volumes, or colour; save one grey volume a file")
        if math.prod(shape) * size > decoding.MAX_BYTES:
            raise ValueError(f"it unpacks to more than {decoding.MAX_BYTES // 2**20:,} MiB")
        try:
            values = stored.dataobj.get_unscaled().reshape((*shape, 1, 1)[:3], order="F")
            values = nibabel.apply_orientation(values, nibabel.io_orientation(stored.affine))
        except MemoryError:
            raise
        except Exception:
            raise ValueError(DAMAGED) from None
    # The axes now run to the patient's right, front and head.
    slices, slope, intercept = values.T[:, ::-1, ::-1], stored.dataobj.slope, stored.dataobj.inter
    grey.check_size(slices[0].size)
    shown = _window(slices[:: len(slices) // 16 + 1, ::3, ::3] * np.float32(slope) + intercept)

    def picture(one: np.ndarray) -> Picture:
        if not np.isfinite(one).all():
            raise ValueError("some of its values are NaN or infinite")
        return Picture(
            Image.fromarray(grey.to_bytes(shown(one * np.float32(slope) + intercept))), "NIfTI"
        )

    return len(slices), map(picture, slices)


def _window(sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """One rule for all the slices of a volume, from some of its values."""
    sample = np.nan_to_num(sample)
    low, high = sample.min(), sample.max()
    if low < -200:
        return grey.lung_window
    if grey.is_offset_ct(sample):
        return lambda values: grey.lung_window(values - grey.HOUNSFIELD_OFFSET)
    if len(np.unique(sample)) < grey.FEWEST_GREYS:
        raise ValueError("it has only a few values, as a mask does; move masks out of the source")
    if low >= 0 and (top := grey.white(high, floats=True)) in (1, 255):  # It was windowed before.
        return lambda values: values * (255 / top)
    raise ValueError(f"its values run from {low:g} to {high:g}; save it in Hounsfield units")
