"""How a column's values, folders or parts of names group the rows."""

import collections
from collections.abc import Sequence

import numpy as np

FEWEST, CROWD, MANY = 4, 5, 10


def pairs(*columns: Sequence[object]) -> int:
    """The ordered pairs of rows that agree in every column."""
    counts = np.array(list(collections.Counter(zip(*columns, strict=True)).values()), int)
    return int(counts @ (counts - 1))


def is_pure(groups: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether rows of one group share their label far more than by chance, as a patient's do."""
    together, chance = pairs(groups), pairs(labels) / max(1, len(labels) * (len(labels) - 1))
    if not together or chance == 1:
        return False
    return (pairs(groups, labels) / together - chance) / (1 - chance) > 0.8


def is_mixed(groups: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether groups often span labels, as hospitals, views and counters do."""
    return pairs(groups, labels) < 0.9 * pairs(groups)


def are_many(groups: Sequence[str]) -> bool:
    """Whether there are many groups, and more of them than rows in each."""
    count = len(set(groups))
    return count >= MANY and count**2 >= len(groups)
