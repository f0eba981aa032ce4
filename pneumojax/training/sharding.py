"""Data parallelism: batches are split over a mesh of devices, and weights are on all of them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from pneumojax.core.errors import InputError


def mesh_of(devices: list[Any]) -> Mesh:
    # Newer JAX defaults to explicit axes, under which Optax's cross-entropy fails.
    return Mesh(devices, ("data",), axis_types=(AxisType.Auto,))


def one_device() -> Mesh:
    """For work that each process does by itself."""
    return mesh_of(jax.local_devices()[:1])


def data_mesh(batch_size: int) -> Mesh:
    """As many devices of every process as divide the batch evenly."""
    count = jax.process_count()
    if batch_size % count:
        raise InputError(
            f"A batch of {batch_size} cannot be split over {count} processes. Set "
            f"train.batch_size to a multiple of {count}, and to no more than the training rows."
        )
    own = [[d for d in jax.devices() if d.process_index == p] for p in range(count)]
    each = max(n for n in range(1, min(map(len, own)) + 1) if batch_size % (n * count) == 0)
    return mesh_of([device for devices in own for device in devices[:each]])


def device_bytes() -> int:
    """What JAX may take of an accelerator's memory. Some allocators do not say."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**33)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def replicate[Tree](tree: Tree, mesh: Mesh) -> Tree:
    """A tree that every process holds, on every device of the mesh."""
    if jax.process_count() == 1:
        return jax.device_put(tree, replicated(mesh))
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(replicated(mesh), np.asarray(x)), tree
    )


def split(
    values: np.ndarray, mesh: Mesh, axis: int = 0, read: Callable[[Any], Any] = np.asarray
) -> Array:
    """`read(values)`, split along an axis. A process reads only its own devices' share."""
    own = (
        np.split(values, jax.process_count(), axis)[jax.process_index()]
        if mesh.is_multi_process
        else values
    )
    layout = NamedSharding(mesh, PartitionSpec(*[None] * axis, "data"))
    return jax.make_array_from_process_local_data(layout, read(own))
