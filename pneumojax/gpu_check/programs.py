"""The programs that a job runs on its devices, by their shapes alone."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh

from pneumojax import graphs, kernels, recipes, training
from pneumojax.backbones import Network
from pneumojax.benchmarks.cases.base import PAPER_ROWS, site_sizes
from pneumojax.gpu_check.h100 import MEMORY, Program
from pneumojax.pipeline.experiment import Experiment
from pneumojax.training import batches, classification, freezing, inference, search
from pneumojax.training.config import make_optimizer

ROWS, WIDTH, CLASSES = 100_000, 256, 2


def on(gpus: int, changes: Mapping[str, Any]) -> dict[str, Program]:
    """With `changes` to every preset. Work that is never split is listed for one GPU alone."""
    found = _unsplit() if gpus == 1 else {}
    for k in (10, 128):
        found[f"nearest_neighbors, {ROWS} rows, k {k}"] = _search(k, gpus)
    for recipe in recipes.RECIPES:
        for preset in ("standard", "paper"):
            experiment = recipes.resolve(recipe, preset, changes)
            found[f"{recipe} {preset} training"] = _training(experiment, gpus)
            found[f"{recipe} {preset} inference"] = _inference(experiment, gpus)
    return found


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _unsplit() -> dict[str, Program]:
    def of(function: Callable[..., Any], *shapes: Any) -> Program:
        return Program(lambda _, arrays, __: function(*arrays), lambda: (shapes, None))

    rows = _floats(PAPER_ROWS, WIDTH)
    return {
        f"pairwise_distances, {PAPER_ROWS} rows": of(kernels.pairwise_distances, rows),
        f"knn_adjacency, {PAPER_ROWS} rows, k 96": of(lambda x: kernels.knn_adjacency(x, 96), rows),
        f"reconstruct_features, {ROWS} rows, k 96": of(
            lambda x: kernels.reconstruct_features(x, 96, batch_size=128), _floats(ROWS, WIDTH)
        ),
        f"chebyshev_basis, {PAPER_ROWS} rows": of(
            lambda matrix, x: kernels.chebyshev_basis(matrix, x, 3),
            _floats(PAPER_ROWS, PAPER_ROWS),
            rows,
        ),
        **{
            f"GCN, {form}, {len(sites)} rows": of(
                functools.partial(_gcn_gradient, sites, k),
                _floats(len(sites), 30),
                _floats(len(sites), CLASSES),
            )
            for form, k, sites in [
                ("dense", None, np.repeat(np.arange(10), site_sizes(PAPER_ROWS))),
                ("sparse", 20, np.zeros(ROWS, int)),
            ]
        },
    }


def _gcn_gradient(sites: np.ndarray, k: int | None, x: Array, scores: Array) -> Any:
    graph = graphs.laplacian(graphs.site_graph(x, scores, sites, k=k))
    model = graphs.GCN(x.shape[1], 32, CLASSES, 3, rngs=nnx.Rngs(0))
    return jax.grad(lambda model: (model(graph, x) * scores).sum())(model)


def _search(k: int, gpus: int) -> Program:
    queries = _floats(ROWS + -ROWS % gpus, WIDTH)

    def each(mesh: Mesh, points: Array, x: Array) -> Any:
        return search.split(mesh, k, "euclidean", x, points)

    return Program(each, lambda: (_floats(ROWS, WIDTH), queries), gpus)


def _network(experiment: Experiment) -> Network:
    config = experiment.network
    return nnx.eval_shape(lambda: Network(config, CLASSES, nnx.Rngs(0)))


def _images(experiment: Experiment, count: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((count, *[experiment.network.image_size] * 2), np.uint8)


def _inference(experiment: Experiment, gpus: int) -> Program:
    images = _images(experiment, gpus * batches.images_in(MEMORY, experiment.network.image_size))
    return Program(
        lambda _, network, x: inference.in_full_precision(network.encoder)(x),
        lambda: (_network(experiment), images),
        gpus,
    )


def _training(experiment: Experiment, gpus: int) -> Program:
    if experiment.network.precision == "auto":
        halved = dataclasses.replace(experiment.network, precision="bfloat16")
        experiment = dataclasses.replace(experiment, network=halved)
    train = experiment.train.for_rows(PAPER_ROWS)
    optimizer = make_optimizer(train, train.steps_per_epoch(PAPER_ROWS))
    loss = classification.as_loss(training.on_logits(experiment.loss))

    def shapes() -> tuple[training.State, training.Examples]:
        network, size = _network(experiment), train.batch_size
        trainable = freezing.trainable(network, train, experiment.network.image_size)
        state = jax.eval_shape(lambda model: training.start(model, optimizer, trainable), network)
        labels = jax.ShapeDtypeStruct((size,), np.int32)
        return state, training.Examples(_images(experiment, size), labels)

    def step(_: Mesh, state: training.State, batch: training.Examples) -> training.State:
        key = jax.random.key(0)
        batch = batch._replace(inputs=experiment.augment(batch.inputs, key))
        return training.step(loss, optimizer, state, batch, key)[0]

    used = max(n for n in range(1, gpus + 1) if train.batch_size % n == 0)
    return Program(step, shapes, used, updates=True)
