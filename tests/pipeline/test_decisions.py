import numpy as np
import pandas as pd
import pytest

import pneumojax
from pneumojax import InputError

SENSITIVE = {"decision.sensitivity": 0.97}


@pytest.fixture(scope="module")
def run(vectors, tmp_path_factory):
    return pneumojax.run("cgnet", vectors, tmp_path_factory.mktemp("run"), settings=SENSITIVE)


def test_threshold_and_calibration_survive_loading(run, vectors, tmp_path):
    model, rows = pneumojax.load(run.path), run.predictions.query("split == 'test'")
    assert run.metrics["validation"]["sensitivity"] >= 0.97
    assert model.threshold() == run.metrics["threshold"] < 0.4
    again = model.predict(vectors["features"][vectors["splits"] == "test"])
    np.testing.assert_allclose(again["p_covid"], rows["p_covid"], atol=1e-6)
    assert list(again["predicted"]) == list(rows["predicted"])
    assert list(rows["predicted"] == "covid") == list(rows["p_covid"] > model.threshold())
    assert run.metrics["test"]["accuracy"] == (rows["predicted"] == rows["label"]).mean()

    raw = {"decision.calibrate": False}
    plain = pneumojax.run("cgnet", vectors, tmp_path / "plain", settings=raw)
    assert np.abs(plain.predictions["p_covid"] - run.predictions["p_covid"]).max() > 0.02
    compared = pneumojax.compare([run.path, plain.path], tmp_path / "both").summary["runs"]
    assert [found["accuracy"] for found in compared.values()] == [
        one.metrics["test"]["accuracy"] for one in (run, plain)
    ]


def test_an_ablation_in_parts_merges_without_fitting_and_agrees_with_the_run(
    run, vectors, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path / "cache"))
    out, grid = (
        tmp_path / "grid",
        {"vary": {"graph.own": ["none", 0.5, 0.9]}, "settings": SENSITIVE},
    )
    for part in range(2):
        assert pneumojax.ablate("cgnet", vectors, out, part=f"{part}/2", **grid) is None
        assert len(list(tmp_path.glob("cache/cells/*/*.npz"))) == (2, 4)[part]  # No graph too.
    assert not out.exists()
    with caplog.at_level("INFO", "pneumojax"):
        merged = pneumojax.ablate("cgnet", vectors, out, **grid).results
    assert "Fitted 0 classifiers" in caplog.text
    for name in ("specificity", "brier"):
        assert merged[f"test_{name}"][0] == pytest.approx(run.metrics["test"][name], abs=1e-4)
    with pytest.raises(InputError, match="from 0"):
        pneumojax.ablate("cgnet", vectors, out, part="2/2", **grid)


def test_predict_flags_images_unlike_the_training_images(trained, drawn, tmp_path):
    own = drawn["images"][drawn["splits"] == "test"]
    strange = np.stack([255 - own[0], own[0].T, 0 * own[0]])
    for _ in range(2):  # Its own table may be replaced.
        pneumojax.predict(trained.path, np.concatenate([strange, own]), tmp_path / "table.csv")
    flags = pd.read_csv(tmp_path / "table.csv")["unfamiliar"]
    assert flags[:3].all()
    assert flags[3:].sum() == trained.metrics["test"]["unfamiliar"] <= 0.05 * len(own)
