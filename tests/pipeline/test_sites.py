"""The multi-site GCN and site-aware evaluation, from the user's side."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

import pneumojax

SHORT = {"gcn.epochs": 30, "rfe.features": 8, "graph.status": True}


@pytest.fixture(scope="module")
def pooled(vectors):
    """Site `solo` has COVID alone."""
    sites = np.where(vectors["patients"] % 2, "north", "south")
    solo = (vectors["labels"] == "covid") & (vectors["patients"] % 5 == 0)
    return vectors | {"sites": np.where(solo, "solo", sites)}


@pytest.fixture(scope="module")
def gcn(pooled, tmp_path_factory):
    return pneumojax.run("multisite-gcn", pooled, tmp_path_factory.mktemp("gcn"), settings=SHORT)


def by_id(run):
    return run.predictions.set_index("id")["p_covid"].sort_index()


@pytest.mark.parametrize("scope", ["bank", pytest.param("cohort", marks=pytest.mark.slow)])
def test_test_labels_and_order_change_nothing(scope, pooled, tmp_path):
    rng, test = np.random.default_rng(0), np.flatnonzero(pooled["splits"] == "test")
    order = np.r_[: test[0], rng.permutation(test)]
    changed = {name: column[order] for name, column in pooled.items()}
    changed["labels"][test] = rng.permutation(changed["labels"][test])
    a, b = (
        pneumojax.run(
            "multisite-gcn", data, tmp_path / name, settings=SHORT | {"graph.scope": scope}
        )
        for name, data in {"a": pooled, "b": changed}.items()
    )
    pd.testing.assert_series_equal(by_id(a), by_id(b), atol=1e-6)


def test_one_row_alone_gets_its_prediction_given_its_site(gcn, pooled):
    model = pneumojax.load(gcn.path)
    for row in range(352, 480, 16):
        alone = model.predict(pooled["features"][[row]], site=pooled["sites"][row].upper())
        assert alone["p_covid"][0] == pytest.approx(by_id(gcn)[f"row{row}"], abs=1e-5)
        assert "note" not in alone


def test_an_unknown_site_is_said_to_be_one(gcn, pooled):
    table = pneumojax.predict(gcn.path, pooled["features"][352:], site="elsewhere")
    assert table["note"].str.startswith("unknown site").all()
    assert roc_auc_score(pooled["labels"][352:] == "covid", table["p_covid"]) > 0.7


def test_each_site_has_its_figures_and_one_class_has_no_auc(gcn, pooled, visit):
    sites, test = gcn.metrics["test"]["sites"], pooled["splits"] == "test"
    north = test & (pooled["sites"] == "north")
    expected = roc_auc_score(pooled["labels"][north] == "covid", by_id(gcn)[pooled["ids"][north]])
    assert sites["north"]["auc"] == pytest.approx(expected)
    assert sites["solo"]["auc"] is None
    rows = pd.DataFrame({"site": pooled["sites"], "ill": pooled["labels"] == "covid"})
    guess = rows["site"].map(rows[pooled["splits"] == "train"].groupby("site")["ill"].mean())
    controls = gcn.metrics["controls"]
    assert controls["site_only"]["auc"] == pytest.approx(
        roc_auc_score(rows["ill"][test], guess[test])
    )
    assert {"no_graph", "random_graph"} < controls.keys()
    page = visit(gcn.report)
    assert "one class, so it has no AUC" in page.inner_text("#sites")
    assert "solo" in page.inner_text("#site-counts")


@pytest.mark.slow
def test_each_site_is_left_out_in_turn(pooled, tmp_path):
    run = pneumojax.run("multisite-gcn", pooled, tmp_path, split="leave-site-out", settings=SHORT)
    tested = run.predictions.query("split == 'test'").set_index("id").loc[pooled["ids"]]
    names = np.array([fold["site"] for fold in run.metrics["folds"]])
    assert (names[tested["fold"]] == pooled["sites"]).all()
    alone = pneumojax.predict(
        tmp_path, pooled["features"][:1], fold=tested["fold"].iloc[0], site=pooled["sites"][0]
    )
    assert alone["p_covid"][0] == pytest.approx(tested["p_covid"].iloc[0], abs=1e-5)
    assert "note" in alone


@pytest.mark.slow
def test_images_with_supervision_keep_patients_and_copies_together(drawn, tiny, tmp_path):
    rows = pd.DataFrame(
        {"path": np.char.add(drawn["ids"], ".png")}
        | {name: drawn[f"{name}s"] for name in ("label", "site", "patient")}
    )
    twins = rows[::4].assign(path="twin-" + rows["path"][::4] + ".jpg", patient="")
    for row, path in rows["path"].items():
        Image.fromarray(drawn["images"][row]).save(tmp_path / path)
    for row, path in twins["path"].items():
        ImageOps.scale(Image.fromarray(drawn["images"][row]), 1.5).save(tmp_path / path, quality=90)
    pd.concat([rows, twins]).to_csv(tmp_path / "manifest.csv", index=False)
    out = tmp_path / "run"
    run = pneumojax.run("multisite-gcn", tmp_path / "manifest.csv", out, settings=SHORT, **tiny)

    split = run.predictions.set_index("id")["split"]
    sides = rows["path"].map(split).fillna("train")
    assert sides.nunique() == 3
    assert sides.groupby(rows["patient"]).nunique().max() == 1
    assert list(twins["path"].map(split).fillna("train")) == list(sides[::4])
    assert run.metrics["controls"]["no_supervision"]["brier"] != run.metrics["test"]["brier"]

    image = rows[sides == "test"].iloc[0]
    found = pneumojax.explain(out, tmp_path / image["path"], tmp_path / "why", site=image["site"])
    expected = run.predictions.set_index("id")["p_pneumonia"][image["path"]]
    assert found.table["p_pneumonia"][0] == pytest.approx(expected, abs=1e-5)
    assert set(found.neighbors["site"]) == {image["site"]}
    assert not found.neighbors["neighbor"].isin(split.index).any()


def test_at_a_new_site_the_site_alone_is_as_good_as_its_commonest_class(pooled, tmp_path):
    ill, settings = pooled["labels"] == "covid", {"transforms": "", "classifier": "knn"}
    sites = np.where(ill ^ (pooled["patients"] % 5 == 0), "ward", "screening")
    source = pooled | {"sites": sites}
    run = pneumojax.run("cgnet", source, tmp_path / "a", split="leave-site-out", settings=settings)
    for site, figures in run.metrics["controls"]["site_only"]["sites"].items():
        share = ill[sites == site].mean()
        assert figures["accuracy"] == pytest.approx(max(share, 1 - share))
    run = pneumojax.run("cgnet", pooled, tmp_path / "b", settings=settings)
    for common in ("covid", "normal"):
        labels = np.where(np.arange(40) < 36, common, {"covid": "normal"}.get(common, "covid"))
        new = {"features": pooled["features"][:40] + 1, "labels": labels}
        found = pneumojax.evaluate(run.path, new, tmp_path / common).metrics
        assert found["controls"]["site_only"]["accuracy"] == pytest.approx(0.9)
