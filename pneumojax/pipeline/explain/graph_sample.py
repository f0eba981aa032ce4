"""A part of a run's graph that is small enough to draw."""

import numpy as np

from pneumojax.data.dataset import seeded_hashes
from pneumojax.pipeline.model import Model
from pneumojax.pipeline.stages.chain import RESULT, own_chain
from pneumojax.pipeline.stages.study import Study
from pneumojax.pipeline.stages.sweep import UNLABELLED, Parts
from pneumojax.report import GraphSample

ROWS, EDGES = 100, 4
SEARCHED = 1000  # Up to here, all the rows are searched again, for which a program is compiled.


def graph_sample(model: Model, study: Study, parts: Parts, split: str) -> GraphSample | None:
    """Rows of the first fold's `split`, drawn by their content, with their strongest edges."""
    chain, rows, labels = own_chain(model.experiment), parts[split], study.labels_of(0)
    if not chain.graphs:
        return None
    drawn = np.argsort(seeded_hashes(rows.digests, 0), kind="stable")[:ROWS]
    whole = len(rows) <= SEARCHED or chain.declares("needs_company")
    found = chain.neighbors(
        model.folds[0].states[RESULT], rows if whole else rows.take(drawn), EDGES
    )
    if found is None:
        return None
    near, shares = (own[drawn] if whole else own for own in found[:2])
    sides = [
        split,
        *(side for side in ("train", UNLABELLED) if found.in_training and side in parts),
    ]
    starts, rank = np.nonzero(shares > 0)
    ends = near[starts, rank] + len(rows) * found.in_training
    nodes = np.r_[drawn, np.setdiff1d(ends, drawn)]
    order = np.argsort(nodes)
    return GraphSample(
        np.concatenate([parts[side].for_graph() for side in sides])[nodes],
        np.concatenate([labels[side] for side in sides])[nodes],
        np.c_[starts, order[np.searchsorted(nodes, ends, sorter=order)]],
        len(drawn),
        "Training row" if found.in_training else "Other held-out row",
    )
