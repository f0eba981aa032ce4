"""The products of a transformer: dense layers and attention."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from pneumojax.backbones.ops import forms
from pneumojax.backbones.ops.convolution import convolve
from pneumojax.kernels.platforms import on_cpu


def dense(x: Array, kernel: Array) -> Array:
    """`[rows, inputs]` times `[inputs, outputs]`, with factors in the current precision."""
    precision = forms.current().precision
    if on_cpu() and precision != "float32":  # Its gradients keep that precision too.
        return convolve(x[:, None, None], kernel[None, None])[:, 0, 0]
    return (x.astype(precision) @ kernel.astype(precision)).astype(x.dtype)


def attention(query: Array, key: Array, value: Array) -> Array:
    """Scaled dot-product attention on `[n, tokens, heads, features]`."""
    if on_cpu():  # One image's scores stay in the cache.
        return lax.map(lambda parts: _within_an_image(*parts), (query, key, value))
    factors = (x.astype(forms.current().precision) for x in (query, key, value))
    return jax.nn.dot_product_attention(*factors).astype(query.dtype)


def _within_an_image(query: Array, key: Array, value: Array) -> Array:
    """The softmax divides after the sum, where there are fewer values."""
    query, key, value = (x.swapaxes(0, 1) for x in (query, key, value))
    scores = jnp.einsum("hqf,hkf->hqk", query * query.shape[2] ** -0.5, key)
    weights = jnp.exp(scores - lax.stop_gradient(scores.max(2, keepdims=True)))
    return (weights @ value / weights.sum(2, keepdims=True)).swapaxes(0, 1)
