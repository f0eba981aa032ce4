"""Our side of the pipeline suite: the reader, and each command in a process of its own."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from flax import nnx

from pneumojax.backbones import Network, NetworkConfig, weights
from pneumojax.backbones.named_arrays import save_arrays
from pneumojax.benchmarks.cases.pipeline import Command
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.jax_networks import drawn_weights
from pneumojax.data.readers import expansion


def _cache(case: Command, empty: bool) -> Path:
    cache = case.folder().with_name(f"cache-{case.images}-{case.image_size}")
    if empty:
        shutil.rmtree(cache, ignore_errors=True)
    os.environ["PNEUMOJAX_CACHE"] = str(cache)
    return cache


def decoding(case: Command) -> Timed:
    _cache(case, empty=True)
    start = time.perf_counter()
    found = expansion.read_files(sorted(case.folder().rglob("*.jpeg")), case.image_size).images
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
    save_arrays(file := case.folder().with_name(f"{backbone}.safetensors"), as_torch)
    return file


def _seconds(*words: object) -> float:
    line = [sys.executable, "-m", "pneumojax", *map(str, words), "--overwrite"]
    start = time.perf_counter()
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _run(case: Command, out: Path, recipe: str, preset: str, *settings: str) -> Timed:
    options = ["--data", case.folder(), "--image-size", case.image_size, "--out", out]
    options += [f"--set={setting}" for setting in settings]
    seconds = _seconds("run", recipe, "--preset", preset, *options)
    table = pd.read_csv(out / "predictions.csv")
    return Timed(table["p_pneumonia"][table["split"] == "test"].to_numpy(), seconds)


def foundation(case: Command) -> Timed:
    out, file = _cache(case, empty=True) / "foundation", _weights_file(case, "convnext_tiny")
    settings = (f"network.weights={file}", f"train.images={case.trained_images}")
    return _run(case, out, "foundation", "standard", *settings)


def _cgnet(case: Command, out: Path, k: int = 4) -> Timed:
    file = _weights_file(case, "resnet18")
    return _run(case, out, "cgnet", "quick", f"network.weights={file}", f"graph.k={k}")


def first(case: Command) -> Timed:
    return _cgnet(case, _cache(case, empty=True) / "run")


def _first_run(case: Command) -> Path:
    """Its folder. It is made if no earlier case has made it."""
    if not (out := _cache(case, empty=False) / "run").exists():
        first(case)
    return out


def again(case: Command) -> Timed:
    # A k that an earlier round has compiled for would flatter the figure.
    cache = _first_run(case).parent
    rounds = len(list(cache.glob("round-*")))
    return _cgnet(case, cache / f"round-{rounds}", 8 + rounds)


def predict(case: Command) -> Timed:
    run = _first_run(case)
    words = ("predict", run, case.one_image(), "--out", out := run.with_name("predicted.csv"))
    _seconds(*words)
    seconds = _seconds(*words)
    return Timed(pd.read_csv(out)["p_pneumonia"].to_numpy(), seconds)
