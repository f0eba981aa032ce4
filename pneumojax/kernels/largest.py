"""`lax.top_k`, without its sort of whole rows on a GPU."""

import math

import jax.numpy as jnp
from jax import Array, lax

from pneumojax.kernels.platforms import on_cpu

KERNEL_K = 16  # XLA has a GPU kernel for up to this many.


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    """The `k` largest of each row of `x [rows, n]` and their columns, with ties to the left.

    They lie in the `k` runs of columns that have the largest maxima, so only those are sorted.
    """
    rows, n = x.shape
    if on_cpu() or k <= KERNEL_K or n < 8 * k:
        return lax.top_k(x, k)
    length = 2 ** round(math.log2(n / k) / 2)
    runs = jnp.pad(x, ((0, 0), (0, -n % length)), constant_values=-jnp.inf).reshape(
        rows, -1, length
    )
    best = jnp.sort(top_k(runs.max(2), k)[1], 1)
    held = jnp.take_along_axis(runs, best[..., None], 1, mode="promise_in_bounds")
    values, at = lax.top_k(held.reshape(rows, -1), k)
    run = jnp.take_along_axis(best, at // length, 1, mode="promise_in_bounds")
    return values, jnp.minimum(run * length + at % length, n - 1)
