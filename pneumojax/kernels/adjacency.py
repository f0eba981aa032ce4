"""Dense k-NN graphs."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from pneumojax.kernels import geometry, selection
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import repair
from pneumojax.kernels.neighbors import by_subtraction, nearest_neighbors, neighbors_of_row
from pneumojax.kernels.platforms import on_cpu


def plain_adjacency(x: Array, k: int, metric: Metric = "euclidean") -> Array:
    """The definition of `knn_adjacency`."""

    def row(number: Array) -> Array:
        return jnp.zeros(len(x)).at[neighbors_of_row(x[number], x, k, metric, number)[0]].set(1)

    return jax.vmap(row)(jnp.arange(len(x)))


@functools.partial(jax.jit, static_argnames=("k", "metric"))
def knn_adjacency(
    x: Real[ArrayLike, "n features"], k: int, *, metric: Metric = "euclidean"
) -> Float[Array, "n n"]:
    """The matrix with a one at `[i, j]` where `j` is among the `k` nearest to `i`.

    Every row has exactly `k` ones, and the diagonal is zero.

    >>> knn_adjacency(jnp.array([[0.0], [1.0], [3.0]]), 1).tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    points = lax.stop_gradient(geometry.embed(x, None, metric)[0])
    geometry.check_k(k, len(points) - 1)
    if not on_cpu() or 50 * k <= len(points):  # Ranking a few neighbours costs less than a mask.
        rows, chosen = jnp.arange(len(points))[:, None], nearest_neighbors(points, k).indices
        return jnp.zeros((len(points),) * 2, jnp.float32).at[rows, chosen].set(1)
    return neighborhoods(points[None], jnp.array([k]), jnp.array([len(points)]), k)[0].T


def neighborhoods(points: Array, ks: Array, sizes: Array, most: int) -> Array:
    """`Aᵀ` for the first `sizes` rows of each batch of `points [batches, n, f]`.

    A mask needs no ranking, only a threshold between the k-th distance and the next. Rows where
    those two are too close to tell apart are redone exactly. No `k` is above `most`.
    """
    batches, n, width = points.shape
    numbers = jnp.arange(n)
    real, ks = numbers[None] < sizes[:, None], ks[:, None]
    first = real[:, :16, None]  # Any central point removes an offset.
    centre = (points[:, :16] * first).sum(1, keepdims=True) / first.sum(1, keepdims=True)
    centred = lax.optimization_barrier((points - centre).mT)
    gram = geometry.transposed_product(centred, centred)
    norms = jnp.diagonal(gram, axis1=1, axis2=2)
    squared = norms[:, None] + jnp.where(real, norms, jnp.inf)[..., None] - 2 * gram
    keys = selection.to_words(selection.to_keys(squared))
    outside = selection.from_keys(selection.threshold(keys, ks + 1))
    limit = selection.to_keys(
        jnp.maximum(outside - geometry.screen_error(norms, outside, width), 0)
    )
    doubtful = (selection.count_below(keys, limit) != ks + 1) | ~(limit > 0) | jnp.isnan(outside)
    everyone = ks == sizes[:, None] - 1
    near = keys.reshape(batches, -1, n)[:, :n] < limit[:, None]
    chosen = jnp.where(everyone[..., None], real[..., None], near)
    mask = (chosen & (numbers[:, None] != numbers[None])[None]).astype(jnp.float32)

    def mend(mask: Array, at: Array) -> Array:
        batch, row = jnp.divmod(at, n)
        allowed = real[batch] & (numbers[None] != row[:, None])
        indices, _ = by_subtraction(points[batch, row], points[batch], allowed, most)
        kept = (jnp.arange(most)[None] < ks[batch]).astype(jnp.float32)
        return mask.at[batch, :, row].set(0).at[batch[:, None], indices, row[:, None]].set(kept)

    flags = (doubtful & real & ~everyone).ravel()
    return repair(flags, mend, mask, min(4, 2**25 // points[0].size)) if most else mask
