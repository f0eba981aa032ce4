"""The dilated CNN beside three ImageNet networks, and without its dilation or its preprocessing."""

import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import jax
from flax import nnx
from harness import Paper, main

import pneumojax
from pneumojax.core import cache

BACKBONES = ["dilated_cnn", "vgg19", "inception_v4", "mobilenet_v2"]
UNCHANGED = {"enhance.brightness": 0, "enhance.contrast": 1, "enhance.expansion": 0}
# At `quick`, the ImageNet networks train their head alone, on images that are not augmented.
FROZEN = {"network.frozen": True, "train.epochs": 30, "train.learning_rate": 1e-3} | {
    f"augment.{name}": 0 for name in ("rotation", "zoom", "shift", "brightness", "contrast")
}
TUNED = {"train.learning_rate": 3e-4}


def study(paper: Paper) -> None:
    rows, runs = [], []
    for name in paper.backbones(BACKBONES, ["dilated_cnn", "inception_v4", "mobilenet_v2"]):
        changes = {} if name == "dilated_cnn" else FROZEN if paper.quick else TUNED
        start = time.perf_counter()
        runs.append(paper.run(name, {"network.backbone": name, **changes}))
        seconds, figures = time.perf_counter() - start, runs[-1].metrics[paper.split]
        weights = nnx.state(pneumojax.load(runs[-1].path).folds[0].network, nnx.Param)
        errors = {"Type I error": figures["specificity"], "Type II error": figures["sensitivity"]}
        rows.append(
            {"Network": name + ", frozen" * (changes is FROZEN), **paper.figures(figures)}
            | {kind: f"{1 - right:.3f}" for kind, right in errors.items() if right is not None}
            | {"Parameters": f"{sum(leaf.size for leaf in jax.tree.leaves(weights)):,}"}
            | {"Seconds, whole run": f"{seconds:.0f}"}
            | paper.beside("networks", name)
        )
    paper.table("networks", "The dilated CNN and the ImageNet networks", rows)
    paper.show(runs[0], "learning", "confusion", "roc", "heat_maps")
    if len(runs) > 1:
        folders = [run.path for run in runs]
        paper.show(pneumojax.compare(folders, paper.out / "compared", overwrite=True), "runs")
    cells = [{}, {"network.dilation": False}, UNCHANGED]
    if paper.quick:
        paper.left_out.append("The network with neither dilation nor preprocessing: too slow.")
    else:
        cells.append({"network.dilation": False, **UNCHANGED})
    paper.ablate("parts", "With and without dilation and preprocessing", {}, cells=cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:  # A network from the cache would take no time.
        for kept in (cache.root() / name for name in ("downloads", "weights")):
            if kept.exists():
                Path(empty, kept.name).symlink_to(kept)
        with mock.patch.dict(os.environ, PNEUMOJAX_CACHE=empty):
            main("dilated-cnn", study)
