"""Convolution as a matrix product of patches, for a CPU."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from pneumojax.backbones.ops.forms import Precision, use_own_gradients
from pneumojax.backbones.ops.windows import Window
from pneumojax.kernels.platforms import materialize

POSITIONS_AT_ONCE = 384
product = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)


def mix(weights: np.ndarray, parts: list[Array], axis: int) -> Array:
    """`Σ weights[i, j] parts[j]`, with `i` on a new axis. XLA's `stack` is far slower."""
    shape = [-1 if at == axis else 1 for at in range(parts[0].ndim + 1)]
    terms = [
        jnp.expand_dims(part, axis) * column.reshape(shape).astype(part.dtype)
        for part, column in zip(parts, weights.T, strict=True)
    ]
    return materialize(functools.reduce(jnp.add, terms))


def overlap_add(
    weights: np.ndarray, parts: list[Array], axis: int, stride: int, start: int, length: int
) -> Array:
    """Put `Σ weights[i, j] parts[j][t]` at `stride × t + i` along an axis, and add what meets.

    Args:
        start: The first position that is kept, of `length`.
    """
    weights = np.pad(weights, [(0, -len(weights) % stride), (0, 0)])
    first, last = start // stride, (start + length - 1) // stride
    columns, shifted = [], []
    for late, block in enumerate(np.split(weights, len(weights) // stride)):
        for column, part in zip(block.T, parts, strict=True):
            edges = [(0, 0, 0)] * part.ndim
            edges[axis] = (late - first, last + 1 - late - part.shape[axis], 0)
            if column.any():
                columns.append(column)
                shifted.append(lax.pad(part, np.array(0, part.dtype), edges))
    y = mix(np.transpose(columns), shifted, axis + 1)
    y = materialize(y.reshape(*y.shape[:axis], -1, *y.shape[axis + 2 :]))
    return lax.slice_in_dim(y, start % stride, start % stride + length, axis=axis)


def patches(x: Array, window: Window, precision: Precision) -> Array:
    """`[positions, cells × channels]`."""
    x = x.astype(precision)
    if window.size == (1, 1):
        return materialize(window.taps(x)[0]).reshape(-1, x.shape[3])
    # XLA does not widen integers to float32 to move them. But no derivative passes a bitcast.
    if as_integers := precision == "bfloat16" and use_own_gradients():
        x = lax.bitcast_convert_type(x, jnp.uint16)
    taps = window.copied_taps(x)
    cell = np.arange(len(taps)).reshape(1, 1, 1, -1, 1)
    cells = taps[0][:, :, :, None]
    for number, tap in enumerate(taps[1:], 1):
        cells = jnp.where(cell == number, tap[:, :, :, None], cells)
    cells = lax.bitcast_convert_type(cells, precision) if as_integers else cells
    return materialize(cells).reshape(-1, len(taps) * x.shape[3])


def narrow_columns(x: Array, window: Window) -> Array:
    """`patches` transposed, copied along the rows, for maps of too few channels to copy as one."""
    cells = zip(*map(window.copied_taps, jnp.split(x, x.shape[3], 3)), strict=True)
    columns = materialize(jnp.stack([materialize(tap[..., 0]) for cell in cells for tap in cell]))
    return columns.reshape(len(columns), -1)


def patches_gradient(change: Array, window: Window, shape: tuple[int, ...]) -> Array:
    """The transpose of `patches`, for maps of this shape."""
    if window == Window((1, 1)):
        return materialize(change.reshape(shape))
    y = materialize(change.reshape(shape[0], *window.positions(shape), *window.size, shape[3]))
    for axis in (1, 2):
        side, (before, _) = window.size[axis - 1], window.padding[axis - 1]
        parts = [y[:, :, :, i] for i in range(side)]
        y = overlap_add(np.eye(side), parts, axis, window.stride, before, shape[axis])
    return y


def over_positions(x: Array, y: Array) -> Array:
    """`xᵀ y`, for factors with a row for each position."""
    if x.dtype != jnp.float32:  # Written out, so that the product need not transpose.
        return product(materialize(with_layout_constraint(materialize(x).T, Layout((0, 1)))), y)
    # Short sums stay in the cache and share the cores. Their results take less room than the rows.
    least = max(POSITIONS_AT_ONCE, min(x.shape[1], y.shape[1]))
    count = max(c for c in range(1, max(1, len(x) // least) + 1) if len(x) % c == 0)
    x, y = (rows.reshape(count, -1, rows.shape[1]) for rows in (x, y))
    return materialize(x.mT @ y).sum(0)
