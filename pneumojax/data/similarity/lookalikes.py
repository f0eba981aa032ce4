"""Proposing which pictures could be copies, and by what motion, from their outlines alone."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from pneumojax.data.similarity import alignment
from pneumojax.data.similarity.alignment import motion

RADIUS = 0.75
DIMENSIONS = 64
SAMPLE = 2000  # Outlines from which the set's typical shape and spread are taken.
SHORTLIST = 6
# A larger set is dealt into cells of like outlines, and a query looks in one, so time stays linear.
WHOLE_SEARCH, CELL, CELLS_OF_A_ROW = 12_000, 1000, 6
BLOCK = 128

MIRROR = np.diag(np.array([1, -1, 1], np.float32))
_TURNED = [motion(degrees, zoom) for degrees in (0, -6, 6, -12, 12) for zoom in (1, 0.85, 1.17)]
_TURNED += [motion(degrees) for degrees in (90, 180, 270)]
_CROPPED = [motion(0, zoom) for zoom in (0.77, 0.92, 1.08, 1.28)]
_CROPPED += [motion(0, 1.05, (a / 12, b / 12)) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b]
_CROPPED += [np.diag([*two, 1]).astype(np.float32) for s in (0.8, 1.25) for two in ((1, s), (s, 1))]
# The ways in which each query is looked at, as motions and signs. The last two are negatives.
VIEWS = np.array([*_TURNED, *(view @ MIRROR for view in _TURNED), *_CROPPED, motion(), MIRROR])
SIGNS = np.where(np.arange(len(VIEWS)) < len(VIEWS) - 2, 1, -1).astype(np.float32)


class Proposals(NamedTuple):
    """For each query, some reference rows, the motions from them to it, and -1 for a negative."""

    rows: np.ndarray
    motions: np.ndarray
    signs: np.ndarray


class Index:
    """Reference outlines, as they are and as they lie once laid over the set's typical outline.

    Views of a query find a turned or mirrored copy of any picture. Laying both over the typical
    outline also undoes a crop or a shift, where the pictures are all of one kind.
    """

    def __init__(self, outlines: np.ndarray):
        step = -(-len(outlines) // SAMPLE)
        mean = outlines[::step].mean(0)
        self.typical = (mean + mean[:, ::-1]) / 2
        inside, self.places = alignment.disc(outlines.shape[1], RADIUS)
        self.viewer = alignment.sampler(outlines.shape[1], VIEWS, self.places)
        self.poses = np.concatenate([self._poses(block) for block in _blocks(outlines)])
        posed = [
            alignment.sample(alignment.enlarged(block), poses, self.places)
            for block, poses in zip(_blocks(outlines), _blocks(self.poses), strict=True)
        ]
        effects = alignment.effects(outlines[::step], RADIUS).reshape(-1, len(inside))
        self.plain = _Space(outlines.reshape(len(outlines), -1)[:, inside], effects, step)
        self.posed = _Space(np.concatenate(posed), effects, step)

    def _poses(self, outlines: np.ndarray) -> np.ndarray:
        typical, start = np.broadcast_to(self.typical, outlines.shape), motion()[None]
        return alignment.aligned(typical, outlines, start.repeat(len(outlines), 0), 8, RADIUS)[0]

    def propose(self, outlines: np.ndarray, own: np.ndarray, groups: np.ndarray) -> Proposals:
        """Look-alikes of each query, among the references whose `groups` are not its `own`."""
        large, queries = alignment.enlarged(outlines), np.arange(len(outlines))[:, None]
        views = (outlines.reshape(len(outlines), -1) @ self.viewer).reshape(
            len(outlines), len(VIEWS), -1
        )
        rows, scores = self.plain.nearest(views * SIGNS[:, None], own, groups)
        best = best_distinct(rows, scores, SHORTLIST)
        poses = self._poses(outlines)
        poses = np.stack([poses, poses @ MIRROR], 1)
        posed = [alignment.sample(large, poses[:, side], self.places) for side in (0, 1)]
        others, _ = self.posed.nearest(np.stack(posed, 1), own, groups)
        return Proposals(
            np.hstack([rows[queries, best], others]),
            np.hstack([VIEWS[best], poses @ np.linalg.pinv(self.poses[others])]),
            np.hstack([SIGNS[best], np.ones(others.shape, np.float32)]),
        )


class _Space:
    """Outlines in the directions that tell pictures apart most, and that motions change least."""

    def __init__(self, vectors: np.ndarray, effects: np.ndarray, step: int):
        sample, eye = vectors[::step].astype(float), np.eye(vectors.shape[1])
        # The mean of a few outlines is too like each of them to be taken away whole.
        self.mean = (sample.sum(0) / (len(sample) + 10)).astype(np.float32)
        spread, moved = (sample - self.mean).T @ (sample - self.mean), effects.T @ effects
        _, directions = linalg.eigh(spread + moved / 1e4, moved / (moved.trace() + 1) + eye / 300)
        self.directions = directions[:, -DIMENSIONS:].astype(np.float32)
        self.points = self._points(vectors)
        self.centres, self.members = self.points[:1], [np.arange(len(vectors))]
        if len(vectors) > WHOLE_SEARCH:
            self.centres = self.points[::CELL]
            for _ in range(5):
                cells = (self.points @ self.centres.T).argmax(1)
                self.centres = _unit((cells == np.arange(len(self.centres))[:, None]) @ self.points)
            near = np.argsort(self.points @ self.centres.T, 1)[:, -CELLS_OF_A_ROW:]
            self.members = [np.nonzero(near == cell)[0] for cell in range(len(self.centres))]

    def _points(self, vectors: np.ndarray) -> np.ndarray:
        return _unit((vectors - self.mean) @ self.directions)

    def nearest(
        self, views: np.ndarray, own: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For `[queries, views, places]`, the best row of another group, and its correlation."""
        points = self._points(views.reshape(-1, views.shape[2]))
        cells, own = (points @ self.centres.T).argmax(1), own.repeat(views.shape[1])
        rows, scores = np.zeros(len(points), int), np.full(len(points), -np.inf)
        for cell, members in enumerate(self.members):
            references, theirs = self.points[members].T, groups[members]
            for block in _blocks(np.flatnonzero(cells == cell)) if len(members) else ():
                alike = points[block] @ references
                for group in np.unique(own[block]):
                    alike[np.ix_(own[block] == group, theirs == group)] = -2
                found = alike.argmax(1)
                rows[block], scores[block] = members[found], alike[np.arange(len(block)), found]
        return rows.reshape(views.shape[:2]), scores.reshape(views.shape[:2])


def best_distinct(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each query's best scores. A row that was found twice counts by its better."""
    beaten = (rows[..., None] == rows[:, None]) & (scores[..., None] < scores[:, None])
    return np.argsort(np.where(beaten.any(2), np.inf, -scores), 1, kind="stable")[:, :count]


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-6)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[at : at + BLOCK] for at in range(0, len(rows), BLOCK)]
