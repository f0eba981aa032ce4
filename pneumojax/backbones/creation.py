"""A backbone by its name, ready to use."""

import os
from typing import Any

import jax
from flax import nnx

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.network import NetworkConfig
from pneumojax.backbones.weights import import_encoder, weights_file
from pneumojax.core import settings
from pneumojax.core.errors import unknown

OPTIONS = ("width", "dilation")


def create(
    name: str,
    *,
    weights: str | os.PathLike[str] | None = "default",
    rngs: nnx.Rngs | None = None,
    **options: Any,
) -> Backbone:
    """A backbone, to be called as `model(images, train=False)`. It is an NNX module and a pytree.

    Args:
        name: A registered name, `hf:OWNER/NAME`, or a folder.
        weights: `pretrained`, `random` or `None`, `hf:OWNER/NAME`, or a .safetensors file. By
            default its public weights or, if it has none, random ones.
        rngs: For random weights; by default of seed 0.
        options: The backbone's own settings: `width` or `dilation`.
    """
    for option in options.keys() - set(OPTIONS):
        raise unknown("option", option, OPTIONS)
    chosen = "pretrained" if weights == "default" else weights or "random"
    given = {"backbone": name, "weights": chosen, "image_size": 1024, **options}
    config = settings.override(NetworkConfig(), given).pinned()
    if weights == "default" and not config.kind.pretrained:
        config = settings.override(config, {"weights": "random"})
    config.check()
    if path := weights_file(config):
        return import_encoder(config, path).backbone
    key = (rngs or nnx.Rngs(0)).params()
    # Drawn eagerly, each layer's shape would compile apart.
    return jax.jit(lambda key: config.kind(nnx.Rngs(key), **config.backbone_options()))(key)
