"""Convert the ImageNet weights of a backbone that its library keeps outside Hugging Face.

    python scripts/convert_weights.py alexnet [--out FILE]

Needs PyTorch and torchvision, and timm for Xception. Without --out, the file goes where
network.weights=pretrained looks.
"""

import argparse
from pathlib import Path
from typing import Any

from pneumojax.backbones import BACKBONES, sources, weights
from pneumojax.backbones.base import Pretrained
from pneumojax.backbones.named_arrays import save_arrays

MODELS = {
    name: public
    for name, kind in BACKBONES.items()
    if (public := kind.pretrained) and (public.torchvision_model or public.timm_model)
}


def downloaded(public: Pretrained) -> dict[str, Any]:
    if public.timm_model:
        import timm

        return timm.create_model(public.timm_model, pretrained=True).state_dict()
    import torchvision

    chosen = torchvision.models.get_model_weights(public.torchvision_model)["IMAGENET1K_V1"]
    return chosen.get_state_dict(progress=True, check_hash=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backbone", choices=MODELS)
    parser.add_argument("--out", type=Path, help="a .safetensors file; by default, in the cache")
    arguments = parser.parse_args()
    try:
        tensors = downloaded(MODELS[arguments.backbone])
    except ModuleNotFoundError as error:
        parser.error(f"this needs {error.name}: pip install {error.name}")
    heads = tuple(f"{name}." for name in weights.HEADS)
    arrays = {k: v.detach().numpy() for k, v in tensors.items() if not k.startswith(heads)}
    out = arguments.out or sources.converted_file(arguments.backbone)
    out.parent.mkdir(parents=True, exist_ok=True)
    save_arrays(out, arrays)
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
