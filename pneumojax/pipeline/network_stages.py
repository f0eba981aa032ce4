"""The two slow stages, training a network and encoding images with it, and their caching."""

import dataclasses
import functools
import importlib.metadata
import shutil
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax import nnx
from jax import Array

from pneumojax import training
from pneumojax.backbones import Head, Network, NetworkConfig, weights
from pneumojax.backbones.network import Encoder
from pneumojax.core import cache
from pneumojax.core.errors import InputError
from pneumojax.data.dataset import Dataset, Features, Rows
from pneumojax.data.splits import Fold
from pneumojax.pipeline.experiment import Experiment


def _environment(*sources: str) -> tuple[object, ...]:
    """What a stage's numbers depend on, beside its settings and its input."""
    versions = [importlib.metadata.version(name) for name in ("jax", "flax", "optax", "pillow")]
    code = cache.code("backbones/*.py", "data/images.py", "pipeline/network_stages.py", *sources)
    return versions, jax.devices()[0].device_kind, jax.device_count(), code


@functools.partial(jax.jit, static_argnums=(0, 1))
def _random_network(config: NetworkConfig, classes: int, key: Array) -> Network:
    return Network(config, classes, nnx.Rngs(key))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _random_head(config: NetworkConfig, classes: int, key: Array) -> Head:
    return Network(config, classes, nnx.Rngs(key)).head


def starting_network(config: NetworkConfig, classes: int, key: Array) -> Network:
    """A random head on the backbone's starting weights."""
    if (path := weights.weights_file(config)) is None:
        return _random_network(config, classes, key)
    network = nnx.eval_shape(lambda: Network(config, classes, nnx.Rngs(0)))
    network.encoder = weights.import_encoder(config, path)
    network.head = _random_head(config, classes, key)
    return network


def encode(encoder: Encoder, images: Rows) -> np.ndarray:
    pooled = training.in_batches(encoder, images, description="Extracting features")
    if not np.isfinite(pooled).all():
        raise InputError("Feature extraction gave NaN or infinite values. Check network.weights.")
    return pooled


def encode_cached(encoder: Encoder, dataset: Dataset) -> np.ndarray:
    """`encode`, computed once for these weights and this set of images, in whatever order."""
    distinct, first, back = np.unique(dataset.digests, return_index=True, return_inverse=True)
    key = cache.fingerprint(
        *weights.to_arrays(encoder).values(),
        type(encoder.backbone).__name__,
        encoder.pooling,
        distinct,
        dataset.inputs.pool.shape[1:],
        _environment("training/inference.py"),
    )

    def build(folder: Path) -> None:
        np.save(folder / "pooled.npy", encode(encoder, dataset.inputs.take(first)))

    return np.load(cache.stage("features", key, build) / "pooled.npy")[back]


def train_network(
    experiment: Experiment, dataset: Dataset, labels: np.ndarray, fold: Fold, key: Array
) -> tuple[Network, training.History]:
    """The trained network of one fold, from the cache or from its last checkpoint if possible."""
    config, classes = experiment.network, int(labels.max()) + 1
    start_key, train_key = jax.random.split(key)
    network = starting_network(config, classes, start_key)
    # Without augmentation a frozen backbone gives the same vectors in every epoch.
    head_only = config.frozen and not experiment.augment.active
    part: nnx.Module = network.head if head_only else network

    def build(folder: Path) -> None:
        inputs = (
            Rows.all_of(encode_cached(network.encoder, dataset)) if head_only else dataset.inputs
        )
        in_head = nnx.All(nnx.Param, nnx.PathContains("head"))
        trained, history = training.fit(
            part,
            training.Examples(inputs.take(fold.train), labels[fold.train]),
            training.Examples(inputs.take(fold.validation), labels[fold.validation]),
            experiment.train,
            train_key,
            name="the head" if config.frozen else config.backbone,
            trainable=in_head if config.frozen and not head_only else nnx.Param,
            augmentation=experiment.augment,
            folder=folder / "checkpoints",
        )
        weights.save(folder / "weights.safetensors", weights.to_arrays(trained))
        np.save(folder / "history.npy", np.stack(history))

    stage_key = cache.fingerprint(
        *weights.to_arrays(network).values(),
        dataclasses.replace(config, weights="", features="hidden"),  # Neither changes training.
        experiment.augment,
        experiment.train,
        np.asarray(jax.random.key_data(key)),
        *(column[rows] for rows in fold[:2] for column in (dataset.digests, labels)),
        _environment("training/*.py", "data/augmentation.py"),
    )
    folder = cache.stage("networks", stage_key, build)
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    part = weights.from_arrays(
        lambda: part, safetensors.numpy.load_file(folder / "weights.safetensors")
    )
    if isinstance(part, Head):
        network.head = part
    return part if isinstance(part, Network) else network, training.History(
        *np.load(folder / "history.npy")
    )


def _layers(head: Head, pooled: Array) -> object:
    return head.layers(pooled)


def to_features(
    dataset: Dataset, network: Network | None, config: NetworkConfig, *, cached: bool
) -> Features:
    """The configured layer's output for every row or, with no network, the rows' own vectors."""
    if network is None:
        vectors, scores = dataset.inputs[:], None
    else:
        encoder = network.encoder
        pooled = encode_cached(encoder, dataset) if cached else encode(encoder, dataset.inputs)
        layers = training.in_batches(network.head, Rows.all_of(pooled), _layers)
        vectors, scores = layers[config.features], training.probabilities(layers["logits"])
    return Features(vectors, scores, dataset.ids, dataset.digests, dataset.sites)
