"""From a DICOM file's stored values to what a viewer shows, by the steps of PS3.3 C.11."""

from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels
from scipy import ndimage

from pneumojax.data.imaging import grey

# Padding meets the picture in a step of this share of its range. Saturated anatomy fades into it.
STEP = 0.1


class Refused(ValueError):
    """A reason in our own words, which quotes no value of the header."""


def is_ct(header: pydicom.Dataset) -> bool:
    return str(header.get("Modality")).strip().upper() == "CT"


def shown(stored: np.ndarray, header: pydicom.Dataset, frame: int) -> Image.Image:
    if is_ct(header):
        stored = _as_seen_from_below(stored, _holder(header, "PlaneOrientationSequence", frame))
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return grey.to_grey(pixels.apply_color_lut(stored, header))
    if stored.ndim == 3:
        return grey.to_grey(stored >> 16 if stored.itemsize > 2 else stored)
    padding = _padding(stored, header)
    if padding.all():
        return Image.new("L", stored.shape[::-1])
    inside = _brightness(stored[~padding] if padding.any() else stored.ravel(), header, frame)
    # A file with several marks means one inversion: X-ray objects must pair them.
    shape = str(header.get("PresentationLUTShape")).strip().upper()
    inverted = header.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE"
    if tables := header.get("PresentationLUTSequence"):
        table, _, top = _table(tables[0])
        inside = np.interp(inside, np.linspace(0, 255, len(table)), table * (255 / top))
        inverted &= bool(table[0] <= table[-1])
    image = np.zeros(stored.shape, np.uint8)
    image[~padding] = 255 - grey.to_bytes(inside) if inverted else grey.to_bytes(inside)
    return Image.fromarray(image)


def _as_seen_from_below(stored: np.ndarray, holder: pydicom.Dataset) -> np.ndarray:
    """An axial slice with the front at the top and the patient's right at the left (C.7.6.2.1)."""
    try:
        cosines = np.array(holder.ImageOrientationPatient, float).reshape(2, 3)
    except (AttributeError, ValueError, TypeError):
        return stored
    # The patient's axes run to the left, the back and the head. Rows and then columns follow these.
    axes = np.abs(cosines).argmax(1).tolist()
    if sorted(axes) != [0, 1]:
        return stored
    across, down = np.where(cosines[(0, 1), axes] < 0, -1, 1)
    return stored[::down, ::across].swapaxes(0, axes[0])


