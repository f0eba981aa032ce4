"""BatchNorm's statistics, measured afresh for the present weights.

The running means of training trail the weights. After a short or a fast training they belong to
another network, which can cost most of its accuracy.
"""

import functools
from collections.abc import Iterable

import jax
import numpy as np
from flax import nnx
from jax import Array

from pneumojax.backbones import forms

ROWS = 512  # Each map has many cells, so more images change next to nothing.


def are_kept(model: nnx.Module) -> bool:
    """Whether training updates any. A frozen network keeps those that came with its weights."""
    return bool(jax.tree.leaves(nnx.state(model, nnx.BatchStat))) and not getattr(
        model, "frozen", False
    )


def measured(
    graph: nnx.GraphDef, params: nnx.State, fixed: nnx.State, batches: Iterable[Array], key: Array
) -> nnx.State:
    """`fixed`, with each statistic as its mean over the batches, each `[1, rows, ...]`."""
    each = [jax.device_get(_of_batch(graph, params, fixed, batch, key)) for batch in batches]
    return nnx.merge_state(fixed, jax.tree.map(lambda *found: np.mean(found, 0), *each))


@functools.partial(forms.jit, static_argnums=0)
def _of_batch(
    graph: nnx.GraphDef, params: nnx.State, fixed: nnx.State, batch: Array, key: Array
) -> nnx.State:
    model = nnx.merge(graph, params, fixed, copy=True)
    model.set_attributes(momentum=0.0, raise_if_not_found=False)  # As Flax's layer has it too.
    model(batch[0], key)
    return nnx.state(model, nnx.BatchStat)
