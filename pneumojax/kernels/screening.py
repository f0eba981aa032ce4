"""Shortlists of likely neighbours, from the fast and inexact form of the distances.

`by_top_k` is the plain way, and the others are faster on a CPU. `by_runs` finds the runs of rows
with the smallest minima, and searches only those.

`by_tiles` suits large sets, and takes seconds to compile. It shuffles the rows and cuts them into
groups. A few passes over a square tile of distances keep each group's smallest, and one more
bounds the rest. A search within one set computes only the tiles on and above the diagonal and
reads each both ways, which halves the products.
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pneumojax.kernels import geometry, selection
from pneumojax.kernels.largest import top_k
from pneumojax.kernels.loops import map_blocks
from pneumojax.kernels.platforms import on_cpu
from pneumojax.kernels.selection import LAST, WORD

RUNS_BLOCK = 704
SMALLEST_TILE, LARGEST_TILE = 704, 1280
MOST_POINTS = 2**18  # Beyond this, even the largest groups would break the cap in `_plan`.


class Shortlist(NamedTuple):
    """`rows [queries, m]`, -1 in an empty slot, and a squared distance that all others reach."""

    rows: Array
    bound: Array


def by_top_k(queries: Array | None, points: Array, m: int) -> Shortlist:
    """Search the centred `points` for the centred `queries`, or for themselves."""
    norms = geometry.squared_norms(points)

    def search(queries: Array) -> Shortlist:
        closeness, rows = top_k(2 * geometry.matmul(queries, points.T) - norms[None], m)
        bound = geometry.squared_norms(queries) - closeness.min(1)
        return Shortlist(rows, bound if m < len(points) else jnp.full_like(bound, jnp.inf))

    block = 192 if on_cpu() else max(1, 2**27 // len(points))
    return map_blocks(search, points if queries is None else queries, block=block)


def by_runs(queries: Array | None, points: Array, m: int) -> Shortlist:
    """The same as `by_top_k`, with a bound that is rounded down."""
    n, length = len(points), 2 ** max(0, round(math.log2(len(points) / m) / 2) - 1)
    padded = jnp.pad(points, ((0, -n % length), (0, 0)))
    norms = jnp.where(jnp.arange(len(padded)) < n, geometry.squared_norms(padded), jnp.inf)

    def search(queries: Array) -> Shortlist:
        products, own = geometry.matmul(padded, queries.T), geometry.squared_norms(queries)[None]
        runs, offsets = products.reshape(-1, length, len(queries)), norms.reshape(-1, length, 1)
        minima = functools.reduce(
            jnp.minimum, (offsets[:, i] - 2 * runs[:, i] for i in range(length))
        )
        best, beyond = selection.smallest(minima + own, m)
        rows = (length * best[:, None] + jnp.arange(length)[None, :, None]).reshape(m * length, -1)
        held = selection.gather(norms, rows) - 2 * selection.take(products, rows)
        at, bound = selection.smallest(held + own, m)
        rows = selection.take(rows, at)
        return Shortlist(jnp.where(rows < n, rows, -1).T, jnp.minimum(beyond, bound))

    return map_blocks(search, points if queries is None else queries, block=RUNS_BLOCK)


class _Plan(NamedTuple):
    group: int
    kept: int


class _Kept(NamedTuple):
    """`keys [..., kept, groups, queries]` hold a row's place in its group in their lowest bits."""

    keys: Array
    bound: Array


