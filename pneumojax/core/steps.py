"""What a transform or a classifier can declare beside `fit`, and the defaults if it does not.

The pipeline asks a step only these things, and never for its name or its class. A user's step
need not inherit from `Step`: `ask` falls back on it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]
NO_GRAPH, RANDOM_GRAPH, SORTED = "no_graph", "random_graph", "sorted_batches"
RESULT = "result"
AUTO, OWN = "auto", "own"


class Neighbors(NamedTuple):
    """Each row's first neighbours and their shares of its sum, both `[rows, most]`.

    Attributes:
        shares: Zero where the neighbours have run out.
        in_training: Whether the indices are of training rows, and not of the rows that were given.
    """

    indices: np.ndarray
    shares: np.ndarray
    in_training: bool


class Step:
    def placed(self, after_others: bool) -> Any:
        """The step as it runs, given whether anything has changed the network's features."""
        return self

    def check(self, training_sites: np.ndarray, held_out: Mapping[str, int]) -> None:
        """Refuse, before any training, what the training rows or each split's count cannot give."""

    def idle(self) -> dict[str, str]:
        """The fields that have no effect with the present settings, and why."""
        return {}

    def reads_vectors(self) -> bool:
        """False for a classifier that takes the network's own output."""
        return True

    def learns(self) -> bool:
        """False for a step that, given a network's output, reads no training features."""
        return True

    def follows_classifier(self) -> bool:
        """True for a transform of `scores`, which are then the classifier's."""
        return False

    def graph_features(self) -> str | None:
        """What it wants as the rows' `graph_vectors`: `auto`, `own`, or a backbone's name."""
        return None

    def reads_attributes(self) -> Sequence[str]:
        """The names of those that it needs among the rows' `attributes`."""
        return ()

    def takes_unlabelled(self) -> bool:
        """Whether `fit` is also to get the training rows with no label, as the class -1."""
        return False

    def needs_company(self) -> bool:
        """Whether a row's result depends on the rows that it is evaluated with."""
        return False

    def controls(self) -> dict[str, Any]:
        """What takes this step's place in each control, or `None` to leave it out."""
        return {}

    def comparisons(self, training_rows: int) -> dict[str, Any]:
        """The same for controls that only a run's report shows. They are not stored."""
        return {}

    def describe(self) -> str:
        """The step in words, if its name does not say enough."""
        return ""

    def neighbors(self, state: Arrays, rows: Any, most: int) -> Neighbors | None:
        """The rows that each of `rows` draws on, if the step has a graph."""
        return None

    def new_sites(self, state: Arrays, sites: np.ndarray) -> np.ndarray:
        """The rows whose site matters to the step, and was not among its training rows."""
        return np.zeros(len(sites), bool)

    def batches(self) -> tuple[int, int] | None:
        """The batch size and `k`, if a row's result depends on the batch that it falls in."""
        return None

    def family(self) -> object:
        """Transforms with equal families go to one call of `fit_family`."""
        return self

    def fit_family(
        self,
        family: Sequence[Any],
        parts: Mapping[str, Any],
        labels: np.ndarray,
        key: Any,
        batch_order: Mapping[str, np.ndarray],
    ) -> Iterator[tuple[Arrays, dict[str, Any]]]:
        """Each transform's state, and what it makes of `train` and of the other `parts`.

        Args:
            batch_order: For the sorted control alone, a key that orders each part's batches.
        """
        for step in family:
            state, train = step.fit(parts["train"], labels, key)
            yield state, {n: train if n == "train" else step.apply(state, parts[n]) for n in parts}

    def group_size(self) -> int:
        """How many versions of the training rows a classifier's `fit_each` should get at once."""
        return 1

    def fit_each(self, trains: Sequence[Any], labels: np.ndarray, key: Any) -> list[Arrays]:
        return [self.fit(train, labels, key) for train in trains]  # type: ignore[attr-defined]


def ask(step: Any, name: str, *arguments: Any) -> Any:
    """Call a step's method, or `Step`'s if it has none."""
    method = getattr(type(step), name, None)
    return (method if callable(method) else getattr(Step, name))(step, *arguments)
