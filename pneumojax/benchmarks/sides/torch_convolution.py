"""PyTorch's convolution, channels last."""

from collections.abc import Callable

import torch
from torch import Tensor

from pneumojax.benchmarks.cases.convolutions import Convolution


def convolution(
    case: Convolution, x: Tensor, kernel: Tensor, change: Tensor
) -> Callable[[], tuple[Tensor, ...]]:
    x, change = x.permute(0, 3, 1, 2).requires_grad_(), change.permute(0, 3, 1, 2)
    kernel = kernel.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last).requires_grad_()

    def both_ways() -> tuple[Tensor, ...]:
        y = torch.conv2d(x, kernel, None, 1, case.padding, case.dilations, case.groups)
        dx, dkernel = torch.autograd.grad(y, (x, kernel), change)
        return y.permute(0, 2, 3, 1), dx.permute(0, 2, 3, 1), dkernel.permute(2, 3, 1, 0)

    return both_ways
