import http.server
import json
import runpy
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from pneumojax import InputError
from pneumojax.backbones import Backbone, NetworkConfig, register_backbone, weights
from pneumojax.backbones.named_arrays import save_arrays


def test_incomplete_weights_are_refused(tmp_path):
    save_arrays(tmp_path / "part.safetensors", {"conv1.weight": np.ones((64, 3, 7, 7), "f4")})
    with pytest.raises(InputError, match="missing or of another shape"):
        weights.import_encoder(NetworkConfig(), tmp_path / "part.safetensors")


def test_unreachable_weights_are_an_error_that_names_the_mend(monkeypatch):
    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"network\.weights=THAT_FILE"):
        weights.weights_file(NetworkConfig())
    with pytest.raises(InputError, match="aoctnet has no ImageNet weights"):
        weights.weights_file(NetworkConfig(backbone="aoctnet"))


def test_hub_weights_by_name_must_expect_the_backbones_normalization(monkeypatch, tmp_path):
    asked = set()

    def cached(repository, file, revision):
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


@pytest.mark.parametrize("name", ["squeezenet", "xception"])
def test_the_command_that_the_error_names_supplies_the_weights(name, monkeypatch, tmp_path):
    def refused(*_, **__):
        raise InputError("Could not download it.")

    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path))
    monkeypatch.setattr(weights.sources, "download", refused)
    config = NetworkConfig(backbone=name)
    with pytest.raises(InputError, match=rf"python scripts/convert_weights\.py {name}"):
        weights.weights_file(config)

    tensor = types.SimpleNamespace(detach=lambda: tensor, numpy=lambda: np.arange(3.0))
    state = {"features.0.bias": tensor, "classifier.1.bias": tensor}
    public = {"IMAGENET1K_V1": types.SimpleNamespace(get_state_dict=lambda **_: state)}
    models = types.SimpleNamespace(get_model_weights={"squeezenet1_1": public}.get)
    monkeypatch.setitem(sys.modules, "torchvision", types.SimpleNamespace(models=models))
    made = {"legacy_xception.tf_in1k": types.SimpleNamespace(state_dict=lambda: state)}
    timm = types.SimpleNamespace(create_model=lambda model, pretrained: pretrained and made[model])
    monkeypatch.setitem(sys.modules, "timm", timm)
    monkeypatch.setattr(sys, "argv", ["convert_weights.py", name])
    runpy.run_path(Path(__file__).parents[2] / "scripts/convert_weights.py", run_name="__main__")
    stored = safetensors.numpy.load_file(weights.weights_file(config))
    assert {name: list(array) for name, array in stored.items()} == {"features.0.bias": [0, 1, 2]}


class Small(Backbone):
    width, smallest_image = 4, 8

    def __init__(self, rngs):
        self.conv, self.mix = nnx.Conv(1, 4, (3, 3), rngs=rngs), nnx.Linear(4, 4, rngs=rngs)

    def __call__(self, images, *, train):
        return self.mix(self.conv(images))


def test_a_file_loads_whole_and_in_pytorchs_layout_or_not_at_all(tmp_path, forget_plugins):
    register_backbone("small", Small)
    rng, path, config = np.random.default_rng(0), tmp_path / "a.safetensors", NetworkConfig("small")
    shapes = {"conv.weight": (4, 1, 3, 3), "conv.bias": 4, "mix.weight": (4, 4), "mix.bias": 4}
    arrays = {name: rng.random(shape, np.float32) for name, shape in shapes.items()}
    save_arrays(path, arrays | {"fc.weight": np.ones((2, 4)), "bn.num_batches_tracked": np.ones(1)})
    x = rng.random((1, 4), np.float32)
    found = weights.import_encoder(config, path).backbone.mix(x)
    np.testing.assert_allclose(found, x @ arrays["mix.weight"].T + arrays["mix.bias"], rtol=1e-5)
    save_arrays(path, arrays | {"layer3.6.conv1.weight": np.ones((4, 4, 1, 1))})
    with pytest.raises(InputError, match=r"(?s)small has no place for 1 arrays.*layer3\.6"):
        weights.import_encoder(config, path)


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (429, "", "too many requests"),
        (403, "GatedRepo", "it is gated"),
        (401, "RepoNotFound", "no such repository"),
        (404, "RevisionNotFound", "no revision bbd144b"),
        (404, "EntryNotFound", r"no model\.safetensors"),
        (503, "", "answered 503"),
    ],
)
def test_the_hub_is_asked_for_the_pinned_commit_and_its_refusal_is_told(
    status, code, message, tmp_path, monkeypatch
):
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10**9)
        monkeypatch.setattr("time.sleep", lambda _: None)
        with pytest.raises(InputError, match=message):
            weights.weights_file(NetworkConfig())
        server.shutdown()
    assert any("/resolve/bbd144b3e5565108aad885f145491d11bc6ce807/" in path for path in asked)


def test_a_users_transposed_convolution_loads_as_pytorch_means_it(tmp_path, forget_plugins):
    class Widening(Small):
        def __init__(self, rngs):
            self.up = nnx.ConvTranspose(1, 4, (2, 2), 2, padding="VALID", use_bias=False, rngs=rngs)

        def __call__(self, images, *, train):
            return self.up(images)

    register_backbone("widening", Widening)
    rng = np.random.default_rng(0)
    kernel, image = rng.random((1, 4, 2, 2), np.float32), rng.random((3, 3), np.float32)
    save_arrays(path := tmp_path / "a.safetensors", {"up.weight": kernel})
    found = weights.import_encoder(NetworkConfig("widening"), path).backbone.up(
        image[None, ..., None]
    )
    for channel, own in enumerate(kernel[0]):
        np.testing.assert_allclose(found[0, ..., channel], np.kron(image, own), rtol=1e-5)
