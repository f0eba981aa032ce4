"""Modules to and from named arrays."""

from collections.abc import Callable, Mapping
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from pneumojax.core.errors import InputError, listing
from pneumojax.core.steps import Arrays


def to_arrays(module: nnx.Module) -> Arrays:
    """A module's parameters and statistics under dotted names."""
    state = nnx.to_flat_state(nnx.state(module))
    return {".".join(map(str, path)): np.asarray(variable[...]) for path, variable in state}


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write a .safetensors file. The library would take a strided array's memory as it lies."""
    path.write_bytes(
        safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
    )


def from_arrays[Module: nnx.Module](
    build: Callable[[], Module], arrays: Mapping[str, np.ndarray]
) -> Module:
    """The module that `build` makes, holding `arrays`. Nothing is initialised on the way."""
    graph, state = nnx.split(nnx.eval_shape(build))
    misfits = []
    for path, variable in nnx.to_flat_state(state):
        name, shape = ".".join(map(str, path)), variable.get_value().shape
        if name in arrays and arrays[name].shape == shape:
            variable.set_value(jnp.asarray(arrays[name], jnp.float32))
        else:
            misfits.append(f"{name} {shape}")
    if misfits:
        raise InputError(f"These weights are missing or of another shape:{listing(misfits, 5)}")
    return nnx.merge(graph, state)


def are_equal(first: nnx.Module, second: nnx.Module) -> bool:
    """Of two modules of one architecture."""
    return all(map(np.array_equal, to_arrays(first).values(), to_arrays(second).values()))
