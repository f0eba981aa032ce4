"""DICOM files, as a viewer shows them.

Nothing of a header leaves this module but a pseudonym. pydicom's own messages can quote the
header, so they are never passed on.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image, ImageOps
from pydicom import pixels, uid

from pneumojax.core.cache import fingerprint
from pneumojax.data import gdcm_worker, grey

LUNG_CENTER, LUNG_WIDTH = -600, 1500
PILLOW = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000, uid.JPEG2000Lossless)
GDCM = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless)
PLACEHOLDERS = {"", "0", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "na"}


class Refused(ValueError):
    """A reason in our own words."""


def decode(path: Path) -> tuple[Image.Image, str, str]:
    """The picture, its form, and a pseudonym for its patient."""
    try:
        header = _read(path)
        image = _shown(_stored(path, header), header)
        colours = "grey" if header.SamplesPerPixel == 1 else "colour"
        return image, f"DICOM {int(header.BitsStored)}-bit {colours}", _pseudonym(header)
    except (Refused, MemoryError):
        raise
    except Exception:  # pydicom raises many kinds on a damaged file.
        raise Refused("it is a truncated or damaged DICOM file; export it again") from None


def _read(path: Path) -> pydicom.Dataset:
    _check_deflated(path)
    header = pydicom.dcmread(path, defer_size=2**20, force=True)
    header.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if "PixelData" not in header:
        raise Refused("it is a DICOM file with no image, such as a report, or is truncated")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise Refused("it holds several frames; save each as its own file")
    if header.Rows * header.Columns > grey.MAX_PIXELS:
        raise Refused(f"it has more than {grey.MAX_PIXELS:,} pixels; save it smaller")
    return header


def _check_deflated(path: Path) -> None:
    """pydicom unpacks a deflated file whole, before its size can be asked."""
    with path.open("rb") as file:
        if uid.DeflatedExplicitVRLittleEndian.encode() not in file.read(1024):
            return
        file.seek(144 + pydicom.filereader.read_file_meta_info(path).FileMetaInformationGroupLength)
        stream, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while block := file.read(2**14):
            if (size := size + len(stream.decompress(block))) > 4 * grey.MAX_PIXELS:
                raise Refused(f"it unpacks to more than {4 * grey.MAX_PIXELS:,} bytes")


def _stored(path: Path, header: pydicom.Dataset) -> np.ndarray:
    syntax = header.file_meta.TransferSyntaxUID
    known = syntax in (*PILLOW, *GDCM, uid.RLELossless, *uid.UncompressedTransferSyntaxes)
    if not known or (syntax == uid.JPEGExtended12Bit and header.BitsStored > 8):
        name = syntax.name if syntax in uid.AllTransferSyntaxes else "a private form"
        raise Refused(f"it is compressed as {name}, which is not read; export it uncompressed")
    if syntax in GDCM:
        stored = gdcm_worker.pixel_array(path)
    else:
        stored = pixels.pixel_array(header, decoding_plugin="pillow" if syntax in PILLOW else "")
    if stored.shape[:2] != (header.Rows, header.Columns):
        raise Refused("it holds several frames; save each as its own file")
    return stored


def _shown(stored: np.ndarray, header: pydicom.Dataset) -> Image.Image:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return grey.to_grey(pixels.apply_color_lut(stored, header))
    if stored.ndim == 3:
        return grey.to_grey(stored)
    image = Image.fromarray(np.rint(_brightness(stored, header).clip(0, 255)).astype(np.uint8))
    return ImageOps.invert(image) if header.PhotometricInterpretation == "MONOCHROME1" else image


def _brightness(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """From 0 to 255: by the lung window, or the file's own table or window, or the bits in use."""
    values, slope = stored, header.get("RescaleSlope") or 1
    if header.get("ModalityLUTSequence"):
        values = _looked_up(stored, header.ModalityLUTSequence[0])[0]
    elif (intercept := header.get("RescaleIntercept")) is not None:
        values = stored * float(slope) + float(intercept)
    # A CT file with no value below water's is a picture that was windowed before.
    if header.get("Modality") == "CT" and values.min() < 0:
        return _windowed(values, LUNG_CENTER, LUNG_WIDTH, "LINEAR")
    if header.get("VOILUTSequence"):
        return 255 * np.divide(*_looked_up(values, header.VOILUTSequence[0]))
    if header.get("WindowCenter") is not None and np.ravel(header.get("WindowWidth") or 0)[0]:
        center, width = np.ravel(header.WindowCenter)[0], np.ravel(header.WindowWidth)[0]
        return _windowed(values, center, width, header.get("VOILUTFunction") or "LINEAR")
    if header.get("ModalityLUTSequence"):
        return 255 * np.divide(*_looked_up(stored, header.ModalityLUTSequence[0]))
    shades = np.interp(stored, _range(stored, header.BitsStored), (0, 255))
    return shades if slope > 0 else 255 - shades


def _range(stored: np.ndarray, bits: int) -> tuple[int, int]:
    """Black and white. A header that claims all 16 bits often uses fewer."""
    if stored.min() >= 0:
        return 0, 2**bits - 1 if bits < 16 and stored.dtype.kind == "u" else grey.white(stored)
    doubled = np.array([2 * max(-int(stored.min()) - 1, int(stored.max()))])
    half = 2 ** (bits - 1) if bits < 16 else (grey.white(doubled) + 1) // 2
    return -half, half - 1


def _windowed(values: np.ndarray, center: float, width: float, function: str) -> np.ndarray:
    window = pydicom.Dataset()
    window.WindowCenter, window.WindowWidth, window.VOILUTFunction = center, width, function
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 8, 0  # pydicom scales its result to this range.
    return pixels.apply_windowing(values, window)


def _looked_up(values: np.ndarray, item: Any) -> tuple[np.ndarray, int]:
    """The table's entries for the values, and its white. pydicom's index overflows at 8 bits."""
    count, first, bits = item.LUTDescriptor
    table = item.LUTData
    if isinstance(table, bytes):
        table = np.frombuffer(table, "<u2" if len(table) >= 2 * (count or 2**16) else "u1")
    return np.take(table, np.rint(values).astype(int) - first, mode="clip"), 2**bits - 1


def _pseudonym(header: pydicom.Dataset) -> str:
    """Of the patient's id or, where that was blanked, of the study's."""
    name = str(header.get("PatientID") or "").strip()
    if name.lower() in PLACEHOLDERS:
        name = str(header.get("StudyInstanceUID") or "")
    return name and f"dicom-{fingerprint(name)[:12]}"
