"""Results by subgroup and by patient, attributes as a control and as edges, and boxes."""

import logging

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, jaccard_score, roc_auc_score

import pneumojax
from pneumojax import InputError
from pneumojax.metrics import localisation

PLAIN = {"transforms": "none", "classifier": "softmax"}


@pytest.fixture(scope="module")
def source(vectors):
    rng, ill = np.random.default_rng(1), vectors["labels"] == "covid"
    view = np.where(rng.random(240).repeat(2) < np.where(ill, 0.85, 0.15), "AP", "PA")
    sex = rng.choice(["M", "F", "<b>"], 240, p=[0.45, 0.45, 0.1]).repeat(2)
    return vectors | {"view": view, "sex": sex}


@pytest.fixture(scope="module")
def run(source, tmp_path_factory):
    settings = PLAIN | {"decision.sensitivity": 0.95}
    return pneumojax.run("cgnet", source, tmp_path_factory.mktemp("run"), settings=settings)


def joined(run, source):
    columns = pd.DataFrame({name: source[name] for name in ("patients", "view")}, source["ids"])
    return run.predictions.query("split == 'test'").join(columns, "id")


def test_each_subgroup_has_scikit_learns_figures_and_small_ones_say_so(run, source, visit):
    groups = run.metrics["test"]["subgroups"]
    for view, rows in joined(run, source).groupby("view"):
        found = groups["view"][view.lower()]
        assert (
            found["n"]
            == len(rows)
            == sum(run.metrics["cohort"]["view"][view.lower()]["test"].values())
        )
        assert found["auc"] == pytest.approx(roc_auc_score(rows.label == "covid", rows.p_covid))
    assert groups["sex"]["<b>"]["small"]
    assert any("The view predicts the label" in note for note in run.metrics["notes"])
    table = visit(run.report).locator("#subgroups").inner_text()
    assert "<b>" in table
    assert "small group" in table


def test_a_patient_is_the_mean_of_their_images_at_the_same_threshold(run, source, tmp_path):
    patients = joined(run, source).groupby("patients").agg({"p_covid": "mean", "label": "first"})
    truth, called = patients.label == "covid", patients.p_covid > run.metrics["threshold"]
    found = run.metrics["test"]["by_patient"]
    assert found["n"] == len(patients) == 64
    assert found["accuracy"] == pytest.approx(accuracy_score(truth, called))
    assert found["auc"] == pytest.approx(roc_auc_score(truth, patients.p_covid))
    test = {name: source[name][source["splits"] == "test"] for name in ("features", "patients")}
    for _ in range(2):  # It replaces its own table.
        table = pneumojax.predict(run.report.parent, test, tmp_path / "p.csv", by_patient=True)
    np.testing.assert_allclose(table.p_covid, patients.p_covid, atol=1e-6)
    assert list(table.predicted == "covid") == list(called)
    assert set(table.images) == {2}


def test_the_control_reads_no_test_label_and_is_refitted_on_an_external_set(run, source, tmp_path):
    control = run.metrics["controls"]["attributes_only"]
    assert control["auc"] > 0.75
    flipped = np.where(source["labels"] == "covid", "normal", "covid")
    labels = np.where(source["splits"] == "test", flipped, source["labels"])
    again = pneumojax.run("cgnet", source | {"labels": labels}, tmp_path / "a", settings=PLAIN)
    assert again.metrics["controls"]["attributes_only"]["auc"] == pytest.approx(1 - control["auc"])
    other = source | {"features": source["features"] + 0.01, "patients": source["patients"] + 999}
    other["labels"] = np.where(flipped == "covid", "covid", "no covid")
    found = pneumojax.evaluate(run.report.parent, other, tmp_path / "e").metrics
    assert found["controls"]["attributes_only"]["auc"] > 0.75
    assert found["test"]["subgroups"].keys() == {"sex", "view"}


