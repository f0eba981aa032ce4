"""Running a model over many rows."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh
from scipy import special

from pneumojax.backbones.ops import forms
from pneumojax.core import memory, progress
from pneumojax.kernels.platforms import on_cpu
from pneumojax.training import batches, sharding


def _call(model: Any, inputs: Array) -> Array:
    return model(inputs)


def in_full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """A GPU's default is TF32, which keeps three digits and so changes a row's neighbours."""

    def precise(*arguments: Any) -> Any:
        with jax.default_matmul_precision(None if on_cpu() else "highest"):
            return function(*arguments)

    return precise


@functools.partial(forms.jit, static_argnums=(0, 1, 2))
def _apply(
    function: Callable[..., Any], mesh: Mesh, graph: nnx.GraphDef, state: nnx.State, x: Array
) -> Any:
    (model := nnx.merge(graph, state)).eval()
    result = in_full_precision(function)(model, x)
    return jax.lax.with_sharding_constraint(result, sharding.replicated(mesh))


def in_batches(
    model: nnx.Module, rows: Any, function: Callable[..., Any] = _call, description: str = ""
) -> Any:
    """`function(model, batch)` for all rows, as NumPy arrays. A description adds a progress bar.

    Batches have one size, the last one padded. That compiles once, and gives a row the same
    result alone as in company.
    """
    images = batches.has_images(rows)
    size = batches.rows_at_once(rows) * (jax.device_count() if images else 1)
    mesh = sharding.data_mesh(size) if images else sharding.one_device()
    graph, state = nnx.split(model)
    state = sharding.replicate(state, mesh)
    with progress.bar(description, len(rows)) as advance:

        def compute(start: int) -> Any:
            numbers = np.minimum(np.arange(start, start + size), len(rows) - 1)
            batch = sharding.split(numbers, mesh, read=rows.__getitem__)
            result = jax.device_get(_apply(function, mesh, graph, state, batch))
            memory.release_holes()
            advance(min(size, len(rows) - start))
            return result

        # Results are copied into place. Kept as they come, they would pin the heap's large blocks.
        first = compute(0)
        whole = jax.tree.map(lambda x: np.resize(x, (len(rows), *x.shape[1:])), first)

        def fill(start: int) -> None:
            for own, part in zip(*map(jax.tree.leaves, (whole, compute(start))), strict=True):
                own[start : start + size] = part[: len(rows) - start]

        # A second batch in flight fills the cores that XLA leaves idle in narrow layers. Several
        # devices must all see their programs in one order, so they get one at a time.
        with ThreadPoolExecutor(2 if mesh.size == 1 else 1) as threads:
            list(threads.map(fill, range(size, len(rows), size)))
    return whole


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Softmax in float64. In float32, confident rows tie at 1 and lose their ranking."""
    return special.softmax(logits.astype(np.float64), axis=1)
