"""What the Inception networks share: blocks that are built from a list of units for each branch."""

from collections.abc import Sequence
from typing import NamedTuple

from flax import nnx

from pneumojax.backbones.base import Pretrained
from pneumojax.backbones.layers import Branches, Chain, Conv, Stem, Step, conv_norm, relu
from pneumojax.backbones.ops.pooling import MaxPool
from pneumojax.backbones.ops.windows import Pair

EPSILON = 1e-3
REDUCING_POOL = MaxPool(3, 2)
ROW, COLUMN = (1, 7), (7, 1)


class Unit(NamedTuple):
    """A convolution with its BatchNorm and ReLU."""

    outputs: int
    size: int | Pair = 1
    stride: int = 1
    padding: int | None = None

    def build(self, inputs: int, rngs: nnx.Rngs) -> Chain:
        conv = Conv(inputs, self.outputs, self.size, self.stride, padding=self.padding, rngs=rngs)
        return conv_norm(conv, relu, EPSILON)


class Fork(NamedTuple):
    """The end of a branch: a 1×3 and a 3×1 unit side by side."""

    outputs: int


Plan = Sequence[Unit | Fork | Step]


def unpadded(outputs: int, stride: int = 1) -> Unit:
    return Unit(outputs, 3, stride, 0)


def stem(outputs: int, size: int, padding: int, weights: Pretrained, rngs: nnx.Rngs) -> Chain:
    conv = Stem(outputs, size, 2, padding=padding, normalization=weights.normalization, rngs=rngs)
    return conv_norm(conv, relu, EPSILON)


def branch(inputs: int, plan: Plan, rngs: nnx.Rngs) -> Step:
    """The steps of a plan as one: `0`, `1` and so on inside it, unless there is only one."""
    (path,) = _paths("", inputs, plan, 0, rngs)
    steps = list(path.values())
    return steps[0] if len(steps) == 1 else Chain(*steps)


def nested(inputs: int, rngs: nnx.Rngs, **plans: Plan) -> Branches:
    """A block whose units are named `BRANCH.0`, `BRANCH.1` and so on."""
    return Branches(*({name: branch(inputs, plan, rngs)} for name, plan in plans.items()))


def flat(inputs: int, rngs: nnx.Rngs, first: int = 1, **plans: Plan) -> Branches:
    """A block whose units are named `BRANCH_1`, `BRANCH_2` and so on, or `BRANCH` if alone."""
    paths = [_paths(name, inputs, plan, first, rngs) for name, plan in plans.items()]
    return Branches(*(path for forks in paths for path in forks))


def _paths(name: str, inputs: int, plan: Plan, first: int, rngs: nnx.Rngs) -> list[dict[str, Step]]:
    alone = sum(isinstance(part, Unit | Fork) for part in plan) == 1
    path: dict[str, Step] = {}
    for number, part in enumerate(plan, first):
        label = f"{name}_{number}"
        if isinstance(part, Fork):
            ends = {"a": Unit(part.outputs, (1, 3)), "b": Unit(part.outputs, (3, 1))}
            return [path | {label + end: unit.build(inputs, rngs)} for end, unit in ends.items()]
        if isinstance(part, Unit):
            path[name if alone else label], inputs = part.build(inputs, rngs), part.outputs
        else:
            path[name if len(plan) == 1 else label] = part
    return [path]
