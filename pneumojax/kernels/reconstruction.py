"""CGNet's reconstruction of features, over the k-NN graph of each batch."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float, Int, Real

from pneumojax.kernels import geometry, selection
from pneumojax.kernels.adjacency import neighborhoods
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import map_blocks
from pneumojax.kernels.neighbors import neighbors_of_row, searchable
from pneumojax.kernels.platforms import materialize, on_cpu

LONGEST_COUNTED = 512  # Counting is cubic in a batch's size, and up to here quicker than a sort.
SLOTS_AT_ONCE = 8


def reconstruction(own: Array, received: Array, k: ArrayLike) -> Array:
    """CGNet's Eq. 13, `(A + I) F / k`, from a row's part of `F` and its part of `A F`."""
    return (own + received) / k


def plain_reconstruction(batch: Array, k: int) -> Array:
    """The definition of `reconstruct_features`, for one batch."""

    def row(number: Array) -> Array:
        neighbors, _ = neighbors_of_row(batch[number], batch, k, skip=number)
        return reconstruction(batch[number], batch[neighbors].sum(0), k)

    return jax.vmap(row)(jnp.arange(len(batch)))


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
        if jnp.ndim(k) and on_cpu():
            return _by_running_sums(_ranks(points, sizes), ks, batches)
        # A GPU ranks a batch sooner than it launches the rounds of a threshold's search.
        if jnp.ndim(k) or (not on_cpu() and size <= LONGEST_COUNTED):
            return _by_product(_masks(_ranks(points, sizes), ks), ks, batches)
        masks = neighborhoods(points, ks[:, 0], sizes, size - 1)[:, :, None]
        return _by_product(masks, ks, batches)

    sizes = jnp.clip((n if count is None else count) - jnp.arange(0, n, size), 1, size)
    sets = [rows] if "euclidean" in metric else [rows, geometry.embed(rows, None, metric)[0]]
    block = max(1, (2**20 if on_cpu() else 2**26 // jnp.size(k)) // size**2)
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


def _masks(ranks: Array, ks: Array) -> Array:
    return 1.0 * (ranks[:, :, None] < ks[:, None, :, None])


def _by_product(masks: Array, ks: Array, batches: Array, linear: bool = False) -> Array:
    """`[batch, k, i, features]`, from the `Aᵀ` of all `ks [batch, k]` as `[batch, j, k, i]`.

    A `linear` one can be transposed, and does not keep a NaN to its own neighbours.
    """
    size = batches.shape[1]
    # The equation is linear in `F`, so it goes into the weights, which saves a pass over `F`.
    own = jnp.eye(size, dtype=jnp.float32)[None, :, None]
    weights = materialize(reconstruction(own, masks, jnp.maximum(ks, 1)[:, None, :, None]))
    product = geometry.transposed_product if linear else _received
    return product(weights.reshape(len(ks), size, -1), batches).reshape(*ks.shape, size, -1)


@jax.custom_jvp
def _by_running_sums(ranks: Array, ks: Array, batches: Array) -> Array:
    """The same from `_ranks`. Each `k` adds to the sum for the one below it."""
    count, size, width = batches.shape
    rows, nobody = batches.reshape(-1, width), count * size
    numbers = jnp.arange(nobody, dtype=jnp.int32).reshape(count, 1, size)
    nearest = jnp.zeros((size + SLOTS_AT_ONCE) * nobody, jnp.int32).at[ranks * nobody + numbers]
    order = nearest.set(
        jnp.broadcast_to(numbers.mT, ranks.shape),
        mode="promise_in_bounds",
        wrap_negative_indices=False,
    ).reshape(-1, nobody)
    sources = jnp.pad(rows, ((0, 1), (0, 0)))  # A slot past a row's `k` takes this row of zeros.

    def up_to(
        carry: tuple[Array, Array, Array], at: Array
    ) -> tuple[tuple[Array, Array, Array], None]:
        k, most = jnp.repeat(ks[:, at], size), ks[:, at].max().astype(jnp.int32)

        def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            done, total = carry
            wanted = done + jnp.arange(SLOTS_AT_ONCE)[:, None] < k[None]
            slots = jnp.where(wanted, lax.dynamic_slice_in_dim(order, done, SLOTS_AT_ONCE), nobody)
            for indices in materialize(slots):
                total += selection.gather(sources, indices)
            return jnp.minimum(done + SLOTS_AT_ONCE, most), total

        done, total = lax.while_loop(lambda carry: carry[0] < most, add, carry[:2])
        result = reconstruction(rows, total, materialize(1.0 * jnp.maximum(k, 1))[:, None])
        return (done, total, lax.dynamic_update_index_in_dim(carry[2], result, at, 0)), None

    start = jnp.int32(0), jnp.zeros_like(rows), lax.empty((ks.shape[1], *rows.shape), rows.dtype)
    found = lax.scan(up_to, start, jnp.argsort(ks.max(0)))[0][2]
    return found.reshape(-1, *batches.shape).swapaxes(0, 1)


# A loop of traced length has no reverse mode.
_by_running_sums.defjvps(
    None, None, lambda tangent, _, ranks, ks, __: _by_product(_masks(ranks, ks), ks, tangent, True)
)


@jax.custom_jvp
def _received(weights: Array, batches: Array) -> Array:
    """The weighted sums. The weights come from a search, and so have no derivative."""

    def with_gaps(_: object) -> tuple[Array, Array]:
        finite = jnp.isfinite(batches)
        spoilt = geometry.transposed_product(weights, 1.0 - finite) > 0
        sums = geometry.transposed_product(weights, jnp.where(finite, batches, 0))
        return jnp.array(False), jnp.where(spoilt, jnp.nan, sums)

    # Zero times NaN is NaN, so the product carries one row's gap to its whole batch. This loop
    # runs once at most, and unlike `lax.cond` does not copy the product.
    product = geometry.transposed_product(weights, batches)
    has_gaps = ~jnp.isfinite(product[:, 0]).all()
    return lax.while_loop(lambda carry: carry[0], with_gaps, (has_gaps, product))[1]


_received.defjvps(
    None, lambda tangent, _, weights, __: geometry.transposed_product(weights, tangent)
)
