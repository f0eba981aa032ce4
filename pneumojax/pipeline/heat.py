"""A stored model's class activation maps, for `explain` and for the report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from pneumojax import saliency
from pneumojax.backbones import Network
from pneumojax.core import progress
from pneumojax.data import Dataset
from pneumojax.pipeline.model import Model

BATCH = 8
SMALLEST_PICTURE = 256


class Heat(NamedTuple):
    maps: np.ndarray  # `[n, rows, columns]`, from 0 to 1.
    centers: saliency.Centers
    layer: str | None


def networks(model: Model, fold: int | None) -> list[Network]:
    return [chosen.network for chosen in model.chosen(fold) if chosen.network]


def heat(
    model: Model,
    dataset: Dataset,
    classes: np.ndarray,
    fold: int | None,
    method: saliency.Method = "gradcam",
    layer: str | None = None,
    description: str = "",
) -> Heat:
    """Each row's map for its class, from one fold's network or as the mean of all."""
    own, size = networks(model, fold), model.experiment.network.image_size
    if layer is None and method != "cam":
        layer = saliency.default_layer(own[0], size)
    centers = saliency.cell_centers(own[0].encoder, size, layer)
    images, draw = model.experiment.enhance.apply(dataset).inputs, saliency.METHODS[method]
    parts = []
    with progress.bar(description, len(dataset)) as advance:
        for start in range(0, len(dataset), BATCH):
            rows = np.minimum(np.arange(start, start + BATCH), len(dataset) - 1)
            parts.append(np.mean([draw(n, images[rows], classes[rows], layer) for n in own], 0))
            advance(min(BATCH, len(dataset) - start))
    return Heat(np.concatenate(parts)[: len(dataset)], centers, layer)


def legible(image: np.ndarray) -> np.ndarray:
    """A small image enlarged by a whole factor, so that an outline does not hide it."""
    factor = -(-SMALLEST_PICTURE // max(image.shape))
    size = (image.shape[1] * factor, image.shape[0] * factor)
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def small_overlays(
    model: Model, dataset: Dataset, classes: np.ndarray, folds: Sequence[int | None]
) -> list[np.ndarray]:
    """Grad-CAM over the network's own input, each row by its fold's network."""
    pictures = {}
    for fold in set(folds):
        rows = np.flatnonzero([own == fold for own in folds])
        found = heat(model, dataset.take(rows), classes[rows], fold)
        for row, one in zip(rows.tolist(), found.maps, strict=True):
            pictures[row] = saliency.overlay(legible(dataset.inputs[row]), one, found.centers)
    return [np.asarray(pictures[row]) for row in sorted(pictures)]
