"""scikit-learn's fitted trees as flat arrays, and prediction from those."""

from typing import Any

import numpy as np
from scipy import special


def to_arrays(fitted: Any) -> dict[str, np.ndarray]:
    """The nodes of a decision tree, a forest or gradient boosting. Leaves point to themselves."""
    members = np.array(getattr(fitted, "estimators_", [fitted]), object)
    boosted, classes = members.ndim == 2, len(fitted.classes_)
    trees = [member.tree_ for member in members.ravel()]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    children = np.stack([joined("children_left"), joined("children_right")], 1)
    own = np.arange(len(children))[:, None]
    values = joined("value")[:, 0]
    if boosted:  # A round has a tree for each class or, with two, for the second one.
        target = np.resize(np.arange(classes)[-members.shape[1] :], len(trees)).repeat(sizes)
        values = fitted.learning_rate * values * np.eye(classes)[target]
    state = {
        "roots": roots,
        "children": np.where(children < 0, own, children + roots.repeat(sizes)[:, None]),
        "features": np.maximum(joined("feature"), 0),
        "thresholds": joined("threshold"),
        "values": values if boosted else values / len(trees),
    }
    if boosted:
        origin = np.zeros((1, fitted.n_features_in_))
        logits = np.pad(fitted.decision_function(origin).ravel(), (classes - members.shape[1], 0))
        state["start"] = logits - _total(state, origin)[0]
    return state


def _total(state: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    x, rows = x.astype(np.float32), np.arange(len(x))[:, None]  # The trees split float32 values.
    at = np.tile(state["roots"], (len(x), 1))
    while True:
        right = x[rows, state["features"][at]] > state["thresholds"][at]
        below = state["children"][at, right.astype(int)]
        if (below <= at).all():
            return state["values"][at].sum(1)
        at = np.maximum(at, below)  # Children follow their parents, so a bad file cannot loop.


def predict(state: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    total = np.concatenate([_total(state, part) for part in np.split(x, range(512, len(x), 512))])
    return special.softmax(total + state["start"], 1) if "start" in state else total