def by_tiles(queries: Array | None, points: Array, m: int) -> Shortlist:
    """The same as `by_top_k`, but a crowded group or a tie can leave it a lower bound."""
    n = len(points)
    plan = _plan(n, points.shape[1], m)
    # Near rows are often adjacent in a file, and would crowd one group.
    shuffle = np.random.default_rng(0).permutation(n).astype(np.int32)
    tiles = _to_tiles(selection.gather(points, shuffle), plan.group)
    found = _scan_tiles(None if queries is None else _to_tiles(queries, WORD), tiles, plan)

    def choose(found: _Kept) -> Shortlist:
        _, kept, groups, width = found.keys.shape
        keys = found.keys.reshape(-1, width)
        words = selection.to_words(keys)
        limit = selection.threshold(words, m)
        at, filled = selection.positions_below(words, limit, m)
        slots = np.arange(len(keys), dtype=np.int32)
        starts = (slots // (kept * groups) * groups + slots % groups) * plan.group
        rows = selection.gather(starts, at) + (selection.take(keys, at) & (plan.group - 1))
        names = np.pad(shuffle, (0, tiles[1].size - n), constant_values=-1)
        bound = selection.from_keys(jnp.minimum(limit, found.bound) & -plan.group)
        return Shortlist(jnp.where(filled, selection.gather(names, rows), -1).T, bound)

    rows, bound = lax.map(choose, found)
    back = (np.argsort(shuffle) if queries is None else np.arange(len(queries))).astype(np.int32)
    return Shortlist(
        selection.gather(rows.reshape(-1, m), back), selection.gather(bound.ravel(), back)
    )


def _plan(n: int, width: int, m: int) -> _Plan:
    """The cheapest group size and number of passes, by measured nanoseconds for each query."""

    def cost(plan: _Plan) -> float:
        groups = -(-n // plan.group)
        # How often a group holds more of the nearest rows than it keeps, which costs a redo.
        crowded = math.comb(m - 3, plan.kept + 1) / groups**plan.kept
        return 0.05 * (plan.kept + 1) * n + 4 * groups * plan.kept + 0.1 * n * width * crowded

    plans = (_Plan(WORD << i, kept) for i in range(6) for kept in range(1, WORD))
    # A cap on what a query keeps, whatever `n` is, makes memory linear.
    return min((p for p in plans if -(-n // p.group) * p.kept <= max(512, 24 * m)), key=cost)


def _to_tiles(x: Array, multiple: int) -> tuple[Array, Array]:
    """Rows `[tiles, side, f]` and their squared norms. The padding is infinitely far away."""
    n = len(x)
    sides = range(multiple, LARGEST_TILE + 1, multiple)
    sides_worth_a_product = [side for side in sides if side >= min(SMALLEST_TILE, n / 4)]
    side = min(sides_worth_a_product, key=lambda s: (n + -n % s) * (n + -n % s + s))
    rows = jnp.pad(x, ((0, -n % side), (0, 0))).reshape(-1, side, x.shape[1])
    real = (jnp.arange(n + -n % side) < n).reshape(-1, side)
    return rows, jnp.where(real, geometry.squared_norms(rows), jnp.inf)


def _scan_tiles(
    queries: tuple[Array, Array] | None, points: tuple[Array, Array], plan: _Plan
) -> _Kept:
    """What each tile of points keeps for each tile of queries."""
    (left, left_norms), (right, right_norms) = points, queries or points
    pairs = [(i, j) for i in range(len(left)) for j in range(len(right)) if queries or i <= j]
    groups, width = left.shape[1] // plan.group, right.shape[1]

    def record(found: _Kept, words: Array, tile: Array, query_tile: Array) -> _Kept:
        least = selection.ascending(words, plan.kept + 1)
        keys, bound = least[:-1], functools.reduce(jnp.minimum, least[-1])
        return _Kept(
            found.keys.at[query_tile, tile].set(keys), found.bound.at[query_tile].min(bound)
        )

    def visit(found: _Kept, pair: Array) -> tuple[_Kept, None]:
        i, j = pair
        norms = left_norms[i][:, None] + right_norms[j][None]
        keys = selection.to_keys(norms - 2 * geometry.matmul(left[i], right[j].T))
        words = (
            (jnp.maximum(keys, 0) & -plan.group).astype(jnp.uint32).reshape(groups, -1, WORD, width)
        )
        if queries is None:
            # A transpose in two steps stays in the cache, and the branch stops XLA from joining
            # them. A diagonal tile is its own mirror, so it gets keys that change nothing.
            unused = np.uint32(LAST & -plan.group)
            turned = lax.cond(
                i == j,
                lambda: jnp.full((width, width), unused),
                lambda: words.mT.reshape(width, width),
            )
            mirror = turned.reshape(-1, width, WORD).transpose(1, 0, 2).reshape(words.shape)
            found = record(found, mirror, j, i)
        return record(found, words, i, j), None

    keys = jnp.zeros((len(right), len(left), plan.kept, groups, width), jnp.int32)
    return lax.scan(
        visit, _Kept(keys, jnp.full(right_norms.shape, LAST)), jnp.array(pairs, jnp.int32)
    )[0]
