"""From pixels of any depth to 8-bit grey."""

import numpy as np
from PIL import Image

MAX_PIXELS = 80_000_000
DEPTHS = (8, 10, 12, 14, 16)
# Metal, lettering and dead pixels may lie anywhere, in up to this share of a picture's pixels.
STRAY = 0.02
# Resampling overshoots black and white by up to this share of the range, in any number of pixels.
OVERSHOOT = 0.1
# A marker, unlike a few stuck pixels, covers at least this share.
MARKER = 0.0005
FEWEST_GREYS = 16
LUNG_CENTER, LUNG_WIDTH = -600, 1500
HOUNSFIELD_OFFSET = 2**15


def check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels; save it smaller")


def to_grey(pixels: np.ndarray) -> Image.Image:
    """An 8-bit grey picture from `[height, width]` or `[height, width, channels]` pixels."""
    check_size(pixels.shape[0] * pixels.shape[1])
    if pixels.ndim == 3 and pixels.shape[2] < 3:
        pixels = pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = to_bytes(_brightness(pixels[..., :3] if pixels.ndim == 3 else pixels))
    return Image.fromarray(pixels).convert("L")


def to_bytes(brightness: np.ndarray) -> np.ndarray:
    return np.rint(brightness.clip(0, 255)).astype(np.uint8)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    if not np.isfinite(pixels).all():
        raise ValueError("some of its values are NaN or infinite")
    if is_offset_ct(pixels):
        return lung_window(pixels - np.float32(HOUNSFIELD_OFFSET))
    low, high = bulk(pixels)
    top = white_of(pixels)
    values = f"its values run from {low:g} to {high:g}"
    # Whole numbers below zero are more likely Hounsfield units than overshoot.
    if top is None or low < -OVERSHOOT * top * (pixels.dtype.kind == "f"):
        raise ValueError(f"{values}, and must be within 0 to 65535")
    if loses_detail(pixels, 255 * (high - low) / top):
        raise ValueError(f"{values}, which leaves it nearly blank; scale it to run from 0 to 255")
    return pixels * np.float64(255 / top)


def loses_detail(pixels: np.ndarray, greys: float) -> bool:
    """Whether a picture of many values would be left with too few grey levels."""
    return bool(greys < FEWEST_GREYS) and len(np.unique(pixels)) > 4 * FEWEST_GREYS


def bulk(pixels: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, strays apart. A plain ground does not count as picture."""
    values = pixels.ravel()
    if len(values) > 2**17:
        values = values[:: len(values) // 2**16 | 1]
    values = np.sort(values)
    ground = np.searchsorted(values, values[int(STRAY * len(values))], "right")
    above = len(values) - ground
    # What stands out from an even picture is that picture, however little of it there is.
    strays = int(STRAY * above) or int(above >= 16)
    return float(values[int(STRAY * len(values))]), float(values[-1 - strays])


def white(high: float, floats: bool = False) -> int | None:
    """The value of white. A 16-bit file often holds 10, 12 or 14 bits, and does not say so."""
    if floats and high < 2:
        return 1
    margin = 1 + OVERSHOOT / (1 if floats else 2)
    return next((2**bits - 1 for bits in DEPTHS if high <= margin * 2**bits), None)


def white_of(pixels: np.ndarray) -> int | None:
    """The value of white in a picture, which lettering can tell or hide."""
    if pixels.dtype.kind not in "iu":
        return white(bulk(pixels)[1], floats=True)
    # A banner or a marker has one value, above the picture's, and may cover far more than strays.
    most = pixels.max()
    picture = pixels[pixels < most]
    if 2 * picture.size < pixels.size or picture.min() == picture.max():
        picture = pixels
    top = white(bulk(picture)[1])
    # One at just the white of the next depth shows a dark picture of that depth.
    marker = pixels.size - picture.size >= max(16, MARKER * pixels.size)
    return int(most) if top and marker and most == 4 * top + 3 else top


def is_offset_ct(pixels: np.ndarray) -> bool:
    """Whether these are Hounsfield units plus 32,768, as in DeepLesion.

    A slice has air, nothing far below air but an even padding, and little that is denser than
    soft tissue. An X-ray whose values lie about 32,768 spreads to both sides.
    """
    if pixels.max() < HOUNSFIELD_OFFSET - 1024:
        return False
    units = pixels[pixels > 0].astype(np.float32) - HOUNSFIELD_OFFSET
    below, counts = np.unique(units[units < -1400], return_counts=True)
    if len(below):
        units = units[units != below[counts.argmax()]]
    if not units.size:
        return False
    low, most, high = np.quantile(units, [0.05, 0.85, 1 - STRAY])
    return bool(low >= -1400 and bulk(units)[0] < -200 and most < 500 and high < 4100)


def lung_window(units: np.ndarray) -> np.ndarray:
    return windowed(units, LUNG_CENTER, LUNG_WIDTH)


def windowed(values: np.ndarray, center: float, width: float, function: str = "") -> np.ndarray:
    """From 0 to 255, by DICOM's three window functions (PS3.3 C.11.2.1)."""
    if function == "SIGMOID":
        return 127.5 * (1 + np.tanh(2 * (values - center) / width))
    if function != "LINEAR_EXACT" and width > 1:
        center, width = center - 0.5, width - 1
    return 255 * ((values - np.float64(center)) / width + 0.5)
