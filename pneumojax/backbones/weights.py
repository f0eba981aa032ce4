"""Modules to and from named arrays, and the import of weights in timm's naming."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from pneumojax.backbones.network import Encoder, NetworkConfig
from pneumojax.backbones.registry import backbone_class
from pneumojax.core.errors import InputError, listing

Module = TypeVar("Module", bound=nnx.Module)
Arrays = dict[str, np.ndarray]

TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def to_arrays(module: nnx.Module) -> Arrays:
    """A module's parameters and statistics under dotted names."""
    state = nnx.to_flat_state(nnx.state(module))
    return {".".join(map(str, path)): np.asarray(variable[...]) for path, variable in state}


def save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write a .safetensors file. The library would take a strided array's memory as it lies."""
    path.write_bytes(
        safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
    )


def from_arrays(build: Callable[[], Module], arrays: Mapping[str, np.ndarray]) -> Module:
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


def weights_file(config: NetworkConfig) -> Path | None:
    """Where the starting weights are, after a download if need be. Random weights have no file."""
    if config.weights == "random":
        return None
    if config.weights != "imagenet":
        if not (path := Path(config.weights).expanduser()).is_file():
            raise InputError(
                f"network.weights is {config.weights!r}: give imagenet, random or a file."
            )
        return path
    pretrained = backbone_class(config.backbone).pretrained
    if pretrained is None:
        raise InputError(
            f"{config.backbone} has no ImageNet weights. Choose another backbone, or set the "
            "weights to random or to a .safetensors file."
        )
    import huggingface_hub  # Slow to import, and a stored model never needs it.

    where = (pretrained.repository, "model.safetensors")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(*where), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(*where))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise InputError(
            f"Could not download {pretrained.repository} from Hugging Face "
            f"({type(error).__name__}). Copy its model.safetensors here and add "
            "--set network.weights=THAT_FILE."
        ) from error


def import_encoder(config: NetworkConfig, path: Path) -> Encoder:
    """An encoder with the weights of a .safetensors file in timm's or torchvision's naming."""
    try:
        stored = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is not a readable .safetensors file: {error}") from error
    arrays = {}
    for name, array in stored.items():
        module, _, leaf = name.rpartition(".")
        for ours in [ours for ours, theirs in TORCH_NAMES.items() if theirs == leaf] or [leaf]:
            arrays[f"backbone.{module}.{ours}"] = (
                array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
            )
    return from_arrays(lambda: Encoder(config, nnx.Rngs(0)), arrays)
