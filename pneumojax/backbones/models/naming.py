"""From timm's and transformers' files of a ViT or a ConvNeXt to the arrays that ours hold."""

import re

import numpy as np

from pneumojax.core.steps import Arrays

VIT = {
    r"^(vit|dinov2|dinov2_with_registers)\.": "",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.": "",
    r"^encoder\.layer\.": "blocks.",
    r"^layernorm\.": "norm.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"(?:layer_scale|ls)(\d)\.(?:lambda1|gamma)": r"ls\1.scale",
}
CONVNEXT = {
    r"^(convnext\.)?(encoder\.)?": "",
    r"^embeddings\.patch_embeddings": "stem.0",
    r"^embeddings\.layernorm": "stem.1",
    r"^head\.norm|layernorm": "norm",
    r"downsampling_layer": "downsample",
    r"\.layers\.": ".blocks.",
    r"dwconv": "conv_dw",
    r"pwconv(\d)": r"mlp.fc\1",
    r"(layer_scale_parameter|gamma)$": "gamma.scale",
}


def _renamed(stored: Arrays, rules: dict[str, str]) -> Arrays:
    def renamed(name: str) -> str:
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        return name

    return {renamed(name): np.asarray(array, np.float32) for name, array in stored.items()}


def of_vit(stored: Arrays, grid: int) -> Arrays:
    """What does not fit is left as it is, for the importer to name."""
    arrays = _renamed(stored, VIT)
    arrays = {k: v for k, v in arrays.items() if not k.startswith(("mask_token", "pooler."))}
    for name in [name for name in arrays if ".query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in arrays for part in parts):
            arrays[name.replace("query", "qkv")] = np.concatenate([*map(arrays.pop, parts)])
    leading = [name for name in ("cls_token", "reg_token") if name in arrays]
    if leading and "pos_embed" in arrays and arrays["pos_embed"].size:
        tokens = np.concatenate([arrays.pop(name)[0] for name in leading])
        positions = arrays.pop("pos_embed")[0]
        # Some files give the leading tokens positions too, which never change with the size.
        if 0 <= (extra := len(positions) - grid**2) <= len(tokens):
            tokens[:extra] += positions[:extra]
            positions = positions[extra:].reshape(grid, grid, -1)
        by_timm = "pos_embed" in stored
        arrays["patch_embed.antialias"] = np.array([by_timm or len(leading) > 1], np.float32)
        arrays |= {"patch_embed.leading": tokens, "patch_embed.positions": positions}
    return arrays


def of_convnext(stored: Arrays) -> Arrays:
    """timm's smallest sizes hold their dense layers as 1×1 convolutions."""
    return {
        name: array[..., 0, 0] if ".mlp." in name and array.ndim == 4 else array
        for name, array in _renamed(stored, CONVNEXT).items()
    }
