import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pneumojax
from pneumojax.benchmarks import cases
from pneumojax.benchmarks.sides import with_numpy


@pytest.mark.parametrize("case", cases.kernel_cases(0.02), ids=lambda case: case.name)
def test_the_float64_check_tells_right_from_wrong(case):
    kernel, (*fixed, x) = getattr(with_numpy, case.kernel), case.inputs()
    assert case.error(kernel(case, *fixed, x)) < 1e-5
    off = [1.001 * part for part in x] if isinstance(x, list) else np.float32(1.001) * x
    assert case.error(kernel(case, *fixed, off)) > 5e-4


@pytest.mark.slow
def test_bench_json_compares_with_the_fastest_installed_peer(tmp_path):
    rows = pneumojax.bench("kernels", tmp_path, scale=0.03, rounds=1)
    assert json.loads((tmp_path / "bench.json").read_text()) == rows
    assert len(rows) == 4
    for row in rows:
        assert row["peer_seconds"] == row["peers"][row["peer"]] == min(row["peers"].values())
        assert row["speedup"] == row["peer_seconds"] / row["seconds"]


@pytest.mark.slow
def test_gpu_check_passes_on_whatever_device_there_is(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "gpu-check"
    done = subprocess.run([script, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("\nok ")) == (0, 4), done.stdout
