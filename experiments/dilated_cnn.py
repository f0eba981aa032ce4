"""The dilated CNN beside three ImageNet networks, and without its dilation or its preprocessing."""

import dataclasses
import math
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import claims
import jax
from flax import nnx
from harness import Paper, main

import pneumojax
from pneumojax.core import cache
from pneumojax.report.names import plain

BACKBONES = ["dilated_cnn", "vgg19", "inception_v4", "mobilenet_v2"]
UNCHANGED = {"enhance.brightness": 0, "enhance.contrast": 1, "enhance.expansion": 0}
# At `quick`, the ImageNet networks train their head alone, on images that are not augmented.
FROZEN = {"network.frozen": True, "train.epochs": 30, "train.learning_rate": 1e-3} | {
    f"augment.{name}": 0 for name in ("rotation", "zoom", "shift", "brightness", "contrast")
}
TUNED = {"train.learning_rate": 3e-4}


def judge(paper: Paper, measured: dict[str, claims.Measured]) -> list[claims.Claim]:
    own, *others = (
        dataclasses.replace(
            measured.get(name, claims.Measured()), published=paper.published("networks", name)
        )
        for name in BACKBONES
    )
    vgg, inception, mobile = (own - other for other in others)
    frozen = ", frozen" * paper.quick
    return [
        claims.reaches("Accuracy of the dilated CNN", "Table 2", own),
        claims.matches(f"It is about as accurate as MobileNetV2{frozen}", "Table 2", mobile),
        claims.gains(f"It is more accurate than Inception-v4{frozen}", "Table 2", inception),
        claims.gains(f"It is more accurate than VGG19{frozen}", "Table 2", vgg),
    ]


def study(paper: Paper) -> None:
    rows, runs = [], []
    backbones = paper.backbones(BACKBONES, ["dilated_cnn", "inception_v4", "mobilenet_v2"])
    for name in backbones:
        changes = {} if name == "dilated_cnn" else FROZEN if paper.quick else TUNED
        start = time.perf_counter()
        runs.append(paper.run(name, {"network.backbone": name, **changes}))
        seconds, figures = time.perf_counter() - start, runs[-1].metrics[paper.split]
        weights = nnx.state(pneumojax.load(runs[-1].path).folds[0].network, nnx.Param)
        errors = {"Type I error": figures["specificity"], "Type II error": figures["sensitivity"]}
        rows.append(
            {"Network": plain(name) + ", frozen" * (changes is FROZEN), **paper.figures(figures)}
            | {k: (math.nan if right is None else 1 - right, "%.3f") for k, right in errors.items()}
            | {"Parameters": (sum(leaf.size for leaf in jax.tree.leaves(weights)), "%d")}
            | {"Seconds, whole run": (seconds, "%.0f")}
            | paper.beside("networks", name)
        )
    each = zip(backbones, paper.measured(*runs), strict=True)
    paper.claims += judge(paper, {name: own["accuracy"] for name, own in each})
    title = "The dilated CNN and the ImageNet networks"
    paper.add("networks", title, rows, runs[0], "confusion", "roc", "learning", "heat_maps")
    if len(runs) > 1:
        compared = pneumojax.compare([r.path for r in runs], paper.out / "compared", overwrite=True)
        paper.add("compared", "The networks side by side", [], compared, "runs")
    cells = [{}, {"network.dilation": False}, UNCHANGED]
    if paper.quick:
        paper.left_out.append("The network with neither dilation nor preprocessing: too slow.")
    else:
        cells.append({"network.dilation": False, **UNCHANGED})
    parts = paper.ablate("parts", "With and without dilation and preprocessing", {}, cells=cells)
    gain = parts(*parts.cells[0]) - parts(*parts.cells[1])
    paper.claims.append(claims.gains("Dilation raises accuracy", "Its discussion; no table", gain))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:  # A network from the cache would take no time.
        for kept in (cache.root() / name for name in ("downloads", "weights")):
            if kept.exists():
                Path(empty, kept.name).symlink_to(kept)
        with mock.patch.dict(os.environ, PNEUMOJAX_CACHE=empty):
            main("dilated-cnn", study)
