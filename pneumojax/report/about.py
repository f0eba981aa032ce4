"""What a report is told of a run, beside its figures."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pneumojax.training import History


class GraphSample(NamedTuple):
    """Some held-out rows, and then their neighbours.

    Attributes:
        labels: -1 where a row has none.
        edges: Pairs of positions in `vectors`.
        held_out: How many of the rows come first.
        others: What the neighbours are.
    """

    vectors: np.ndarray
    labels: np.ndarray
    edges: np.ndarray
    held_out: int
    others: str


@dataclasses.dataclass(frozen=True)
class About:
    """What was run on what.

    Attributes:
        record: The recipe, preset, command, data set, versions and hardware.
        method: The steps, in words.
        rows: The labelled rows of each split, in the first fold.
        fold_names: The site that each fold leaves out.
        histories: Of each fold's stages of training.
        features: Of the first fold's rows in the leading split, under the title of their plot.
        graph: Of that fold and split.
        training: How the network was trained or its folds are joined, in words.
        division: The kind of split, where the model was trained on these rows.
        drawn: The held-out splits whose rows are not all the source's own choice.
        source_split: The source's own split, if an evaluation kept to one.
        scored: The reported rows in words, if they are no split.
        paper_batches: The batch size and `k` of the two batch controls.
        adaptation: What `adapt` changed, and its curve over the number of labels.
    """

    record: Mapping[str, Any]
    method: Mapping[str, str]
    rows: Mapping[str, np.ndarray]
    notes: list[str]
    fold_names: Sequence[str] = ()
    histories: Sequence[Sequence[History]] = ()
    features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    graph: GraphSample | None = None
    training: str = ""
    division: str = ""
    drawn: Sequence[str] = ()
    source_split: str = ""
    scored: str = ""
    paper_batches: tuple[int, int] | None = None
    adaptation: dict[str, Any] | None = None
