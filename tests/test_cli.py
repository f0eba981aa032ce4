import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from pneumojax import cli


def test_help_does_not_import_jax():
    check = "import sys, pneumojax.cli; sys.exit('jax' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
    for name in typer.main.get_command(cli.app).commands:
        assert f"Example: pneumojax {name}" in CliRunner().invoke(cli.app, [name, "--help"]).output


def test_list_shows_recipes_presets_backbones_and_settings(command):
    shown = command("list").stdout
    assert all(word in shown for word in ("cgnet", "paper", "aoctnet", "graph.k_fraction"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--data", "phantom", "--set", "k"], "KEY=VALUE"),
        (["--data", "phantom", "--set", "graph.k=2", "--set", "graph.k=3"], "graph.k twice"),
        (["--data", "phantom", "--plugin", "./parts"], "a module's name or a .py file"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_nothing(command, tmp_path, arguments, message):
    done = command("run", "cgnet", *arguments, "--out", "run", cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_predict_on_one_device_gives_the_rows_of_a_run_on_two(
    command, trained, image_folder, tmp_path
):
    assert (
        command(
            "predict", trained.path, image_folder / "test", "--out", tmp_path / "p.csv"
        ).returncode
        == 0
    )
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table) == ["id", "predicted", "p_normal", "p_pneumonia", "unfamiliar"]
    expected = trained.predictions.set_index("id").loc["test/" + table["id"], "p_pneumonia"]
    np.testing.assert_allclose(table["p_pneumonia"], expected, atol=1e-5)


@pytest.mark.slow
def test_features_feed_a_run(command, tmp_path):
    options = ["--backbone", "aoctnet", "--weights", "random", "--image-size", 16]
    command("features", "phantom", *options, "--out", "f.npz", cwd=tmp_path, check=True)
    with np.load(tmp_path / "f.npz") as saved:
        assert saved.files[:6] == ["features", "ids", "labels", "splits", "sites", "patients"]
        tested = (saved["splits"] == "test").sum()
    done = command(
        "run", "cgnet", "--data", "f.npz", "--out", "run", "--set", "graph.k=3", cwd=tmp_path
    )
    assert done.stdout.splitlines()[-1] == str(tmp_path / "run" / "report.html")
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert (metrics["test"]["n"], metrics["synthetic"]) == (tested, True)


@pytest.mark.slow
def test_a_killed_run_continues_to_the_same_result(command, tmp_path):
    line = [
        "run",
        "cgnet",
        "--data",
        "phantom",
        "--preset",
        "quick",
        "--backbone",
        "aoctnet",
        "--out",
    ]
    first, second = (os.environ | {"PNEUMOJAX_CACHE": str(tmp_path / name)} for name in "ab")
    command(*line, tmp_path / "whole", env=first, check=True)
    often = "from pneumojax import cli, training; training.loop.CHECKPOINT_SECONDS = 0; cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", often, *line, tmp_path / "broken"], env=second
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("b/networks/*/checkpoints/3")):
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Resuming" in command(*line, tmp_path / "broken", env=second).stderr
    whole, broken = (
        (tmp_path / name / "predictions.csv").read_text() for name in ("whole", "broken")
    )
    assert whole == broken
