"""Graphs in which every node has `k` neighbours, as `[n, k]` row numbers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pneumojax.kernels.loops import map_blocks


@jax.jit
def aggregate(x: ArrayLike, pool: ArrayLike, neighbors: ArrayLike, shares: ArrayLike) -> Array:
    """CGNet's `(A + I) F / k` if every share is `1 / (k + 1)`. The row itself has what is left.

    Args:
        neighbors: Of each row of `x`, as rows of `pool`.
    """
    pool, neighbors, shares = map(jnp.asarray, (pool, neighbors, shares))
    k = neighbors.shape[1]

    def mix(rows: Array, weights: Array) -> Array:
        return (pool[rows] * weights[..., None]).sum(1)

    others = map_blocks(mix, neighbors, shares, block=max(1, 2**22 // (k * pool.shape[1])))
    return (x * (1 - shares.sum(1, keepdims=True)) + others) * ((k + 1) / k)


def random_neighbors(seeds: np.ndarray, k: int, pool: int | None = None) -> np.ndarray:
    """`k` distinct rows of a pool for each seed; without a pool, `k` of the other rows."""
    choices = len(seeds) - 1 if pool is None else pool
    drawn = np.stack([np.random.default_rng(s).choice(choices, k, replace=False) for s in seeds])
    if pool is None:
        drawn += drawn >= np.arange(len(seeds))[:, None]
    return drawn.astype(np.int32)
