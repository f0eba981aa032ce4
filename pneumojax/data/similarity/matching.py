"""Which sketches show one picture. `run`, `audit` and `evaluate` all ask this module.

Different chests have like outlines, so those only propose pairs and line them up. A pair is a
copy if its finest texture then agrees too.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import threadpoolctl

from pneumojax.core.processes import cores
from pneumojax.data.linking import components
from pneumojax.data.similarity import alignment, lookalikes, sketches
from pneumojax.data.similarity.lookalikes import Index

# The agreement that makes a copy, by the picture's shorter side. A tiny one has little texture, so
# different pictures agree more by chance. One below the sketch's size loses some on being turned.
SIDES, THRESHOLDS = (12, 20, 28, sketches.SIDE), (0.97, 0.75, 0.58, 0.62)
TEXTURES_TRIED = 2
LEAST_OUTLINE = 0.8
FEWEST_FOR_CHANCE, CHANCE_PAIRS = 8, 64
WORTH_SHOWING = 0.4
BLOCK = 256
THREADS = min(8, cores())


class Pairs(NamedTuple):
    """Two row numbers for each pair, `[n, 2]`, and how well their textures agree, at most 1."""

    rows: np.ndarray
    similarity: np.ndarray
    are_copies: np.ndarray


def _joined(parts: list[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


class _References:
    """Sketches to search among.

    Attributes:
        chance: How well two of them usually agree. That is little for real chests, and much for
            drawn or masked ones, whose copies must then agree by more.
    """

    def __init__(self, own: np.ndarray):
        self.sketches, self.index, self.chance = own, Index(sketches.outlines(own)), 0.0
        if len(own) >= FEWEST_FOR_CHANCE:
            a = np.linspace(0, len(own) - 1, CHANCE_PAIRS).astype(int)
            b = (a + 1 + np.arange(CHANCE_PAIRS) % (len(own) - 1)) % len(own)
            motions = self.index.poses[a] @ np.linalg.pinv(self.index.poses[b])
            self.chance = float(
                np.median(_similarity(own[a], own[b], motions, np.ones(len(a), "f4")))
            )

    def search(
        self, queries: np.ndarray, rows: np.ndarray, own: np.ndarray, groups: np.ndarray
    ) -> Pairs:
        """Compare some `rows` of the queries with sketches whose `groups` are not their `own`."""

        def compare(start: int) -> Pairs:
            block = rows[start : start + BLOCK]
            pairs, similarity = self._compare(queries[block], own[start : start + BLOCK], groups)
            pairs[:, 0] = block[pairs[:, 0]]
            sides = sketches.sides(queries)[pairs[:, 0]], sketches.sides(self.sketches)[pairs[:, 1]]
            least = np.interp(np.minimum(*sides), SIDES, THRESHOLDS).clip((1 + self.chance) / 2)
            found = Pairs(pairs, similarity, similarity >= least)
            return Pairs(*(column[similarity > WORTH_SHOWING] for column in found))

        # The products are small, so threads gain more on whole blocks than inside BLAS.
        with threadpoolctl.threadpool_limits(1, "blas"), ThreadPoolExecutor(THREADS) as threads:
            return _joined(list(threads.map(compare, range(0, len(rows), BLOCK))))

    def _compare(
        self, queries: np.ndarray, own: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pairs whose outlines line up best, and the agreement of their textures."""
        outlines = sketches.outlines(queries)
        others, motions, signs = self.index.propose(outlines, own, groups)
        motions, fit = alignment.aligned(
            sketches.outlines(self.sketches[others.ravel()]),
            outlines.repeat(others.shape[1], 0) * signs.reshape(-1, 1, 1),
            motions.reshape(-1, 3, 3),
            steps=4,
            radius=lookalikes.RADIUS,
        )
        fit = np.where(groups[others] == own[:, None], 0, fit.reshape(others.shape))
        best = lookalikes.best_distinct(others, fit, TEXTURES_TRIED)
        query, rank = np.nonzero(np.take_along_axis(fit, best, 1) > LEAST_OUTLINE)
        at = query, best[query, rank]
        motions = motions.reshape(*others.shape, 3, 3)[at]
        similarity = _similarity(queries[query], self.sketches[others[at]], motions, signs[at])
        return np.c_[query, others[at]], similarity


def among(own: np.ndarray) -> Pairs:
    """Look-alike pairs within one set, with enough copies among them to join each group whole."""
    references, found = _References(own), []
    rows = groups = np.arange(len(own))
    # An image's nearest copies can hide its others, so a group that has grown looks again.
    while len(rows):
        found.append(pairs := references.search(own, rows, groups[rows], groups))
        copies = pairs.rows[pairs.are_copies]
        groups = components(len(own), groups[copies])[groups]
        rows = np.flatnonzero(np.isin(groups, groups[copies]))
    pairs = _joined(found)
    order = np.argsort(-pairs.similarity, kind="stable")
    rows, first = np.unique(np.sort(pairs.rows[order]), axis=0, return_index=True)
    return Pairs(rows, pairs.similarity[order[first]], pairs.are_copies[order[first]])


def found_in(queries: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Whether each query is a copy of a stored sketch. As in `among`, either may find the other."""
    both = np.concatenate([queries, stored])
    is_stored, found = np.arange(len(both)) >= len(queries), np.zeros(len(both), bool)
    references, groups = _References(both), is_stored.astype(int)
    pairs = references.search(both, np.arange(len(both)), groups, groups)
    found[pairs.rows[pairs.are_copies]] = True
    return found[~is_stored]


def _similarity(a: np.ndarray, b: np.ndarray, motions: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The agreement of the textures once lined up. A pair gets more steps while it gains."""
    similarity, rows = np.zeros(len(a), np.float32), np.arange(len(a))
    for least in (0.15, 0.3, 0.4, 1):
        before = similarity.copy()
        for part in np.array_split(rows, len(rows) // 16 + 1):  # These fit in the cache.
            first, second = sketches.textures(b[part]), sketches.textures(a[part])
            motions[part], similarity[part] = alignment.aligned(
                first, second * signs[part, None, None], motions[part], steps=3, radius=0.9
            )
        rows = np.flatnonzero(similarity > np.maximum(before + 0.02, least))
    return similarity
