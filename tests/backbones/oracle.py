"""timm and torchvision as oracles. Run this file, with both installed, to record their outputs.

Seeded weights are drawn again by the tests. Their BatchNorm statistics are fitted to a batch,
rounded to a few bits so that they can be stored, and used in that rounded form by both sides.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from pneumojax import InputError
from pneumojax.backbones import BACKBONES, NetworkConfig, weights
from pneumojax.benchmarks.cases import backbones
from pneumojax.benchmarks.cases.backbones import TIMM
from pneumojax.data import phantom

RECORDED = Path(__file__).with_name("oracle.npz")
# A case is a backbone, with "@" and a library if that backbone has two namings.
TORCHVISION = {
    name + "@torchvision" * (name in TIMM): model for name, model in backbones.TORCHVISION.items()
}


def images(count=2, channels=1):
    """Phantoms of an oblong size, odd one way and even the other, with values in [0, 1]."""
    drawn = phantom.draw(count * channels)["images"][: count * channels]
    padded = np.pad(drawn, [(0, 0), (9, 10), (0, 0)], "reflect")[:, :, 3:-3]
    return np.moveaxis(padded.reshape(count, channels, *padded.shape[1:]), 1, 3) / 255


def summary(maps):
    """A few random mixtures of all channels, at every position."""
    return np.asarray(maps) @ np.random.default_rng(0).standard_normal((maps.shape[3], 24))


def seeded_weights(shapes, statistics=None):
    """Weights under PyTorch's names. `statistics` is what `fit_statistics` gave."""
    arrays, used = {}, 0
    for name, shape in shapes.items():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        noise = np.float32(12**0.5) * (rng.random(shape, np.float32) - np.float32(0.5))
        if len(shape) == 4:
            arrays[name] = noise * np.float32((2 / np.prod(shape[1:])) ** 0.5)
        elif name.endswith("running_var") and statistics is not None:
            mean, arrays[name] = decode(statistics[:, used : used + shape[0]])
            arrays[name.replace("_var", "_mean")], used = mean, used + shape[0]
        else:
            # With shifts around zero, a deep random network amplifies rounding at every layer.
            shifted = name.endswith("bias") and name.replace("bias", "running_var") in shapes
            arrays[name] = 0.2 * noise + (shifted or not name.endswith("bias"))
    return arrays


def decode(codes):
    """A mean in whole deviations, and a variance as a power of two."""
    variance = 2.0 ** codes[1].astype(np.float32)
    return codes[0] * np.sqrt(variance), variance


def fit_statistics(model, run, shapes):
    import torch

    codes = {}

    def fit(norm, inputs):
        variance, mean = (v.numpy() for v in torch.var_mean(inputs[0], (0, 2, 3)))
        power = np.rint(np.log2(variance + 1e-3))
        codes[norm] = np.stack([np.rint(mean / 2 ** (power / 2)), power]).astype(np.int8)
        norm.running_mean[:], norm.running_var[:] = map(torch.tensor, decode(codes[norm]))

    norms = [model.get_submodule(n[:-12]) for n in shapes if n.endswith(".running_var")]
    hooks = [norm.register_forward_pre_hook(fit) for norm in norms]
    run(images(8))
    for hook in hooks:
        hook.remove()
    return np.hstack([np.zeros((2, 0), np.int8), *(codes[norm] for norm in norms)])


def peer(case):
    """The peer's model in float64, and its function from images to the last feature maps."""
    import torch

    from pneumojax.benchmarks.sides.torch_networks import vision_library

    timm, torchvision = map(vision_library, ("timm", "torchvision"))
    if case in TIMM:
        model = timm.create_model(TIMM[case], num_classes=0)
        mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        features = model.forward_features
    else:
        options = {"transform_input": True, "aux_logits": False, "init_weights": False}
        model = torchvision.models.get_model(
            TORCHVISION[case], **options if case == "googlenet" else {}
        )
        declared = torchvision.models.get_model_weights(TORCHVISION[case]).DEFAULT.transforms()
        mean, std = declared.mean, declared.std
        last = {"googlenet": "inception5b", "shufflenet_v2": "conv5"}.get(case, "features")

        def features(batch):
            caught = []
            with model.get_submodule(last).register_forward_hook(lambda *a: caught.append(a[2])):
                model(batch)
            return caught[0]

    @torch.no_grad()
    def run(x):
        batch = torch.tensor((x - np.array(mean)) / std).permute(0, 3, 1, 2)
        return features(batch).permute(0, 2, 3, 1).numpy()

    return model.double().eval(), run


def load(model, arrays, shapes):
    import torch

    model.load_state_dict({name: torch.tensor(arrays[name]) for name in shapes}, strict=False)


def record(case):
    model, run = peer(case)
    heads = ("classifier.", "fc.", "pre_logits.")
    tensors = model.state_dict().items()
    shapes = {k: tuple(v.shape) for k, v in tensors if v.ndim and not k.startswith(heads)}
    load(model, seeded_weights(shapes), shapes)
    statistics = fit_statistics(model, run, shapes)
    outputs = {"seeded": run(images())}
    if case == "resnet18":
        outputs["colour"] = run(images(channels=3))
        model.train()
        outputs["training"] = run(images())
        model.eval()
        outputs["after training"] = run(images())
    if case in TIMM and BACKBONES[case].pretrained.repository == f"timm/{TIMM[case]}":
        try:
            path = weights.weights_file(NetworkConfig(backbone=case))
            load(model, safetensors.numpy.load_file(path), shapes)
            outputs["imagenet"] = run(images())
        except InputError as error:
            print(error)
    found = {name: summary(maps).astype(np.float32) for name, maps in outputs.items()}
    found |= {"shapes": np.bytes_(json.dumps(shapes)), "statistics": statistics}
    return {f"{case}/{name}": array for name, array in found.items()}


if __name__ == "__main__":
    cases = TIMM | TORCHVISION
    np.savez_compressed(RECORDED, **{k: v for case in cases for k, v in record(case).items()})
