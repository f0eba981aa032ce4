"""The papers' own networks in PyTorch, as neither timm nor torchvision has them."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import BatchNorm2d, Conv2d, MaxPool2d, ReLU, Sequential


class Block(nn.Module):
    """A function of an input and of some layers."""

    def __init__(self, function: Callable[..., Tensor], *layers: nn.Module):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.layers)


def normed(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Sequential:
    conv = Conv2d(inputs, outputs, size, stride, size % 2 * (size // 2), groups=groups, bias=False)
    return Sequential(conv, BatchNorm2d(outputs))


def aoctnet() -> Sequential:
    widths = itertools.pairwise((3, 32, 16, 8, 16))
    layers = [layer for a, b in widths for layer in (normed(a, b, 3), MaxPool2d(2), ReLU(True))]
    return Sequential(*layers[:-2], ReLU(True))


def plain(*blocks: tuple[int, ...]) -> Sequential:
    layers, inputs = Sequential(Block(lambda x: x[:, :1])), 1
    for block in blocks:
        for width in block:
            layers.extend([Conv2d(inputs, width, 3, padding=1), ReLU(True)])
            inputs = width
        layers.insert(-1, MaxPool2d(2, ceil_mode=True))
    return layers


def pneumonianet() -> Sequential:
    def unit(inputs: int, outputs: int, size: int) -> Sequential:
        conv = Conv2d(inputs, outputs, size, padding=size // 2)
        return Sequential(conv, ReLU(True), BatchNorm2d(outputs))

    def block(inputs: int, outputs: int) -> Block:
        widths = itertools.pairwise([inputs, 4 * outputs, 2 * outputs, outputs])
        deep = Sequential(*(unit(a, b, 1) for a, b in widths))
        return Block(lambda x, deep, wide: deep(x) + wide(x), deep, unit(inputs, outputs, 3))

    last = Sequential(block(16, 32), unit(32, 32, 3))
    parts = (unit(3, 48, 3), block(48, 32), block(32, 16), last)
    return Sequential(*(Sequential(part, MaxPool2d(2)) for part in parts))


def dilated_cnn() -> Sequential:
    def spread(x: Tensor, *branches: nn.Module) -> Tensor:
        shares = zip(branches, x.chunk(len(branches), 1), strict=True)
        return torch.cat([branch(share) for branch, share in shares], 1)

    def skip(x: Tensor, path: nn.Module) -> Tensor:
        y = path(x)
        return (y + nn.functional.pad(x, (0, 0, 0, 0, 0, y.shape[1] - x.shape[1]))).relu_()

    def layer(inputs: int, outputs: int, largest: int) -> Sequential:
        each, rates = outputs // 2, range(1, largest + 1)
        branches = [Conv2d(each, each, 3, 1, d, d, each, bias=False) for d in rates]
        wide = each * largest
        middle = (Block(spread, *branches), BatchNorm2d(wide), ReLU(True))
        path = Sequential(normed(inputs, wide, 1), ReLU(True), *middle, normed(wide, outputs, 1))
        return Sequential(Block(skip, path), MaxPool2d(2))

    stem = (normed(3, 32, 4, 4), ReLU(True))
    return Sequential(*stem, layer(32, 32, 5), layer(32, 64, 4), layer(64, 128, 3))


def shufflenet() -> Sequential:
    def join(x: Tensor, path: nn.Module) -> Tensor:
        if (y := path(x)).shape == x.shape:
            return (x + y).relu_()
        return torch.cat([nn.functional.avg_pool2d(x, 3, 2, 1), y], 1).relu_()

    def unit(inputs: int, outputs: int) -> Block:
        middle, stride = outputs // 4, 1 if inputs == outputs else 2
        path = Sequential(
            normed(inputs, middle, 1, groups=1 if inputs == 24 else 3),
            ReLU(True),
            nn.ChannelShuffle(3),
            normed(middle, middle, 3, stride, middle),
            normed(middle, outputs if stride == 1 else outputs - inputs, 1, groups=3),
        )
        return Block(join, path)

    widths = itertools.pairwise([24, *[240] * 4, *[480] * 8, *[960] * 4])
    stem = (normed(3, 24, 3, 2), MaxPool2d(3, 2, 1), ReLU(True))
    return Sequential(*stem, *itertools.starmap(unit, widths))


NETWORKS: dict[str, Callable[[], Sequential]] = {
    "aoctnet": aoctnet,
    "dilated_cnn": dilated_cnn,
    "multisite_vgg": lambda: plain(*((w, w) for w in (15, 25, 50, 50, 100, 200, 200))),
    "plain_cnn": lambda: plain((16,), (32,), (64,), (128,)),
    "pneumonianet": pneumonianet,
    "shufflenet": shufflenet,
}
