"""A backbone's pooled features, as an .npz file that `run` accepts as a source."""

import jax
import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data import arrays, sources
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.network_stages import encode_cached, starting_network


def extract(source: sources.Source, experiment: Experiment) -> dict[str, np.ndarray]:
    """`features`, whichever columns the source has, and the sketches by which copies are known."""
    config = experiment.network
    config.check()
    encoder = starting_network(config, 2, jax.random.key(experiment.seed)).encoder
    dataset = sources.read_any(source, config.image_size, experiment.data)
    if not dataset.inputs.are_images:
        raise InputError(f"{dataset.name} holds features already. Give a source of images.")
    columns = {name: getattr(dataset, name) for name in arrays.COLUMNS}
    if dataset.synthetic:
        columns["synthetic"] = np.ones(len(dataset), bool)
    known = {name: column for name, column in columns.items() if (column.astype(str) != "").any()}
    if (dataset.aliases == dataset.patients).all():
        known.pop("aliases", None)
    if dataset.sketches.size:
        known["sketches"] = dataset.sketches
    return {"features": encode_cached(encoder, dataset), **known}
