"""Two processes on loopback, with two CPU devices each, against one device."""

import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import pneumojax
from pneumojax import InputError, kernels
from pneumojax.core import processes
from pneumojax.training import checkpoints, search, sharding

OPTIONS = {"preset": "quick", "backbone": "aoctnet", "image_size": 16, "epochs": 3}
OPTIONS["settings"] = {"train.optimizer": "sgd", "network.precision": "float32", "gnet.epochs": 2}
# It keeps a checkpoint of the second epoch, which a finished run would have removed.
WORKER = """
import json, shutil, sys
import pneumojax

port, number, data, out, options = sys.argv[1:]
pneumojax.distribute(f"127.0.0.1:{port}", 2, int(number))
from pneumojax.training import checkpoints, loop, search

def save(folder, step, tree, save=checkpoints.save):
    save(folder, step, tree)
    if step == 2 and number == "0":
        shutil.copytree(folder / "2", f"{out}-checkpoints/2")

checkpoints.save, loop.CHECKPOINT_SECONDS, search.SPLIT_FROM = save, 0, 0
print(pneumojax.run("cgnet", data, out, **json.loads(options)).metrics["test"]["auc"])
"""


def together(line_of, cache_of):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    started = [
        subprocess.Popen(
            [sys.executable, *map(str, line_of(port, number))],
            env=os.environ
            | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
            | {"PNEUMOJAX_CACHE": str(cache_of(number))},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for number in range(2)
    ]
    try:
        return [(one.communicate(timeout=400)[0], one.returncode) for one in started]
    finally:
        for one in started:
            one.kill()


@pytest.mark.slow
def test_two_processes_train_as_one_device_does(image_folder, tmp_path, monkeypatch, caplog):
    out = tmp_path / "both"
    ended = together(
        lambda port, number: ["-c", WORKER, port, number, image_folder, out, json.dumps(OPTIONS)],
        lambda _: tmp_path / "shared",
    )
    assert [code for _, code in ended] == [0, 0], ended
    assert ended[0][0].split()[-1] == ended[1][0].split()[-1]
    assert json.loads((out / "config.json").read_text())["hardware"].startswith("4 ")
    theirs = pd.read_csv(out / "predictions.csv")["p_pneumonia"]

    def alone(name):
        monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path / f"cache-{name}"))
        found = pneumojax.run("cgnet", image_folder, tmp_path / name, **OPTIONS).predictions
        np.testing.assert_allclose(found["p_pneumonia"], theirs, atol=1e-3)

    monkeypatch.setattr(sharding, "data_mesh", lambda _: sharding.one_device())
    monkeypatch.setattr(pneumojax.report, "write", lambda to, *_: stub_report(to))
    alone("single")
    restore = checkpoints.restore
    monkeypatch.setattr(
        checkpoints, "restore", lambda _, like: restore(tmp_path / "both-checkpoints", like)
    )
    with caplog.at_level("INFO", "pneumojax"):
        alone("resumed")
    assert "after epoch 2" in caplog.text


def stub_report(folder):
    (folder / "figures").mkdir()
    (folder / "report.html").touch()


@pytest.mark.slow
def test_the_command_refuses_processes_with_caches_of_their_own(tmp_path):
    def line(port, number):
        join = ["--coordinator", f"127.0.0.1:{port}", "--processes", 2, "--process", number]
        return ["-m", "pneumojax", *join, "list"]

    for output, code in together(line, lambda number: tmp_path / str(number)):
        assert (code, "PNEUMOJAX_CACHE" in output) == (2, True), output


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("127.0.0.1:1", None, 0), "together"),
        (("127.0.0.1", 2, 0), "HOST:PORT"),
        (("127.0.0.1:1", 2, 2), "from 0"),
    ],
)
def test_a_mistake_is_named_before_anything_connects(given, message):
    with pytest.raises(InputError, match=message):
        processes.join(*given)


def test_a_split_search_equals_a_whole_one_among_copies(monkeypatch):
    assert jax.device_count() > 1
    monkeypatch.setattr(search, "SPLIT_FROM", 0)
    x = np.random.default_rng(0).integers(3, size=(101, 2)).astype(np.float32)
    np.testing.assert_equal(
        search.nearest(x, 5, None, "euclidean"),
        tuple(map(np.asarray, kernels.nearest_neighbors(x, 5))),
    )
