"""Our side of the pipeline suite: the reader, and `pneumojax run` in a process of its own."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from flax import nnx

from pneumojax.backbones import Network, NetworkConfig, weights
from pneumojax.benchmarks.cases.pipeline import Command
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.jax_networks import drawn_weights
from pneumojax.data.imaging import images


def _cache(case: Command, empty: bool) -> Path:
    cache = case.folder().with_name(f"cache-{case.images}-{case.image_size}")
    if empty:
        shutil.rmtree(cache, ignore_errors=True)
    os.environ["PNEUMOJAX_CACHE"] = str(cache)
    return cache


def decode(case: Command) -> Timed:
    _cache(case, empty=True)
    start = time.perf_counter()
    found = images.read_files(sorted(case.folder().rglob("*.jpeg")), case.image_size).images
    seconds = time.perf_counter() - start
    return Timed(found.pool[:, 0, 0], seconds)


def command(case: Command) -> Timed:
    cache, data = _cache(case, empty=case.kind == "first"), case.folder()
    file, out = data.with_name("resnet18.safetensors"), cache / "run"
    drawn = drawn_weights(lambda: Network(NetworkConfig(), 2, nnx.Rngs(0)))
    as_torch = {}
    for name, array in drawn.items():
        module, _, leaf = name.removeprefix("encoder.backbone.").rpartition(".")
        theirs = f"{module}.{weights.TORCH_NAMES.get(leaf, leaf)}"
        as_torch[theirs] = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array
    weights.save(file, as_torch)

    def run(k: int) -> float:
        line = [sys.executable, "-m", "pneumojax", "run", "cgnet", "--preset", "quick"]
        line += ["--data", str(data), "--image-size", str(case.image_size), "--out", str(out)]
        line += ["--set", f"network.weights={file}", "--set", f"graph.k={k}", "--overwrite"]
        start = time.perf_counter()
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    if case.kind == "again" and not out.exists():
        run(4)
    # A k that an earlier round has compiled for would flatter the figure.
    rounds = len(list(cache.glob("round-*")))
    seconds = run(4 if case.kind == "first" else 8 + rounds)
    if case.kind == "again":
        (cache / f"round-{rounds}").touch()
    table = pd.read_csv(out / "predictions.csv")
    return Timed(table["p_pneumonia"][table["split"] == "test"].to_numpy(), seconds)
