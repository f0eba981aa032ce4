"""Class activation maps.

Each method takes a network, grey images `[n, size, size]` from 0 to 255 and a class for each. It
returns `[n, rows, columns]` at the resolution of the feature maps, scaled to a peak of 1. Where
nothing speaks for the class, the map is all zeros.
"""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pneumojax.backbones import Network, inner
from pneumojax.core.errors import InputError

Method = Literal["cam", "gradcam", "gradcam++"]


def cam_is_exact(network: Network) -> bool:
    """Whether the logits are linear in the average of the last feature maps."""
    linear = len(network.head.dense) == 1 or network.head.activation == "none"
    return linear and network.encoder.pooling == "average"


@jax.jit(static_argnames="layer")
def cam(network: Network, images: Array, classes: Array, layer: str | None = None) -> Array:
    """The last maps weighted as the head weights their averages (Zhou et al., 2016)."""
    if layer is not None or not cam_is_exact(network):
        raise InputError(
            "CAM needs the last feature maps, average pooling and a head with no activation. "
            "Use Grad-CAM for this network."
        )
    kernels = [dense.kernel[...] for dense in network.head.dense]
    product = functools.reduce(functools.partial(jnp.dot, precision="highest"), kernels)
    return _combine(network.encoder.maps(images), _chosen(classes, len(product.T)) @ product.T)


@jax.jit(static_argnames="layer")
def grad_cam(network: Network, images: Array, classes: Array, layer: str | None = None) -> Array:
    """Maps weighted by the mean gradient of the class's logit (Selvaraju et al., 2017).

    `layer` names inner feature maps. By default, the last are used.
    """
    maps, gradients = _maps_and_gradients(network, images, classes, layer)
    return _combine(maps, gradients.mean((1, 2)))


@jax.jit(static_argnames="layer")
def grad_cam_plus_plus(
    network: Network, images: Array, classes: Array, layer: str | None = None
) -> Array:
    """Maps `A` weighted by Σ relu(g) / (2 + g ΣA), for gradients `g` (Chattopadhay et al., 2018).

    That is the paper's closed form for the exponential of the logit, with g² cancelled.
    """
    maps, gradients = _maps_and_gradients(network, images, classes, layer)
    rising = jax.nn.relu(gradients)
    # The form assumes maps after a ReLU. Others have negative sums, which would make it singular.
    totals = jax.nn.relu(maps.sum((1, 2), keepdims=True))
    return _combine(maps, (rising / (2 + rising * totals)).sum((1, 2)))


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
    image = jax.ShapeDtypeStruct((1, image_size, image_size), jnp.uint8)
    last = jax.eval_shape(lambda encoder, x: encoder.maps(x), network.encoder, image)
    if min(last.shape[1:3]) >= least:
        return None
    shapes = inner.map_shapes(network.encoder, image_size)
    stages = inner.stage_names(network.encoder, image_size)
    return next((name for name in reversed(stages) if min(shapes[name][:2]) >= least), None)


def _chosen(classes: Array, count: int) -> Array:
    return jax.nn.one_hot(classes, count)


def _maps_and_gradients(
    network: Network, images: Array, classes: Array, layer: str | None
) -> tuple[Array, Array]:
    def score(maps: Array) -> Array:
        """Outside training, images do not interact, so one sum gives every image's gradient."""
        logits = network.head(network.encoder.pool(maps))
        return jnp.sum(logits * _chosen(classes, logits.shape[1]))

    if layer is None:
        maps = network.encoder.maps(images)
        return maps, jax.grad(score)(maps)

    def score_from(inner_maps: Array) -> Array:
        def replace(name: str, found: Array) -> Array:
            return inner_maps if name == layer else found

        return score(inner.visit_maps(network.encoder, images, replace))

    maps = inner.feature_maps(network.encoder, images, [layer])[layer]
    return maps, jax.grad(score_from)(maps)


def _combine(maps: Array, weights: Array) -> Array:
    heat = jax.nn.relu(jnp.sum(maps * weights[:, None, None], 3))
    peak = heat.max((1, 2), keepdims=True)
    return heat / jnp.where(peak > 0, peak, 1)
