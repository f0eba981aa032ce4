import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pneumojax.kernels import selection

seeds, spreads = st.integers(0, 10**6), st.sampled_from([3, 200, 2**27])


@jax.jit
def choose(keys):
    words = selection.to_words(keys)
    limit = selection.threshold(words, 9)
    return limit, *selection.positions_below(words, limit, 9)


@given(seeds, spreads)
def test_threshold_and_positions_equal_a_sort(seed, spread):
    keys = np.random.default_rng(seed).integers(spread, size=(75, 5), dtype=np.int32) * 8
    limit, positions, filled = map(np.asarray, choose(keys))
    np.testing.assert_array_equal(limit, np.sort(keys, 0)[9])
    for query in range(5):
        below = np.flatnonzero(keys[:, query] < limit[query])
        np.testing.assert_array_equal(positions[filled[:, query], query], below)


@given(seeds, spreads)
def test_ranking_equals_a_sort(seed, spread):
    rng = np.random.default_rng(seed)
    keys = rng.integers(spread, size=(13, 4), dtype=np.int32)
    ids = rng.permutation(52).reshape(13, 4).astype(np.int32)
    np.testing.assert_array_equal(jax.jit(selection.ranking)(keys, ids), np.lexsort((ids, keys), 0))