def _padding(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """The pixels that lie outside the picture. They are black, and do not set its range."""
    ends = []
    for name in ("PixelPaddingValue", "PixelPaddingRangeLimit"):
        value = header.get(name)
        if isinstance(value, bytes):
            value = int.from_bytes(value, "little")
        if isinstance(value, int):  # Writers mix up its signed and its unsigned form.
            ends.append(np.array(value).astype(stored.dtype))
    if not ends:
        return np.zeros(stored.shape, bool)
    marked = (min(ends) <= stored) & (stored <= max(ends))
    if marked.all() or not marked.any():
        return marked
    gap = np.maximum(float(min(ends)) - stored, stored - float(max(ends)))
    low, high = grey.bulk(stored[~marked])
    if gap[~marked].min() > STEP * (high - low):
        return marked
    # The picture reaches the value too, so padding is what lies at the border and ends in a step.
    regions, _ = ndimage.label(marked)
    outer = np.setdiff1d(np.r_[regions[[0, -1]].ravel(), regions[:, [0, -1]].ravel()], 0)
    rims = np.where(marked, 0, ndimage.maximum_filter(regions, 3))
    steps = ndimage.median(gap[rims > 0], rims[rims > 0], outer) if len(outer) else []
    return np.isin(regions, outer[np.greater(steps, STEP * (high - low))])


def _holder(header: pydicom.Dataset, sequence: str, frame: int) -> pydicom.Dataset:
    """Where a step's attributes are. An enhanced file keeps them in its functional groups."""
    for kind, at in (("PerFrame", frame), ("Shared", 0)):
        if (groups := header.get(f"{kind}FunctionalGroupsSequence")) and groups[at].get(sequence):
            return groups[at][sequence][0]
    return header


def _number(holder: pydicom.Dataset, name: str) -> float | None:
    """An attribute's first value. It is parsed here because pydicom refuses a decimal comma."""
    element = holder.get_item(name)
    value = None if element is None else element.value
    if isinstance(value, bytes):
        value = value.decode("latin-1").strip("\0 ").replace(",", ".").split("\\")
    first = next(iter(np.ravel(value)), None)
    try:
        number = None if first in (None, "") else float(first)
        if number is None or np.isfinite(number):
            return number
    except ValueError:
        pass
    raise Refused(f"its {name} is not a number; export it again")


def _brightness(stored: np.ndarray, header: pydicom.Dataset, frame: int) -> np.ndarray:
    """From 0 to 255: by the lung window, or the file's own table or window, or the bits in use."""
    rescale, voi = (
        _holder(header, name, frame)
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence")
    )
    slope, intercept = _number(rescale, "RescaleSlope") or 1, _number(rescale, "RescaleIntercept")
    if tables := header.get("ModalityLUTSequence"):
        values, top = _looked_up(stored, tables[0])
    else:
        values = stored * np.float64(slope) + (intercept or 0)
    # Eight bits that are not stretched cannot hold Hounsfield units, whatever the intercept says.
    if is_ct(header) and (stored.itemsize > 1 or slope > 1):
        if grey.is_offset_ct(values):
            return grey.lung_window(values - grey.HOUNSFIELD_OFFSET)
        # A CT file with no value below water's is a picture that was windowed before.
        if grey.bulk(values)[0] < 0 or (intercept and values.min() < 0):
            return grey.lung_window(values)
    center, width = _number(voi, "WindowCenter"), _number(voi, "WindowWidth")
    if voi.get("VOILUTSequence"):
        shades = 255 * np.divide(*_looked_up(values, voi.VOILUTSequence[0]))
    elif center is not None and width is not None and width > 0:
        function = str(voi.get("VOILUTFunction")).strip().upper()
        shades = grey.windowed(values, center, width, function)
    elif tables:
        shades = 255 * (values / top)
    else:
        shades = np.interp(stored, _range(stored, header.get("BitsStored") or 32), (0, 255))
        shades = shades if slope > 0 else 255 - shades
    if grey.loses_detail(stored, np.ptp(np.clip(grey.bulk(shades), 0, 255))):
        raise Refused("its window or its stated bits leave it nearly blank; export it again")
    return shades


def _range(stored: np.ndarray, bits: int) -> tuple[float, float]:
    """Black and white. A header that claims 16 bits or more often uses fewer."""
    (low, high), floats = grey.bulk(stored), stored.dtype.kind == "f"
    if bits < 16 and stored.dtype.kind == "u":
        return 0, 2**bits - 1
    if low >= -grey.STRAY * high:
        return 0, grey.white_of(stored) or high
    reach = 2 * max(-low - 1, high)
    half = 2 ** (bits - 1) if bits < 16 else ((grey.white(reach, floats) or reach) + 1) // 2
    return -half, half - (not floats)


def _table(item: Any) -> tuple[np.ndarray, int, int]:
    """A table's entries, the value of its first as if unsigned, and its white."""
    try:
        count, first, bits = (number % 2**16 for number in item.LUTDescriptor)
        table = item.LUTData
        if isinstance(table, bytes):
            order = ">" if item.original_encoding[1] is False else "<"
            table = np.frombuffer(table, f"{order}u{1 + (len(table) >= 2 * (count or 2**16))}")
        table = np.ravel(table).astype(int) % 2**16
        top = 2**bits - 1 if bits < 16 else grey.white(table.max()) or 2**16 - 1
    except Exception:
        raise Refused("its table of grey values is incomplete; export it again") from None
    return table, first, top


def _looked_up(values: np.ndarray, item: Any) -> tuple[np.ndarray, int]:
    """The table's entries for the values, and its white. pydicom's index overflows at 8 bits."""
    table, first, top = _table(item)
    # Under implicit VR nothing says whether the first value is signed, so the pixels decide.
    middle = np.mean(grey.bulk(values)) - len(table) / 2
    start = min(first, first - 2**16, key=lambda start: abs(start - middle))
    index = np.rint(values).astype(int) - (start if first >= 2**15 else first)
    return np.take(table, index, mode="clip"), top
