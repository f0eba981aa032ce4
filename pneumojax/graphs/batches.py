"""CGNet's graph over consecutive batches, ranked once and then cut at any `k`.

`kernels.reconstruct_features` is quicker for one `k` once compiled, but compiles for each.
"""

import itertools
from collections.abc import Callable

import jax
import numpy as np

from pneumojax.kernels import geometry

PAIRS_AT_ONCE = 2**18

_embed = jax.jit(geometry.embed, static_argnums=2)


def ranked_batches(
    x: np.ndarray, size: int, metric: geometry.Metric
) -> Callable[[int], np.ndarray]:
    """A function from `k` to `kernels.reconstruct_features(x, k, batch_size=size)`."""
    points = x if metric == "euclidean" else np.asarray(_embed(x, None, metric)[0])
    whole = len(x) // size * size
    cuts = [*range(0, whole, size * max(1, PAIRS_AT_ONCE // size**2)), whole, len(x)]
    spans = [slice(a, b) for a, b in itertools.pairwise(cuts) if a < b]

    def batched(array: np.ndarray, span: slice) -> np.ndarray:
        return array[span].reshape(-1, min(size, span.stop - span.start), array.shape[1])

    ranks = [_ranks(batched(points, span)) for span in spans]

    def reconstruct(k: int) -> np.ndarray:
        result = np.empty(x.shape, np.float32)
        for span, rank in zip(spans, ranks, strict=True):
            share = np.float32(1 / max(1, min(k, rank.shape[1] - 1)))
            np.matmul((rank <= k) * share, batched(x, span), out=batched(result, span))
        return result

    return reconstruct


def _ranks(batches: np.ndarray) -> np.ndarray:
    """At `[batch, i, j]`, the place of `j` among the neighbours of `i`, whose own place is 0."""
    centred = np.subtract(batches, batches[:, :1], dtype=float)
    gram = centred @ centred.mT
    norms, rows = gram.diagonal(0, 1, 2), np.arange(batches.shape[1])
    squared = np.maximum(norms[:, None] + norms[..., None] - 2 * gram, 0).astype(np.float32)
    # Sorting the bits with the index below them is several times quicker than a stable argsort.
    keys = squared.view(np.int32).astype(np.int64) << 16 | rows
    keys[:, rows, rows] = rows - 2**16
    keys.sort()
    ranks = np.empty(keys.shape, np.int16)
    np.put_along_axis(ranks, keys & 0xFFFF, rows.astype(np.int16), 2)
    return ranks
