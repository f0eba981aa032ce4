import json
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from pneumojax import InputError
from pneumojax.backbones import NetworkConfig, weights


def test_incomplete_weights_are_refused(tmp_path):
    weights.save(tmp_path / "part.safetensors", {"conv1.weight": np.ones((64, 3, 7, 7), "f4")})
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


def test_hub_weights_by_name_must_expect_the_backbones_normalization(monkeypatch, tmp_path):
    asked = set()

    def cached(repository, file):
        asked.add(repository)
        return str(tmp_path / file)

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)
    declared = {"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(declared))
    fitting = NetworkConfig(backbone="xception", weights="hf:lab/chest")
    assert weights.weights_file(fitting) == tmp_path / "model.safetensors"
    assert asked == {"lab/chest"}
    with pytest.raises(InputError, match=r"lab/chest expects images normalised by mean \[0.5"):
        weights.weights_file(NetworkConfig(weights="hf:lab/chest"))


def test_the_command_that_the_error_names_supplies_the_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path))
    config = NetworkConfig(backbone="squeezenet")
    with pytest.raises(InputError, match=r"python scripts/convert_weights\.py squeezenet"):
        weights.weights_file(config)

    tensor = types.SimpleNamespace(detach=lambda: tensor, numpy=lambda: np.arange(3.0))
    state = {"features.0.bias": tensor, "classifier.1.bias": tensor}
    public = {"IMAGENET1K_V1": types.SimpleNamespace(get_state_dict=lambda **_: state)}
    models = types.SimpleNamespace(get_model_weights={"squeezenet1_1": public}.get)
    monkeypatch.setitem(sys.modules, "torchvision", types.SimpleNamespace(models=models))
    monkeypatch.setattr(sys, "argv", ["convert_weights.py", "squeezenet"])
    runpy.run_path(Path(__file__).parents[2] / "scripts/convert_weights.py", run_name="__main__")
    stored = safetensors.numpy.load_file(weights.weights_file(config))
    assert {name: list(array) for name, array in stored.items()} == {"features.0.bias": [0, 1, 2]}
