"""Two-dimensional convolution, in the form that is fastest for its shape."""

import jax.numpy as jnp
from jax import Array, lax

from pneumojax.backbones.depthwise import depthwise
from pneumojax.backbones.forms import use_cpu_forms
from pneumojax.backbones.windows import Window


def convolve(
    x: Array, kernel: Array, *, stride: int = 1, padding: int | None = None, dilation: int = 1
) -> Array:
    """Convolve `[n, height, width, inputs]` with `[rows, columns, inputs / groups, outputs]`.

    The shapes give the number of groups. The default padding is half the kernel's extent.
    """
    window = Window.of((kernel.shape[0], kernel.shape[1]), stride, padding, dilation)
    groups = x.shape[3] // kernel.shape[2]
    if not use_cpu_forms():
        return _xla(x, kernel, window)
    if groups == 1:
        return _dense(x, kernel, window)
    if groups == x.shape[3] == kernel.shape[3]:
        return depthwise(x, kernel, window)
    # XLA expands a grouped kernel to a dense one.
    pairs = zip(jnp.split(x, groups, 3), jnp.split(kernel, groups, 3), strict=True)
    return jnp.concatenate([_dense(*pair, window) for pair in pairs], 3)


def _xla(x: Array, kernel: Array, window: Window) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (window.stride,) * 2,
        window.padding,
        rhs_dilation=(window.dilation,) * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[3] // kernel.shape[2],
    )


def _dense(x: Array, kernel: Array, window: Window) -> Array:
    # XLA's convolution is far slower than its matrix product for a 1×1 kernel, and for a map
    # smaller than the kernel.
    if window.size == (1, 1) or x.shape[1] < window.size[0] or x.shape[2] < window.size[1]:
        patches = jnp.concatenate(window.taps(x), 3)
        rows = patches.reshape(-1, patches.shape[3]) @ kernel.reshape(-1, kernel.shape[3])
        return rows.reshape(*patches.shape[:3], -1)
    return _xla(x, kernel, window)
