"""Exact nearest neighbours, with the queries split over every device."""

import functools
import threading

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from pneumojax import kernels
from pneumojax.kernels.geometry import Metric
from pneumojax.training import sharding

SPLIT_FROM = 2**24  # Pairs of rows. A smaller search is over before more devices would help.
_one_at_a_time = threading.Lock()  # The devices must all see their programs in one order.


def nearest(
    x: np.ndarray, k: int, reference: np.ndarray | None, metric: Metric
) -> tuple[np.ndarray, np.ndarray]:
    """The indices and distances of `kernels.nearest_neighbors`."""
    points, devices = x if reference is None else reference, jax.device_count()
    if devices == 1 or len(x) * len(points) < SPLIT_FROM:
        found = kernels.nearest_neighbors(x, k, reference=reference, metric=metric)
        return np.asarray(found.indices), np.asarray(found.distances)
    mesh, rows = sharding.data_mesh(devices), np.arange(len(x))
    queries = sharding.split(np.resize(rows, len(x) + -len(x) % devices), mesh, read=x.__getitem__)
    with _one_at_a_time:
        placed = sharding.replicate(points, mesh)
        parts = split(mesh, k + (reference is None), metric, queries, placed)
        indices, distances = (np.asarray(part)[: len(x)] for part in parts)
    if reference is not None:
        return indices, distances
    # Each row drops itself or, if its copies have crowded it out, its last neighbour.
    kept = np.argsort(indices == rows[:, None], 1, kind="stable")[:, :k]
    return np.take_along_axis(indices, kept, 1), np.take_along_axis(distances, kept, 1)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def split(mesh: Mesh, k: int, metric: Metric, x: Array, points: Array) -> tuple[Array, Array]:
    split, whole = PartitionSpec("data"), PartitionSpec()

    @jax.shard_map(mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False)
    def each(x: Array, points: Array) -> kernels.Neighbors:
        return kernels.nearest_neighbors(x, k, reference=points, metric=metric)

    return jax.lax.with_sharding_constraint(each(x, points), sharding.replicated(mesh))
