"""Reading DICOM files.

Nothing of a header leaves this module but pseudonyms and `_attributes`. pydicom's own errors,
warnings and log can quote the header, so they are never passed on.
"""

import contextlib
import functools
import logging
import re
import threading
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels, uid

from pneumojax.core.cache import fingerprint
from pneumojax.core.progress import silenced
from pneumojax.data import attributes
from pneumojax.data.imaging import dicom_display, gdcm_worker, grey
from pneumojax.data.imaging.decoding import MAX_BYTES
from pneumojax.data.imaging.dicom_display import Refused

PILLOW = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000, uid.JPEG2000Lossless)
GDCM = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless)
BARE_SYNTAXES = {
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
PHOTOMETRIC = r"MONOCHROME[12]|PALETTE COLOR|RGB|YBR_\w+"
PLACEHOLDER = (
    r"(0*|anon[a-z_]*|unknown|none|na|no ?(id|name)|removed|deidentified|redacted|x+|000y)"
)
DAMAGED = "it is a truncated or damaged DICOM file; export it again"
SEVERAL = "it holds several frames, and is no CT volume; save each as its own file"
# These describe the machine, and reach an output only if `data.attributes` names them.
OF_MACHINE = (
    *("Manufacturer", "ManufacturerModelName", "Modality"),
    *("ConvolutionKernel", "SliceThickness", "KVP"),
)

Frame = tuple[Image.Image, str, tuple[str, ...], str]
"""The fields of a `decoding.Picture`."""

_lock, _hushed, _readers = threading.Lock(), contextlib.ExitStack(), 0


def decode(path: Path) -> Frame:
    """The picture of a file that holds one."""
    count, found = frames(path)
    if count > 1:
        raise Refused(SEVERAL)
    return next(found)


def has_frames(path: Path) -> bool:
    """Whether it holds several. A damaged file does not, and is left for `decode` to refuse."""
    with _quiet(), contextlib.suppress(Exception):
        _check_deflated(path)
        header = pydicom.dcmread(
            path, stop_before_pixels=True, force=True, specific_tags=["NumberOfFrames"]
        )
        return int(header.get("NumberOfFrames") or 1) > 1
    return False


def frames(path: Path) -> tuple[int, Iterator[Frame]]:
    with _quiet(), _refusing(DAMAGED):
        header = _read(path)
        stored = _stored(header)
        colours = "grey" if header.SamplesPerPixel == 1 else "colour"
        bits = int(header.get("BitsStored") or header.BitsAllocated)
        about = f"DICOM {bits}-bit {colours}", _pseudonyms(header), _attributes(header)

    def frame(number: int) -> Frame:
        why = "its header's rules for showing its pixels are incomplete; export it again"
        with _quiet(), _refusing(why):
            return dicom_display.shown(stored[number], header, number), *about

    return len(stored), map(frame, range(len(stored)))


@contextlib.contextmanager
def _refusing(reason: str) -> Iterator[None]:
    try:
        yield
    except (Refused, MemoryError):
        raise
    except Exception:  # pydicom raises many kinds.
        raise Refused(reason) from None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Filters are the whole process's, so they stay from the first thread in to the last out."""
    global _readers
    with _lock:
        if not _readers:
            logs = [name for name in logging.root.manager.loggerDict if name.startswith("pydicom")]
            _hushed.enter_context(silenced(*logs))
            _hushed.enter_context(warnings.catch_warnings(action="ignore"))
        _readers += 1
    try:
        yield
    finally:
        with _lock:
            _readers -= 1
            if not _readers:
                _hushed.close()


def _read(path: Path) -> pydicom.Dataset:
    _check_deflated(path)
    header = pydicom.dcmread(path, defer_size=2**20, force=True)
    if not header.file_meta.get("TransferSyntaxUID"):
        syntax = BARE_SYNTAXES.get(header.original_encoding, uid.ImplicitVRLittleEndian)  # type: ignore[arg-type]
        header.file_meta.TransferSyntaxUID = syntax
    if not any(name in header for name in PIXEL_DATA):
        raise Refused("it is a DICOM file with no image, such as a report, or is truncated")
    _complete(header)
    if (count := int(header.NumberOfFrames)) > 1 and not dicom_display.is_ct(header):
        raise Refused(SEVERAL)
    if header.Rows * header.Columns > grey.MAX_PIXELS:
        raise Refused(f"it has more than {grey.MAX_PIXELS:,} pixels; save it smaller")
    if count * header.Rows * header.Columns * header.BitsAllocated > 8 * MAX_BYTES:
        raise Refused(f"it unpacks to more than {MAX_BYTES // 2**20:,} MiB")
    return header


def _complete(header: pydicom.Dataset) -> None:
    """Fill in what converters and anonymisers leave out, where only one value makes sense."""
    for name in ("Rows", "Columns", "BitsAllocated"):
        if not header.get(name):
            raise Refused(f"its header has no {name}; export it again")
    colour = (header.get("SamplesPerPixel") or 1) > 1
    usual = {
        "NumberOfFrames": 1,
        "SamplesPerPixel": 1,
        "PlanarConfiguration": 0,
        "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
    }
    if "PixelData" in header:
        usual |= {"BitsStored": header.BitsAllocated, "PixelRepresentation": 0}
    for name, value in usual.items():
        setattr(header, name, header.get(name) or value)
    header.PhotometricInterpretation = str(header.PhotometricInterpretation).strip().upper()
    if not re.fullmatch(PHOTOMETRIC, header.PhotometricInterpretation):
        raise Refused("its PhotometricInterpretation is damaged or unknown; export it as grey")


def _check_deflated(path: Path) -> None:
    """pydicom unpacks a deflated file whole, before its size can be asked."""
    with path.open("rb") as file:
        if uid.DeflatedExplicitVRLittleEndian.encode() not in file.read(1024):
            return
        meta = pydicom.filereader.read_file_meta_info(path)
        if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
            return
        file.seek(144 + meta.FileMetaInformationGroupLength)
        stream, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while block := file.read(2**14):
            if (size := size + len(stream.decompress(block))) > 4 * grey.MAX_PIXELS:
                raise Refused(f"it unpacks to more than {4 * grey.MAX_PIXELS:,} bytes")


def _stored(header: pydicom.Dataset) -> np.ndarray:
    """The values of each frame."""
    syntax = header.file_meta.TransferSyntaxUID
    known = syntax in (*PILLOW, *GDCM, uid.RLELossless, *uid.UncompressedTransferSyntaxes)
    name = syntax.name if syntax in uid.AllTransferSyntaxes else "a private form"
    if not known or (syntax == uid.JPEGExtended12Bit and header.BitsStored > 8):
        raise Refused(f"it is compressed as {name}, which is not read; export it uncompressed")
    if not syntax.is_compressed or syntax == uid.RLELossless:
        stored = _aligned(header)
    else:
        why = f"its pixels are damaged, or in a form of {name} that is not read"
        with _refusing(f"{why}; export it uncompressed"):
            if syntax in GDCM:
                stored = gdcm_worker.pixel_array(header)
            else:
                stored = pixels.pixel_array(header, decoding_plugin="pillow" * (syntax in PILLOW))
    stored = stored if (count := int(header.NumberOfFrames)) > 1 else stored[None]
    if stored.shape[:3] != (count, header.Rows, header.Columns):
        raise Refused(SEVERAL)
    return stored


def _aligned(header: pydicom.Dataset) -> np.ndarray:
    """The stored bits, also where `HighBit` puts them at the top. pydicom takes the lowest."""
    bits, high = header.get("BitsStored"), header.get("HighBit")
    if not (bits and high and bits <= high < header.BitsAllocated):
        return pixels.pixel_array(header)
    whole = pixels.pixel_array(header, bits_stored=high + 1)
    # Many writers state the top bit of the word, and fill the lowest all the same.
    return whole >> (high + 1 - bits) if np.abs(whole, dtype=float).max() >= 2**bits else whole


def _text(header: pydicom.Dataset, name: str) -> str:
    with contextlib.suppress(Exception):  # The picture is whole whatever this holds.
        value = str(header.get(name) or "").strip()
        return "" if re.fullmatch(PLACEHOLDER, re.sub(r"\W", "", value.lower())) else value
    return ""


def _attributes(header: pydicom.Dataset) -> str:
    """The usual three pass only as one of a few fixed words, so no other text can ride on them."""
    given = {"age": "PatientAge", "sex": "PatientSex", "view": "ViewPosition"}
    given |= {attributes.name_of(name): name for name in OF_MACHINE}
    found = {name: attributes.spelt(name, [_text(header, tag)]) for name, tag in given.items()}
    for name, allowed in (("age", attributes.BANDS), *attributes.SPELLINGS.items()):
        found[name] = [value * (value in allowed) for value in found[name]]
    return attributes.packed(found, 1)[0]


def _pseudonyms(header: pydicom.Dataset) -> tuple[str, ...]:
    text = functools.partial(_text, header)

    def pseudonym(value: str) -> str:
        return value and f"dicom-{fingerprint(value)[:12]}"

    patient, name, born = map(text, ("PatientID", "PatientName", "PatientBirthDate"))
    # Some hospitals give a new id at each visit. A name alone is too weak to join two ids.
    person = f"{name} {born}" if name and (born or not patient) else ""
    return tuple(
        map(pseudonym, (patient, text("StudyInstanceUID"), text("SeriesInstanceUID"), person))
    )
