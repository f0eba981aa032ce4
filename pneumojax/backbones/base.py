"""The contract of a backbone."""

import abc
import dataclasses
from typing import ClassVar

from flax import nnx
from jax import Array


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """Public ImageNet weights in timm's naming, with their licence."""

    repository: str
    licence: str


class Backbone(nnx.Module, abc.ABC):
    """Maps images `[n, height, width, 1 or 3]` with values in [0, 1] to feature maps.

    A backbone normalises its own input. Attribute names mirror timm's, so one importer serves all.

    Attributes:
        width: The channels of the feature maps.
        smallest_image: The side of the smallest image that it takes.
        pretrained: Its public weights, if it has any.
        adjustable: Whether its constructor takes another `width`.
    """

    width: ClassVar[int]
    smallest_image: ClassVar[int]
    pretrained: ClassVar[Pretrained | None] = None
    adjustable: ClassVar[bool] = False

    @abc.abstractmethod
    def __init__(self, rngs: nnx.Rngs) -> None: ...

    @abc.abstractmethod
    def __call__(self, images: Array, *, train: bool) -> Array: ...
