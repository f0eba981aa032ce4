"""Heat maps over images, and contact sheets of feature maps."""

import functools
from collections.abc import Mapping

import numpy as np
from jax.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from pneumojax.saliency.geometry import Centers, upsample

# From cold to hot. The colours grow lighter, so they keep their order for the colour-blind.
RAMP = ((60, 20, 140), (190, 40, 110), (250, 120, 20), (255, 235, 60))
LARGEST_OPACITY = 0.5
OUTLINE, BOX = (0, 230, 255), (60, 255, 60)


def overlay(
    image: np.ndarray,
    heat: ArrayLike,
    centers: Centers,
    threshold: float = 0.5,
    boxes: np.ndarray | tuple[()] = (),
) -> Image.Image:
    """A grey `uint8` image of any shape under a map `[rows, columns]`, as an RGB picture.

    The region above `threshold` times the map's peak is outlined. Any `boxes [n, 4]` are drawn
    in green, each by its left, top, right and bottom from 0 to 1.
    """
    heat = np.maximum(np.asarray(heat, np.float32), 0)
    height, width = image.shape
    levels = upsample(heat / (heat.max() or 1) * 255, centers, (height, width)).astype(np.uint8)
    # Blending every pixel in floating point is several times slower than looking the result up.
    pixels = _blends().take(levels.astype(np.uint16) << 8 | image, axis=0)
    hot = levels > threshold * 255
    thickness = max(1, round(max(height, width) / 300))
    pixels[hot & ~ndimage.minimum_filter(hot, 2 * thickness + 1)] = OUTLINE
    picture = Image.fromarray(pixels)
    for box in np.reshape(boxes, (-1, 4)) * np.tile([width - 1, height - 1], 2):
        ImageDraw.Draw(picture).rectangle(box.round().tolist(), outline=BOX, width=thickness)
    return picture


@functools.cache
def _blends() -> np.ndarray:
    """The colour of each grey value under each level of heat, `[256 * 256, 3]`."""
    heat, stops = np.linspace(0, 1, 256), np.linspace(0, 1, len(RAMP))
    colours = np.stack([np.interp(heat, stops, channel) for channel in np.transpose(RAMP)], 1)
    opacity = LARGEST_OPACITY * heat[:, None, None]
    blends = opacity * colours[:, None] + (1 - opacity) * np.arange(256)[None, :, None]
    return np.rint(blends).astype(np.uint8).reshape(-1, 3)


def contact_sheet(maps: Mapping[str, ArrayLike], channels: int = 8, tile: int = 96) -> Image.Image:
    """A labelled row for each of one image's named maps `[rows, columns, channels]`.

    A row shows the channels that vary most across the image, each stretched from black to white.
    """
    gap, label = 4, 20
    size = (gap + channels * (tile + gap), len(maps) * (label + tile + gap))
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, (name, given) in enumerate(maps.items()):
        values, top = np.asarray(given, np.float32), row * (label + tile + gap)
        height, width, count = values.shape
        pen.text((gap, top + 3), f"{name}: {count} maps of {height} x {width}", "black", font)
        for column, channel in enumerate(np.argsort(-values.var((0, 1)), kind="stable")[:channels]):
            one = values[..., channel] - values[..., channel].min()
            grey = Image.fromarray(np.rint(255 * one / (one.max() or 1)).astype(np.uint8))
            corner = (gap + column * (tile + gap), top + label)
            sheet.paste(grey.resize((tile, tile), Image.Resampling.BOX), corner)
    return sheet
