"""The contract of a backbone."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float


@dataclasses.dataclass(frozen=True)
class Normalization:
    """What is subtracted from each colour in [0, 1], and what then divides it."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]


IMAGENET = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SYMMETRIC = Normalization((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A public set of ImageNet weights.

    Attributes:
        repository: A name on Hugging Face or, for weights that it lacks, `torchvision:MODEL`.
        normalization: What these weights expect of their input.
        revision: The repository's commit, so that a later upload changes no result.
    """

    repository: str
    licence: str
    normalization: Normalization
    revision: str | None = None

    @property
    def torchvision_model(self) -> str | None:
        """The model whose weights must be converted, if they are not on Hugging Face."""
        return self.repository.partition("torchvision:")[2] or None


class Embedded(NamedTuple):
    maps: Float[Array, "n rows columns width"]
    vector: Float[Array, "n features"]


class Backbone(nnx.Module, abc.ABC):
    """Maps images `[n, height, width, 1 or 3]` with values in [0, 1] to feature maps.

    A backbone normalises its own input. Attribute names mirror timm's, so one importer serves all.
    A transformer gives its patch tokens as the maps, and its own vector by overriding `embed`.

    Attributes:
        width: The channels of the feature maps.
        smallest_image: The side of the smallest image that it takes.
        pretrained: Its public weights, if it has any.
        map_layer: The module whose maps explain its vector, if that does not come from the last.
        settings: The settings of `NetworkConfig` that its constructor takes as keywords.
    """

    width: ClassVar[int]
    smallest_image: ClassVar[int]
    pretrained: ClassVar[Pretrained | None] = None
    map_layer: ClassVar[str | None] = None
    settings: ClassVar[tuple[str, ...]] = ()

    @abc.abstractmethod
    def __init__(self, rngs: nnx.Rngs) -> None: ...

    @abc.abstractmethod
    def __call__(
        self, images: Float[Array, "n height side channels"], *, train: bool = False
    ) -> Float[Array, "n rows columns width"]: ...

    def embed(
        self, images: Float[ArrayLike, "n height side channels"], *, train: bool = False
    ) -> Embedded:
        """The maps, and the vector that stands for each image: by default, their mean."""
        maps = self(jnp.asarray(images), train=train)
        return Embedded(maps, maps.mean((1, 2)))

    @staticmethod
    def own_name(name: str) -> str:
        """Our name for a module of a weights file, where torchvision's is not timm's."""
        return name
