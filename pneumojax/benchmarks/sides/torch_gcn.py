"""The multi-site GCN in PyTorch, on a dense block for each site."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import linalg
from torch import Tensor, nn

from pneumojax.benchmarks.cases.graph import SIGMA, Gcn


def adjacency_blocks(case: Gcn, x: Tensor, scores: Tensor, labels: Tensor) -> list[Tensor]:
    def alike(distance: Tensor) -> Tensor:
        return distance.square_().mul_(-0.5 / SIGMA**2).exp_()

    points, blocks = nn.functional.normalize(x - x.mean(1, keepdim=True)), []
    for p, s, y in zip(*(a.split(case.sites) for a in (points, scores[:, 0], labels)), strict=True):
        # With two classes, half the L1 distance is the gap between the first scores.
        weights = alike((p @ p.T).sub_(1)).add_(alike(s[:, None] - s))
        blocks.append(weights.mul_(torch.where(y[:, None] == y, 1, 0.5)).fill_diagonal_(0))
    return blocks


def scale_in_place(blocks: list[Tensor]) -> float:
    """Turn adjacency blocks into those of `2 L / λmax - I`, and return λmax."""
    for block in blocks:
        scale = block.sum(1).rsqrt()
        block.mul_(scale).mul_(-scale[:, None])

    def times(x: np.ndarray) -> np.ndarray:
        return x + _product(blocks, blocks[0].new_tensor(x)).cpu().numpy()

    n = sum(map(len, blocks))
    operator = linalg.LinearOperator((n, n), times, dtype=float)
    start = np.random.default_rng(0).standard_normal(n)
    (largest,), _ = linalg.eigsh(operator, 1, which="LA", v0=start, tol=1e-4)
    for block in blocks:
        block.mul_(2 / largest).diagonal().fill_(2 / largest - 1)
    return largest


def standardised(x: Tensor) -> Tensor:
    return (x - x.mean(0)) / x.std(0, correction=0)


def train(
    forward: Callable[[bool], Tensor], parameters: list[Tensor], labels: Tensor, epochs: int
) -> None:
    optimizer = torch.optim.Adam(parameters, 5e-3, weight_decay=5e-4, fused=True)
    for _ in range(epochs):
        optimizer.zero_grad()
        nn.functional.cross_entropy(forward(True), labels).backward()
        optimizer.step()


def textbook(case: Gcn, *inputs: Tensor) -> list[Any]:
    def layers(blocks: list[Tensor], x: Tensor) -> tuple[Callable[..., Tensor], ...]:
        def layer(x: Tensor, kernel: Tensor) -> Tensor:
            return _basis(blocks, x, case.order) @ kernel.flatten(0, 1)

        return lambda kernel: layer(x, kernel), layer

    return _fit(case, layers, *inputs)


def with_our_algebra(case: Gcn, *inputs: Tensor) -> list[Any]:
    """The first basis once, one column of relative logits over the graph, and no transposes."""

    def layers(blocks: list[Tensor], x: Tensor) -> tuple[Callable[..., Tensor], ...]:
        basis = _basis(blocks, x, case.order)

        def second(hidden: Tensor, kernel: Tensor) -> Tensor:
            *signals, total = hidden @ kernel.diff()
            earlier = 0
            for degree, signal in reversed(list(enumerate(signals))):
                product = _Symmetric.apply(blocks, total) * (2 if degree else 1)
                total, earlier = signal + product - earlier, total
            return nn.functional.pad(total, (1, 0))

        return lambda kernel: basis @ kernel.flatten(0, 1), second

    return _fit(case, layers, *inputs)


def _fit(
    case: Gcn, layers: Callable[..., Any], x: Tensor, scores: Tensor, labels: Tensor, sites: Tensor
) -> list[Any]:
    blocks = adjacency_blocks(case, x, scores, labels)
    largest = scale_in_place(blocks)
    first, second = layers(blocks, standardised(x))
    weights = []
    for inputs, outputs in ((case.width, case.hidden), (case.hidden, 2)):
        kernel = x.new_empty(case.order + 1, inputs, outputs).normal_(0, inputs**-0.5)
        weights += [kernel.requires_grad_(), x.new_zeros(outputs, requires_grad=True)]

    def forward(training: bool) -> Tensor:
        hidden = nn.functional.dropout((first(weights[0]) + weights[1]).relu(), 0.1, training)
        return second(hidden, weights[2]) + weights[3]

    train(forward, weights, labels, case.epochs)
    return [*weights, largest, forward(False)]


def _product(blocks: list[Tensor], x: Tensor) -> Tensor:
    parts = x.split([len(block) for block in blocks])
    return torch.cat([block @ part for block, part in zip(blocks, parts, strict=True)])


def _basis(blocks: list[Tensor], x: Tensor, order: int) -> Tensor:
    terms = [x, _product(blocks, x)]
    while len(terms) <= order:
        terms.append(2 * _product(blocks, terms[-1]) - terms[-2])
    return torch.cat(terms, 1)


class _Symmetric(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, blocks: list[Tensor], x: Tensor) -> Tensor:
        context.blocks = blocks
        return _product(blocks, x)

    @staticmethod
    def backward(context: Any, change: Tensor) -> tuple[None, Tensor]:
        return None, _product(context.blocks, change)
