import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

from pneumojax.backbones import NetworkConfig, weights
from pneumojax.backbones.named_arrays import save_arrays, to_arrays
from pneumojax.backbones.ops import convolution, forms

oracle = runpy.run_path(Path(__file__).with_name("oracle.py"))
RECORDED = dict(np.load(oracle["RECORDED"]))
ONE_OF_EACH_FAMILY = {
    *("alexnet", "densenet121", "inception_v3", "mobilenet_v2"),
    *("resnet18", "shufflenet_v2", "squeezenet", "vgg16", "xception"),
}
CASES = [
    pytest.param(case, marks=[] if case in ONE_OF_EACH_FAMILY else [pytest.mark.slow])
    for case in oracle["TIMM"] | oracle["TORCHVISION"]
]


def seeded_backbone(case, folder):
    shapes = json.loads(RECORDED[f"{case}/shapes"].item())
    path = folder / "seeded.safetensors"
    save_arrays(path, oracle["seeded_weights"](shapes, RECORDED[f"{case}/statistics"]))
    encoder = weights.import_encoder(NetworkConfig(backbone=case.partition("@")[0]), path)
    path.unlink()
    assert len(to_arrays(encoder)) == len(shapes), "Every array must find its place."
    return encoder.backbone


def error(backbone, name, *, channels=1, train=False, jit=nnx.jit):
    images = np.float32(oracle["images"](channels=channels))
    maps = jit(lambda net, x: net(x, train=train))(backbone, images)
    ours, theirs = oracle["summary"](maps), RECORDED[name]
    assert ours.shape == theirs.shape
    assert np.abs(theirs[0] - theirs[1]).max() > 0.03 * theirs.max(), "The input must matter."
    found = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"{name}: {found:.1e}")
    return found


@pytest.mark.parametrize("case", CASES)
def test_seeded_weights_give_the_peers_feature_maps(case, tmp_path):
    assert error(seeded_backbone(case, tmp_path), f"{case}/seeded") < 1e-4


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("name", [k.split("/")[0] for k in RECORDED if k.endswith("/imagenet")])
def test_imagenet_weights_give_the_peers_feature_maps(name):
    config = NetworkConfig(backbone=name)
    encoder = weights.import_encoder(config, weights.weights_file(config))
    assert error(encoder.backbone, f"{name}/imagenet") < 1e-4


@pytest.mark.parametrize(
    "case",
    [
        "resnet18",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("inception_v3", "vgg16")),
    ],
)
def test_the_fast_forms_give_the_peers_feature_maps_too(case, tmp_path, monkeypatch):
    monkeypatch.setitem(convolution.WINOGRAD_TILES, "float32", 1)
    assert error(seeded_backbone(case, tmp_path), f"{case}/seeded", jit=forms.jit) < 1e-4


def test_colour_training_and_running_statistics_match_the_peer(tmp_path):
    backbone = seeded_backbone("resnet18", tmp_path)
    assert error(backbone, "resnet18/colour", channels=3) < 1e-4
    assert error(backbone, "resnet18/training", train=True) < 1e-4
    assert error(backbone, "resnet18/after training") < 1e-4
