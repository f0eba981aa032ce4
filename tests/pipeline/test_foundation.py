"""The promises of a run, for the foundation recipe and for an ensemble."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pneumojax
from pneumojax import InputError
from pneumojax.backbones import weights
from pneumojax.backbones.named_arrays import to_arrays
from pneumojax.data import sources
from pneumojax.pipeline import exposure
from pneumojax.training import checkpoints, loop


@pytest.fixture(scope="module")
def options(repository):
    settings = {"train.images": 480, "train.backbone_factor": 1, "decision.sensitivity": 0.8}
    settings["network.precision"] = "float32"
    return {"backbone": repository("dinov2"), "image_size": 42, "settings": settings}


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory, drawn, options):
    return pneumojax.run("foundation", drawn, tmp_path_factory.mktemp("run"), seeds=2, **options)


def probabilities(table):
    return table.set_index("id")["p_pneumonia"].sort_index()


def test_only_the_later_blocks_move(ensemble, options):
    start = to_arrays(pneumojax.backbones.create(str(options["backbone"])))
    first, second = (
        to_arrays(m.network.encoder.backbone) for m in pneumojax.load(ensemble.path).folds
    )
    moved = {name for name in start if (start[name] != first[name]).any()}
    assert moved == {name for name in start if name.startswith(("blocks.1.", "norm."))}
    assert (first["norm.scale"] != second["norm.scale"]).any()


def test_a_killed_run_with_other_test_labels_and_order_ends_the_same(
    ensemble, drawn, options, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    rng, test = np.random.default_rng(0), np.flatnonzero(drawn["splits"] == "test")
    order = np.arange(len(drawn["splits"]))
    order[test] = rng.permutation(test)
    changed = {name: column[order] for name, column in drawn.items()}
    changed["labels"][test] = rng.permutation(changed["labels"][test])
    save, saved = checkpoints.save, []

    def save_and_die(*given):
        save(*given)
        saved.append(given[1])
        if len(saved) == 3:  # In the second seed's training.
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save", save_and_die)
    with pytest.raises(KeyboardInterrupt):
        pneumojax.run("foundation", changed, tmp_path / "run", seeds=2, **options)
    again = pneumojax.run("foundation", changed, tmp_path / "run", seeds=2, **options)
    assert saved == [1, 2, 1, 2]
    ours, theirs = (probabilities(run.predictions) for run in (again, ensemble))
    pd.testing.assert_series_equal(ours, theirs, check_exact=False, rtol=0, atol=1e-7)


def test_a_moved_folder_without_its_backbone_gives_one_image_its_row(
    ensemble, drawn, options, tmp_path
):
    moved = shutil.copytree(ensemble.path, tmp_path / "moved")
    assert {file.suffix for file in (moved / "model").iterdir()} == {".json", ".safetensors"}
    options["backbone"].rename(tmp_path / "away")
    try:
        model = pneumojax.load(moved)
        for row in ensemble.predictions.query("split == 'test'").iloc[::9].itertuples():
            (alone,) = model.predict(drawn["images"][drawn["ids"] == row.id]).itertuples()
            assert alone.predicted == row.predicted
            assert alone.p_pneumonia == pytest.approx(row.p_pneumonia, abs=1e-6)
        found = pneumojax.evaluate(moved, drawn, tmp_path / "evaluation").metrics["test"]
        assert found["over_seeds"]["auc"] == ensemble.metrics["test"]["over_seeds"]["auc"]
        why = pneumojax.explain(moved, drawn["images"][:2], tmp_path / "why", inner=True)
        assert why.maps.shape == (2, 3, 3)
        assert why.maps.any()
    finally:
        (tmp_path / "away").rename(options["backbone"])


def test_an_ensemble_is_the_mean_of_its_seeds_single_runs(
    ensemble, drawn, options, tmp_path, visit
):
    each = pd.read_csv(ensemble.path / "seeds.csv")
    mean = each.groupby("id")["p_pneumonia"].mean()
    np.testing.assert_allclose(probabilities(ensemble.predictions), mean, atol=1e-9)
    single = pneumojax.run("foundation", drawn, tmp_path, seed=1, **options)
    np.testing.assert_allclose(*map(probabilities, (single.predictions, each[each["seed"] == 1])))
    figures = ensemble.metrics["test"]
    aucs = [one["auc"] for one in figures["seeds"]]
    assert aucs[1] == single.metrics["test"]["auc"]
    assert figures["over_seeds"]["auc"]["sd"] == pytest.approx(np.std(aucs, ddof=1))
    assert visit(ensemble.report).locator("#seeds tbody tr").count() == 4
    with pytest.raises(InputError, match="--seed"):
        pneumojax.features(drawn, run=ensemble.path)
    ours, theirs = (
        pneumojax.features(drawn, run=ensemble.path, seed=1),
        pneumojax.features(drawn, run=tmp_path),
    )
    np.testing.assert_array_equal(ours["features"], theirs["features"])


@pytest.mark.slow
def test_seeds_and_folds_share_one_frozen_backbone(drawn, options, tmp_path):
    chosen = options | {"settings": {}, "preset": "quick", "split": "kfold:2", "seeds": 2}
    run = pneumojax.run("foundation", drawn, tmp_path, **chosen)
    sizes = {file.stem: file.stat().st_size for file in (tmp_path / "model").glob("fold*")}
    assert set(sizes) == {"fold-0", "fold-0-seed-1", "fold-1", "fold-1-seed-1"}
    assert sizes["fold-0"] > sizes["fold-0-seed-1"] + 100_000
    model = pneumojax.load(tmp_path)
    assert len({id(one.network.encoder) for one in model.folds}) == 1
    row = run.predictions.query("split == 'test' and fold == 1").iloc[0]
    alone = model.predict(drawn["images"][drawn["ids"] == row["id"]], fold=1)
    assert alone["p_pneumonia"][0] == pytest.approx(row["p_pneumonia"], abs=1e-6)
    with pytest.raises(InputError, match="from 0 to 1"):
        model.predict(drawn["images"][:1], fold=2)


def test_a_gain_and_a_comparison_cover_the_spread_between_seeds(vectors, tmp_path, monkeypatch):
    # One epoch leaves each seed's classifier near its random start.
    runs = [
        pneumojax.run(
            "cgnet", vectors, tmp_path / name, seed=seed, seeds=3, settings={"gnet.epochs": 1}
        )
        for name, seed in {"a": 0, "b": 3}.items()
    ]
    (pair,) = pneumojax.compare([run.path for run in runs], tmp_path / "both").summary["pairs"]
    errors = [run.metrics["test"]["over_seeds"]["auc"]["sd"] / 3**0.5 for run in runs]
    low, high = pair["difference"]["intervals"]["auc"]
    assert high - low > 2 * stats.t.ppf(0.975, 2) * max(errors) > 0.2
    assert low < 0 < high
    assert pair["auc_seeds_p"] > max(0.05, pair["delong_p"] - 1e-12)
    cell = pneumojax.ablate(
        runs[0].path / "config.json", vectors, tmp_path / "grid", vary={"graph.k": [4]}
    )
    np.testing.assert_allclose(
        cell.results["test_auc"], [s["auc"] for s in runs[0].metrics["test"]["seeds"]], atol=2e-3
    )
    monkeypatch.setattr("pneumojax.metrics.seeds.widened", lambda samples, _: samples)
    plain = pneumojax.run(runs[0].path / "config.json", vectors, tmp_path / "plain")
    widths = [
        np.ptp(run.metrics["controls"]["random_graph"]["result_minus_control"]["intervals"]["auc"])
        for run in (plain, runs[0])
    ]
    assert widths[1] > widths[0]
    pneumojax.run("cgnet", vectors, plain.path, overwrite=True)
    assert not (plain.path / "seeds.csv").exists()


@pytest.mark.parametrize(
    ("ids", "said"),
    [
        (["00000591_004.png", "x.png"], "NIH ChestX-ray14, from which RSNA's.* 1 of the 2 "),
        (["0004cfab-14fd-4e49-80ba-63a80b6bddd6.dcm", "rsna/1.png"], "RSNA's.* 2 of the 2 "),
        (["train/patient00001/study1/view1_frontal.jpg", "x"], "on CheXpert. By their names"),
        (["person1_virus_6.jpeg", "IM-0001-0001.jpeg"], "No name here points to those"),
    ],
)
def test_images_that_the_weights_may_have_seen_are_named(ids, said):
    dataset, rows = sources.read({"features": np.eye(2), "ids": ids}, 0), np.arange(2)
    rad_dino, plain = (
        pneumojax.backbones.BACKBONES[n].pretrained for n in ("rad_dino", "vit_base")
    )
    assert pd.Series(exposure.notes(rad_dino.trained_on, dataset, rows)).str.contains(said).all()
    assert len(exposure.notes(rad_dino.trained_on, dataset, rows)) == 1
    assert exposure.notes(plain.trained_on, dataset, rows) == []


def test_a_run_and_its_evaluation_say_what_the_weights_have_seen(
    drawn, options, tmp_path, monkeypatch
):
    monkeypatch.setattr(weights, "trained_on", lambda _: ("NIH ChestX-ray14",))
    data = {name: drawn[name] for name in ("images", "labels", "splits")}
    data["sites"] = np.full(len(data["labels"]), "RSNA")
    run = pneumojax.run("foundation", data, tmp_path / "run", **options)
    monkeypatch.undo()
    assert json.loads((run.path / "config.json").read_text())["weights"]["trained_on"]
    for found in (run, pneumojax.evaluate(run.path, data, tmp_path / "again")):
        assert "test images may have been seen" in found.report.read_text()


def test_exported_features_say_what_the_weights_have_seen(drawn, options, monkeypatch, caplog):
    monkeypatch.setattr(weights, "trained_on", lambda _: ("NIH ChestX-ray14",))
    data = {"images": drawn["images"][:2], "ids": ["00000591_004.png", "x.png"]}
    pneumojax.features(data, backbone=options["backbone"], image_size=42)
    assert "1 of the 2 rows are from that set" in caplog.text


def test_the_backbones_of_a_stored_models_graphs_say_what_they_have_seen(monkeypatch):
    monkeypatch.setattr(weights, "trained_on", lambda _: ("NIH ChestX-ray14",))
    data = {"features": np.eye(2), "labels": ["normal", "covid"], "sites": ["RSNA", "RSNA"]}
    other, dataset = SimpleNamespace(config=None), sources.read(data, 8)
    for own, adapted in ((other, None), (None, SimpleNamespace(encoder=other))):
        model = SimpleNamespace(graph_encoder=own, adaptation=adapted)
        (note,) = exposure.of_model(model, {}, dataset, np.arange(2))
        assert "2 of the 2 rows are from that set" in note
