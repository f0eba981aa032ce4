import dataclasses
import json
import pickle

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from pneumojax import InputError, backbones, recipes, saliency
from pneumojax.backbones import BACKBONES, NetworkConfig, repositories, sources, weights
from pneumojax.backbones.named_arrays import save_arrays, to_arrays
from pneumojax.backbones.network import Encoder
from pneumojax.backbones.ops import forms
from pneumojax.kernels.platforms import compiling_for
from pneumojax.training import freezing

CASES = [
    *("dinov2", "dinov2 gated", "dinov2 registers", "vit", "vit classifier", "convnext"),
    *("timm dinov2", "timm dinov2 gated registers", "timm vit", "timm convnext"),
    "timm convnext 1x1",
]
OFTEN = ("dinov2", "timm dinov2 gated registers", "convnext")


def error(oracle, model, case, size, jit=jax.jit):
    found = jit(lambda model, x: model.embed(x))(model, oracle["images"](size))
    errors = []
    for kind, ours in zip(("maps", "vectors"), oracle["summary"](*found), strict=True):
        theirs = oracle["recorded"][f"{case}/{size}/{kind}"]
        assert np.abs(theirs[0] - theirs[1]).max() > 1e-3 * theirs.max(), "The input must matter."
        errors.append(np.abs(ours - theirs).max() / np.abs(theirs).max())
    return max(errors)


def edit(folder, file="config.json", **changes):
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return folder


@pytest.fixture
def hub(monkeypatch):
    """Repositories by name, served from folders."""
    held = {}

    def download(repository, revision, file="model.safetensors"):
        if repository not in held:
            raise InputError(f"Could not download {repository}")
        return held[repository] / file

    monkeypatch.setattr(sources, "download", download)
    return held


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("case", CASES)
def test_a_folder_gives_its_librarys_features_at_any_size(case, repository, repository_oracle):
    model = backbones.create(str(repository(case)))
    for size in repository_oracle["SIZES"][(0 if case in OFTEN else -1) :]:
        assert error(repository_oracle, model, case, size) < 1e-4


@pytest.mark.parametrize("case", ["dinov2", "convnext"])
def test_the_fast_forms_and_those_of_a_gpu_give_the_same(case, repository, repository_oracle):
    model = backbones.create(str(repository(case)))

    def traced(**how):
        return lambda function: forms.jit(forms.tracing(**how)(function))

    for platform in ("cpu", "gpu"):
        with compiling_for(platform):
            assert error(repository_oracle, model, case, (70, 42), forms.jit) < 1e-4
    assert (
        1e-4 < error(repository_oracle, model, case, (70, 42), traced(precision="bfloat16")) < 0.05
    )


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize(
    "name",
    [
        *("dinov2_small", "dinov2_small_reg", "vit_base", "convnext_tiny"),
        "hf:timm/vit_small_patch14_dinov2.lvd142m",
    ],
)
def test_public_weights_give_their_librarys_features(name, repository_oracle):
    model = backbones.create(name)
    for size in repository_oracle["PUBLIC_SIZES"]:
        assert error(repository_oracle, model, name, size) < 1e-4
    declared = backbones.backbone_class(f"hf:{model.pretrained.repository}")
    assert declared.shape == model.shape
    assert declared.pretrained.normalization == model.pretrained.normalization


@pytest.mark.parametrize("case", ["dinov2 gated", "timm convnext"])
@pytest.mark.slow
def test_gradients_agree_in_both_modes_and_in_the_fast_forms(case, repository, repository_oracle):
    model, x = backbones.create(str(repository(case))), repository_oracle["images"]((42, 42))

    def total(x):
        return model.embed(x).vector[:, 0].sum()

    gradient, fast = (jit(jax.grad(total))(x) for jit in (jax.jit, forms.jit))
    np.testing.assert_allclose(fast, gradient, atol=1e-4 * np.abs(gradient).max())
    step = 1e-2 * gradient / np.linalg.norm(gradient)
    _, forward = jax.jit(lambda x: jax.jvp(total, (x,), (step,)))(x)
    assert forward == pytest.approx(float((gradient * step).sum()), rel=1e-3)
    ahead, behind = (jax.jit(total)(x + sign * step) for sign in (1, -1))
    assert forward == pytest.approx(float(ahead - behind) / 2, rel=0.02)


