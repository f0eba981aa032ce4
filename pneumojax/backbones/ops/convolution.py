"""Two-dimensional convolution, in the form that is fastest for its shape."""

import functools
import math
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pneumojax.backbones.ops import forms, products, winograd
from pneumojax.backbones.ops.depthwise import depthwise
from pneumojax.backbones.ops.forms import Precision
from pneumojax.backbones.ops.windows import Window
from pneumojax.kernels.platforms import materialize, on_cpu

# With fewer tiles, transforming the kernel costs Winograd's form more than it saves.
WINOGRAD_TILES = {"float32": 32, "bfloat16": 128}
LANES = 8  # Tiles and patches are copied as vectors of this many channels.
WIDE_GROUP = 64  # Channels, in and out.
Shape = tuple[int, ...]
Form = Literal["winograd", "patches", "narrow"]


def convolve(
    x: Array, kernel: Array, *, stride: int = 1, padding: int | None = None, dilation: int = 1
) -> Array:
    """Convolve `[n, height, width, inputs]` with `[rows, columns, inputs / groups, outputs]`.

    The shapes give the number of groups. The default padding is half the kernel's extent.
    """
    window = Window.of((kernel.shape[0], kernel.shape[1]), stride, padding, dilation)
    groups, precision = x.shape[3] // kernel.shape[2], forms.current().precision
    if not on_cpu():
        return _xla(x.astype(precision), kernel.astype(precision), window).astype(x.dtype)
    if 1 < groups == x.shape[3] == kernel.shape[3]:
        return depthwise(x, kernel, window)
    if groups > 1 and min(kernel.shape[2], kernel.shape[3] // groups) >= WIDE_GROUP:
        one = functools.partial(convolve, stride=stride, padding=padding, dilation=dilation)
        return jnp.concatenate([*map(one, *(jnp.split(a, groups, 3) for a in (x, kernel)))], 3)
    if groups > 1:  # Copying a narrow group out and back takes longer than multiplying by zeros.
        group = np.arange(kernel.shape[3]) // (kernel.shape[3] // groups)
        own = np.arange(x.shape[3])[:, None] // kernel.shape[2] == group
        kernel = jnp.where(own[None, None], jnp.tile(kernel, (1, 1, groups, 1)), 0)
    # Run step by step, the forms below beat XLA's only where they copy next to nothing.
    small = window.size == (1, 1) or x.shape[1] < window.size[0] or x.shape[2] < window.size[1]
    if dilation > 1 or not (small or forms.current().staged):
        return _xla(x, kernel, window)
    outputs = kernel.shape[3]
    if (form := _form(x.shape, kernel.shape, window, precision)) != "patches":
        more = -x.shape[3] % LANES if form == "winograd" else 0
        kernel = jnp.pad(kernel, [(0, 0), (0, 0), (0, more), (0, -outputs % LANES)])
        x = jnp.pad(x, [(0, 0), (0, 0), (0, 0), (0, more)])
    dense = _dense if forms.use_own_gradients() else _dense.fun
    return dense(x, kernel, window, form, precision, x.shape)[..., :outputs]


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


def _form(shape: Shape, kernel: Shape, window: Window, precision: Precision) -> Form:
    if window.size == (3, 3) and window.stride == 1 and min(kernel[2:]) >= LANES:
        tiles = shape[0] * math.prod(winograd.tile_counts(shape, window))
        if tiles >= WINOGRAD_TILES[precision]:
            return "winograd"
    return "patches" if window.size == (1, 1) or kernel[2] >= LANES else "narrow"


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4, 5))
def _dense(
    x: Array, kernel: Array, window: Window, form: Form, precision: Precision, shape: Shape
) -> Array:
    """XLA's own gradients transpose every map, and multiply a stride's gaps."""
    return _forward(x, kernel, window, form, precision, shape)[0]


def _forward(
    x: Array, kernel: Array, window: Window, form: Form, precision: Precision, shape: Shape
) -> tuple[Array, tuple[Array, Array]]:
    if form == "winograd":
        return winograd.forward(x, kernel, window)
    if form == "narrow":
        return _xla(x := materialize(x), kernel, window), (x, kernel)
    rows, kernel = products.patches(x, window, precision), materialize(kernel.astype(precision))
    y = products.product(rows, kernel.reshape(rows.shape[1], -1))
    return materialize(y.reshape(shape[0], *window.positions(shape), -1)), (rows, kernel)


def _backward(
    window: Window,
    form: Form,
    precision: Precision,
    shape: Shape,
    saved: tuple[Array, Array],
    dy: Array,
) -> tuple[Array, Array]:
    x, kernel = saved
    if form == "winograd":
        return winograd.backward(x, kernel, dy, window, shape)
    change = materialize(dy.astype(x.dtype)).reshape(-1, dy.shape[3])
    if form == "narrow":
        dkernel = products.product(products.narrow_columns(x, window), change)
    else:
        dkernel = products.over_positions(x, change)
    matrix = kernel.reshape(-1, kernel.shape[3])
    drows = jnp.einsum("po,co->pc", change, matrix, preferred_element_type=jnp.float32)
    return products.patches_gradient(drows, window, shape), materialize(
        dkernel.reshape(kernel.shape)
    )


_dense.defvjp(_forward, _backward)
