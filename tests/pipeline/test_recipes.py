import numpy as np
import pytest
from flax import nnx

import pneumojax
from pneumojax import InputError, recipes
from pneumojax.backbones import BACKBONES, Network, repositories
from pneumojax.backbones.named_arrays import to_arrays
from pneumojax.training import freezing


def test_every_preset_is_valid_with_every_backbone(monkeypatch):
    monkeypatch.setattr(repositories, "architecture", lambda _: None)  # Nothing is downloaded.
    for name, recipe in recipes.RECIPES.items():
        for preset in recipe.presets:
            for backbone in BACKBONES:
                experiment = recipes.resolve(name, preset, {"network.backbone": backbone})
                experiment.check()
                assert not (experiment.network.frozen and experiment.network.weights == "random")


@pytest.mark.parametrize("texture", ["alone", pytest.param("joined", marks=pytest.mark.slow)])
def test_texture_features_and_enhancement_are_stored(texture, drawn, tiny, tmp_path):
    settings = {"texture": texture, "classifier": "forest", "forest.trees": 9}
    run = pneumojax.run("dilated-cnn", drawn, tmp_path, **tiny, settings=settings)
    model, images = pneumojax.load(tmp_path), drawn["images"][drawn["splits"] == "test"]
    width = model.encoded(model.read(images), 0).features[0].vectors.shape[1]
    assert width == {"alone": 3, "joined": 259}[texture]
    expected = run.predictions.query("split == 'test'")["p_normal"]
    np.testing.assert_allclose(model.predict(images)["p_normal"], expected)


def test_a_run_starts_from_another_unless_that_saw_its_test_images(trained, drawn, tiny, tmp_path):
    settings = {"network.weights": trained.path, "network.frozen": True, "transforms": ""}
    run = pneumojax.run("cgnet", drawn, tmp_path / "a", **tiny, settings=settings)
    ours, theirs = (
        to_arrays(pneumojax.load(r.path).folds[0].network.encoder) for r in (run, trained)
    )
    np.testing.assert_equal(ours, theirs)
    with pytest.raises(InputError, match="would leak"):
        pneumojax.run("cgnet", drawn, tmp_path / "b", **tiny, split="holdout", settings=settings)


def test_softmax_is_the_network_alone_unless_more_is_named(trained, image_folder, tiny, tmp_path):
    cells = [{}, {"transforms": "graph"}, {"texture": "joined"}]
    found = pneumojax.ablate(
        "cgnet", image_folder, tmp_path, cells=cells, settings={"classifier": "softmax"}, **tiny
    )
    assert list(found.results["transforms"]) == ["none", "graph", "none"]
    assert found.results["test_brier"].nunique() == 3


def test_a_setting_without_effect_is_named_and_absent_subtypes_stay_off(vectors, tmp_path):
    run = pneumojax.run("pneumonianet", vectors, tmp_path / "run", preset="quick", epochs=3)
    assert any(note.startswith("train.epochs has no effect") for note in run.metrics["notes"])
    subtypes = np.where(vectors["labels"] == "covid", "delta", "")
    other = {"features": vectors["features"] + 1, "labels": vectors["labels"], "subtypes": subtypes}
    assert pneumojax.evaluate(run.path, other, tmp_path / "other").metrics["test"]["n"] == 480


def test_freezing_spares_the_layers_up_to_a_stride():
    experiment = recipes.resolve("cgnet", "standard", {})
    network = nnx.eval_shape(lambda: Network(experiment.network, 2, nnx.Rngs(0)))
    trained = nnx.state(network, freezing.trainable(network, experiment.train, 160))
    assert set(trained["encoder"]["backbone"]) == {"layer2", "layer3", "layer4"}
    assert "head" in trained
    assert [experiment.train.for_rows(n).epochs for n in (25, 400, 10**6)] == [40, 20, 1]


def test_a_frozen_run_has_no_weights_to_pass_on(drawn, tiny, tmp_path):
    settings = {"network.frozen": True, "transforms": "", "classifier": "softmax"}
    pneumojax.run("cgnet", drawn, tmp_path / "a", **tiny, settings=settings, no_test=True)
    with pytest.raises(InputError, match=r"frozen backbone.*network\.weights=random"):
        pneumojax.run(
            "cgnet", drawn, tmp_path / "b", **tiny, settings={"network.weights": tmp_path / "a"}
        )


def test_every_preset_but_paper_calibrates():
    for name, recipe in recipes.RECIPES.items():
        for preset in recipe.presets:
            assert recipes.resolve(name, preset, {}).decision.calibrate == (preset != "paper")


def test_k_and_its_fraction_clash_only_when_both_have_a_value():
    assert recipes.resolve("cgnet", "quick", {"graph.k": "3", "graph.k_fraction": "none"}) == (
        recipes.resolve("cgnet", "quick", {"graph.k": 3})
    )
    with pytest.raises(InputError, match="not both"):
        recipes.resolve("cgnet", "quick", {"graph.k": "3", "graph.k_fraction": "0.5"})
