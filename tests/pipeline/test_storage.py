import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import pneumojax
from pneumojax import InputError

STORED = Path(__file__).with_name("format_1")


def test_a_run_stored_in_format_1_gives_its_recorded_predictions():
    """Never remake this folder: it stands for the runs that users have stored."""
    predictions = pneumojax.predict(STORED, STORED / "images")
    pd.testing.assert_frame_equal(predictions, pd.read_csv(STORED / "expected.csv"), atol=1e-4)


@pytest.mark.parametrize("run", sorted(STORED.with_name("stored").iterdir()), ids=lambda p: p.name)
def test_a_stored_run_of_each_recipe_and_classifier_gives_its_recorded_predictions(run):
    """Never remake these either. All were trained on the phantom set."""
    predictions = pneumojax.predict(run, STORED / "images", site="north")
    pd.testing.assert_frame_equal(predictions, pd.read_csv(run / "expected.csv"), atol=1e-4)


def test_a_run_folder_is_plain_data(trained):
    suffixes = {path.suffix for path in trained.path.rglob("*") if path.is_file()}
    assert suffixes == {".json", ".csv", ".html", ".png", ".pdf", ".md", ".tex", ".safetensors"}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "config.json",
            lambda b: b.replace(b'"format_version": 1', b'"format_version": 2'),
            "upgrade",
        ),
        ("config.json", lambda b: b[:40], "damaged"),
        ("model/model.json", lambda b: b"{}", "damaged"),
        ("model/fold-0.safetensors", lambda b: b[:-4] + b"oops", "does not match its checksum"),
    ],
)
def test_damage_and_newer_formats_are_told_apart(tmp_path, name, change, message):
    run = shutil.copytree(STORED, tmp_path / "run")
    (run / name).write_bytes(change((run / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        pneumojax.load(run)


def test_a_stored_config_does_not_take_on_a_presets_later_settings(vectors, tmp_path):
    config = json.loads((STORED / "config.json").read_text()) | {"preset": "standard"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    run = pneumojax.run(tmp_path / "config.json", vectors, tmp_path / "run")
    assert not pneumojax.load(run.path).experiment.decision.calibrate


@pytest.mark.parametrize(
    ("key", "value"), [("graph.k", 9), ("enhance.contrast", 2), ("network.image_size", 32)]
)
def test_an_edited_setting_is_named_and_changes_no_prediction(trained, tmp_path, key, value):
    run = shutil.copytree(trained.path, tmp_path / "run")
    config, (section, name) = json.loads((run / "config.json").read_text()), key.split(".")
    config["data"]["skip_unreadable"] = True
    (run / "config.json").write_text(json.dumps(config))
    assert pneumojax.load(run).experiment.data.skip_unreadable
    config[section][name] = value
    (run / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"(?s)changed after.*{key} is {value}.*, and was"):
        pneumojax.load(run)