@pytest.mark.slow
def test_attributes_join_the_site_graph_and_can_be_ablated(source, tmp_path, caplog):
    settings = {"gcn.epochs": 20, "transforms": "none"}
    options = {"preset": "quick", "settings": settings}
    vary = {"graph.attributes": "none,view,sex+view"}
    grid = pneumojax.ablate(
        "multisite-gcn", source, tmp_path / "a", vary=vary, no_test=True, **options
    )
    assert len({cell["validation"]["auc"] for cell in grid.summary["cells"]}) == 3
    settings["graph.attributes"] = "view"
    run = pneumojax.run("multisite-gcn", source, tmp_path / "r", **options)
    alone = {name: source[name][-1:] for name in ("features", "view")}
    model = pneumojax.load(tmp_path / "r")
    assert model.predict(alone).p_covid[0] == pytest.approx(
        run.predictions.p_covid.iloc[-1], abs=1e-5
    )
    pneumojax.core.progress.log.addHandler(caplog.handler)
    with caplog.at_level(logging.WARNING):
        model.predict(alone["features"])
    pneumojax.core.progress.log.removeHandler(caplog.handler)
    assert "1 of 1 rows have no view" in caplog.text
    settings["graph.attributes"] = "age"
    with pytest.raises(InputError, match="joins rows by 'age'"):
        pneumojax.run("multisite-gcn", source, tmp_path / "no", **options)


def test_localisation_scores_follow_their_definitions():
    inside = localisation.covered(np.array([[0.25, 0.5, 0.5, 1], [0.25, 0.5, 0.75, 0.75]]))
    assert inside.mean() == 3 / 16
    assert inside[100, 40]
    heat = np.random.default_rng(0).random(inside.shape)
    hit, overlap = localisation.scores(heat, inside)
    assert hit == inside.ravel()[heat.argmax()]
    assert overlap == pytest.approx(jaccard_score(inside.ravel(), heat.ravel() > heat.max() / 2))
    assert localisation.scores(0 * heat, inside) == (0, 0)
    assert (localisation.center() > 0.5).mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.slow
def test_explain_scores_maps_against_boxes_of_rows_that_were_not_fitted_on(tmp_path, tiny, visit):
    rng, rows, drawn = np.random.default_rng(0), [], []
    for number in range(160):
        image, name = rng.integers(60, size=(48, 64)).astype(np.uint8), f"{number:03d}.png"
        if ill := number % 2:
            x, y = rng.choice([2, 46]), rng.choice([2, 30])
            image[y : y + 16, x : x + 16] += 180
            drawn.append((name, x, y, 16, 16))
        Image.fromarray(image).save(tmp_path / name)
        rows.append((name, ("normal", "opacity")[ill], "test" if number >= 120 else "train"))
    pd.DataFrame(rows, columns=["path", "label", "split"]).to_csv(
        tmp_path / "manifest.csv", index=False
    )
    table = pd.DataFrame(drawn, columns=["path", "x", "y", "width", "height"])
    table.to_csv(tmp_path / "boxes.csv", index=False)
    options = tiny | {"backbone": "dilated_cnn", "epochs": 6, "image_size": 32}
    pneumojax.run("dilated-cnn", tmp_path, tmp_path / "run", **options)
    found = pneumojax.explain(tmp_path / "run", tmp_path, tmp_path / "why")
    scores = found.localisation
    assert (scores["n"], scores["fitted_on"], scores["mean_box_from"]) == (20, 60, "training rows")
    assert scores["controls"]["center"]["hit"] == 0
    assert scores["result"]["hit"] > 0.7 > scores["controls"]["mean_box"]["hit"]
    assert scores["result"]["hit"] == pytest.approx(found.table.hit[120:].mean())
    _, x, y, *_ = drawn[0]
    assert Image.open(tmp_path / "why" / found.table.overlay[1]).getpixel((x, y + 8)) == (
        60,
        255,
        60,
    )
    assert "centre" in visit(found.report).locator("#localisation").inner_text()
    table.assign(x=500).to_csv(tmp_path / "boxes.csv", index=False)
    with pytest.raises(InputError, match="reaches outside its 64 × 48 pixels"):
        pneumojax.explain(tmp_path / "run", tmp_path, tmp_path / "again")
