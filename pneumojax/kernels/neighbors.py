"""Exact k nearest neighbours in memory linear in the number of rows."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from pneumojax.kernels import geometry, screening, selection
from pneumojax.kernels.distances import distance
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.largest import top_k
from pneumojax.kernels.loops import map_blocks, repair
from pneumojax.kernels.platforms import on_cpu

# Smaller searches do not earn back the tiles' compile time. The unit is one row that `lax.top_k`
# passes over; one that it keeps costs about 400.
TILES_FROM = 2**24
# Runs take longer to compile too, and in a large set would round the distances too far.
RUNS_FROM, MOST_IN_RUNS = 256, 2**14
LONGEST_RANKED = 256  # Ranking by counting is quadratic in the shortlist's length.


class Neighbors(NamedTuple):
    """Row numbers and distances, nearest first."""

    indices: Int[Array, "n k"]
    distances: Float[Array, "n k"]


def neighbors_of_row(
    row: Array, points: Array, k: int, metric: Metric = "euclidean", skip: ArrayLike = -1
) -> Neighbors:
    """The definition of `nearest_neighbors`, for one row. The point `skip` is passed over."""
    distances = jax.vmap(lambda point: distance(row, point, metric))(points)
    order = jnp.argsort(jnp.where(jnp.arange(len(points)) == skip, jnp.inf, distances), stable=True)
    return Neighbors(order[:k], distances[order[:k]])


@functools.partial(jax.jit, static_argnames=("k", "metric"))
def nearest_neighbors(
    x: Real[ArrayLike, "n features"],
    k: int,
    *,
    reference: Real[ArrayLike, "m features"] | None = None,
    metric: Metric = "euclidean",
) -> Neighbors:
    """The `k` rows of `reference` nearest to each row of `x`.

    Args:
        k: The number of neighbours; static under `jit`.
        reference: Rows to search. Without it `x` is searched, and a row is not its own neighbour.
        metric: As for `pairwise_distances`.

    >>> nearest_neighbors(jnp.array([[0.0], [1.0], [3.0]]), 1).indices.ravel().tolist()
    [1, 0, 1]
    """
    queries, points = geometry.embed(x, reference, metric)
    geometry.check_k(k, len(points) - (reference is None))
    indices, squared = _search(
        *lax.stop_gradient((queries, None if reference is None else points)), k
    )
    return Neighbors(
        indices, geometry.from_squared(_tie(queries, points, indices, squared), metric)
    )


def by_subtraction(queries: Array, points: Array, allowed: Array, k: int) -> tuple[Array, Array]:
    """The exact and slow search, among the `allowed [n, m]` of `points [1 or n, m, f]`."""
    squared = geometry.squared_differences(queries, points)
    _, indices = top_k(-searchable(squared, allowed), k)
    return indices, jnp.take_along_axis(squared, indices, 1)


def searchable(squared: Array, allowed: Array) -> Array:
    """A row at a NaN or infinite distance still comes before one that is not allowed."""
    return jnp.where(allowed, jnp.fmin(squared, jnp.finfo(jnp.float32).max), jnp.inf)


def _screen(count: int, n: int, m: int) -> Callable[..., screening.Shortlist]:
    """The fastest way to shortlist `m` of `n` points for `count` queries."""
    if on_cpu() and m <= LONGEST_RANKED and m < n <= screening.MOST_POINTS:
        if 8 * m <= n and count * (n + 400 * m) >= TILES_FROM:
            return screening.by_tiles
        if count >= RUNS_FROM and n <= MOST_IN_RUNS:
            return screening.by_runs
    return screening.by_top_k


def _search(queries: Array, reference: Array | None, k: int) -> tuple[Array, Array]:
    """Shortlist by matrix product, rank the shortlist exactly, and redo the doubtful queries."""
    points = queries if reference is None else reference
    (n, width), count = points.shape, len(queries)
    skip = (
        jnp.arange(count, dtype=jnp.int32) if reference is None else jnp.full(count, -1, jnp.int32)
    )
    m = min(n, k + 5 + k // 32)
    centre, screen = points.mean(0, keepdims=True), _screen(count, n, m)
    counted = screen is not screening.by_top_k
    rows, bound = screen(None if reference is None else queries - centre, points - centre, m)

    def subtract(queries: Array, rows: Array) -> Array:
        return geometry.squared_differences(queries, selection.gather(points, jnp.maximum(rows, 0)))

    def rank(rows: Array, squared: Array, skip: Array) -> tuple[Array, Array, Array]:
        rows, squared = rows.T, squared.T
        allowed = (rows >= 0) & (rows != skip[None])
        order = searchable(squared, allowed)
        if counted or (not on_cpu() and m <= LONGEST_RANKED):
            ids = jnp.where(allowed, rows, n + jnp.arange(m, dtype=jnp.int32)[:, None])
            best = selection.ranking(selection.to_keys(order), ids)[:k]
        else:
            best = jnp.lexsort((rows, order), axis=0)[:k]
        return selection.take(rows, best).T, selection.take(squared, best).T, allowed.sum(0) >= k

    in_cache = max(1, (2**21 if on_cpu() else 2**27) // (m * width))
    squared = map_blocks(subtract, queries, rows, block=in_cache)
    indices, squared, enough = map_blocks(
        rank, rows, squared, skip, block=480 if counted else count
    )
    last = squared[:, -1]
    reach = last + geometry.screen_error(geometry.squared_norms(queries - centre), last, width)

    def mend(found: tuple[Array, Array], at: Array) -> tuple[Array, Array]:
        allowed = jnp.arange(n)[None] != skip[at, None]
        indices, squared = by_subtraction(queries[at], points[None], allowed, k)
        return found[0].at[at].set(indices), found[1].at[at].set(squared)

    doubtful = ~(enough & (reach < bound))
    at_once = min(16, 2**25 // points.size) if on_cpu() else min(256, 2**32 // points.size)
    return repair(doubtful, mend, (indices, squared), at_once)


@jax.custom_jvp
def _tie(queries: Array, points: Array, indices: Array, squared: Array) -> Array:
    """Give `squared` its gradient without computing it again in the forward pass."""
    return squared


@_tie.defjvp
def _tie_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    indices = primals[2]
    _, tangent = jax.jvp(
        lambda q, p: geometry.squared_differences(q, p[indices]), primals[:2], tangents[:2]
    )
    return _tie(*primals), tangent
