"""timm and transformers as oracles for whole repositories. Run this file, with both, to record.

Each small model is kept as the configs that its library wrote, and the shapes of its arrays. The
tests draw the same weights again.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from pneumojax.data import phantom

RECORDED = Path(__file__).with_name("repository_oracle.npz")
# The size that the positions were made for, a larger and a smaller one, and an oblong one.
SIZES = ((56, 56), (84, 84), (42, 42), (70, 42))
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56}
TRANSFORMERS = {
    "dinov2": ("Dinov2Model", SMALL),
    "dinov2 gated": ("Dinov2ForImageClassification", SMALL | {"use_swiglu_ffn": True}),
    "dinov2 registers": ("Dinov2WithRegistersModel", SMALL | {"patch_size": 14}),
    "vit": ("ViTModel", SMALL | {"intermediate_size": 48, "patch_size": 8}),
    "vit classifier": (
        "ViTForImageClassification",
        SMALL | {"intermediate_size": 48, "patch_size": 8, "qkv_bias": False},
    ),
    "convnext": (
        "ConvNextForImageClassification",
        {"depths": [1, 1, 2, 1], "hidden_sizes": [8, 16, 24, 32]},
    ),
}
NARROW = {"embed_dim": 48, "depth": 2, "num_heads": 2}
TIMM = {
    "timm dinov2": ("vit_small_patch14_dinov2", NARROW),
    "timm dinov2 gated registers": ("vit_giant_patch14_reg4_dinov2", NARROW),
    "timm vit": ("vit_tiny_patch16_224", NARROW),
    "timm convnext": ("convnext_tiny", {"depths": [1, 1, 2, 1], "dims": [8, 16, 24, 32]}),
    "timm convnext 1x1": ("convnext_atto", {"depths": [1, 1, 1, 1], "dims": [8, 16, 24, 32]}),
}
PUBLIC = {
    "dinov2_small": "facebook/dinov2-small",
    "dinov2_small_reg": "facebook/dinov2-with-registers-small",
    "vit_base": "google/vit-base-patch16-224",
    "convnext_tiny": "timm/convnext_tiny.fb_in22k",
    "hf:timm/vit_small_patch14_dinov2.lvd142m": "timm/vit_small_patch14_dinov2.lvd142m",
}
PUBLIC_SIZES = ((224, 224), (112, 112))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]


def images(size):
    """Two phantoms, with values in [0, 1]."""
    drawn = phantom.draw(2)["images"][:2]
    rows, columns = (np.arange(side) * drawn.shape[1] // side for side in size)
    return np.float32(drawn[:, rows][:, :, columns, None] / 255)


def summary(maps, vectors):
    """A few random mixtures of the channels, at every position and of the vector."""
    rng = np.random.default_rng(0)
    return [np.asarray(x) @ rng.standard_normal((x.shape[-1], 4)) for x in (maps, vectors)]


def write(folder, files):
    """A repository, from the content of its JSON files and the shapes of its arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays = {}
    for name, shape in files["shapes"].items():
        noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
        is_kernel = name.endswith("weight") and len(shape) > 1
        centre = len(shape) == 1 and not name.endswith("bias")
        spread = np.prod(shape[1:]) ** -0.5 if is_kernel else 0.3
        arrays[name] = np.float32(centre + spread * noise)
    safetensors.numpy.save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    for name in files.keys() - {"shapes"}:
        (folder / name).write_text(json.dumps(files[name]))
    return folder


def saved(case, folder):
    """What the library writes for a new model, and that model loaded again with seeded weights."""
    from pneumojax.benchmarks.sides.torch_networks import vision_library

    timm = vision_library("timm")
    import transformers

    if case in TIMM:
        name, options = TIMM[case]
        side = 56 if "patch14" in name else 64
        own = {"input_size": (3, side, side), "mean": MEAN, "std": STD}
        model = timm.create_model(name, num_classes=3, pretrained_cfg_overlay=own, **options)
        timm.models._hub.save_for_hf(model, folder, model_args=options, safe_serialization=True)
    else:
        name, options = TRANSFORMERS[case]
        kind = getattr(transformers, name)
        kind(kind.config_class(**options)).save_pretrained(folder)
        size = {"height": 56, "width": 56}
        processor = transformers.ViTImageProcessor(image_mean=MEAN, image_std=STD, size=size)
        processor.save_pretrained(folder)
    files = {path.name: json.loads(path.read_text()) for path in folder.glob("*.json")}
    if case in TIMM:  # Its links to papers and downloads say nothing of the model.
        declared = files["config.json"]["pretrained_cfg"]
        files["config.json"]["pretrained_cfg"] = {key: declared[key] for key in own}
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    files["shapes"] = {name: array.shape for name, array in stored.items()}
    write(folder, files)
    if case not in TIMM:
        return files, kind.from_pretrained(folder, use_kernels=False).base_model
    dynamic = {"dynamic_img_size": True} if "vit" in name else {}
    model = timm.create_model(name, num_classes=3, pretrained_cfg_overlay=own, **options, **dynamic)
    timm.models.load_checkpoint(model, folder / "model.safetensors")
    return files, model


def outputs(model, size, mean, std):
    import torch

    x = torch.tensor((images(size) - np.float32(mean)) / np.float32(std)).permute(0, 3, 1, 2)
    kind = type(model.eval()).__name__
    with torch.no_grad():
        if kind == "ConvNeXt":
            maps = model.forward_features(x)
            return summary(maps.permute(0, 2, 3, 1), model.forward_head(maps, pre_logits=True))
        if kind == "ConvNextModel":
            found = model(x)
            return summary(found.last_hidden_state.permute(0, 2, 3, 1), found.pooler_output)
        if kind == "VisionTransformer":
            patch = model.patch_embed.patch_size[0]
            # timm refuses the pixels beyond the last whole patch, which transformers drops.
            tokens = model.forward_features(
                x[..., : size[0] // patch * patch, : size[1] // patch * patch]
            )
        else:
            any_size = {"interpolate_pos_encoding": True} if kind == "ViTModel" else {}
            patch, tokens = model.config.patch_size, model(x, **any_size).last_hidden_state
    rows, columns = (side // patch for side in size)
    maps = tokens[:, -rows * columns :].reshape(2, rows, columns, -1)
    return summary(maps, torch.cat([tokens[:, 0], maps.mean((1, 2))], 1))


def record():
    from pneumojax import backbones

    found = {}

    def add(case, model, sizes, mean, std):
        for size in sizes:
            maps, vectors = map(np.float32, outputs(model, size, mean, std))
            found.update({f"{case}/{size}/maps": maps, f"{case}/{size}/vectors": vectors})

    for case in TRANSFORMERS | TIMM:
        with tempfile.TemporaryDirectory() as folder:
            files, model = saved(case, Path(folder))
            found[f"{case}/files"] = np.bytes_(json.dumps(files))
            add(case, model, SIZES, MEAN, STD)
    import timm
    import transformers

    for name, repository in PUBLIC.items():
        if repository.startswith("timm/"):
            dynamic = {"dynamic_img_size": True} if "vit" in repository else {}
            model = timm.create_model(repository[5:], pretrained=True, **dynamic)
        else:
            model = transformers.AutoModel.from_pretrained(repository, use_kernels=False)
        declared = backbones.backbone_class(f"hf:{repository}").pretrained.normalization
        add(name, model, PUBLIC_SIZES, declared.mean, declared.std)
    np.savez_compressed(RECORDED, **found)


if __name__ == "__main__":
    record()
