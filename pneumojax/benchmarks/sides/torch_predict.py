"""The work of `predict` on one image by `cgnet --preset quick`, as a script on timm.

It leaves out the check for unfamiliar images.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from pneumojax.benchmarks.cases.pipeline import Command
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.torch_networks import vision_library
from pneumojax.benchmarks.sides.torch_pipeline import DEVICE, timed_script


def _model() -> nn.Sequential:
    """The network up to its features, and the classifier."""
    network = vision_library("timm").create_model("resnet18", num_classes=256)
    return nn.Sequential(network, nn.Sequential(nn.Linear(256, 32), nn.Linear(32, 2))).eval()


def command(case: Command) -> Timed:
    stored = {"weights": _model().state_dict(), "bank": torch.randn(case.trained_images, 256)}
    torch.save(stored, case.folder().with_name("stored.pt"))
    timed_script(__name__, case, str(case.one_image()))
    return timed_script(__name__, case, str(case.one_image()))


@torch.inference_mode()
def main(folder: Path, size: int, file: str) -> None:
    stored = torch.load(folder.with_name("stored.pt"), DEVICE, mmap=True)
    with torch.device("meta"):
        network, classifier = model = _model()
    model.load_state_dict(stored["weights"], assign=True)
    grey = np.array(Image.open(file).resize((size, size), Image.Resampling.BILINEAR))
    x = network((torch.from_numpy(grey).to(DEVICE) / 64 - 2).expand(1, 3, -1, -1))
    near = torch.cdist(x, stored["bank"]).topk(4, largest=False).indices
    logits = classifier((x + stored["bank"][near].sum(1)) / 4)
    np.save(folder.with_name("result.npy"), logits.softmax(1)[:, 1].cpu().numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
