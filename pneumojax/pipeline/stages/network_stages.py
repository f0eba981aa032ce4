"""The two slow stages, training a network and encoding images with it, and their caching."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
import safetensors.numpy
from flax import nnx
from jax import Array

from pneumojax import training
from pneumojax.backbones import Head, Network, NetworkConfig, weights
from pneumojax.backbones.base import Normalization
from pneumojax.backbones.named_arrays import from_arrays, save_arrays, to_arrays
from pneumojax.backbones.network import Encoder
from pneumojax.backbones.ops import forms
from pneumojax.core import cache, code, processes
from pneumojax.core.errors import InputError
from pneumojax.data.dataset import Dataset, Features, Rows
from pneumojax.data.imaging import images as imaging
from pneumojax.data.preprocessing.texture import haralick
from pneumojax.data.splits import Fold
from pneumojax.training import freezing

if TYPE_CHECKING:  # It imports every part, and a change to a classifier must not retrain a network.
    from pneumojax.pipeline.experiment import Experiment


def environment() -> tuple[object, ...]:
    """What a stage's numbers depend on, beside its settings, its input and its own code."""
    versions = [importlib.metadata.version(name) for name in ("jax", "flax", "optax", "pillow")]
    # An input is known by its full-size pixels, which that module then resizes.
    return versions, jax.devices()[0].device_kind, code.of_module(imaging.__name__)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _random_network(config: NetworkConfig, classes: int, key: Array) -> Network:
    return Network(config, classes, nnx.Rngs(key))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _random_head(config: NetworkConfig, classes: int, key: Array) -> Head:
    return Network(config, classes, nnx.Rngs(key)).head


def starting_network(
    config: NetworkConfig, classes: int, key: Array, parent: Network | None = None
) -> Network:
    """A random head on the backbone's starting weights, which may be another network's."""
    if parent is not None:
        arrays = to_arrays(parent.encoder)
        encoder = from_arrays(lambda: Encoder(config, nnx.Rngs(0)), arrays)
    elif path := weights.weights_file(config):
        encoder = weights.import_encoder(config, path)
    else:
        return _random_network(config, classes, key)
    network = nnx.eval_shape(lambda: Network(config, classes, nnx.Rngs(0)))
    network.encoder, network.head = encoder, _random_head(config, classes, key)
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
        *to_arrays(encoder).values(),
        _identity(encoder),
        distinct,
        dataset.inputs.pool.shape[1:],
        code.of_class(type(dataset.inputs)),
        environment(),
    )

    def build(folder: Path) -> None:
        pooled = encode(encoder, dataset.inputs.take(first))
        if processes.leads():
            np.save(folder / "pooled.npy", pooled)

    return np.load(cache.joint_stage("features", key, build) / "pooled.npy")[back]


def _identity(encoder: Encoder) -> tuple[object, ...]:
    """What an encoder computes, beside its weights: its plain attributes, and a plug-in's code."""
    plain = [
        (path, name, value)
        for path, module in nnx.iter_modules(encoder)
        for name, value in vars(module).items()
        if isinstance(value, int | float | str | tuple | Normalization) and not name.startswith("_")
    ]
    return plain, code.of_class(type(encoder.backbone))


Stage = tuple[Network, training.History]


def train_network(
    experiment: Experiment,
    dataset: Dataset,
    labels: np.ndarray,
    fold: Fold,
    key: Array,
    parent: Network | None = None,
) -> list[Stage]:
    """One fold's network after plain training and then, if asked for, after supervision."""
    dataset, config = experiment.enhance.apply(dataset), experiment.network
    experiment = dataclasses.replace(experiment, train=experiment.train.for_rows(len(fold.train)))
    start_key, train_key = jax.random.split(key)
    start = starting_network(config, int(labels.max()) + 1, start_key, parent)
    first = _train(experiment, start, dataset, labels, fold, train_key)
    if (weight := experiment.supervision.weight) is None:
        return [first]
    epochs = experiment.supervision.epochs or experiment.train.epochs
    second = dataclasses.replace(
        experiment, train=dataclasses.replace(experiment.train, epochs=epochs)
    )
    second_key = jax.random.fold_in(train_key, 2**31 - 1)
    return [first, _train(second, first[0], dataset, labels, fold, second_key, weight)]