def test_the_sizes_have_their_published_parameters():
    published = {"dinov2_small": 22.1, "dinov2_base": 86.6, "dinov2_large": 304.4}
    published |= {"dinov2_giant_reg": 1136.5, "vit_base": 85.8, "convnext_tiny": 27.8}
    for name, millions in published.items():
        model = nnx.eval_shape(lambda name=name: BACKBONES[name](nnx.Rngs(0)))
        count = sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
        assert count / 1e6 == pytest.approx(millions, abs=0.06)


def test_a_repository_is_read_once_and_then_needs_no_network(hub, repository):
    hub["someone/tiny"] = repository("vit")
    network = recipes.resolve(
        "foundation", "quick", {"network.backbone": "hf:someone/tiny"}
    ).network
    model = backbones.create("hf:someone/tiny")
    hub.clear()
    assert network.kind.pretrained.normalization.mean == pytest.approx((0.4, 0.5, 0.6))
    assert type(pickle.loads(pickle.dumps(model))) is network.kind
    np.testing.assert_equal(*map(to_arrays, (pickle.loads(pickle.dumps(model)), model)))
    assert dataclasses.replace(network, backbone="resnet18").kind is BACKBONES["resnet18"]


def test_an_xray_model_follows_its_own_config_where_that_can_be_had(hub, repository):
    assert NetworkConfig("rad_dino").pinned().kind is BACKBONES["rad_dino"]
    hub["microsoft/rad-dino"] = repository("dinov2")
    with pytest.raises(InputError, match="--backbone hf:microsoft/rad-dino"):
        weights.weights_file(NetworkConfig("rad_dino"))
    assert backbones.create("rad_dino").width == 32
    assert "NIH ChestX-ray14" in weights.trained_on(NetworkConfig("rad_dino").pinned())
    config = {"model_type": "dinov2", "image_size": 518, "patch_size": 14}
    (hub["microsoft/rad-dino"] / "config.json").write_text(json.dumps(config))
    assert NetworkConfig("rad_dino").pinned().kind.shape == BACKBONES["rad_dino"].shape


def test_a_cnn_of_timm_takes_its_repositorys_input(tmp_path):
    declared = {"mean": [0.5] * 3, "std": [0.25] * 3, "input_size": [3, 160, 160]}
    config = {"architecture": "resnet18", "pretrained_cfg": declared}
    (tmp_path / "config.json").write_text(json.dumps(config))
    kind = backbones.backbone_class(str(tmp_path))
    assert issubclass(kind, BACKBONES["resnet18"])
    assert nnx.eval_shape(lambda: kind(nnx.Rngs(0))).conv1.normalization.std == (0.25,) * 3
    assert repositories.trained_on("timm/resnet18.fb_in22k_ft_in1k") == (
        "ImageNet-21k",
        "ImageNet-1k",
    )


