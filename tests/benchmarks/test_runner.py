import json
import subprocess
from pathlib import Path

import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import pneumojax
from pneumojax import InputError, cli
from pneumojax.report import benchmark


@pytest.mark.slow
def test_bench_compares_with_the_fastest_peer_at_the_users_sizes(command, tmp_path):
    choice = ("--case", "Chebyshev", "--size", "rows=90", "--peer", "numpy", "--rounds", 1)
    done = command("bench", "kernels", *choice, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads((tmp_path / "bench.json").read_text())
    assert (row["suite"], row["peer"]) == ("kernels", "numpy")
    assert row["speedup"] == row["peer_seconds"] / row["seconds"]
    assert row["case"] in done.stdout
    assert row["case"] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suite": "grahp"}, "Did you mean 'graph'"),
        ({"scale": 0}, "--scale"),
        ({"rounds": 0}, "--rounds"),
        ({"peers": ["pyg"]}, "peer 'pyg'"),
        ({"peers": [lambda x, k: x]}, "beside one kernel"),
        ({"peers": [lambda x: x], "cases": ["k-NN"]}, r"must take \(x, k\)"),
        ({"peers": ["json:lods"]}, "Did you mean 'loads'"),
        ({"sizes": {"rows": 100_000}}, "30,000 rows at most"),
        ({"cases": ["resnet"]}, "The cases are"),
        ({"sizes": {"row": 5}}, "Did you mean 'rows'"),
        ({"sizes": {"rows": 0}}, "1 or more"),
        ({"sizes": {"rows": 10}}, "below the 10 rows"),
        ({"suite": "graph", "sizes": {"rows": 100_000}}, "the limit is"),
        ({"suite": "backbones", "sizes": {"image_size": 9}}, "alexnet needs"),
    ],
)
def test_a_mistake_is_named_before_anything_is_timed(options, message):
    with pytest.raises(InputError, match=message):
        pneumojax.bench(**options)


@pytest.mark.slow
def test_a_users_function_is_checked_and_timed_with_the_rest(tmp_path):
    (tmp_path / "my_distances.py").write_text(
        "import jax\n\n@jax.jit\ndef direct(x: jax.Array):\n"
        "    return ((x[:, None] - x[None]) ** 2).sum(2) ** 0.5\n"
    )
    small = {"cases": ["distances"], "sizes": {"rows": 50, "width": 4}, "rounds": 1}
    peers = [f"{tmp_path}/my_distances.py:direct", lambda x: cdist(x, x), "numpy"]
    (row,) = pneumojax.bench(peers=peers, **small)
    assert set(row["peers"]) == {"direct", "<lambda>", "numpy"}
    with pytest.raises(InputError, match="off by"):
        pneumojax.bench(peers=[lambda x: cdist(x, x, "cityblock")], **small)


def test_sizes_are_whole_numbers():
    error = CliRunner().invoke(cli.app, ["bench", "--size", "rows=many"]).exception
    assert isinstance(error, InputError)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "options"),
    [
        ("kernels", {"sizes": {"rows": 150, "width": 32, "k": 9}}),
        ("graph", {"sizes": {"epochs": 3}}),
        ("ablation", {"sizes": {"seeds": 1, "epochs": 20}}),
        ("convolutions", {"cases": ["dilation 3", "1x1"]}),
        ("backbones", {"cases": ["aoctnet", "squeezenet inf"], "sizes": {"image_size": 32}}),
        ("pipeline", {"sizes": {"image_size": 32}}),
    ],
)
def test_every_installed_side_passes_its_check(suite, options, tmp_path, visit):
    rows = pneumojax.bench(suite, tmp_path, scale=0.03, rounds=1, **options)
    assert json.loads((tmp_path / "bench.json").read_text()) == rows
    for row in rows:
        assert row["peer_seconds"] == min(row["peers"].values(), default=None)
    assert visit(tmp_path / "report.html").locator("#speedups tbody tr").count() == len(rows)


@pytest.mark.slow
def test_gpu_check_passes_on_whatever_device_there_is(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "gpu-check"
    done = subprocess.run([script, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("\nok ")) == (0, 5), done.stdout


def test_a_curve_joins_the_cases_that_differ_in_one_size():
    def row(family, **sizes):
        times = {"seconds": sizes["rows"], "limit_seconds": 1, "peers": {"numpy": 2}}
        return {"case": family, "family": family, "sizes": sizes, **times}

    rows = [row("a", rows=10, k=1), row("a", rows=20, k=1), row("a", rows=30, k=2)]
    assert len(benchmark.curves([*rows, row("b", rows=40, k=1)])) == 1
