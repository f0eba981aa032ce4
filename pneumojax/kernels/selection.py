"""Selection by counting, for many queries at once.

`lax.top_k` on a CPU is a scalar heap for each query. Here candidates run down one axis and
queries along the last, so every step is a vector operation across queries. XLA vectorises a sum
of slices but not an integer reduction, so candidates are held as words, `[..., words, 32, queries]`,
and a word is folded slice by slice.
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

LAST = np.iinfo(np.int32).max
WORD = 32


def to_keys(squared: Array) -> Array:
    """Non-negative floats order as their bits do, and a negative rounding error sorts first."""
    return lax.bitcast_convert_type(squared, jnp.int32)


def from_keys(keys: Array) -> Array:
    return lax.bitcast_convert_type(keys, jnp.float32)


def to_words(keys: Array) -> Array:
    """Reshape `[..., candidates, queries]` to words, padded with keys that are never chosen."""
    *batch, n, queries = keys.shape
    widths = [(0, 0)] * len(batch) + [(0, -n % WORD), (0, 0)]
    return jnp.pad(keys, widths, constant_values=LAST).reshape(*batch, -1, WORD, queries)


def gather(values: Array, rows: Array) -> Array:
    """`values[rows]` without the bounds and sign checks, which cost more than the loads."""
    return values.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take(values: Array, rows: Array) -> Array:
    """`values[rows[i, q], q]`."""
    flat = rows * values.shape[1] + jnp.arange(values.shape[1], dtype=jnp.int32)
    return gather(values.ravel(), flat)


def count_below(words: Array, limit: Array) -> Array:
    """How many of each query's keys are below its limit."""
    below = (words[..., i, :] < limit[..., None, :] for i in range(WORD))
    counts = functools.reduce(jnp.add, (flag.astype(words.dtype) for flag in below))
    # XLA would fuse a plain sum with the fold, and run both as scalar code.
    window = (1,) * (counts.ndim - 2) + (counts.shape[-2], 1)
    return lax.reduce_window(counts.astype(jnp.int32), 0, lax.add, window, window, "VALID")[
        ..., 0, :
    ]


def threshold(words: Array, m: int) -> Array:
    """The highest limit with at most `m` keys below it, to 20 binary digits of the float.

    It is found seven bits at a time, because a vector holds four times as many bytes as keys.
    """

    def add_digit(limit: Array, shift: Array) -> tuple[Array, None]:
        floor = limit[..., None, None, :]
        digits = jnp.minimum((jnp.maximum(words, floor) - floor) >> shift, 127).astype(jnp.int8)

        def add_bit(digit: Array, bit: Array) -> tuple[Array, None]:
            return jnp.where(count_below(digits, digit | bit) <= m, digit | bit, digit), None

        bits = np.array([64, 32, 16, 8, 4, 2, 1], np.int8)
        digit, _ = lax.scan(add_bit, jnp.zeros(limit.shape, jnp.int8), bits)
        return limit | (digit.astype(jnp.int32) << shift), None

    shifts = np.array([24, 17, 10, 3], np.int32)
    return lax.scan(add_digit, jnp.zeros_like(words[..., 0, 0, :]), shifts)[0]


def positions_below(words: Array, limit: Array, m: int) -> tuple[Array, Array]:
    """Where the first `m` keys below the limit are, `[m, queries]`, and which slots are filled."""
    bits = ((words[:, i] < limit).astype(jnp.uint32) << i for i in range(WORD))
    masks = functools.reduce(jnp.bitwise_or, bits)
    counts = lax.population_count(masks).astype(jnp.int32)
    _, ends = lax.scan(lambda total, count: (total + count,) * 2, jnp.zeros_like(limit), counts)
    slots = lax.broadcasted_iota(jnp.int32, (m, len(limit)), 0)
    word = jnp.minimum(count_below(to_words(ends), slots + 1), len(masks) - 1)
    mask, wanted = take(masks, word), (slots - take(ends - counts, word)).astype(jnp.uint32)

    def advance(position: Array, step: Array) -> tuple[Array, None]:
        earlier = lax.population_count(mask << (WORD - step - position % WORD))
        return jnp.where(earlier <= wanted, position + step, position), None

    steps = np.array([16, 8, 4, 2, 1], np.uint32)
    position, _ = lax.scan(advance, (word * WORD).astype(jnp.uint32), steps)
    filled = slots < ends[-1]
    return jnp.where(filled, position.astype(jnp.int32), 0), filled


def ranking(keys: Array, k: int) -> Array:
    """The positions of the `k` smallest of `keys [m, queries]` in order, ties by position."""
    m, queries = keys.shape
    own = jnp.arange(m, dtype=jnp.int32)[:, None]
    ahead = (keys[j] < keys + (j < own) for j in range(m))
    ranks = functools.reduce(jnp.add, (flag.astype(jnp.int32) for flag in ahead))
    slots = jnp.zeros_like(keys).at[ranks, jnp.arange(queries)]
    return slots.set(own, mode="promise_in_bounds", unique_indices=True)[:k]


class Pyramid(NamedTuple):
    """`levels` rounds of minima over groups of `group` rows, starting from `rows` (padded)."""

    rows: int
    group: int
    levels: int


def plan_pyramid(n: int, m: int) -> Pyramid:
    levels = max(0, math.ceil(math.log(n / m, 32)) - 1)
    group = min(16, 2 ** round(math.log2(n / m) / (levels + 1)))
    return Pyramid(n + -n % (WORD * group**levels), group, levels)


def shortlist(
    products: Array, row_terms: Array, query_terms: Array, m: int, plan: Pyramid
) -> tuple[Array, Array, Array]:
    """Find up to `m` smallest of `products [n, queries] + row_terms + query_terms` for each query.

    They lie in the `m` groups with the smallest minima, so the search descends a pyramid of
    minima. The sum is formed where it is read: storing it costs as much as the search.

    Returns:
        Rising row numbers `[m, queries]`, which of them are filled, and a lower bound on the rest.
    """
    queries, group = products.shape[1], plan.group

    def minima(values: Array, terms: Array) -> tuple[Array, Array]:
        values, terms = values.reshape(-1, group, queries), terms.reshape(-1, group, 1)
        sums = (values[:, i] + terms[:, i] for i in range(group))
        least = functools.reduce(lambda a, b: jnp.where(b < a, b, a), sums)
        return least, jnp.zeros(len(least))

    def keep(values: Array, bound: Array | int) -> tuple[Array, Array, Array]:
        words = to_words(to_keys(values + query_terms))
        limit = jnp.minimum(threshold(words, m), bound)
        return *positions_below(words, limit, m), limit

    pyramid = [(products, row_terms)]
    for _ in range(plan.levels):
        pyramid.append(minima(*pyramid[-1]))
    values, terms = pyramid.pop()
    rows, filled, bound = keep(values + terms[:, None], LAST)
    for values, terms in reversed(pyramid):
        members = rows[:, None] * group + jnp.arange(group, dtype=jnp.int32)[:, None]
        members = members.reshape(-1, queries)
        sums = take(values, members) + gather(terms, members)
        kept, filled, bound = keep(jnp.where(filled.repeat(group, 0), sums, jnp.inf), bound)
        rows = take(rows, kept // group) * group + kept % group
    return rows, filled, from_keys(bound)
