"""Running each network of a stored model over some rows, once."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pneumojax.backbones import Network
from pneumojax.backbones.network import Encoder
from pneumojax.data import Dataset, Features
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.stages.graph_features import GraphEncoder
from pneumojax.pipeline.stages.network_stages import encode, encode_cached, to_features


class Encoded(NamedTuple):
    """
    Attributes:
        features: Each chosen model's.
        views: What the graph of a site is built on: one `[n, f]` for each network that it reads.
    """

    features: list[Features]
    views: tuple[np.ndarray, ...]


@dataclasses.dataclass(frozen=True)
class Encoders:
    """
    Attributes:
        networks: Those of the chosen models. Any that share a frozen encoder run it once.
        for_graph: The untrained backbone of the run's own graph.
        for_site: The one that an adaptation added.
        first: The run's first network, if an adaptation reads it and it was not chosen.
        cached: Whether encodings come from the cache, and go to it.
    """

    experiment: Experiment
    networks: Sequence[Network | None]
    for_graph: GraphEncoder | None
    for_site: GraphEncoder | None
    first: Network | None
    cached: bool = False

    def __call__(self, dataset: Dataset, pooled: Sequence[np.ndarray] = ()) -> Encoded:
        """`pooled` is each network's encoding of the images, if that is at hand."""
        encoders = [network.encoder for network in (*self.networks, self.first) if network]
        found = {id(encoder): own for encoder, own in zip(encoders, pooled, strict=False)}
        for encoder in encoders:
            if id(encoder) not in found:
                found[id(encoder)] = self._run(encoder, self.experiment.enhance.apply(dataset))
        each = [
            (network, found[id(network.encoder)] if network else None) for network in self.networks
        ]
        rows = [to_features(self.experiment, dataset, *pair, for_graph=True) for pair in each]
        own = found[id(self.first.encoder)] if self.first else rows[0].for_graph()
        others = filter(None, (self.for_graph, self.for_site))
        views = [self._run(other.encoder, other.view(dataset)) for other in others]
        if self.for_graph:
            rows = [dataclasses.replace(one, graph_vectors=views[0]) for one in rows]
        return Encoded(rows, (own, *views))

    def _run(self, encoder: Encoder, dataset: Dataset) -> np.ndarray:
        return encode_cached(encoder, dataset) if self.cached else encode(encoder, dataset.inputs)
