import shutil

import numpy as np
import pytest

import pneumojax
from pneumojax import InputError


def test_a_runs_features_repeat_its_predictions_and_remember_its_rows(
    trained, image_folder, tmp_path
):
    file = tmp_path / "features.npz"
    found = pneumojax.features(image_folder, file, run=trained.path)
    np.testing.assert_array_equal(found["fitted"], found["splits"] != "test")
    again = pneumojax.run("cgnet", file, tmp_path / "run", preset="quick")
    np.testing.assert_allclose(
        again.predictions["p_normal"], trained.predictions["p_normal"], atol=1e-4
    )
    with pytest.raises(InputError, match="was fitted on"):
        pneumojax.run("cgnet", file, tmp_path / "leak", preset="quick", split="kfold:3")
    with pytest.raises(InputError, match="not both"):
        pneumojax.features(image_folder, run=trained.path, backbone="aoctnet")


def test_no_output_replaces_an_input(trained, image_folder, drawn, tmp_path):
    np.savez(arrays := tmp_path / "images.npz", **drawn)
    with pytest.raises(InputError, match="among the inputs"):
        pneumojax.features(arrays, arrays, run=trained.path, overwrite=True)
    shutil.copy(next(image_folder.rglob("*.png")), tmp_path / "a.png")
    (table := tmp_path / "manifest.csv").write_text("path\na.png\n")
    with pytest.raises(InputError, match="among the inputs"):
        pneumojax.predict(trained.path, table, table, overwrite=True)
    assert table.read_text() == "path\na.png\n"


def test_a_runs_features_keep_the_validation_rows_that_it_drew(drawn, tiny, tmp_path):
    data = {name: drawn[name] for name in ("images", "labels")}
    run = pneumojax.run("cgnet", data, tmp_path / "run", **tiny)
    pneumojax.features(data, file := tmp_path / "f.npz", run=run.path)
    again = pneumojax.run("cgnet", file, tmp_path / "again", settings={"split.seed": 5})
    first, second = (set(r.predictions.query("split == 'validation'")["id"]) for r in (run, again))
    assert first == second
