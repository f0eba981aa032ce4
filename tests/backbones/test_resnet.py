import runpy
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

from pneumojax import InputError
from pneumojax.backbones import NetworkConfig, weights

oracle = runpy.run_path(Path(__file__).with_name("timm_oracle.py"))
RECORDED = dict(np.load(oracle["RECORDED"]))
SHAPES = {key[6:]: tuple(shape) for key, shape in RECORDED.items() if key.startswith("shape/")}


def error(backbone, images, name, train=False):
    ours = nnx.jit(lambda net, x: net(x, train=train).mean((1, 2)))(backbone, np.float32(images))
    theirs = RECORDED[name]
    assert np.abs(theirs[0] - theirs[1]).max() > 0.01 * theirs.max(), "The input must matter."
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


@pytest.fixture(scope="module")
def seeded_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "seeded.safetensors"
    weights.save(path, oracle["seeded_weights"](SHAPES))
    return path


@pytest.mark.parametrize("kind", ["seeded", pytest.param("imagenet", marks=pytest.mark.real_data)])
def test_features_match_timm(kind, seeded_file):
    config = NetworkConfig(weights=str(seeded_file) if kind == "seeded" else kind)
    backbone = weights.import_encoder(config, weights.weights_file(config)).backbone
    assert error(backbone, oracle["images"](), f"{kind}/colour") < 1e-4
    assert error(backbone, oracle["images"]()[..., :1], f"{kind}/grey") < 1e-4


def test_training_mode_matches_timm(seeded_file):
    backbone = weights.import_encoder(NetworkConfig(), seeded_file).backbone
    assert error(backbone, oracle["images"]()[..., :1], "seeded/training", train=True) < 1e-4
    np.testing.assert_allclose(
        backbone.layer2[0].bn1.var[...], RECORDED["seeded/running_var"], 1e-4
    )


def test_incomplete_weights_are_refused(tmp_path):
    weights.save(
        tmp_path / "part.safetensors", oracle["seeded_weights"]({"conv1.weight": (64, 3, 7, 7)})
    )
    with pytest.raises(InputError, match="missing or of another shape"):
        weights.import_encoder(NetworkConfig(), tmp_path / "part.safetensors")


def test_unreachable_weights_are_an_error_that_names_the_mend(monkeypatch):
    def offline(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"network\.weights=THAT_FILE"):
        weights.weights_file(NetworkConfig())
    with pytest.raises(InputError, match="aoctnet has no ImageNet weights"):
        weights.weights_file(NetworkConfig(backbone="aoctnet"))
