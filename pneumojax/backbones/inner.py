"""The inner feature maps of any backbone, each named by the attribute path of its module."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from pneumojax.backbones.base import Embedded, Tokens
from pneumojax.backbones.network import Encoder
from pneumojax.core.errors import InputError, listing

Visit = Callable[[str, Array], Array]


def visit_maps(encoder: Encoder, images: Array, visit: Visit) -> Embedded:
    """The encoder's output, with each module's maps `y` replaced on the way by `visit(name, y)`.

    A module that is called more than once is visited the first time.
    """
    encoder, seen = nnx.clone(encoder), set()

    def watch(name: str, module: Any) -> None:
        call = type(module).__call__

        def __call__(self: nnx.Module, *args: Any, **kwargs: Any) -> Any:
            y = call(self, *args, **kwargs)
            maps = y.maps if isinstance(y, Tokens) else y
            if name in seen or getattr(maps, "ndim", 0) != 4:
                return y
            seen.add(name)
            return y.with_maps(visit(name, maps)) if isinstance(y, Tokens) else visit(name, maps)

        # Python looks `__call__` up on the class. Only this copy's modules get the new one.
        watched = type(type(module).__name__, (type(module),), {"__call__": __call__})
        object.__setattr__(module, "__class__", watched)

    for path, module in list(nnx.iter_modules(encoder.backbone)):
        if path and callable(module):
            watch(".".join(map(str, path)), module)
    return encoder.embed(images)


def map_shapes(encoder: Encoder, image_size: int) -> dict[str, tuple[int, ...]]:
    """The rows, columns and channels of every inner map, in the order of computation."""
    shapes = {}

    def note(name: str, maps: Array) -> Array:
        shapes[name] = maps.shape[1:]
        return maps

    image = jax.ShapeDtypeStruct((1, image_size, image_size), jnp.uint8)
    jax.eval_shape(lambda encoder, x: visit_maps(encoder, x, note), encoder, image)
    return shapes


def stage_names(encoder: Encoder, image_size: int) -> list[str]:
    """For each resolution, from fine to coarse, the last of its outermost modules.

    The very last map of a resolution often lies on one branch of the block that halves it.
    """
    stages: dict[tuple[int, ...], str] = {}
    for name, shape in map_shapes(encoder, image_size).items():
        if name.count(".") <= stages.get(shape[:2], name).count("."):
            stages[shape[:2]] = name
    return list(stages.values())


def early_modules(encoder: Encoder, image_size: int, stride: int) -> set[str]:
    """The modules whose maps are at most `stride` times smaller than the image."""
    shapes = map_shapes(encoder, image_size)
    # Unpadded layers trim their maps, so the line is drawn half-way to the next stride.
    return {name for name, shape in shapes.items() if 1.5 * stride * shape[0] > image_size}


def select(encoder: Encoder, images: Array, names: tuple[str, ...]) -> list[Array]:
    """The maps of `feature_maps` as a list, and not jitted."""
    found: dict[str, Array] = {}
    visit_maps(encoder, images, found.setdefault)
    for name in names:
        if name not in found:
            stages = listing(stage_names(encoder, images.shape[1]))
            raise InputError(
                f"The backbone has no feature maps named {name!r}. Its stages are:{stages}"
            )
    return [found[name] for name in names]


_select = jax.jit(select, static_argnums=2)


def feature_maps(encoder: Encoder, images: Array, names: Sequence[str]) -> dict[str, Array]:
    """The named maps, each `[n, rows, columns, channels]`, of grey images from 0 to 255."""
    return dict(zip(names, _select(encoder, images, tuple(names)), strict=True))
