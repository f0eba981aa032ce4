"""Taking a picture out of the frame that padding or turning has put around it."""

import numpy as np
from PIL import Image
from scipy import ndimage

NOISE = 4  # Grey levels by which JPEG leaves a plain frame uneven.
STRAY = 0.1  # The share of a frame's line that may differ, as lettering does.
TILTS = np.deg2rad(np.arange(-30, 30.1, 0.5))


def unframed(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image).astype(np.int16)
    top, bottom, left, right = map(_margin, (pixels, pixels[::-1], pixels.T, pixels.T[::-1]))
    box = (left, top, image.width - right, image.height - bottom)
    if (corners := _tilted(pixels, (box[2] - left) * (box[3] - top))) is not None:
        down, across = (round(np.hypot(*(corners[at] - corners[0]))) for at in (1, 3))
        quad = corners.ravel().tolist()
        return image.transform((across, down), Image.Transform.QUAD, quad, Image.Resampling.BICUBIC)
    return image.crop(box) if min(box[2] - left, box[3] - top) >= 8 else image


def _margin(lines: np.ndarray) -> int:
    """How many lines repeat the first, as both plain padding and a drawn-out edge do."""

    def differ(others: np.ndarray) -> np.ndarray:
        return np.count_nonzero(np.abs(others - lines[0]) > NOISE, -1) > STRAY * lines.shape[1]

    # Neighbouring lines of any smooth picture are alike.
    return 0 if differ(lines[len(lines) // 50 + 1 :][:1]).any() else int(differ(lines).argmax())


def _tilted(pixels: np.ndarray, upright_area: int) -> np.ndarray | None:
    """The corners, as `QUAD` takes them, of a tilted rectangle that stands in a plain frame."""
    ends = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(ends) > 2 * NOISE:
        return None
    # JPEG rings beside the picture's edge, in specks that the filter removes.
    differs = np.abs(pixels - int(np.median(ends))) > 3 * NOISE
    content = differs & (ndimage.uniform_filter(differs.astype(np.float32), 5) > 0.55)
    if len(rows := np.flatnonzero(content.any(1))) < 8:
        return None
    first, last = content[rows].argmax(1), content.shape[1] - content[rows, ::-1].argmax(1)
    rim = np.stack([np.r_[first, last], np.r_[rows, rows] + 0.5])
    cos, sin = np.cos(TILTS), np.sin(TILTS)
    axes = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    low, high = (extreme(axes @ rim, 2) for extreme in (np.min, np.max))
    areas = (high - low).prod(1)
    best = areas.argmin()
    # A body against a black ground is too round to fill its rectangle.
    filled = (last - first).sum() > 0.88 * areas[best]
    if not filled or abs(TILTS[best]) < 0.02 or not 64 <= areas[best] < 0.97 * upright_area:
        return None
    (left, top), (right, bottom) = low[best], high[best]
    return np.array([[left, top], [left, bottom], [right, bottom], [right, top]]) @ axes[best]
