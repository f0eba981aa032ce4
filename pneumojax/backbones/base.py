"""The contract of a backbone."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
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
UNLISTED_XRAYS = "public chest X-ray sets that its authors do not list"


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A public set of weights.

    Attributes:
        repository: A name on Hugging Face, a folder, or `torchvision:MODEL`.
        normalization: What these weights expect of their input.
        revision: The repository's commit, so that a later upload changes no result.
        trained_on: The data sets that they have seen, or nothing if that is not known.
        image_size: The side that they were made for.
        timm_model: Its name in timm, if timm itself takes it from outside Hugging Face.
    """

    repository: str
    licence: str
    normalization: Normalization
    revision: str | None = None
    trained_on: tuple[str, ...] = ("ImageNet-1k",)
    image_size: int = 224
    timm_model: str | None = None

    @property
    def torchvision_model(self) -> str | None:
        """The model whose weights must be converted, if they are not on Hugging Face."""
        return self.repository.partition("torchvision:")[2] or None


class Embedded(NamedTuple):
    maps: Float[Array, "n rows columns width"]
    vector: Float[Array, "n features"]


@dataclasses.dataclass(frozen=True)
class Tokens:
    """What a transformer's layers hand on. The last tokens are the patches, row by row."""

    values: Float[Array, "n tokens width"]
    rows: int
    columns: int

    @property
    def maps(self) -> Float[Array, "n rows columns width"]:
        patches = self.values[:, -self.rows * self.columns :]
        return patches.reshape(len(patches), self.rows, self.columns, -1)

    def with_values(self, values: Array) -> "Tokens":
        return dataclasses.replace(self, values=values)

    def with_maps(self, maps: Array) -> "Tokens":
        patches = maps.reshape(len(maps), self.rows * self.columns, -1)
        return self.with_values(self.values.at[:, -self.rows * self.columns :].set(patches))


class Backbone(nnx.Module, abc.ABC):
    """Maps images `[n, height, width, 1 or 3]` with values in [0, 1] to feature maps.

    A backbone normalises its own input. Attribute names mirror timm's, so one importer serves all.
    A transformer gives its patch tokens as the maps, and its own vector by overriding `embed`.

    Attributes:
        width: The channels of the feature maps.
        smallest_image: The side of the smallest image that it takes.
        pretrained: Its public weights, if it has any.
        map_layer: The module whose maps explain its vector, if that does not come from the last.
        depth: Its blocks, if `block_of` tells them apart.
        settings: The settings of `NetworkConfig` that its constructor takes as keywords.
    """

    width: ClassVar[int]
    smallest_image: ClassVar[int]
    pretrained: ClassVar[Pretrained | None] = None
    map_layer: ClassVar[str | None] = None
    depth: ClassVar[int] = 0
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

    @classmethod
    def block_of(cls, module: str) -> int:
        """The block of a dotted module name, from 1 to `depth`, or 0 for what comes before them."""
        return 0

    @classmethod
    def tuning(cls) -> tuple[int, float]:
        """With a `depth`: how many of the last blocks a preset fine-tunes, and at what rate."""
        return -(-cls.depth // 2), 2e-5  # A CNN's rate would undo a transformer's pretraining.

    @classmethod
    def own_arrays(cls, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A weights file's arrays, where they must be joined or reshaped to be ours."""
        return stored

    @staticmethod
    def own_name(name: str) -> str:
        """Our name for a module of a weights file, where torchvision's is not timm's."""
        return name