@pytest.mark.parametrize(
    ("changes", "mean", "std"),
    [
        ({"do_normalize": False}, 0, 1),
        ({"image_mean": 0.5, "image_std": [0.2]}, 0.5, 0.2),
        ({"do_rescale": False, "image_mean": [102] * 3, "image_std": [51] * 3}, 0.4, 0.2),
    ],
)
def test_the_image_processor_gives_the_input(changes, mean, std, repository):
    folder = edit(repository("vit"), "preprocessor_config.json", **changes)
    found = backbones.backbone_class(str(folder)).pretrained.normalization
    np.testing.assert_allclose([found.mean, found.std], [[mean] * 3, [std] * 3])


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        ("vit", {"model_type": "swin"}, "architecture swin, which pneumojax does not have"),
        ("vit", {"hidden_act": "quick_gelu"}, "hidden_act=quick_gelu"),
        ("vit", {"num_hidden_layers": 10**9}, "1 to 100 blocks"),
        ("vit", {"num_hidden_layers": 3}, "missing or of another shape"),
        ("vit", {"num_hidden_layers": 1}, "no place for"),
        ("vit", {"num_attention_heads": 5}, "heads"),
        ("vit", {"image_size": 112}, "patch_embed.positions"),
        ("vit", {"patch_size": 0}, "not a readable one"),
        ("timm vit", {"architecture": "vit_base_patch16_clip_224"}, "vit_base_patch16_clip_224"),
        ("timm vit", {"model_args": {"act_layer": "relu"}}, "act_layer=relu"),
    ],
)
def test_what_cannot_be_run_as_declared_is_refused_by_name(case, changes, message, repository):
    with pytest.raises(InputError, match=message):
        backbones.create(str(edit(repository(case), **changes)))


@pytest.mark.parametrize("file", ["config.json", "preprocessor_config.json", "model.safetensors"])
def test_a_missing_or_cut_file_is_named(file, repository):
    folder = repository("vit")
    (folder / file).write_bytes((folder / file).read_bytes()[:50])
    with pytest.raises(InputError, match="not a readable"):
        backbones.create(str(folder))
    (folder / file).unlink()
    with pytest.raises(InputError, match=f"has no {file}"):
        backbones.create(str(folder))
    with pytest.raises(InputError, match="write hf:OWNER/NAME"):
        backbones.create("facebook/dinov2-small")


def test_sizes_written_with_a_point_are_the_same(repository, repository_oracle):
    file = repository("vit") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text(), parse_int=float)))
    assert error(repository_oracle, backbones.create(str(file.parent)), "vit", (56, 56)) < 1e-4


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_weights_in_half_precision_load(dtype, repository, repository_oracle):
    file = repository("vit") / "model.safetensors"
    save_arrays(file, {k: v.astype(dtype) for k, v in safetensors.numpy.load_file(file).items()})
    assert error(repository_oracle, backbones.create(str(file.parent)), "vit", (56, 56)) < 0.05


def test_a_patch_is_drawn_where_it_lies_also_if_pixels_are_left_over(repository):
    config = NetworkConfig(str(repository("dinov2")), image_size=50)
    encoder = nnx.eval_shape(lambda: Encoder(config, nnx.Rngs(0)))
    centers = saliency.cell_centers(encoder, 50, config.kind.map_layer)
    np.testing.assert_allclose(centers, [np.array([7, 21, 35]) / 50] * 2)


@pytest.mark.parametrize(
    ("backbone", "first", "last_frozen", "rate", "size"),
    [
        ("dinov2_small", "blocks.6.", "blocks.5.", 2e-5, 168),
        ("convnext_tiny", "stages.2.downsample.", "stages.1.", 2e-4, 160),
    ],
)
def test_every_recipe_trains_the_later_blocks_gently(backbone, first, last_frozen, rate, size):
    for recipe in ("foundation", "cgnet"):
        experiment = recipes.resolve(recipe, "standard", {"network.backbone": backbone})
        network = nnx.eval_shape(lambda e=experiment: backbones.Network(e.network, 2, nnx.Rngs(0)))
        chosen = freezing.trainable(network, experiment.train, 224)
        paths = [path for path, _ in nnx.to_flat_state(nnx.state(network, chosen))]
        names = " ".join(".".join(map(str, path)) for path in paths)
        assert [part in names for part in (first, "backbone.norm", "head.")] == [True] * 3
        assert [part in names for part in (last_frozen, "stem", "patch_embed")] == [False] * 3
        decayed = dataclasses.replace(experiment.train, layer_decay=0.5)
        rates = {decayed.learning_rate * freezing.rate_factor(network, decayed, p) for p in paths}
        assert sorted(rates)[-3:] == pytest.approx([rate / 2, rate, 1e-3])
        assert experiment.network.image_size == size
