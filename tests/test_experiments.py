"""Each paper's script, on a few synthetic images."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pneumojax
from pneumojax.data import phantom

SCRIPTS = Path(__file__).parents[1] / "experiments"
TINY = ["network.image_size=24", "train.epochs=2", "forest.trees=5", "boosting.rounds=3"]


@pytest.fixture
def script(drawn, tmp_path, monkeypatch, quick_compilation):
    np.savez(tmp_path / "phantom.npz", **drawn)
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr("harness.load_api", lambda: None)  # It sets up a whole process.

    def run(name, *settings, backbones="aoctnet", more=()):
        out, line = tmp_path / "out", f"{name} --preset quick --backbones {backbones}".split()
        line += [f"--set={setting}" for setting in (*TINY, *settings)] + list(more)
        monkeypatch.setattr(sys, "argv", [*line, f"--data={tmp_path}/phantom.npz", f"--out={out}"])
        runpy.run_path(f"{SCRIPTS}/{name}.py", run_name="__main__")
        page = (out / "results.md").read_text()
        assert "synthetic" in page
        links = [line.partition("](")[2][:-1] for line in page.splitlines() if "](" in line]
        assert links and all((out / link).is_file() for link in links)
        tables = {file.stem: pd.read_csv(file) for file in out.glob("tables/*.csv")}
        for table in tables.values():
            figures = table.filter(regex="^(Accuracy|AUC|Ours|Published|Gain|Pooled)")
            assert figures.size and all(map(pd.api.types.is_numeric_dtype, figures.dtypes))
        return tables, page

    return run


@pytest.mark.parametrize(
    ("kind", "published", "low", "high", "verdict"),
    [
        ("reaches", 0.9, 0.89, 0.93, "held"),
        ("reaches", 0.9, 0.86, 0.93, "not testable at this size"),
        ("reaches", 0.9, 0.80, 0.87, "not held"),
        ("passes", 0.9, 0.89, 0.93, "not testable at this size"),
        ("passes", 0.9, 0.91, 0.93, "held"),
        ("gains", 0.05, 0.001, 0.01, "held"),
        ("gains", 0.05, -0.01, 0.04, "not held"),
        ("gains", 0.05, -0.01, 0.06, "not testable at this size"),
        ("gains", np.nan, -0.01, 0.01, "not held"),
        ("gains", 0.05, np.nan, np.nan, "not testable at this size"),
    ],
)
def test_a_verdict_follows_from_the_interval(kind, published, low, high, verdict):
    claims = runpy.run_path(f"{SCRIPTS}/claims.py")
    samples = np.r_[(low + high) / 2, np.repeat([low, high], 500)]
    assert claims[kind]("", "", claims["Measured"](samples, published=published)).verdict == verdict


def test_a_gain_that_one_seed_lacks_has_not_held():
    claims = runpy.run_path(f"{SCRIPTS}/claims.py")
    samples, seeds = np.full(1001, 0.02), np.array([0.05, 0.02, -0.01])
    assert claims["gains"]("", "", claims["Measured"](samples)).verdict == "held"
    assert claims["gains"]("", "", claims["Measured"](samples, seeds)).verdict != "held"


def test_no_error_in_few_patients_does_not_confirm_a_near_perfect_claim():
    claims = runpy.run_path(f"{SCRIPTS}/claims.py")
    perfect = claims["Measured"](np.ones(1001), published=0.997, at_least=[0.69, 1])
    assert claims["reaches"]("", "", perfect).verdict == "not testable at this size"


def test_cgnet(script, visit, tmp_path):
    tables, page = script("cgnet", "gnet.epochs=3")
    grid = tables["xray-grid"].set_index(["graph.batch_size", "graph.k"])
    best, _, _, _, rising, backbone = tables["claims"].itertuples()
    assert (best.Source, best.Published, best.Ours) == (
        "Table 11",
        0.9872,
        grid["Accuracy"][128, 96],
    )
    assert rising.Ours == pytest.approx(grid["Accuracy"][32, 28] - grid["Accuracy"][32, 4])
    assert rising.Published == pytest.approx(0.9663 - 0.8013)
    assert backbone.Verdict == "not testable at this size"
    shown = visit(tmp_path / "out" / "report.html")
    assert shown.locator("#claims b").all_inner_texts() == list(tables["claims"]["Verdict"])
    assert shown.evaluate("document.documentElement.scrollWidth") <= 400
    assert grid["Accuracy, published"][128, 96] == 0.9872
    assert "AUC, sorted by class (leaks)" in grid
    assert len(tables["xray-classifiers"]) == 6
    assert "xception" in page.partition("Left out")[2]
    with pytest.raises(SystemExit, match="2"):
        script("cgnet")


@pytest.mark.slow
def test_multisite_gcn(script, monkeypatch):
    def shortened(*arguments, vary, **options):
        """Each order and each width compiles anew, so one of each must do."""
        few = {key: vary[key][2:3] for key in vary.keys() & {"graph.order", "rfe.features"}}
        return ablate(*arguments, vary=vary | few, **options)

    ablate = pneumojax.ablate
    monkeypatch.setitem(vars(pneumojax), "ablate", shortened)
    tables, _ = script("multisite_gcn", "gcn.epochs=3", "mlp.epochs=3")
    counts = {"classifiers": 12, "supervision": 10, "status": 2, "similarity": 12}
    assert {name: len(tables[name]) for name in counts} == counts
    assert [tables[name]["Accuracy, published"][0] for name in ("order", "features")] == [
        0.9641
    ] * 2


def test_pneumonianet(script):
    tables, _ = script("pneumonianet")
    assert (len(tables["folds"]), tables["folds"]["Rows"].sum() > 150) == (5, True)


@pytest.mark.slow
def test_foundation_leads_never_reads_a_test_row(drawn, repository, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("pneumojax.cli.base.load_api", lambda: None)
    tables = []
    for flipped in (False, True):
        test = (drawn["splits"] == "test")[:, None, None]
        images = np.where(test & flipped, drawn["images"][:, ::-1], drawn["images"])
        np.savez(file := tmp_path / f"{flipped}.npz", **drawn | {"images": images})
        line = ["leads", f"--data={file}", f"--elsewhere={file}", "--classes=normal,pneumonia"]
        settings = (f"network.backbone={repository('dinov2')}", TINY[0], "train.images=96")
        monkeypatch.setattr(sys, "argv", [*line, *(f"--set={setting}" for setting in settings)])
        runpy.run_path(f"{SCRIPTS}/foundation_leads.py", run_name="__main__")
        tables.append(capsys.readouterr().out.splitlines()[-4:])
    assert tables[0] == tables[1]
    assert [line.split()[0] for line in tables[0]] == ["last", "mean", "mixed", "two"]


@pytest.mark.slow
def test_foundation(script, tmp_path):
    np.savez(
        tmp_path / "other.npz",
        **{key: own for key, own in phantom.draw(60, seed=5).items() if key != "patients"},
    )
    more = [f"--elsewhere={tmp_path}/other.npz", "--labels=12", "--draws=2", "--seeds=2"]
    tables, page = script("foundation", more=more)
    assert list(tables["models"]["Model"]) == ["Seed 0", "Seed 1", "Their ensemble"]
    graph, labels = tables["claims"]["Ours"]
    assert graph == tables["gains"]["Gain in AUC"][0]
    assert labels == tables["gains"]["Gain in accuracy"].iloc[-1]
    assert "none is known for these rows" in page


def test_hybrid(script):
    tables, _ = script("hybrid")
    assert tables["classifiers"]["MCC"].between(-1, 1).sum() == 4


@pytest.mark.slow
def test_dilated_cnn(script):
    tables, _ = script("dilated_cnn", "network.image_size=32", backbones="dilated_cnn")
    assert tables["networks"]["Accuracy, published"][0] == 0.961
    assert list(tables["parts"]["network.dilation"]) == [True, False, True]


def test_adaptation(trained, image_folder, monkeypatch, capsys):
    monkeypatch.setattr("pneumojax.cli.base.load_api", lambda: None)
    line = ["adaptation", str(trained.path), f"--data={image_folder}", "--labels=10", "--draws=2"]
    monkeypatch.setattr(sys, "argv", line)
    runpy.run_path(f"{SCRIPTS}/adaptation.py", run_name="__main__")
    first, *rest = capsys.readouterr().out.splitlines()
    assert int(first.split()[0]) == trained.metrics["test"]["n"]
    (before,) = (line.split() for line in rest if line.startswith("unadapted"))
    assert float(before[2]) == pytest.approx(trained.metrics["test"]["auc"], abs=0.15)


def test_cohorts(drawn, repository, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("pneumojax.cli.base.load_api", lambda: None)
    np.savez(own := tmp_path / "own.npz", **drawn)
    np.savez(other := tmp_path / "other.npz", **drawn | {"images": 255 - drawn["images"]})
    line = ["cohorts", f"--data={own}", f"--others={other}", f"--backbone={repository('dinov2')}"]
    monkeypatch.setattr(sys, "argv", line)
    runpy.run_path(f"{SCRIPTS}/cohorts.py", run_name="__main__")
    _, same, *_, negatives = (line.split()[-6:] for line in capsys.readouterr().out.splitlines())
    assert float(same[2]) < 0.07 < float(negatives[0])
