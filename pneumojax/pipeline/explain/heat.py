"""A stored model's class activation maps, for `explain` and for the report."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pneumojax import saliency, training
from pneumojax.backbones import Network
from pneumojax.data import Dataset
from pneumojax.pipeline.model import Model

SMALLEST_PICTURE = 256


class Heat(NamedTuple):
    """
    Attributes:
        maps: `[n, classes, rows, columns]`, from 0 to 1, as the mean over the networks.
        vectors: Each network's encoding of the images, from the same pass.
    """

    maps: np.ndarray
    vectors: list[np.ndarray]
    centers: saliency.Centers
    layer: str | None


def networks(model: Model, fold: int | None) -> list[Network]:
    return [chosen.network for chosen in model.chosen(fold) if chosen.network]


def heat(
    model: Model,
    dataset: Dataset,
    classes: Sequence[int],
    fold: int | None,
    method: saliency.Method = "gradcam",
    layer: str | None = None,
    description: str = "",
) -> Heat:
    """Every row's map for each of some classes, from one fold's network or from all."""
    chosen, size = networks(model, fold), model.experiment.network.image_size
    if layer is None and method != "cam":
        layer = saliency.default_layer(chosen[0], size)
    centers = saliency.cell_centers(chosen[0].encoder, size, layer)
    images, draw = (
        model.experiment.enhance.apply(dataset).inputs,
        _drawer((*classes,), method, layer),
    )
    vectors, maps = zip(
        *(training.in_batches(n, images, draw, description) for n in chosen), strict=True
    )
    return Heat(np.mean(maps, 0), list(vectors), centers, layer)


@functools.cache  # One function for these settings, so that it compiles once.
def _drawer(classes: tuple[int, ...], method: saliency.Method, layer: str | None) -> Any:
    def draw(network: Network, images: Any) -> Any:
        choices = np.array(classes)[:, None].repeat(len(images), 1)
        return saliency.explained(network, images, choices, method, layer)

    return draw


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
        found = heat(model, dataset.take(rows), range(len(model.classes)), fold)
        for row, maps in zip(rows.tolist(), found.maps, strict=True):
            one = maps[classes[row]]
            pictures[row] = saliency.overlay(legible(dataset.inputs[row]), one, found.centers)
    return [np.asarray(pictures[row]) for row in sorted(pictures)]
