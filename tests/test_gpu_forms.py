"""What differs on a GPU, as far as a machine without one can tell."""

import importlib.util
import re
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax import InputError, graphs, kernels
from pneumojax.benchmarks import reference
from pneumojax.cli import faults
from pneumojax.kernels.largest import top_k
from pneumojax.kernels.platforms import compiling_for, on_cpu
from pneumojax.training import batches, inference

SCRIPT = Path(__file__).parents[1] / "scripts" / "gpu-check"


@pytest.fixture
def as_a_gpu():
    with compiling_for("gpu"):
        yield


def test_jit_keeps_the_platforms_apart():
    traced = jax.jit(lambda: on_cpu())
    with jax.default_device(jax.devices("cpu")[0]):
        assert traced()
        with compiling_for("gpu"):
            assert not traced()


@pytest.mark.parametrize(("n", "k"), [(137, 17), (1999, 40), (30_011, 20)])
def test_top_k_equals_a_stable_sort_also_among_ties(as_a_gpu, n, k):
    rng = np.random.default_rng(n)
    x = np.float32([rng.standard_normal(n), rng.integers(n // 8, size=n), np.arange(n), np.ones(n)])
    x = np.vstack([x, np.where(np.arange(n) % (n // 3), -np.inf, 0).astype(np.float32)])
    values, columns = jax.jit(top_k, static_argnums=1)(x, k)
    np.testing.assert_array_equal(columns, np.argsort(-x, 1, kind="stable")[:, :k])
    np.testing.assert_array_equal(values, np.take_along_axis(x, np.asarray(columns), 1))


def test_the_kernels_and_sums_match_float64(as_a_gpu):
    x = reference.awkward_inputs(301, 9)["offset"]
    np.testing.assert_array_equal(kernels.knn_adjacency(x, 20), reference.knn_adjacency(x, 20))
    exact = reference.reconstruct_features(x, 5, 32)
    np.testing.assert_allclose(kernels.reconstruct_features(x, 5, batch_size=32), exact, 1e-5)
    graph = graphs.Graph(np.array([[1, 2], [0, 0], [2, 1]]), x[:3, :2])
    for rows in (x[:3, 0], x[:3], x[:3].reshape(3, 3, 3)):
        exact = np.einsum("nk,nk...->n...", graph.weights, rows[graph.indices], dtype=float)
        np.testing.assert_allclose(graphs.aggregate(graph, rows), exact, 1e-5)


def test_predictions_ask_for_full_float32(as_a_gpu):
    layer = nnx.Linear(3, 2, rngs=nnx.Rngs(0))
    assert "HIGHEST" in str(jax.make_jaxpr(inference.in_full_precision(layer))(np.ones((1, 3))))


def test_inference_batches_shrink_with_the_memory_and_the_image():
    cases = [(60e9, 224), (6e9, 224), (60e9, 1024), (2e9, 1024)]
    assert [batches.images_in(*case) for case in cases] == [64, 16, 8, 1]


def test_running_out_of_memory_says_what_to_lower():
    with pytest.raises(InputError, match=r"Lower train\.batch_size"), faults.handled():
        jax.jit(lambda x: jax.numpy.broadcast_to(x, (2**25, 2**25)))(1.0).block_until_ready()


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("jax_cuda13_plugin"), reason="no CUDA compiler")
@pytest.mark.parametrize(("program", "count"), [("rows", 10), ("training", 24), ("inference", 24)])
def test_every_program_compiles_for_one_and_eight_h100s(program, count):
    command = [SCRIPT, "--compile-only", "--program", program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr  # It fits, and has no host callback.
    found = re.findall(r"([\d.]+) GB a GPU, sorts rows of (\d+), loops (\d+)", done.stdout)
    assert len(found) == count
    gigabytes, sorted_row, rounds = np.array(found, float).max(0)
    assert 0 < gigabytes < 80
    assert sorted_row < 5000  # Of 11,312 or 100,000.
    assert rounds < 100
