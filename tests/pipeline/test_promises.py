import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pneumojax
from pneumojax import InputError, training
from pneumojax.pipeline.stages import network_stages


def by_name(table):
    return table.set_index(table["id"].map(lambda name: Path(name).name))[
        "p_pneumonia"
    ].sort_index()


def test_test_labels_and_order_change_nothing_for_images(
    trained, image_folder, tiny, tmp_path, monkeypatch
):
    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path / "cache"))  # So that it trains again.
    shutil.copytree(image_folder, tmp_path / "data")
    files = sorted((tmp_path / "data" / "test").glob("*/*"))
    for file, other in zip(files, np.random.default_rng(0).permutation(files), strict=True):
        file.rename(other.parent / file.name)
    moved = pneumojax.run("cgnet", tmp_path / "data", tmp_path / "run", **tiny)
    assert set(moved.predictions["id"]) != set(trained.predictions["id"])
    pd.testing.assert_series_equal(
        by_name(moved.predictions), by_name(trained.predictions), check_exact=True
    )


@pytest.mark.parametrize("scope", ["bank", "cohort", "batch"])
def test_test_labels_and_order_change_nothing_in_any_scope(scope, vectors, tmp_path):
    rng, test = np.random.default_rng(0), np.flatnonzero(vectors["splits"] == "test")
    order = np.r_[: test[0], rng.permutation(test)]
    changed = {name: column[order] for name, column in vectors.items()}
    changed["labels"][test] = rng.permutation(changed["labels"][test])
    settings = {"graph.scope": scope, "graph.batch_size": 32}
    first, second = (
        pneumojax.run("cgnet", data, tmp_path / name, settings=settings)
        for name, data in {"a": vectors, "b": changed}.items()
    )
    a, b = (run.predictions.set_index("id")["p_covid"].sort_index() for run in (first, second))
    pd.testing.assert_series_equal(a, b, check_exact=True)
    together = pneumojax.predict(
        first.path, {name: vectors[name][test] for name in ("features", "ids")}
    )
    np.testing.assert_allclose(together["p_covid"], a[together["id"]], atol=1e-6)
    controls = first.metrics["controls"]
    assert controls["sorted_batches"]["accuracy"] > controls["shuffled_batches"]["accuracy"] + 0.1
    assert [name for name in controls if controls[name]["leaks_labels"]] == ["sorted_batches"]


def test_one_image_alone_gets_its_row(trained, image_folder):
    model, table = pneumojax.load(trained.path), pd.read_csv(trained.path / "predictions.csv")
    assert list(table) == ["id", "split", "label", "predicted", "p_normal", "p_pneumonia"]
    assert table["p_pneumonia"].nunique() == len(table)
    for row in table[table["split"] == "test"].iloc[::6].itertuples():
        (alone,) = model.predict(image_folder / row.id).itertuples()
        assert (alone.predicted, alone.p_pneumonia) == (
            row.predicted,
            pytest.approx(row.p_pneumonia, abs=1e-7),
        )


def test_metrics_are_those_of_the_predictions(trained):
    for split, rows in pd.read_csv(trained.path / "predictions.csv").groupby("split"):
        figures = trained.metrics[split]
        assert figures["n"] == len(rows)
        assert figures["accuracy"] == pytest.approx((rows["label"] == rows["predicted"]).mean())
        assert figures["auc"] == pytest.approx(roc_auc_score(rows["label"], rows["p_pneumonia"]))


def test_a_stored_config_with_another_k_trains_no_network_and_can_skip_the_test(
    trained, image_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "fit", None)
    monkeypatch.setattr(network_stages, "encode", None)
    other = pneumojax.run(
        trained.path / "config.json", image_folder, tmp_path, settings={"graph.k": 2}, no_test=True
    )
    assert other.metrics["test"] is None
    assert set(other.predictions["split"]) == {"validation"}
    assert (
        other.metrics["controls"]["no_graph"]["auc"]
        == trained.metrics["controls"]["no_graph"]["validation"]["auc"]
    )
    assert other.metrics["validation"]["brier"] != trained.metrics["validation"]["brier"]


def test_a_finished_run_is_kept(trained, image_folder, tiny):
    with pytest.raises(InputError, match="--overwrite"):
        pneumojax.run("cgnet", image_folder, trained.path, **tiny)
    with pytest.raises(InputError, match="already holds"):
        pneumojax.evaluate(trained.path, image_folder, trained.path, overwrite=True)
    with pytest.raises(InputError, match="holds something else"):
        pneumojax.predict(trained.path, image_folder, trained.path / "predictions.csv")


@pytest.mark.slow
def test_folds_of_three_classes(vectors, tmp_path):
    labels = np.where(vectors["patients"] % 3, vectors["labels"], "viral")
    results = pneumojax.run("cgnet", vectors | {"labels": labels}, tmp_path, split="kfold:3")
    tested = results.predictions.query("split == 'test'").set_index("id").loc[vectors["ids"]]
    columns = ["p_covid", "p_normal", "p_viral"]
    assert results.metrics["test"]["auc"] == pytest.approx(
        roc_auc_score(labels, tested[columns], multi_class="ovr")
    )
    model = pneumojax.load(tmp_path)
    each = np.stack([model.predict(vectors["features"], fold=fold)[columns] for fold in range(3)])
    np.testing.assert_allclose(each[tested["fold"], np.arange(480)], tested[columns], atol=1e-6)
    np.testing.assert_allclose(model.predict(vectors["features"])[columns], each.mean(0))


@pytest.mark.slow
def test_a_frozen_backbone_stays_as_it_was_also_with_augmentation(drawn, tiny, tmp_path):
    encoders = []
    for name, extra in {"cached": {}, "augmented": {"augment.flip": True}}.items():
        pneumojax.run(
            "cgnet",
            drawn,
            tmp_path / name,
            **tiny,
            settings={"network.frozen": True, "transforms": "", **extra},
        )
        encoders.append(pneumojax.load(tmp_path / name).folds[0].network.encoder.backbone)
    for backbone in encoders:
        assert not backbone.norms[0].mean[...].any()
        np.testing.assert_array_equal(
            backbone.convs[1].kernel[...], encoders[0].convs[1].kernel[...]
        )


def test_constant_columns_and_any_scale_of_features(vectors, tmp_path):
    features = vectors["features"] * 1e4
    features[:, :6] = 1000
    results = pneumojax.run("cgnet", vectors | {"features": features}, tmp_path)
    assert results.metrics["test"]["auc"] > 0.65
