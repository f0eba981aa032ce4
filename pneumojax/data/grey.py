"""From pixels of any depth to 8-bit grey."""

import numpy as np
from PIL import Image

MAX_PIXELS = 80_000_000
DEPTHS = (8, 10, 12, 14, 16)


def check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels; save it smaller")


def to_grey(pixels: np.ndarray) -> Image.Image:
    """An 8-bit grey picture from `[height, width]` or `[height, width, channels]` pixels."""
    check_size(pixels.shape[0] * pixels.shape[1])
    if pixels.ndim == 3 and pixels.shape[2] < 3:
        pixels = pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = pixels[..., :3] if pixels.ndim == 3 else pixels
        pixels = np.rint(pixels * (255 / white(pixels))).astype(np.uint8)
    return Image.fromarray(pixels).convert("L")


def white(pixels: np.ndarray) -> int:
    """The value of white. A 16-bit file often holds 10, 12 or 14 bits, and does not say so."""
    low, high = float(pixels.min()), float(pixels.max())
    if not 0 <= low <= high <= 2**16 - 1:
        raise ValueError(f"its values run from {low:g} to {high:g}, and must be within 0 to 65535")
    depths = DEPTHS if pixels.dtype.kind in "iu" else (1, *DEPTHS)
    return next(2**bits - 1 for bits in depths if high < 2**bits - 0.5)
