"""Dense k-NN graphs, and CGNet's reconstruction over them."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from pneumojax.kernels import geometry, selection
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import map_blocks, on_cpu, repair
from pneumojax.kernels.neighbors import by_subtraction


@functools.partial(jax.jit, static_argnames=("k", "metric"))
def knn_adjacency(x: ArrayLike, k: int, *, metric: Metric = "euclidean") -> Array:
    """The `[n, n]` matrix with a one at `[i, j]` where `j` is among the `k` nearest to `i`.

    Every row has exactly `k` ones, and the diagonal is zero.

    >>> knn_adjacency(jnp.array([[0.0], [1.0], [3.0]]), 1).tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    points, _ = geometry.embed(x, None, metric)
    geometry.check_k(k, len(points) - 1)
    return _neighborhoods(points[None], k, 1.0)[0].T - jnp.eye(len(points), dtype=jnp.float32)


@functools.partial(jax.jit, static_argnames=("k", "batch_size"))
def reconstruct_features(x: ArrayLike, k: int, *, batch_size: int) -> Array:
    """CGNet's `(A + I) F / k` (Eq. 13 and 16) over consecutive batches of rows.

    `A` is `knn_adjacency` of a batch. In a short last batch, `k` is at most the batch's size less
    one, and that `k` divides. A batch of one row is unchanged. A row that holds NaN or infinity is
    the farthest from every other, so it reaches only the rows that have no other to take.

    >>> reconstruct_features(jnp.array([[0.0], [1.0], [3.0]]), 1, batch_size=3).ravel().tolist()
    [1.0, 1.0, 4.0]
    """
    rows = geometry.as_rows(x)
    geometry.check_k(k, batch_size - 1)
    whole, rest = divmod(len(rows), batch_size)
    parts = []
    if whole:
        batches = rows[: whole * batch_size].reshape(whole, batch_size, -1)
        block = max(1, (2**20 if on_cpu() else 2**26) // batch_size**2)
        done = map_blocks(functools.partial(_reconstruct, k=k), batches, block=block)
        parts.append(done.reshape(whole * batch_size, -1))
    if rest:
        last = rows[-rest:]
        parts.append(last if rest == 1 else _reconstruct(last[None], min(k, rest - 1))[0])
    return jnp.concatenate(parts)


def _reconstruct(batches: Array, k: int) -> Array:
    weights = _neighborhoods(batches, k, 1 / k)

    def with_gaps() -> Array:
        finite = jnp.isfinite(batches)
        spoilt = _transposed_product(weights, 1.0 - finite) > 0
        return jnp.where(
            spoilt, jnp.nan, _transposed_product(weights, jnp.where(finite, batches, 0))
        )

    # Zero times NaN is NaN, so the plain product would carry one row's gap to its whole batch.
    plain = functools.partial(_transposed_product, weights, batches)
    return lax.cond(jnp.isfinite(batches.sum()), plain, with_gaps)


def _transposed_product(a: Array, b: Array) -> Array:
    """`aᵀ b` for each batch. On a CPU, JAX 0.10 runs every other batched product on one core."""
    return lax.dot_general(a, b, (((1,), (1,)), ((0,), (0,))), precision=lax.Precision.HIGHEST)


def _neighborhoods(points: Array, k: int, weight: float) -> Array:
    """`weight (A + I)ᵀ` for each batch of `points [batches, n, f]`.

    A mask needs no ranking, only a threshold between the k-th distance and the next. Rows where
    those two are too close to tell apart are redone exactly.
    """
    points = lax.stop_gradient(points)
    batches, n, width = points.shape
    if k == n - 1:
        return jnp.full((batches, n, n), weight, jnp.float32)
    centre = points[:, :16].mean(1, keepdims=True)  # Any central point removes an offset.
    centred = lax.optimization_barrier((points - centre).mT)
    gram = _transposed_product(centred, centred)
    norms = jnp.diagonal(gram, axis1=1, axis2=2)
    keys = selection.to_words(selection.to_keys(norms[:, None] + norms[..., None] - 2 * gram))
    outside = selection.from_keys(selection.threshold(keys, k + 1))
    limit = selection.to_keys(
        jnp.maximum(outside - geometry.screen_error(norms, outside, width), 0)
    )
    doubtful = (selection.count_below(keys, limit) != k + 1) | ~(limit > 0) | jnp.isnan(outside)
    mask = jnp.where(keys.reshape(batches, -1, n)[:, :n] < limit[:, None], jnp.float32(weight), 0)

    def mend(mask: Array, at: Array) -> Array:
        batch, row = jnp.divmod(at, n)
        indices, _ = by_subtraction(points[batch, row], points[batch], row, k)
        chosen = jnp.concatenate([indices, row[:, None]], 1)
        return mask.at[batch, :, row].set(0).at[batch[:, None], chosen, row[:, None]].set(weight)

    return repair(doubtful.ravel(), mend, mask, min(4, 2**25 // points[0].size))
