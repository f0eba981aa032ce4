"""timm's ResNet-18 as an oracle. Run this file, with timm installed, to record its outputs."""

import contextlib
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from pneumojax.backbones import NetworkConfig, weights
from pneumojax.data import phantom

RECORDED = Path(__file__).with_name("timm_resnet18.npz")


def images():
    """Colour images of an odd, oblong size, with values in [0, 1]."""
    return np.moveaxis(phantom.draw(6)["images"][:6, 3:92, 10:85].reshape(2, 3, 89, 75), 1, 3) / 255


def seeded_weights(shapes):
    """Weights that keep the input's signal alive through every layer."""

    def draw(name, shape):
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        if len(shape) == 4:
            return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        return (
            rng.uniform(0.7, 1.4, shape)
            if name.endswith(("weight", "var"))
            else rng.normal(0, 0.1, shape)
        )

    return {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}


def record():
    import torch

    # torchvision, which timm imports, wants these even where its compiled part is missing.
    for operator in ("nms", "qnms"):
        with contextlib.suppress(RuntimeError):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor a, Tensor b, float c) -> Tensor"
            )
    import timm
    from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    model = timm.create_model("resnet18", num_classes=0).double()
    shapes = {name: tuple(v.shape) for name, v in model.state_dict().items() if v.ndim}
    recorded = {f"shape/{name}": np.array(shape) for name, shape in shapes.items()}
    public = safetensors.numpy.load_file(weights.weights_file(NetworkConfig()))
    for kind, arrays in {"imagenet": public, "seeded": seeded_weights(shapes)}.items():
        for colour, x in {"colour": images(), "grey": images()[..., :1]}.items():
            model.load_state_dict(
                {name: torch.tensor(arrays[name]) for name in shapes}, strict=False
            )
            batch = torch.tensor((x - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD).permute(
                0, 3, 1, 2
            )
            recorded[f"{kind}/{colour}"] = model.eval()(batch).detach().float().numpy()
    recorded["seeded/training"] = model.train()(batch).detach().float().numpy()
    recorded["seeded/running_var"] = model.layer2[0].bn1.running_var.float().numpy()
    np.savez_compressed(RECORDED, **recorded)


if __name__ == "__main__":
    record()
