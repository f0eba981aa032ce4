"""Dense k-NN graphs, and CGNet's reconstruction over them."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float, Int, Real

from pneumojax.kernels import geometry, selection
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import map_blocks, repair
from pneumojax.kernels.neighbors import (
    by_subtraction,
    nearest_neighbors,
    neighbors_of_row,
    searchable,
)
from pneumojax.kernels.platforms import materialize, on_cpu

LONGEST_COUNTED = 512  # Counting is cubic in a batch's size, and up to here quicker than a sort.


def reconstruction(own: Array, received: Array, k: ArrayLike) -> Array:
    """CGNet's Eq. 13, `(A + I) F / k`, from a row's part of `F` and its part of `A F`."""
    return (own + received) / k


def plain_adjacency(x: Array, k: int, metric: Metric = "euclidean") -> Array:
    """The definition of `knn_adjacency`."""

    def row(number: Array) -> Array:
        return jnp.zeros(len(x)).at[neighbors_of_row(x[number], x, k, metric, number)[0]].set(1)

    return jax.vmap(row)(jnp.arange(len(x)))


def plain_reconstruction(batch: Array, k: int) -> Array:
    """The definition of `reconstruct_features`, for one batch."""

    def row(number: Array) -> Array:
        neighbors, _ = neighbors_of_row(batch[number], batch, k, skip=number)
        return reconstruction(batch[number], batch[neighbors].sum(0), k)

    return jax.vmap(row)(jnp.arange(len(batch)))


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
    return _neighborhoods(points[None], jnp.array([k]), jnp.array([len(points)]), k)[0].T


def reconstruct_features(
    x: Real[ArrayLike, "n features"],
    k: Int[ArrayLike, "*grid"],
    *,
    batch_size: int,
    metric: Metric = "euclidean",
    count: Int[ArrayLike, ""] | None = None,
) -> Float[Array, "*grid n features"]:
    """CGNet's `(A + I) F / k` (Eq. 13 and 16) over consecutive batches of rows.

    `A` is `knn_adjacency` of a batch. In a short last batch, `k` is at most the batch's size less
    one, and that `k` divides. A batch of one row is unchanged. A row that holds NaN or infinity is
    the farthest from every other, so it reaches only the rows that have no other to take.

    Args:
        k: It may be traced. A vector of them gives a result for each, and ranks the rows once.
        count: Only this many of the first rows are real. The others, which must be finite, pad
            the array to a shape that is compiled already, and their results mean nothing.

    >>> reconstruct_features(jnp.array([[0.0], [1.0], [3.0]]), 1, batch_size=3).ravel().tolist()
    [1.0, 1.0, 4.0]
    """
    if not isinstance(k, jax.core.Tracer):
        for each in np.ravel(k).tolist():
            geometry.check_k(each, batch_size - 1)
    return _reconstruct(x, k, count, batch_size, metric)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _reconstruct(
    x: ArrayLike, k: ArrayLike, count: ArrayLike | None, batch_size: int, metric: Metric
) -> Array:
    rows = geometry.as_rows(x)
    n, size = len(rows), min(batch_size, len(rows))

    def batched(array: Array) -> Array:
        return jnp.pad(array, ((0, -n % size), (0, 0))).reshape(-1, size, array.shape[1])

    def some(sizes: Array, batches: Array, points: Array | None = None) -> Array:
        points = lax.stop_gradient(batches if points is None else points)
        ks = jnp.clip(jnp.reshape(k, (1, -1)), 0, sizes[:, None] - 1)
        # The masks of all `k` stand side by side, for one product. A GPU ranks a batch in less
        # time than it takes to launch the rounds of a threshold's search.
        if jnp.ndim(k) or (not on_cpu() and size <= LONGEST_COUNTED):
            masks = 1.0 * (_ranks(points, sizes)[:, :, None] < ks[:, None, :, None])
        else:
            masks = _neighborhoods(points, ks[:, 0], sizes, size - 1)[:, :, None]
        # The equation is linear in `F`, so it goes into the weights, which saves a pass over `F`.
        own = jnp.eye(size, dtype=jnp.float32)[None, :, None]
        weights = reconstruction(own, masks, jnp.maximum(ks, 1)[:, None, :, None])
        weights = materialize(weights)
        return _received(weights.reshape(len(ks), size, -1), batches).reshape(*ks.shape, size, -1)

    sizes = jnp.clip((n if count is None else count) - jnp.arange(0, n, size), 1, size)
    sets = [rows] if "euclidean" in metric else [rows, geometry.embed(rows, None, metric)[0]]
    block = max(1, (2**20 if on_cpu() else 2**26) // (size**2 * jnp.size(k)))
    found = map_blocks(some, sizes, *map(batched, sets), block=block)
    return found.swapaxes(0, 1).reshape(*jnp.shape(k), -1, rows.shape[1])[..., :n, :]


def _ranks(points: Array, sizes: Array) -> Array:
    """At `[batch, j, i]`, the place of `j` among the neighbours of `i`, counted from 0."""
    batches, n, _ = points.shape
    numbers = jnp.arange(n)

    def total(term: Callable[[Array], Array], values: Array, dtype: DTypeLike) -> Array:
        """On a CPU, XLA vectorises a loop, and runs a sum over an axis at a third of the speed."""
        if not on_cpu():
            return jax.vmap(term)(values).sum(0, dtype)
        empty = jnp.zeros((batches, n, n), dtype)
        return lax.scan(
            lambda so_far, value: (so_far + term(value), None), empty, values, unroll=8
        )[0]

    squared = total(
        lambda f: (f[..., None] - f[:, None]) ** 2, points.transpose(2, 0, 1), jnp.float32
    )
    allowed = (numbers[None] < sizes[:, None])[..., None] & ~jnp.eye(n, dtype=bool)[None]
    keys = selection.to_keys(searchable(squared, allowed))
    if n > LONGEST_COUNTED:
        return jnp.argsort(jnp.argsort(keys, 1, stable=True), 1)
    return total(
        lambda j: keys[:, j, None] < keys + (j < numbers)[None, :, None], numbers, jnp.int32
    )


@jax.custom_jvp
def _received(weights: Array, batches: Array) -> Array:
    """The weighted sums. The weights come from a search, and so have no derivative."""

    def with_gaps(_: object) -> tuple[Array, Array]:
        finite = jnp.isfinite(batches)
        spoilt = _transposed_product(weights, 1.0 - finite) > 0
        sums = _transposed_product(weights, jnp.where(finite, batches, 0))
        return jnp.array(False), jnp.where(spoilt, jnp.nan, sums)

    # Zero times NaN is NaN, so the product carries one row's gap to its whole batch. This loop
    # runs once at most, and unlike `lax.cond` does not copy the product.
    product = _transposed_product(weights, batches)
    has_gaps = ~jnp.isfinite(product[:, 0]).all()
    return lax.while_loop(lambda carry: carry[0], with_gaps, (has_gaps, product))[1]


_received.defjvps(None, lambda tangent, _, weights, __: _transposed_product(weights, tangent))


def _transposed_product(a: Array, b: Array) -> Array:
    """`aᵀ b` for each batch."""
    return lax.dot_general(a, b, (((1,), (1,)), ((0,), (0,))), precision=lax.Precision.HIGHEST)


def _neighborhoods(points: Array, ks: Array, sizes: Array, most: int) -> Array:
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
    gram = _transposed_product(centred, centred)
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
