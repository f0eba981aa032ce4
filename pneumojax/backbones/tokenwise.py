"""Layers that treat each token or cell alike, which transformers and ConvNeXt share."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array, lax

from pneumojax.backbones.ops.dense import dense

small_normal = nnx.initializers.normal(0.02)


class Dense(nnx.Module):
    """On `[rows, inputs]`. Unlike Flax's, it follows `network.precision`."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, bias: bool = True):
        self.kernel = nnx.Param(small_normal(rngs.params(), (inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs)) if bias else None

    def __call__(self, x: Array) -> Array:
        y = dense(x, self.kernel[...])
        return y if self.bias is None else y + self.bias[...][None]


class LayerNorm(nnx.Module):
    """Over the last axis."""

    def __init__(self, width: int, epsilon: float):
        self.scale, self.bias = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))
        self.epsilon = epsilon

    def __call__(self, x: Array, *, train: bool = False) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        return _normalized(rows, self.scale[...], self.bias[...], self.epsilon).reshape(x.shape)


class LayerScale(nnx.Module):
    """A factor for each channel of `[rows, width]`."""

    def __init__(self, width: int, start: float):
        self.scale = nnx.Param(jnp.full(width, start, jnp.float32))

    def __call__(self, x: Array) -> Array:
        return x * self.scale[...][None]


class MLP(nnx.Module):
    """Two dense layers with GELU between them or, if `gated`, SwiGLU."""

    def __init__(self, width: int, hidden: int, rngs: nnx.Rngs, gated: bool = False):
        self.fc1, self.fc2 = Dense(width, hidden * (1 + gated), rngs), Dense(hidden, width, rngs)
        self.gated = gated

    def __call__(self, x: Array) -> Array:
        x = self.fc1(x)
        if self.gated:
            gate, value = jnp.split(x, 2, 1)
            return self.fc2(jax.nn.silu(gate) * value)
        return self.fc2(_gelu(x))


# For a gradient, these two are cheaper to compute again than to keep.
@jax.checkpoint
def _normalized(rows: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    centred = rows - rows.mean(1, keepdims=True)
    unit = centred * lax.rsqrt((centred * centred).mean(1, keepdims=True) + epsilon)
    return unit * scale[None] + bias[None]


@jax.checkpoint
def _gelu(x: Array) -> Array:
    """The exact form. `jax.nn.gelu` takes it through `erfc`, which is a longer polynomial."""
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))
