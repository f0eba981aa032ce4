"""The work of `run foundation`, as a script on torchvision, timm and scikit-learn.

It leaves out the search for copies, the heat maps and the checkpoints, and has no cache.
"""

import json
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from pneumojax.benchmarks.cases.backbones import FINE_TUNED_BATCH
from pneumojax.benchmarks.cases.pipeline import Command
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.torch_networks import Pooled, vision_library
from pneumojax.benchmarks.sides.torch_pipeline import DEVICE, SPLITS, loader, report, timed_script
from pneumojax.core import memory

ROUNDS = 3


def command(case: Command) -> Timed:
    return timed_script(__name__, case, json.dumps([case.trained_images, case.precision]))


def main(folder: Path, size: int, trained_images: int, precision: str) -> None:
    memory.keep_freed_memory()
    v2 = vision_library("torchvision.transforms.v2")

    images, labels = {}, {}
    for split in SPLITS:
        images[split], labels[split] = map(
            torch.cat, zip(*loader(folder / split, size), strict=True)
        )
    changes = [v2.RandomHorizontalFlip(), v2.RandomAffine(15, (0.1, 0.1), (0.7, 1.3))]
    augment = v2.Compose([*changes, v2.ColorJitter(0.12, 0.3), v2.RandomAdjustSharpness(2)])
    features = Pooled("convnext_tiny", size).to(DEVICE, memory_format=torch.channels_last)
    head = nn.Linear(features.width, 2).to(DEVICE)
    groups = [{"params": features.later_blocks(), "lr": 2e-4}, {"params": head.parameters()}]
    optimizer = torch.optim.AdamW(groups, 1e-3, weight_decay=0.05, fused=True)
    network, steps = nn.Sequential(features, head), -(-trained_images // ROUNDS // FINE_TUNED_BATCH)

    def logits(batch: Tensor) -> Tensor:
        colours = (batch.to(DEVICE) / 64 - 2).expand(-1, 3, -1, -1)
        return network(colours.contiguous(memory_format=torch.channels_last)).float().cpu()

    @torch.inference_mode()
    def scores(split: str) -> Tensor:
        return torch.cat([logits(batch) for batch in images[split].split(8)]).softmax(1)[:, 1]

    for _ in range(ROUNDS):
        for rows in torch.randint(len(labels["train"]), (steps, FINE_TUNED_BATCH)):
            batch = torch.stack([augment(image) for image in images["train"][rows]])
            with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16"):
                loss = nn.functional.cross_entropy(logits(batch), labels["train"][rows])
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
        scores("val")
    torch.save(network.state_dict(), folder.with_name("model.pt"))
    report(folder, labels["test"].numpy(), {"result": scores("test").numpy()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), *json.loads(sys.argv[3]))
