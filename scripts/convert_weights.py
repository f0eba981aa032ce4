"""Convert torchvision's ImageNet weights for a backbone whose weights Hugging Face lacks.

    python scripts/convert_weights.py alexnet [--out FILE]

Needs PyTorch and torchvision. Without --out, the file goes where network.weights=pretrained looks.
"""

import argparse
from pathlib import Path

from pneumojax.backbones import BACKBONES, sources, weights

MODELS = {
    name: model
    for name, kind in BACKBONES.items()
    if kind.pretrained and (model := kind.pretrained.torchvision_model)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backbone", choices=MODELS)
    parser.add_argument("--out", type=Path, help="a .safetensors file; by default, in the cache")
    arguments = parser.parse_args()
    try:
        import torchvision
    except ImportError:
        parser.error("this needs torchvision: pip install torchvision")

    public = torchvision.models.get_model_weights(MODELS[arguments.backbone])["IMAGENET1K_V1"]
    tensors = public.get_state_dict(progress=True, check_hash=True)
    heads = tuple(f"{name}." for name in weights.HEADS)
    arrays = {k: v.detach().numpy() for k, v in tensors.items() if not k.startswith(heads)}
    out = arguments.out or sources.converted_file(arguments.backbone)
    out.parent.mkdir(parents=True, exist_ok=True)
    weights.save(out, arrays)
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
