"""The features on which a graph over scores is built.

Training leaves little in a network's features but its score, so they come from an untrained one.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from PIL import Image

from pneumojax.backbones import NetworkConfig, weights
from pneumojax.backbones.network import PUBLIC, Encoder
from pneumojax.backbones.sources import HUB_PREFIX
from pneumojax.core.errors import InputError
from pneumojax.core.steps import AUTO, OWN
from pneumojax.data.dataset import Dataset, Rows
from pneumojax.data.preprocessing.enhancement import Enhancement
from pneumojax.pipeline.experiment import Experiment

BACKBONE, SIZE, ENHANCEMENT = "dinov2_small", 140, Enhancement(standardize=True)


class GraphEncoder(NamedTuple):
    config: NetworkConfig
    encoder: Encoder

    def view(self, dataset: Dataset) -> Dataset:
        """The data as it sees it: from the full-size images, whatever size the run reads."""
        shape = (len(dataset), self.config.image_size, self.config.image_size)
        rows = _Resized(np.broadcast_to(np.uint8(0), shape), np.arange(shape[0]), dataset.originals)
        return dataclasses.replace(ENHANCEMENT.apply(dataset), inputs=rows)


@dataclasses.dataclass(frozen=True)
class _Resized(Rows):
    originals: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice | int) -> np.ndarray:
        index, size = self.index[rows], self.pool.shape[1:]
        each = [self.originals[i]().resize(size, Image.Resampling.BILINEAR) for i in index.ravel()]
        return ENHANCEMENT(np.array(each, np.uint8).reshape(*index.shape, *size))

    def take(self, rows: np.ndarray) -> Rows:
        return dataclasses.replace(self, index=self.index[rows])


def network_for(wanted: str | None, experiment: Experiment, images: bool) -> NetworkConfig | None:
    """The backbone that a setting names, or `None` for the run's own features."""
    network = experiment.network
    if wanted == AUTO:
        public = network.weights in PUBLIC or network.weights.startswith(HUB_PREFIX)
        untrained = network.frozen and network.backbone == BACKBONE
        wanted = BACKBONE if experiment.has_network(images) and public and not untrained else OWN
    if wanted in (OWN, None):
        return None
    if not images:
        raise InputError(f"The source holds features, so {wanted} has no images to read. Use own.")
    config = NetworkConfig(str(wanted), frozen=True).pinned()
    if not config.kind.pretrained:
        raise InputError(f"{wanted} has no public weights to build a graph with. Choose another.")
    size = max(SIZE, least := config.kind.smallest_image)
    return dataclasses.replace(config, image_size=size + -size % least * bool(config.kind.depth))


def load(config: NetworkConfig | None) -> GraphEncoder | None:
    if config is None:
        return None
    try:
        path = weights.weights_file(config)
    except InputError as error:
        raise InputError(
            f"The graph is of {config.backbone}'s features. To use the run's own, set its "
            f"`features` to own. {error}"
        ) from error
    return GraphEncoder(config, weights.import_encoder(config, path))  # type: ignore[arg-type]
