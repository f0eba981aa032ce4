"""CGNet's grid as a PyTorch loop over its cells, timed on the first seed."""

import time

import torch
from torch import Tensor, nn

from pneumojax.benchmarks.cases.ablation import CELLS, HIDDEN, MINIBATCH, Grid
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.with_torch import reconstruct_batches


def grid(case: Grid, x: Tensor, labels: Tensor) -> Timed:
    start = time.perf_counter()
    found = [_cell(case, x, labels, size, k) for size, k in CELLS]
    seconds = (time.perf_counter() - start) * case.seeds
    return Timed(found[0], seconds, "from one seed")


def _reconstruct(x: Tensor, size: int, k: int) -> Tensor:
    order, whole = torch.randperm(len(x), device=x.device), len(x) // size * size
    parts = [x[order[:whole]].view(-1, size, x.shape[1]), x[order[whole:]][None]]
    done = [reconstruct_batches(part, min(k, part.shape[1] - 1)) for part in parts if part.numel()]
    return torch.cat([part.flatten(0, 1) for part in done])[order.argsort()]


def _cell(case: Grid, x: Tensor, labels: Tensor, size: int, k: int) -> Tensor:
    train, *held_out = (_reconstruct(x[span], size, k) for span in case.splits.values())
    labels = labels[case.splits["train"]]
    mean, scale = train.mean(0), train.var(0).sum().sqrt() / 10
    train, weights = (train - mean) / scale, 1 / labels.bincount()
    model = nn.Sequential(nn.Linear(case.width, HIDDEN), nn.Linear(HIDDEN, 2)).to(x.device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, case.epochs)
    for _ in range(case.epochs):
        order = torch.randperm(len(train), device=x.device)
        for rows, wanted in zip(*(a[order].split(MINIBATCH) for a in (train, labels)), strict=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(rows), wanted, weights).backward()
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        return [model((rows - mean) / scale).softmax(1).cpu() for rows in held_out][-1]
