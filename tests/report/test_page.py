import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import distance

import pneumojax
from pneumojax.report import feature_figures, tables

FIGURES = {
    "roc",
    "precision_recall",
    "confusion",
    "calibration",
    "controls",
    "learning",
    "errors",
    "features",
    "heat_maps",
    "graph",
}


def test_figures_are_saved_in_both_formats(trained):
    saved = {path.name for path in (trained.path / "figures").iterdir()}
    assert saved == {f"{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf")}


def test_a_figure_is_fit_for_print_and_names_its_data_only_in_its_metadata(trained):
    with Image.open(trained.path / "figures" / "roc.png") as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert f"test split, n = {trained.metrics['test']['n']}" in picture.info["Description"]
        assert np.asarray(picture)[:8].min() == 255


def test_the_tables_and_the_methods_hold_the_figures_and_facts_of_the_run(trained):
    test, gain = trained.metrics["test"], trained.metrics["controls"]["no_graph"]
    for suffix in ("md", "tex"):
        table = (trained.path / f"table.{suffix}").read_text().replace("$-$", "-")
        (row,) = (line for line in table.splitlines() if "Negative predictive value" in line)
        assert tables.with_interval(test, "npv") in row
        value, interval = tables.with_interval(gain["result_minus_control"], "auc", "%+.3f").split(
            " ", 1
        )
        assert f"{value} {interval}" in table.replace(r"\mbox{", "")
        methods = (trained.path / f"methods.{suffix}").read_text()
        for fact in (f"{test['n']} test images", "AOCT-Net at 24 px", "for 2 epochs", "4 nearest"):
            assert fact in methods


@pytest.mark.parametrize("scope", ["bank", "cohort"])
def test_the_picture_of_the_graph_joins_true_neighbours(scope, vectors, tmp_path, monkeypatch):
    draw, shown = feature_figures.graph, []
    monkeypatch.setattr(
        feature_figures, "graph", lambda *given: shown.append(given[0]) or draw(*given)
    )
    settings = {"graph.scope": scope, "graph.k": 3, "classifier": "knn"}
    sites = np.array(["north", "south"])[vectors["patients"] % 2]
    pneumojax.run("cgnet", vectors | {"sites": sites}, tmp_path, settings=settings)
    (sample,), x = shown, vectors["features"]
    rows = distance.cdist(sample.vectors, x).argmin(1)
    assert (sample.labels == (vectors["labels"][rows] == "normal")).all()
    among = np.flatnonzero(vectors["splits"] == {"bank": "train", "cohort": "test"}[scope])
    near = distance.cdist(x[rows[:100]], x[among]).argsort(1)[:, int(scope == "cohort") :][:, :3]
    assert (rows[sample.edges[:, 1]].reshape(100, 3) == among[near]).all()
    assert (tmp_path / "figures" / "sites.pdf").exists()


def test_the_page_stands_alone_and_shows_the_figures_of_the_run(trained, visit, tmp_path):
    page = visit(tmp_path / shutil.copy(trained.report, tmp_path))
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == len(FIGURES)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    leaking = page.inner_text("#controls .leak")
    assert "leaks labels" in leaking
    assert f"{trained.metrics['controls']['sorted_batches']['accuracy']:.3f}" in leaking
    assert f"{trained.metrics['test']['auc']:.3f}" in page.inner_text("#controls .own")
    assert page.inner_text("#leak").count(".") == 2


def test_users_text_stays_text_and_synthetic_data_says_so(vectors, visit, tmp_path):
    name = "<script>alert(1)</script>"
    labels = np.where(vectors["labels"] == "covid", name, r"=$\nope{50%_a$")
    data = vectors | {
        "labels": labels,
        "ids": np.char.add("<img src=x>", vectors["ids"]),
        "synthetic": True,
    }
    page = visit(pneumojax.run("cgnet", data, tmp_path, positive=name).report)
    assert f"positive class is {name}" in page.inner_text("body")
    assert "<img src=x>row" in page.inner_text("body")
    assert "synthetic" in page.inner_text("h1")
    assert "synthetic" in (tmp_path / "methods.md").read_text()
    for name in ("table.tex", "methods.tex"):
        assert r"\nope" not in (tmp_path / name).read_text()
    assert ",=" not in (tmp_path / "predictions.csv").read_text()


def test_the_methods_say_how_a_stored_model_met_its_rows(vectors, tmp_path):
    def methods(results):
        return (results.path / "methods.md").read_text()

    run = pneumojax.run("cgnet", vectors, tmp_path / "run", settings={"classifier": "knn"})
    assert "divided by its own split into 280 training rows" in methods(run)
    assert "The inputs were 12 given features." in methods(run)
    site = {"features": vectors["features"] + 0.1} | {k: vectors[k] for k in ("labels", "splits")}
    scored = methods(pneumojax.evaluate(run.path, site, tmp_path / "scored", split="test"))
    ill = (vectors["labels"][-128:] == "covid").sum()
    assert f"evaluated on 128 rows ({ill} covid, {128 - ill} normal) of the test split" in scored
    assert "The scored rows named no patient, so each counted as its own." in scored
    adapted = methods(pneumojax.adapt(run.path, site, tmp_path / "adapted"))
    assert "It was scored on 128 other rows" in adapted
    assert "After adapting, scores are" in adapted