def _train(
    experiment: Experiment,
    network: Network,
    dataset: Dataset,
    labels: np.ndarray,
    fold: Fold,
    key: Array,
    supervision: float | None = None,
) -> Stage:
    """From the cache, or from the last checkpoint if possible."""
    config, loss, train = experiment.network, experiment.loss, experiment.train
    size = config.image_size
    # Without augmentation a frozen backbone gives the same vectors in every epoch.
    head_only = config.frozen and not experiment.augment.active
    part: nnx.Module = network.head if head_only else network

    def build(folder: Path) -> None:
        inputs, objective = dataset.inputs, training.on_logits(loss)
        if head_only:
            inputs = Rows.all_of(encode_cached(network.encoder, dataset))
        if supervision is not None:
            vectors = _layers(network, encode_cached(network.encoder, dataset))[config.features]
            vectors = vectors[fold.train]
            objective = training.class_mean_objective(
                vectors, labels[fold.train], config.features, supervision, loss
            )
        name = "the head" if config.frozen else config.backbone
        trained, history = training.fit_classifier(
            part,
            training.Examples(inputs.take(fold.train), labels[fold.train]),
            training.Examples(inputs.take(fold.validation), labels[fold.validation]),
            train,
            key,
            name=name + " with supervision" * (supervision is not None),
            keep=train.keep,
            trainable=nnx.Param if head_only else freezing.trainable(network, train, size),
            factor=functools.partial(freezing.rate_factor, network, train),
            augmentation=experiment.augment,
            objective=objective,
            folder=folder / "checkpoints",
        )
        if processes.leads():
            save_arrays(folder / "weights.safetensors", to_arrays(trained))
            (folder / "history.json").write_text(json.dumps(history, default=np.ndarray.tolist))
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)

    stage_key = cache.fingerprint(
        *to_arrays(network).values(),
        _identity(network.encoder),
        dataclasses.replace(config, weights="", features="hidden"),
        None if supervision is None else (supervision, config.features),
        config.precision == "auto" and forms.fastest_precision(),
        code.of_class(type(dataset.inputs)),
        experiment.augment,
        train,
        (loss, code.of_class(type(loss))),
        np.asarray(jax.random.key_data(key)),
        *(column[rows] for rows in fold[:2] for column in (dataset.digests, labels)),
        environment(),
    )
    folder = cache.joint_stage("networks", stage_key, build)
    stored = safetensors.numpy.load_file(folder / "weights.safetensors")
    trained = from_arrays(lambda: part, stored)
    if not isinstance(trained, Network):
        head, trained = trained, nnx.clone(network)
        trained.head = head  # type: ignore[assignment]
    *curves, kept = json.loads((folder / "history.json").read_text())
    own, held_out = ({name: np.array(values) for name, values in one.items()} for one in curves)
    return trained, training.History(own, held_out, kept)


def _layers(network: Network, pooled: np.ndarray) -> dict[str, np.ndarray]:
    return training.in_batches(network.head, Rows.all_of(pooled), Head.layers)


def to_features(
    experiment: Experiment,
    dataset: Dataset,
    network: Network | None,
    pooled: np.ndarray | None = None,
    for_graph: bool = False,
) -> Features:
    """The network's configured layer and any texture features, or the rows' own vectors.

    Args:
        pooled: The encoder's output. By default it comes from the cache, or is put there.
        for_graph: Keep that output as the `graph_vectors`.
    """
    vectors, scores = [], None
    if dataset.inputs.are_images:
        enhanced = experiment.enhance.apply(dataset)
        if network is not None:
            if pooled is None:
                pooled = encode_cached(network.encoder, enhanced)
            layers = _layers(network, pooled)
            vectors.append(layers[experiment.network.features])
            scores = training.probabilities(layers["logits"])
        if experiment.texture != "none":
            vectors.append(haralick(enhanced.inputs))
    joined = np.hstack(vectors) if vectors else dataset.inputs[:]
    texts = (dataset.ids, dataset.digests, dataset.sites)
    return Features(joined, scores, *texts, pooled if for_graph else None, dataset.attributes)
