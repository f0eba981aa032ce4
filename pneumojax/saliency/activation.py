"""Class activation maps.

Each method takes a network, grey images `[n, size, size]` from 0 to 255 and a class for each. It
returns `[n, rows, columns]` at the resolution of the feature maps, scaled to a peak of 1. Where
nothing speaks for the class, the map is all zeros.
"""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

from pneumojax.backbones import Network, inner
from pneumojax.core.errors import InputError

Method = Literal["cam", "gradcam", "gradcam++"]


Images = Real[ArrayLike, "n size size"]
Classes = Int[ArrayLike, " n"]
Maps = Float[Array, "n rows columns"]


def cam_is_exact(network: Network) -> bool:
    """Whether the logits are linear in the average of the last feature maps."""
    linear = len(network.head.dense) == 1 or network.head.activation == "none"
    return (
        linear and network.encoder.pooling == "average" and not network.encoder.backbone.map_layer
    )


@jax.jit(static_argnames="layer")
def cam(network: Network, images: Images, classes: Classes, layer: str | None = None) -> Maps:
    """The last maps weighted as the head weights their averages (Zhou et al., 2016)."""
    return explained(network, images, jnp.asarray(classes)[None], "cam", layer)[1][:, 0]


@jax.jit(static_argnames="layer")
def grad_cam(network: Network, images: Images, classes: Classes, layer: str | None = None) -> Maps:
    """Maps weighted by the mean gradient of the class's logit (Selvaraju et al., 2017).

    `layer` names inner feature maps. By default, the last are used.
    """
    return explained(network, images, jnp.asarray(classes)[None], "gradcam", layer)[1][:, 0]


@jax.jit(static_argnames="layer")
def grad_cam_plus_plus(
    network: Network, images: Images, classes: Classes, layer: str | None = None
) -> Maps:
    """Maps `A` weighted by Σ relu(g) / (2 + g ΣA), for gradients `g` (Chattopadhay et al., 2018).

    That is the paper's closed form for the exponential of the logit, with g² cancelled.
    """
    return explained(network, images, jnp.asarray(classes)[None], "gradcam++", layer)[1][:, 0]


def explained(
    network: Network,
    images: Images,
    classes: Int[ArrayLike, "choices n"],
    method: Method,
    layer: str | None,
) -> tuple[Float[Array, "n features"], Float[Array, "n choices rows columns"]]:
    """The encoder's vectors, and a map for each choice of classes, from one pass."""
    if method == "cam" and (layer is not None or not cam_is_exact(network)):
        raise InputError(
            "CAM needs the last feature maps, average pooling and a head with no activation. "
            "Use Grad-CAM for this network."
        )
    vectors, maps, to_maps = _traced(network, jnp.asarray(images), layer)
    logits, to_vectors = jax.vjp(network.head, vectors)

    def heat(chosen: Array) -> Array:
        # Outside training, images do not interact, so one pass back gives every image's gradient.
        gradients = to_maps(*to_vectors(jax.nn.one_hot(chosen, logits.shape[1])))[0]
        if method != "gradcam++":
            # Where CAM applies, the head's weights are these but for a scale.
            return _combine(maps, gradients.mean((1, 2)))
        rising = jax.nn.relu(gradients)
        # The form assumes maps after a ReLU. Others have negative sums, and would make it singular.
        totals = jax.nn.relu(maps.sum((1, 2), keepdims=True))
        return _combine(maps, (rising / (2 + rising * totals)).sum((1, 2)))

    return vectors, jax.lax.map(heat, classes).swapaxes(0, 1)


METHODS: dict[Method, Callable[..., Array]] = {
    "cam": cam,
    "gradcam": grad_cam,
    "gradcam++": grad_cam_plus_plus,
}


def average_maps(maps: ArrayLike, classes: ArrayLike) -> dict[int, np.ndarray]:
    """Average-CAM: the mean of the maps `[n, rows, columns]` of each class that occurs."""
    maps, classes = np.asarray(maps), np.asarray(classes)
    return {int(label): maps[classes == label].mean(0) for label in np.unique(classes)}


def default_layer(network: Network, image_size: int, least: int = 3) -> str | None:
    """None if the last maps have `least` cells a side; otherwise the deepest stage that has."""
    if own := network.encoder.backbone.map_layer:
        return own
    image = jax.ShapeDtypeStruct((1, image_size, image_size), jnp.uint8)
    last = jax.eval_shape(lambda encoder, x: encoder.maps(x), network.encoder, image)
    if min(last.shape[1:3]) >= least:
        return None
    shapes = inner.map_shapes(network.encoder, image_size)
    stages = inner.stage_names(network.encoder, image_size)
    return next((name for name in reversed(stages) if min(shapes[name][:2]) >= least), None)


def _traced(
    network: Network, images: Array, layer: str | None
) -> tuple[Array, Array, Callable[[Array], tuple[Array]]]:
    """The vectors, the layer's maps, and the way from the former's gradient to the latter's."""
    encoder = network.encoder
    if (layer := layer or encoder.backbone.map_layer) is None:
        maps, vectors = encoder.embed(images)
        flat = encoder.pooling == "flatten"
        return (
            vectors,
            maps,
            jax.vjp(lambda m: m.reshape(len(m), -1) if flat else m.mean((1, 2)), maps)[1],
        )

    def nudged(change: Array) -> tuple[Array, Array]:
        found: dict[str, Array] = {}

        def visit(name: str, maps: Array) -> Array:
            return found.setdefault(name, maps) + change if name == layer else maps

        return inner.visit_maps(encoder, images, visit).vector, found[layer]

    (shape,) = jax.eval_shape(lambda e, x: inner.select(e, x, (layer,)), encoder, images)
    vectors, back, maps = jax.vjp(nudged, jnp.zeros(shape.shape, shape.dtype), has_aux=True)
    return vectors, maps, back


def _combine(maps: Array, weights: Array) -> Array:
    heat = jax.nn.relu(jnp.sum(maps * weights[:, None, None], 3))
    peak = heat.max((1, 2), keepdims=True)
    return heat / jnp.where(peak > 0, peak, 1)
