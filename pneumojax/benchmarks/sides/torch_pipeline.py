"""The work of `run cgnet --preset quick`, as a script on torchvision, timm and scikit-learn.

It leaves out the search for copies, the heat maps and the stored model, and has no cache.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pneumojax.benchmarks.cases.pipeline import Command
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.torch_networks import vision_library
from pneumojax.core import memory
from pneumojax.core.processes import cores

SPLITS = ("train", "val", "test")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def loader(folder: Path, size: int) -> Any:
    """Grey files stay grey until they are small. ImageFolder's default makes them RGB first."""
    from PIL import Image

    vision = vision_library("torchvision")
    steps = vision.transforms.Compose(
        [vision.transforms.Resize((size, size)), vision.transforms.PILToTensor()]
    )
    images = vision.datasets.ImageFolder(folder, steps, loader=Image.open)
    return torch.utils.data.DataLoader(images, 32, num_workers=min(16, cores()))


def decode(case: Command) -> Timed:
    folder, start = case.folder(), time.perf_counter()
    loaders = (loader(folder / split, case.image_size) for split in SPLITS)
    corners = [images[:, 0, 0, 0].clone() for batches in loaders for images, _ in batches]
    return Timed(torch.cat(corners), time.perf_counter() - start)


def command(case: Command) -> Timed:
    return timed_script(__name__, case)


def timed_script(module: str, case: Command, *arguments: str) -> Timed:
    folder, start = case.folder(), time.perf_counter()
    line = [sys.executable, "-m", module, str(folder), str(case.image_size), *arguments]
    subprocess.run(line, check=True)
    return Timed(np.load(folder.with_name("result.npy")), time.perf_counter() - start)


def _trained(x: Tensor, labels: Tensor, hidden: int, epochs: int) -> nn.Sequential:
    layers = nn.Sequential(nn.Linear(x.shape[1], hidden), nn.Linear(hidden, 2)).to(DEVICE)
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(layers(x[rows]), labels[rows]).backward()
            optimizer.step()
    return layers.requires_grad_(False)


def _chains(x: dict[str, Tensor], labels: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """The features of the result and of its four controls."""
    from sklearn.neighbors import NearestNeighbors

    bank = x["train"]
    search = NearestNeighbors(n_neighbors=4).fit(bank.cpu())
    near = {s: search.kneighbors(None if s == "train" else x[s].cpu())[1] for s in SPLITS}

    def batched(rows: Tensor, order: Tensor) -> Tensor:
        parts = []
        for batch in rows[order].split(128):
            found = torch.cdist(batch, batch).topk(min(97, len(batch)), largest=False).indices
            parts.append(batch[found].mean(1))
        return torch.cat(parts)[order.argsort()]

    return {
        "result": {s: (x[s] + bank[near[s]].sum(1)) / 4 for s in SPLITS},
        "no_graph": x,
        "random_graph": {
            s: (x[s] + bank[torch.randint(len(bank), near[s].shape)].sum(1)) / 4 for s in SPLITS
        },
        "shuffled": {s: batched(x[s], torch.randperm(len(x[s]))) for s in SPLITS},
        "sorted": {s: batched(x[s], labels[s].argsort()) for s in SPLITS},
    }


def report(folder: Path, truth: np.ndarray, outputs: dict[str, np.ndarray]) -> None:
    from matplotlib.figure import Figure
    from sklearn import calibration, metrics

    draws = np.random.default_rng(0).integers(len(truth), size=(1000, len(truth)))
    lines = []
    for name, p in outputs.items():
        samples = [metrics.roc_auc_score(truth[rows], p[rows]) for rows in draws]
        lines.append(f"<p>{name}: {np.nanpercentile(samples, [2.5, 97.5])}")
    p = outputs["result"]
    for number, draw in enumerate(
        (
            metrics.RocCurveDisplay.from_predictions,
            metrics.PrecisionRecallDisplay.from_predictions,
            calibration.CalibrationDisplay.from_predictions,
            lambda y, p, ax: metrics.ConfusionMatrixDisplay.from_predictions(y, p > 0.5, ax=ax),
        )
    ):
        figure = Figure((3.8, 3.7), 170)
        draw(truth, p, ax=figure.subplots())
        for suffix in ("png", "pdf"):
            figure.savefig(folder.with_name(f"{number}.{suffix}"))
    folder.with_name("report.html").write_text("".join(lines))
    np.save(folder.with_name("result.npy"), p)


def main(folder: Path, size: int) -> None:
    memory.keep_freed_memory()
    network = vision_library("timm").create_model("resnet18", num_classes=0).eval()
    network.to(DEVICE, memory_format=torch.channels_last)
    x, labels = {}, {}
    with torch.no_grad():
        for split in SPLITS:
            vectors, classes = [], []
            for images, own in loader(folder / split, size):
                colour = (images.to(DEVICE) / 64 - 2).expand(-1, 3, -1, -1)
                vectors.append(network(colour.contiguous(memory_format=torch.channels_last)))
                classes.append(own.to(DEVICE))
            x[split], labels[split] = torch.cat(vectors), torch.cat(classes)
    head = _trained(x["train"], labels["train"], 256, 30)
    outputs = {}
    for name, parts in _chains({s: head[0](x[s]) for s in SPLITS}, labels).items():
        gnet = _trained(parts["train"], labels["train"], 32, 40)
        outputs[name] = gnet(parts["test"]).softmax(1)[:, 1].cpu().numpy()
    report(folder, labels["test"].cpu().numpy(), outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
