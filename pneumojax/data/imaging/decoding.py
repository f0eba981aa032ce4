"""The one decoding path, from a file to its upright picture in 8-bit grey."""

import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from pneumojax.data.imaging.grey import bulk, check_size, to_grey

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM", "AVIF")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2"),
    *(".pgm", ".ppm", ".pnm", ".pbm", ".avif", ".dcm", ".dicom", ".ima"),
}
# Files that hold pictures in forms that are not read. They are errors, and never passed over.
UNREAD = {
    "a volume": r"mha|mhd|nrrd|nhdr|mgz|mgh|mnc|img|hdr",
    "an array": r"npy|mat|raw",
    "in a format": r"heic|heif|jxl|jxr|psd|exr|tga|pcx|dds|sgi|qoi|svs|ndpi|dng|cr2|nef|fits",
    "packed in a way": r"(dcm|png|jpe?g|tiff?|bmp)\.(gz|bz2|xz|zip)",
}
MAX_BYTES = 2**30
# Without the preamble, a DICOM file begins with one of the first few tags of group 2 or 8.
BARE_DICOM = tuple(
    struct.pack(f"{order}2H", group, tag) for order in "<>" for group in (2, 8) for tag in range(23)
)
PHOTOMETRIC = 262


class Picture(NamedTuple):
    """
    Attributes:
        form: The container and the colour mode, such as `PNG RGBA`.
        pseudonyms: For a DICOM header's patient id, study, series and name.
        attributes: What such a header gives of them.
    """

    image: Image.Image
    form: str
    pseudonyms: tuple[str, ...] = ("",) * 4
    attributes: str = ""


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start.startswith(BARE_DICOM)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def unread_kind(path: Path) -> str:
    endings = UNREAD.items()
    return next((k for k, e in endings if re.search(rf"\.({e})(\.gz)?$", path.name.lower())), "")


def is_image(path: Path) -> bool:
    """By its suffix or, as DICOM exports and misnamed files need, by its first bytes."""
    if path.suffix.lower() in SUFFIXES or is_nifti(path):
        return True
    if not path.is_file() or path.stem.upper() == "DICOMDIR":
        return False
    try:
        if not is_dicom(path):
            Image.open(path, formats=FORMATS).close()
    except Image.UnidentifiedImageError:
        return False
    except Exception:  # It may be an image. Decoding will say what is wrong with it.
        pass
    return True


def decode(path: Path) -> Picture:
    """The picture at full size. A damaged file raises whatever its decoder does."""
    check_file(path)
    if is_dicom(path):
        from pneumojax.data.imaging import dicom  # pydicom is slow to import.

        return Picture(*dicom.decode(path))
    try:
        return decode_picture(path)
    except Image.UnidentifiedImageError:
        if kind := unread_kind(path):
            better = "NIfTI" if kind == "a volume" else "PNG or DICOM"
            raise ValueError(f"it is {kind} that is not read; save it as {better}") from None
        raise


def decode_picture(file: Path | BinaryIO) -> Picture:
    with Image.open(file, formats=FORMATS) as image:
        check_size(image.width * image.height)
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("it holds several frames; save each as its own file")
        return Picture(_grey(image), f"{image.format} {image.mode}")


def check_file(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20:,} MiB; save it smaller")
    if not path.is_file():
        raise ValueError("it is not a file")


def _grey(image: Image.Image) -> Image.Image:
    deep = (
        ";16" in str([tile.args for tile in getattr(image, "tile", ())]) and image.format != "BMP"
    )
    # Pillow turns white-is-zero TIFF files round only up to 8 bits.
    inverted = getattr(image, "tag_v2", {}).get(PHOTOMETRIC) == 0
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these to white.
        grey = to_grey(np.asarray(image))
        return ImageOps.invert(grey) if inverted else grey
    grey = image.convert("L")
    # Of 16-bit colour, Pillow keeps only the upper byte.
    if deep and bulk(np.asarray(grey))[1] < 64:
        raise ValueError("it is 16-bit colour with few bits in use; save it as 16-bit grey")
    return grey


def reason(error: Exception) -> str:
    """Why a file could not be decoded, in one line."""
    if isinstance(error, Image.UnidentifiedImageError):
        return f"it is empty, damaged or not one of {', '.join(FORMATS)}, DICOM"
    return " ".join(str(getattr(error, "strerror", None) or error).split())
