"""CGNet's grid in PyTorch, given our algebra and batching, and timed on the first seed."""

import itertools
import math
import time

import torch
from torch import Tensor, nn

from pneumojax.benchmarks.cases.ablation import CELLS, HIDDEN, MINIBATCH, Grid
from pneumojax.benchmarks.sides import Timed
from pneumojax.benchmarks.sides.with_torch import reconstruct_batches


def grid(case: Grid, x: Tensor, labels: Tensor) -> Timed:
    start = time.perf_counter()
    by_size = itertools.groupby(CELLS, lambda cell: cell[0])
    families = [(size, [k for _, k in cells]) for size, cells in by_size]
    train, *held_out = (
        torch.cat([_reconstruct(x[span], *family) for family in families])
        for span in case.splits.values()
    )
    found = _heads(case, train, labels[case.splits["train"]], held_out)
    return Timed(found[-1][0], (time.perf_counter() - start) * case.seeds, "from one seed")


def _reconstruct(x: Tensor, size: int, ks: list[int]) -> Tensor:
    """`[ks, rows, width]`."""
    order, whole = torch.randperm(len(x), device=x.device), len(x) // size * size
    parts = [x[order[:whole]].view(-1, size, x.shape[1]), x[order[whole:]][None]]
    done = [
        reconstruct_batches(part, [min(k, part.shape[1] - 1) for k in ks]).flatten(1, 2)
        for part in parts
        if part.numel()
    ]
    return torch.cat(done, 1)[:, order.argsort()]


def _heads(case: Grid, train: Tensor, labels: Tensor, held_out: list[Tensor]) -> list[Tensor]:
    """Every cell's GNet at once, with its layers multiplied first into one relative logit."""
    mean = train.mean(1, keepdim=True)
    scale = torch.linalg.vector_norm(train.sub_(mean), dim=(1, 2), keepdim=True)
    scale /= 10 * math.sqrt(len(labels))
    train, weights = train.div_(scale), (len(labels) / 2 / labels.bincount())[labels]
    shapes = ((case.width, HIDDEN), (1, HIDDEN), (HIDDEN, 2), (1, 2))
    arrays = [train.new_empty(len(train), *shape).normal_(0, 0.05) for shape in shapes]
    first, first_bias, second, second_bias = (array.requires_grad_() for array in arrays)

    def logits(rows: Tensor) -> Tensor:
        column = second.diff()
        return torch.baddbmm(first_bias @ column + second_bias.diff(), (first @ column).mT, rows.mT)

    optimizer = torch.optim.Adam(arrays, 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, case.epochs)
    loss, wanted = nn.functional.binary_cross_entropy_with_logits, labels.float()
    for _ in range(case.epochs):
        for rows in torch.randperm(len(labels), device=train.device).split(MINIBATCH):
            optimizer.zero_grad()
            found = logits(train.index_select(1, rows))
            loss(found, wanted[rows].expand_as(found), weights[rows]).backward()
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        relative = (logits((rows - mean) / scale).mT for rows in held_out)
        return [nn.functional.pad(column, (1, 0)).softmax(2).cpu() for column in relative]
