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


def _weights_file(case: Command, backbone: str) -> Path:
    """Drawn weights, under PyTorch's names."""
    drawn = drawn_weights(lambda: Network(NetworkConfig(backbone), 2, nnx.Rngs(0)))
    as_torch = {}
    for name, array in drawn.items():
        module, _, leaf = name.removeprefix("encoder.backbone.").rpartition(".")
        theirs = f"{module}.{weights.TORCH_NAMES.get(leaf, leaf)}"
        axes = (-1, -2, *range(array.ndim - 2))
        as_torch[theirs] = array.transpose(axes) if leaf == "kernel" else array
    weights.save(file := case.folder().with_name(f"{backbone}.safetensors"), as_torch)
    return file


def _run(case: Command, out: Path, recipe: str, preset: str, *settings: str) -> Timed:
    line = [sys.executable, "-m", "pneumojax", "run", recipe, "--preset", preset, "--overwrite"]
    line += ["--data", str(case.folder()), "--image-size", str(case.image_size), "--out", str(out)]
    start = time.perf_counter()
    subprocess.run(
        [*line, *(f"--set={s}" for s in settings)], check=True, stdout=subprocess.DEVNULL
    )
    seconds, table = time.perf_counter() - start, pd.read_csv(out / "predictions.csv")
    return Timed(table["p_pneumonia"][table["split"] == "test"].to_numpy(), seconds)


def foundation(case: Command) -> Timed:
    out, file = _cache(case, empty=True) / "foundation", _weights_file(case, "convnext_tiny")
    settings = (f"network.weights={file}", f"train.images={case.trained_images}")
    return _run(case, out, "foundation", "standard", *settings)


def command(case: Command) -> Timed:
    cache, file = _cache(case, empty=case.kind == "first"), _weights_file(case, "resnet18")
    out = cache / "run"

    def run(k: int) -> Timed:
        return _run(case, out, "cgnet", "quick", f"network.weights={file}", f"graph.k={k}")

    if case.kind == "again" and not out.exists():
        run(4)
    # A k that an earlier round has compiled for would flatter the figure.
    rounds = len(list(cache.glob("round-*")))
    found = run(4 if case.kind == "first" else 8 + rounds)
    if case.kind == "again":
        (cache / f"round-{rounds}").touch()
    return found
