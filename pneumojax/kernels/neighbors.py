"""Exact k nearest neighbours in memory linear in the number of rows."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from pneumojax.kernels import geometry, selection
from pneumojax.kernels.geometry import Metric
from pneumojax.kernels.loops import map_blocks, on_cpu, repair

# Selection by counting is faster but takes seconds to compile, so small searches use `lax.top_k`.
# The unit is one candidate passed over by `top_k`; one that it keeps costs about 400.
COUNTING_FROM = 2**24


class Neighbors(NamedTuple):
    """Row numbers and distances, both `[n, k]`, nearest first."""

    indices: Array
    distances: Array


@functools.partial(jax.jit, static_argnames=("k", "metric"))
def nearest_neighbors(
    x: ArrayLike, k: int, *, reference: ArrayLike | None = None, metric: Metric = "euclidean"
) -> Neighbors:
    """The `k` rows of `reference` nearest to each row of `x`.

    Args:
        x: Queries, `[n, features]`.
        k: The number of neighbours; static under `jit`.
        reference: Rows to search, `[m, features]`. Without it `x` is searched, and a row is not
            its own neighbour.
        metric: As for `pairwise_distances`.

    >>> nearest_neighbors(jnp.array([[0.0], [1.0], [3.0]]), 1).indices.ravel().tolist()
    [1, 0, 1]
    """
    rows = geometry.as_rows(x)
    queries = geometry.embed(rows, metric)
    if reference is None:
        points, skip = queries, jnp.arange(len(rows), dtype=jnp.int32)
    else:
        points = geometry.embed(geometry.as_rows(reference, rows.shape[1]), metric)
        skip = jnp.full(len(rows), -1, jnp.int32)
    geometry.check_k(k, len(points) - (reference is None))
    indices, squared = _search(lax.stop_gradient(queries), lax.stop_gradient(points), skip, k)
    return Neighbors(
        indices, geometry.from_squared(_tie(queries, points, indices, squared), metric)
    )


def by_subtraction(queries: Array, points: Array, skip: Array, k: int) -> tuple[Array, Array]:
    """The plain search, exact and slow. `points` is `[1 or n, m, f]`; row `skip` is passed over."""
    squared = geometry.squared_differences(queries, points)
    allowed = jnp.arange(points.shape[1]) != skip[:, None]
    _, indices = lax.top_k(-_order(squared, allowed), k)
    return indices, jnp.take_along_axis(squared, indices, 1)


def _order(squared: Array, allowed: Array) -> Array:
    """A row at a NaN or infinite distance still comes before one that is not allowed."""
    return jnp.where(allowed, jnp.fmin(squared, jnp.finfo(jnp.float32).max), jnp.inf)


def _search(queries: Array, points: Array, skip: Array, k: int) -> tuple[Array, Array]:
    """Shortlist by matrix product, rank the shortlist exactly, and redo the doubtful queries."""
    n, width = points.shape
    m = min(n, (k + 7 + k // 32) // 4 * 4)
    counting = on_cpu() and len(queries) * (n + 400 * m) >= COUNTING_FROM and 8 * m <= n
    plan = selection.plan_pyramid(n, m) if counting else selection.Pyramid(n, 1, 0)
    centre = points.mean(0, keepdims=True)
    table = jnp.pad(points - centre, ((0, plan.rows - n), (0, 0)))
    table_norms = jnp.where(jnp.arange(plan.rows) < n, geometry.squared_norms(table), jnp.inf)

    def shortlist(centred: Array, norms: Array) -> tuple[Array, Array, Array]:
        if counting:
            products = geometry.matmul(table, -2 * centred.T)
            return selection.shortlist(products, table_norms, norms, m, plan)
        closeness, rows = lax.top_k(2 * geometry.matmul(centred, table.T) - table_norms, m)
        bound = jnp.inf if m == n else norms - closeness.min(1)
        return jnp.sort(rows).T, jnp.array(True), jnp.asarray(bound)

    def subtract(queries: Array, rows: Array) -> Array:
        return geometry.squared_differences(queries, selection.gather(points, rows))

    def search_block(queries: Array, skip: Array) -> tuple[Array, Array, Array]:
        norms = geometry.squared_norms(queries - centre)
        rows, filled, bound = shortlist(queries - centre, norms)
        allowed = filled & (rows != skip) & (rows < n)
        rows = jnp.minimum(rows, n - 1)
        in_cache = (2**19 if on_cpu() else 2**27) // (m * width)
        squared = map_blocks(subtract, queries, rows.T, block=max(1, in_cache)).T
        order = _order(squared, allowed)
        if counting and m <= 256:
            best = selection.ranking(selection.to_keys(order), k)
        else:
            best = lax.top_k(-order.T, k)[1].T
        rows, squared = selection.take(rows, best), selection.take(squared, best)
        reach = squared[-1] + geometry.screen_error(norms, squared[-1], width)
        certain = selection.take(allowed, best[-1:])[0] & (reach < bound)
        return rows.T, squared.T, ~certain

    # On a CPU, a power of two would make a query's candidates collide in the cache.
    block = 192 if on_cpu() else max(1, 2**27 // n)
    indices, squared, doubtful = map_blocks(search_block, queries, skip, block=block)

    def mend(found: tuple[Array, Array], at: Array) -> tuple[Array, Array]:
        indices, squared = by_subtraction(queries[at], points[None], skip[at], k)
        return found[0].at[at].set(indices), found[1].at[at].set(squared)

    return repair(doubtful, mend, (indices, squared), min(16, 2**25 // points.size))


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
