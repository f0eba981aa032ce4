"""What is kept of a picture in order to know its copies: an outline, and its finest texture.

Neither part keeps brightness or contrast. Stored runs and files of features hold sketches, so
their layout and their bands must not change.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from pneumojax.data.similarity.frames import unframed

SIDE, OUTLINE_SIDE = 64, 16
OUTLINE_STEP = np.float32(1 / 32)
# A texture has three levels, so five of its pixels fit in a byte.
DIGITS = 3 ** np.arange(5)
TEXTURE_BYTES = -(-(SIDE**2) // len(DIGITS))
BYTES = OUTLINE_SIDE**2 + TEXTURE_BYTES + 1  # The last is the picture's shorter side, up to 255.


def _blur(side: int, sigma: float) -> np.ndarray:
    """A Gaussian filter as a matrix, which is far quicker on such small pictures."""
    return ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, 0, mode="nearest")


_FINE, _SURROUNDINGS = _blur(SIDE, 0.8), _blur(SIDE, 2.5)
_SHRINK = _blur(SIDE, 1.6).reshape(OUTLINE_SIDE, -1, SIDE).mean(1)
_BROAD, _REGION = _blur(OUTLINE_SIDE, 1.5), _blur(OUTLINE_SIDE, 2)
_UNPACKED = (np.arange(256)[:, None] // DIGITS % 3 - 1).astype(np.float32)


def sketch(image: Image.Image) -> np.ndarray:
    """`BYTES` bytes for a grey picture, less any frame that it stands in."""
    image = unframed(image.reduce(max(1, min(image.size) // (3 * SIDE))))
    x = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC), np.float32)
    outline = _band(_SHRINK @ x @ _SHRINK.T, _BROAD, _REGION, floor=1)
    texture = _band(x, _FINE, _SURROUNDINGS, floor=0.1).ravel()
    levels = np.resize(1 + (texture > 0.5) - (texture < -0.5), (TEXTURE_BYTES, len(DIGITS)))
    steps = np.rint(outline / OUTLINE_STEP).clip(-127, 127).ravel() + 128
    return np.concatenate([steps, levels @ DIGITS, [min(*image.size, 255)]]).astype(np.uint8)


def _band(x: np.ndarray, blur: np.ndarray, window: np.ndarray, floor: float) -> np.ndarray:
    """What a blur removes, at one strength everywhere so that edges and letters do not rule it."""
    band = x - blur @ x @ blur.T
    return band / np.sqrt(window @ band**2 @ window.T + floor)


def outlines(sketches: np.ndarray) -> np.ndarray:
    steps = sketches[:, : OUTLINE_SIDE**2].astype(np.float32) - 128
    return (steps * OUTLINE_STEP).reshape(-1, OUTLINE_SIDE, OUTLINE_SIDE)


def textures(sketches: np.ndarray) -> np.ndarray:
    levels = _UNPACKED.take(sketches[:, OUTLINE_SIDE**2 : -1], 0)
    flat = levels.reshape(len(sketches), TEXTURE_BYTES * len(DIGITS))
    return flat[:, : SIDE**2].reshape(-1, SIDE, SIDE)


def sides(sketches: np.ndarray) -> np.ndarray:
    return sketches[:, -1]
