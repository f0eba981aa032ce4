import shutil

import numpy as np

import pneumojax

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
}


def test_figures_are_saved_in_both_formats(trained):
    saved = {path.name for path in (trained.path / "figures").iterdir()}
    assert saved == {f"{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf")}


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
    assert ",=" not in (tmp_path / "predictions.csv").read_text()
