"""Every metric as a squared Euclidean distance, and the error of its fast form.

`|x|² + |y|² - 2 x·y` is one matrix product, but it cancels when two rows are close. The kernels
use it as a screen, and subtract rows directly wherever its error could change a result.
"""

import functools
import math
from typing import Literal, get_args

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from pneumojax.kernels.platforms import materialize, on_cpu

Metric = Literal["euclidean", "sqeuclidean", "cosine", "correlation"]
PARTS = 8


def matmul(a: Array, b: Array) -> Array:
    """A matrix product in full float32: GPUs default to TF32, which keeps three digits."""
    highest = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    if jnp.ndim(a) > 1 and jnp.ndim(b) > 1 and 1 not in (a.shape[-2], b.shape[-1]):
        return highest(a, b)
    # A CPU's default is full float32 too. Asked for more, it multiplies by a vector in scalar code.
    default = functools.partial(jnp.matmul, precision=lax.Precision.DEFAULT)
    return lax.platform_dependent(a, b, cpu=default, default=highest)


def transposed_product(a: Array, b: Array) -> Array:
    """`aᵀ b` for each batch."""
    return lax.dot_general(a, b, (((1,), (1,)), ((0,), (0,))), precision=lax.Precision.HIGHEST)


def as_rows(x: ArrayLike, width: int | None = None) -> Array:
    """Check that `x` is `[rows, width]` and make it float32."""
    rows = jnp.asarray(x, jnp.float32)
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"Expected a non-empty [rows, features] array, got shape {rows.shape}.")
    if width is not None and rows.shape[1] != width:
        raise ValueError(f"The two arrays have {width} and {rows.shape[1]} features.")
    return rows


def check_k(k: int, most: int) -> None:
    if not 1 <= k <= most:
        raise ValueError(f"k must be from 1 to {most}, the number of possible neighbours; got {k}.")


def embed(x: ArrayLike, y: ArrayLike | None, metric: Metric) -> tuple[Array, Array]:
    """Map two sets of rows to points whose squared Euclidean distance is monotone in `metric`.

    Without `y`, both results are those of `x`.
    """
    if metric not in get_args(Metric):
        raise ValueError(f"Unknown metric {metric!r}. Choose from {', '.join(get_args(Metric))}.")
    sets = [as_rows(x)]
    if y is not None:
        sets.append(as_rows(y, sets[0].shape[1]))
    if metric == "correlation":
        # A constant row becomes exactly zero first, which its rounded mean might not make it.
        sets = [rows - rows[:, :1] for rows in sets]
        sets = [rows - rows.mean(1, keepdims=True) for rows in sets]
    if metric in ("cosine", "correlation"):
        anchor = lax.stop_gradient(jnp.nan_to_num(sets[-1].mean(0, keepdims=True)))
        sets = [_directions(rows, anchor) for rows in sets]
    return sets[0], sets[-1]


def _directions(x: Array, anchor: Array) -> Array:
    """Unit vectors, less that of `anchor`."""

    def length(rows: Array) -> Array:
        squared = squared_norms(rows)[:, None]
        return jnp.sqrt(jnp.where(squared == 0, 1, squared))

    norm, base, step = length(x), length(anchor), x - anchor
    # Rows that share a large offset differ only in their unit vectors' last digits. Written in
    # terms of the step from the anchor, nothing cancels.
    growth = jnp.sum(step * (x + anchor), 1, keepdims=True) / (norm + base)
    near = 16 * squared_norms(step)[:, None] < squared_norms(anchor)[:, None]
    moved = jnp.where(near, (step - anchor * (growth / base)) / norm, x / norm - anchor / base)
    # A row with no direction gets an axis of its own, at distance 1 from every other row.
    return jnp.concatenate([moved, (squared_norms(x)[:, None] == 0).astype(x.dtype)], 1)


def from_squared(squared: Array, metric: Metric) -> Array:
    """Turn squared distances between embedded rows into distances in `metric`."""
    if metric == "euclidean":
        zero = squared == 0  # The root has no gradient here.
        return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squared)))
    return squared if metric == "sqeuclidean" else squared / 2


def squared_norms(x: Array) -> Array:
    return jnp.sum(x * x, -1)


def squared_differences(x: Array, y: Array) -> Array:
    """Exact distances from `x [..., f]` to each of `y [..., m, f]`, as `[..., m]`."""
    squares = (x[..., None, :] - y) ** 2
    if not on_cpu() or (length := squares.shape[-1] // PARTS) < 8:
        return squares.sum(-1)
    # A CPU writes out what it sums, so the parts of a row are first added to each other.
    *parts, rest = jnp.split(squares, [length * (i + 1) for i in range(PARTS)], -1)
    folded = materialize(functools.reduce(jnp.add, parts))
    return matmul(folded, jnp.ones(length, folded.dtype)) + rest.sum(-1)


def screen_error(query_norms: Array, squared: Array, width: int) -> Array:
    """How far the fast form can be off for a centred query and any row within `squared` of it.

    Rounding errors of a `width`-term sum grow with its square root, and such a row's squared
    norm is at most `2 |query|² + 2 squared`.
    """
    return (4 + math.sqrt(width)) * 2.0**-24 * (3 * query_norms + 2 * squared)
