"""BatchNorm's statistics, measured afresh for the present weights.

The running means of training trail the weights. After a short or a fast training they belong to
another network, which can cost most of its accuracy.
"""

from collections.abc import Iterable

import jax
import numpy as np
from flax import nnx
from jax import Array

from pneumojax.backbones.ops import forms
from pneumojax.training import batches
from pneumojax.training.batches import Steps
from pneumojax.training.stepping import Loss, State

ROWS = 512  # Each map has many cells, so more images change next to nothing.


def of(fixed: nnx.State) -> list[np.ndarray]:
    return [np.array(leaf) for leaf in jax.tree.leaves(nnx.filter_state(fixed, nnx.BatchStat))]


def are_unchanged(fixed: nnx.State, earlier: list[np.ndarray]) -> bool:
    return all(map(np.array_equal, of(fixed), earlier))


def measured(loss: Loss, state: State, calls: Iterable[Steps], key: Array) -> State:
    """The state with each statistic as its mean over the batches."""
    lean = state._replace(optimizer=())
    sums, counts = zip(
        *((jax.device_get(_summed(lean, loss, call, key)), len(call.weights)) for call in calls),
        strict=True,
    )
    means = jax.tree.map(lambda *found: np.float32(np.sum(found, 0, float) / sum(counts)), *sums)
    return state._replace(fixed=nnx.merge_state(state.fixed, means))


@forms.jit
def _summed(state: State, loss: Loss, call: Steps, key: Array) -> nnx.State:
    def take(_: None, one: Steps) -> tuple[None, nnx.State]:
        model = state.model
        for _path, module in nnx.iter_modules(model):
            if hasattr(module, "momentum") and isinstance(
                getattr(module, "mean", 0), nnx.BatchStat
            ):
                module.momentum = 0.0  # Flax's layer and ours both have it.
        loss(model, one.rows, key)
        return None, nnx.state(model, nnx.BatchStat)

    return batches.summed(take, None, call)[1]
