"""The architecture and input that a config of timm or transformers declares."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pneumojax.backbones.base import IMAGENET, SYMMETRIC, Backbone, Normalization
from pneumojax.backbones.models import convnext, vit
from pneumojax.backbones.registry import BUILT_IN

Config = Mapping[str, Any]
SUPPORTED = (
    "transformers' vit, dinov2, dinov2_with_registers and convnext, and timm's vit_*, "
    "convnext_* and the architectures of `pneumojax list`"
)
# A built-in CNN by timm's name for its architecture.
CNNS: dict[str, type[Backbone]] = {
    kind.pretrained.repository.removeprefix("timm/").partition(".")[0]: kind
    for kind in BUILT_IN.values()
    if kind.pretrained and kind.pretrained.repository.startswith("timm/") and not kind.depth
}
# timm's `model_args`, as fields of a shape.
ARGUMENTS = {"embed_dim": "width", "depth": "depth", "num_heads": "heads", "depths": "depths"}
ARGUMENTS |= {"dims": "widths", "reg_tokens": "registers", "qkv_bias": "qkv_bias"}
WITHOUT_EFFECT = {"num_classes", "global_pool", "img_size", "dynamic_img_size"}
WITHOUT_EFFECT |= {"drop_rate", "drop_path_rate"}


class Unsupported(Exception):
    """Its message is what the config asks for."""


class Declared(NamedTuple):
    """`shape` is a ViT's or a ConvNeXt's, or the name of one of `CNNS`."""

    shape: vit.Shape | convnext.Shape | str
    normalization: Normalization
    image_size: int


def _normalization(mean: Any, std: Any, range_of_one: float = 1) -> Normalization:
    def colours(values: Any) -> Any:
        return tuple((np.broadcast_to(values, 3) / range_of_one).round(9).tolist())

    return Normalization(colours(mean), colours(std))


def by_timm(config: Config, usual: Normalization) -> Normalization:
    given = config.get("pretrained_cfg", config)
    return _normalization(given.get("mean", usual.mean), given.get("std", usual.std))


def by_processor(processor: Config, usual: Normalization) -> Normalization:
    mean, std = processor.get("image_mean", usual.mean), processor.get("image_std", usual.std)
    if not processor.get("do_normalize", True):
        mean, std = 0, 1
    factor = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    return _normalization(mean, std, 255 * factor)


def of_timm(config: Config) -> Declared:
    name, given = config["architecture"], config.get("pretrained_cfg", config)
    channels, _, side = given.get("input_size", (3, 224, 224))
    shape: Any = name
    if found := re.fullmatch(r"vit_(small|base|large|giant)_patch14(_reg4)?_dinov2", name):
        shape = vit.dinov2(found[1], 4 * bool(found[2]), side)
    elif found := re.fullmatch(rf"vit_({'|'.join(vit.SIZES)})_patch(\d+)_\d+", name):
        shape = vit.plain(found[1], int(found[2]), side)
    elif name.startswith("convnext_") and name.removeprefix("convnext_") in convnext.SIZES:
        shape = convnext.SIZES[name.removeprefix("convnext_")]
    elif name not in CNNS:
        raise Unsupported(name)
    if channels != 3:
        raise Unsupported(f"{name} with {channels} input channels")
    for key, value in config.get("model_args", {}).items():
        if hasattr(shape, field := ARGUMENTS.get(key, "")):
            wider = {"hidden": shape.hidden * value // shape.width} if field == "width" else {}
            value = tuple(value) if isinstance(value, list) else value
            shape = dataclasses.replace(shape, **{field: value}, **wider)
        elif key not in WITHOUT_EFFECT and (key, value) != ("in_chans", 3):
            raise Unsupported(f"{name} with {key}={value}")
    return Declared(shape, _normalization(given["mean"], given["std"]), side)


def of_transformers(config: Config, processor: Config) -> Declared:
    """A key that is left out has the value that transformers gives it."""
    name = config["model_type"]
    for key, usual in (("hidden_act", "gelu"), ("num_channels", 3)):
        if config.get(key, usual) != usual:
            raise Unsupported(f"{name} with {key}={config[key]}")
    shape = _convnext(config) if name == "convnext" else _vit(config)
    usual_input = IMAGENET if name.startswith("dinov2") else SYMMETRIC
    size = processor.get("do_center_crop") and processor.get("crop_size")
    size = size or processor.get("size") or config.get("image_size", 224)
    side = min(size.values()) if isinstance(size, Mapping) else size
    return Declared(shape, by_processor(processor, usual_input), int(side))


def check_type(config: Config) -> None:
    """Refuse another kind of transformers' model, before more of it is fetched."""
    if config["model_type"] not in ("vit", "dinov2", "dinov2_with_registers", "convnext"):
        raise Unsupported(config["model_type"])


def _convnext(config: Config) -> convnext.Shape:
    usual = convnext.SIZES["tiny"]
    return convnext.Shape(
        tuple(config.get("depths", usual.depths)),
        tuple(config.get("hidden_sizes", usual.widths)),
        config.get("patch_size", usual.patch),
        config.get("layer_norm_eps", 1e-12),
    )


def _vit(config: Config) -> vit.Shape:
    name, width = config["model_type"], config.get("hidden_size", 768)
    plain, gated = name == "vit", config.get("use_swiglu_ffn", False)
    hidden = int(width * config.get("mlp_ratio", 4))
    if plain:
        hidden = config.get("intermediate_size", 3072)
    patch = config.get("patch_size", 14 if name == "dinov2" else 16)
    return vit.Shape(
        width,
        config.get("num_hidden_layers", 12),
        config.get("num_attention_heads", 12),
        vit.gated_width(hidden) if gated else hidden,
        patch,
        config.get("image_size", 224) // patch,
        registers=config.get("num_register_tokens", 4) * name.endswith("registers"),
        scaled=not plain,
        gated=gated,
        qkv_bias=config.get("qkv_bias", True),
        epsilon=config.get("layer_norm_eps", 1e-12 if plain else 1e-6),
    )
