"""Selection by counting, for many queries at once.

`lax.top_k` on a CPU is a scalar heap for each query. Here candidates run down one axis and
queries along the last, so every step is a vector operation across queries. XLA vectorises a sum
of slices but not an integer reduction, so candidates are held as words,
`[..., words, 32, queries]`, and a word is folded slice by slice.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from pneumojax.kernels.platforms import on_cpu

LAST = np.iinfo(np.int32).max
WORD = 32


def to_keys(squared: Array) -> Array:
    """Non-negative floats order as their bits do, and a negative rounding error sorts first."""
    return lax.bitcast_convert_type(squared, jnp.int32)


def from_keys(keys: Array) -> Array:
    return lax.bitcast_convert_type(keys, jnp.float32)


def to_words(keys: Array, size: int = WORD) -> Array:
    """Reshape `[..., candidates, queries]` to words, padded with keys that are never chosen."""
    *batch, n, queries = keys.shape
    widths = [(0, 0)] * len(batch) + [(0, -n % size), (0, 0)]
    return jnp.pad(keys, widths, constant_values=LAST).reshape(*batch, -1, size, queries)


def gather(values: ArrayLike, rows: ArrayLike) -> Array:
    """`values[rows]` without the bounds and sign checks, which cost more than the loads."""
    return jnp.asarray(values).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take(values: Array, rows: Array) -> Array:
    """`values[rows[i, q], q]`."""
    flat = rows * values.shape[1] + jnp.arange(values.shape[1], dtype=jnp.int32)[None]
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


def smallest(squared: Array, m: int) -> tuple[Array, Array]:
    """Where the `m` smallest of `[candidates, queries]` are, and a value that all others reach."""
    room = max(8, 1 << (len(squared) - 1).bit_length())
    words = jnp.maximum(to_words(to_keys(squared), 8), 0) & -room
    found = ascending(words.astype(jnp.uint32)[None], m)[:, 0]
    return found & (room - 1), from_keys(found[-1] & -room)


def ascending(words: Array, count: int) -> Array:
    """The `count` smallest keys of each group, `[count, groups, queries]`, with a pass for each.

    `words [groups, words, keys in a word, queries]` are unsigned, and end in enough zero bits for
    a key's place in its group. The results hold it there.
    """
    window, size = (1, words.shape[1], 1), words.shape[2]
    first = size * jnp.arange(words.shape[1], dtype=jnp.uint32).reshape(window)

    def next_smallest(floor: Array, _: None) -> tuple[Array, Array]:
        # Unsigned, a key below the floor wraps round to a huge value.
        offset = first - floor[:, None]
        least = functools.reduce(jnp.minimum, (words[:, :, i] + (offset + i) for i in range(size)))
        least = lax.reduce_window(least, np.uint32(2**32 - 1), lax.min, window, window, "VALID")
        found = least[:, 0] + floor
        return found + 1, found.astype(jnp.int32)

    return lax.scan(next_smallest, jnp.zeros_like(words[:, 0, 0]), length=count)[1]


def threshold(words: Array, m: ArrayLike) -> Array:
    """The highest limit with at most `m` keys below it, to 20 binary digits of the float.

    It is found seven bits at a time, because a vector holds four times as many bytes as keys.
    """

    def add_digit(limit: Array, shift: Array) -> tuple[Array, None]:
        floor = limit[..., None, None, :]
        digits = jnp.minimum((jnp.maximum(words, floor) - floor) >> shift, 127).astype(jnp.int8)

        def add_bit(digit: Array, bit: Array) -> tuple[Array, None]:
            return jnp.where(count_below(digits, digit | bit) <= m, digit | bit, digit), None

        bits = jnp.array([64, 32, 16, 8, 4, 2, 1], np.int8)
        digit, _ = lax.scan(add_bit, jnp.zeros(limit.shape, jnp.int8), bits)
        return limit | (digit.astype(jnp.int32) << shift), None

    shifts = jnp.array([24, 17, 10, 3], np.int32)
    return lax.scan(add_digit, jnp.zeros_like(words[..., 0, 0, :]), shifts)[0]


def positions_below(words: Array, limit: Array, m: int) -> tuple[Array, Array]:
    """Where the first `m` keys below the limit are, `[m, queries]`, and which slots are filled."""
    bits = ((words[:, i] < limit[None]).astype(jnp.uint32) << i for i in range(WORD))
    masks = functools.reduce(jnp.bitwise_or, bits)
    counts = lax.population_count(masks).astype(jnp.int32)
    _, ends = lax.scan(lambda total, count: (total + count,) * 2, jnp.zeros_like(limit), counts)
    slots = lax.broadcasted_iota(jnp.int32, (m, len(limit)), 0)
    word, _ = lax.scan(lambda word, end: (word + (end[None] <= slots), None), 0 * slots, ends[:-1])
    mask, wanted = take(masks, word), (slots - take(ends - counts, word)).astype(jnp.uint32)

    def advance(position: Array, step: Array) -> tuple[Array, None]:
        earlier = lax.population_count(mask << (WORD - step - position % WORD))
        return jnp.where(earlier <= wanted, position + step, position), None

    steps = jnp.array([16, 8, 4, 2, 1], np.uint32)
    position, _ = lax.scan(advance, (word * WORD).astype(jnp.uint32), steps)
    filled = slots < ends[-1:]
    return jnp.where(filled, position.astype(jnp.int32), 0), filled


def ranking(keys: Array, ids: Array) -> Array:
    """The positions that sort `keys [m, queries]`, with ties in the order of distinct `ids`."""
    m, queries = keys.shape

    def ahead(j: int | Array) -> Array:
        return (keys[j, None] < keys + (ids[j, None] < ids)).astype(jnp.int32)

    if on_cpu():
        ranks = functools.reduce(jnp.add, map(ahead, range(m)))
    else:
        ranks = jax.vmap(ahead)(jnp.arange(m)).sum(0, jnp.int32)
    slots = jnp.zeros_like(keys).at[ranks, jnp.arange(queries)[None]]
    positions = lax.broadcasted_iota(jnp.int32, keys.shape, 0)
    return slots.set(positions, mode="promise_in_bounds", wrap_negative_indices=False)
