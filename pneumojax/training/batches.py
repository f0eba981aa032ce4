"""The order of an epoch's rows, and their way to the devices."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from pneumojax.core.ahead import ahead
from pneumojax.data.dataset import Rows
from pneumojax.kernels.platforms import on_cpu
from pneumojax.training import sharding

VALUES_PER_CALL = 2**22
BYTES_PER_PIXEL = 2**12  # Eight times what VGG takes, which leaves room for a heat map's gradient.
PREFETCH = 2


class Steps(NamedTuple):
    """Consecutive steps, `[steps, batch, ...]`: row numbers or rows, and their weights."""

    rows: Any
    weights: Any


def row_count(data: Any) -> int:
    counts = {len(leaf) for leaf in jax.tree.leaves(data)}
    if len(counts) != 1 or 0 in counts:
        raise ValueError(f"The arrays of the data need one number of rows; got {sorted(counts)}.")
    return counts.pop()


def _row_shapes(data: Any) -> list[tuple[int, ...]]:
    return [
        (leaf.pool if isinstance(leaf, Rows) else leaf).shape[1:] for leaf in jax.tree.leaves(data)
    ]


def has_images(data: Any) -> bool:
    return any(len(shape) > 1 for shape in _row_shapes(data))


def rows_at_once(data: Any) -> int:
    """How many rows a device takes in inference. Their maps should fit a CPU's cache, or a GPU."""
    if not has_images(data):
        return 512
    side = max(max(shape, default=0) for shape in _row_shapes(data))
    if on_cpu():
        return 4 if side >= 224 else 8
    return images_in(sharding.device_bytes(), side)


def images_in(memory: int, side: int) -> int:
    """A power of two up to 64, so that cards of nearly one size compile the same program."""
    return 2 ** int(np.log2(np.clip(memory / (BYTES_PER_PIXEL * side**2), 1, 64)))


def in_steps(orders: Iterable[np.ndarray], weights: np.ndarray, size: int) -> Steps:
    """Each order's last batch is filled up with rows that have no weight."""
    n = len(weights)
    rows = np.stack([np.resize(order, n + -n % size) for order in orders])
    weighted = (weights[rows] * (np.arange(rows.shape[1]) < n)).astype(np.float32)
    return Steps(rows.reshape(-1, size), weighted.reshape(-1, size))


def shuffled(weights: np.ndarray, size: int, key: Array, epochs: Iterable[int]) -> Steps:
    seed = np.asarray(jax.random.key_data(key)).tolist()
    orders = (np.random.default_rng([*seed, epoch]).permutation(len(weights)) for epoch in epochs)
    return in_steps(orders, weights, size)


def stretch(weights: np.ndarray, size: int, key: Array, first: int, steps: int) -> Steps:
    """Some consecutive steps of one shuffled pass over the rows after another."""
    each = -(-len(weights) // size)
    passes = shuffled(weights, size, key, range(first // each, -(-(first + steps) // each)))
    return Steps(*(array[first % each :][:steps] for array in passes))


def calls(data: Any, order: Steps, mesh: Mesh) -> Iterator[Steps]:
    """The steps of each call, read and put on the devices ahead of need."""
    # Many steps on vectors go in one call. Convolutions inside a scan are slow on a CPU.
    values = order.rows.shape[1] * sum(int(np.prod(shape)) for shape in _row_shapes(data))
    together = 1 if has_images(data) else max(1, VALUES_PER_CALL // values)

    def fetch(start: int) -> Steps:
        rows, weights = (array[start : start + together] for array in order)
        batch = jax.tree.map(lambda leaf: sharding.split(rows, mesh, 1, leaf.__getitem__), data)
        return Steps(batch, sharding.split(weights, mesh, 1))

    return ahead(fetch, range(0, len(order.rows), together), threads=1, depth=PREFETCH)


def summed(take: Callable[[Any, Any], tuple[Any, Any]], carry: Any, steps: Any) -> tuple[Any, Any]:
    """A scan over a call's steps, with their outputs added up. A single step needs no loop."""
    if len(jax.tree.leaves(steps)[0]) == 1:
        return take(carry, jax.tree.map(lambda array: array[0], steps))
    carry, outputs = jax.lax.scan(take, carry, steps)
    return carry, jax.tree.map(lambda array: array.sum(0), outputs)
