"""A backbone and its head, and their settings."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.backbones import repositories
from pneumojax.backbones.base import Backbone, Embedded
from pneumojax.backbones.head import Activation, Head, Layer
from pneumojax.backbones.ops import forms
from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting

Pooling = Literal["average", "flatten"]
PUBLIC = ("pretrained", "imagenet")  # Both mean a backbone's own public weights.


@dataclasses.dataclass(frozen=True)
class NetworkConfig:
    backbone: str = setting("resnet18", "What reads the images: a name, hf:OWNER/NAME or a folder")
    weights: str = setting(
        "pretrained", "pretrained, random, hf:OWNER/NAME, a .safetensors file, or a run"
    )
    architecture: str | None = setting(None, "Filled in from the config of a backbone's repository")
    frozen: bool = setting(False, "Train the head alone")
    image_size: int = setting(224, "Images are resized to a square of this side", 8, 1024)
    width: int | None = setting(None, "Last width of multisite_vgg or plain_cnn", 1, 4096)
    dilation: bool = setting(True, "Whether dilated_cnn dilates its convolutions")
    pooling: Pooling = setting("average", "How feature maps become a vector")
    hidden: tuple[int, ...] = setting((256,), "Widths of the head's hidden layers", 1, 8192)
    activation: Activation = setting("none", "What follows a hidden layer")
    zero_head: bool = setting(False, "Start the head's last layer at zero")
    dropout: float = setting(0.5, "Share of pooled features dropped in training", 0, 0.95)
    features: Layer = setting("hidden", "The layer whose output goes on to the graph")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "float32", "Of the backbone; auto trains in the faster one, and predicts in float32"
    )

    @property
    def kind(self) -> type[Backbone]:
        if repositories.describes(self.architecture, self.backbone):
            return repositories.from_architecture(str(self.architecture))
        return repositories.backbone_class(self.backbone)

    def pinned(self) -> "NetworkConfig":
        """With the architecture that the backbone's repository declares, if it is not there yet."""
        if repositories.describes(self.architecture, self.backbone):
            return self
        unused = self.backbone in repositories.BACKBONES and self.weights not in PUBLIC
        found = None if unused else repositories.architecture(self.backbone)
        return dataclasses.replace(self, architecture=found)

    def check(self) -> None:
        kind = self.kind
        if self.image_size < kind.smallest_image:
            raise InputError(f"{self.backbone} needs --image-size {kind.smallest_image} or more.")
        for name in self.backbone_options():
            if name not in kind.settings:
                raise InputError(f"network.{name} has no effect on {self.backbone}. Leave it out.")

    def backbone_options(self) -> dict[str, Any]:
        """The settings that only some backbones take, where they differ from their defaults."""
        values = {name: getattr(self, name) for name in ("width", "dilation")}
        return {name: v for name, v in values.items() if v != getattr(NetworkConfig, name)}


class Encoder(nnx.Module):
    """A backbone and its pooling: images to vectors."""

    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs):
        self.backbone = config.kind(rngs, **config.backbone_options())
        self.pooling, self.precision = config.pooling, config.precision

    def __call__(self, images: Array, *, train: bool = False) -> Array:
        """Encode grey images `[n, height, width]` with values from 0 to 255."""
        return self.embed(images, train=train).vector

    def embed(self, images: Array, *, train: bool = False) -> Embedded:
        precision = self.precision
        if precision == "auto":  # A stored model then predicts alike on any hardware.
            precision = forms.fastest_precision() if train else "float32"
        with forms.tracing(precision=precision):
            found = self.backbone.embed(jnp.float32(images)[..., None] / 255, train=train)
        flat = found.maps.reshape(len(images), -1)
        return found._replace(vector=flat) if self.pooling == "flatten" else found

    def maps(self, images: Array) -> Array:
        """The backbone's last feature maps, `[n, rows, columns, width]`."""
        return self.embed(images).maps


@functools.cache
def _vector_width(config: NetworkConfig, kind: type) -> int:
    """The class is in the key because a name can be registered again."""
    image = jax.ShapeDtypeStruct((1, config.image_size, config.image_size), jnp.uint8)
    return jax.eval_shape(lambda x: Encoder(config, nnx.Rngs(0))(x), image).shape[1]


class Network(nnx.Module):
    """Images to class logits. A key means training: dropout, and batch statistics unless frozen."""

    def __init__(
        self, config: NetworkConfig, classes: int, rngs: nnx.Rngs, width: int | None = None
    ):
        """`width` is that of the encoder's vectors. If it is not given, the encoder is traced."""
        self.encoder = Encoder(config, rngs)
        width = width or _vector_width(config, config.kind)
        self.head = Head((width, *config.hidden, classes), config.activation, config.dropout, rngs)
        if config.zero_head:
            last: Any = self.head.dense[-1]
            last.kernel[...] = jnp.zeros_like(last.kernel[...])
        self.frozen = config.frozen

    def layers(self, images: Array, key: Array | None = None) -> dict[Layer, Array]:
        pooled = self.encoder(images, train=key is not None and not self.frozen)
        return self.head.layers(pooled, key)

    def __call__(self, images: Array, key: Array | None = None) -> Array:
        return self.layers(images, key)["logits"]
