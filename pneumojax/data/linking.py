"""Rows that are joined, directly or through others."""

import numpy as np
import pandas as pd
from scipy import sparse


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the sets that `pairs [n, 2]` make of `count` things, in the order of their first."""
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def named_by_first(names: np.ndarray, sets: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each row, the name of the member of its set that comes first in `order`."""
    return names[order[np.unique(sets[order], return_index=True)[1]]][sets]


def sharing(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Pairs that join each of `rows`, by default all in turn, to the first that has its value."""
    rows = np.arange(len(values)) if rows is None else rows
    _, first, back = np.unique(values, return_index=True, return_inverse=True)
    return np.c_[rows, rows[first[back]]]


def spread(column: np.ndarray, within: np.ndarray) -> np.ndarray:
    """For each row, how many known values `column` takes among the rows that share its `within`."""
    known = pd.Series(np.where(column == "", -1, np.unique(column, return_inverse=True)[1]))
    return known.where(known >= 0).groupby(within).transform("nunique").to_numpy()
