"""The one head that serves every backbone."""

import itertools
from typing import Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

Activation = Literal["none", "relu"]
Layer = Literal["pooled", "hidden", "logits"]


class Head(nnx.Module):
    """Dropout, then dense layers of the given widths, from pooled features to class logits."""

    def __init__(
        self, widths: tuple[int, ...], activation: Activation, dropout: float, rngs: nnx.Rngs
    ):
        self.dense = nnx.List([nnx.Linear(a, b, rngs=rngs) for a, b in itertools.pairwise(widths)])
        self.activation, self.dropout = activation, dropout

    def layers(self, pooled: Array, key: Array | None = None) -> dict[Layer, Array]:
        """Each layer that features can be taken from. A key turns dropout on."""
        x = pooled
        if key is not None and self.dropout:
            kept = jax.random.bernoulli(key, 1 - self.dropout, x.shape)
            x = jnp.where(kept, x / (1 - self.dropout), 0)
        *hidden, last = self.dense
        for dense in hidden:
            x = jax.nn.relu(dense(x)) if self.activation == "relu" else dense(x)
        return {"pooled": pooled, "hidden": x, "logits": last(x)}

    def __call__(self, pooled: Array, key: Array | None = None) -> Array:
        return self.layers(pooled, key)["logits"]
