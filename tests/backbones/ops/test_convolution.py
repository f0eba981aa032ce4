import jax
import numpy as np
import pytest

from pneumojax.backbones.ops import forms
from pneumojax.backbones.ops.convolution import convolve

# The map, the kernel, then stride, padding and dilation.
CASES = {
    "1x1": ((5, 4, 3), (1, 1, 3, 4), 1, 0, 1),
    "1x1 strided": ((5, 4, 3), (1, 1, 3, 4), 2, 0, 1),
    "one cell": ((1, 1, 3), (3, 3, 3, 4), 1, 1, 1),
    "thin map": ((2, 5, 16), (3, 3, 16, 4), 2, 1, 1),
    "thin and narrow map": ((2, 5, 3), (3, 3, 3, 4), 2, 1, 1),
    "stem": ((13, 12, 1), (7, 7, 1, 4), 2, 3, 1),
    "stride above the kernel": ((11, 9, 2), (2, 2, 2, 4), 3, 0, 1),
    "patches": ((6, 7, 16), (3, 3, 16, 4), 1, 1, 1),
    "patches strided": ((8, 7, 16), (3, 3, 16, 4), 2, 1, 1),
    "patches of a row": ((3, 9, 16), (1, 7, 16, 4), 1, None, 1),
    "winograd": ((13, 14, 32), (3, 3, 32, 33), 1, 1, 1),
    "winograd unpadded": ((18, 15, 33), (3, 3, 33, 32), 1, 0, 1),
    "depthwise in bands": ((16, 16, 160), (3, 3, 1, 160), 1, 1, 1),
    "grouped": ((5, 4, 6), (1, 1, 2, 9), 1, 0, 1),
    "grouped and dilated": ((7, 6, 6), (3, 3, 3, 4), 1, 2, 2),
    "wide groups": ((5, 4, 128), (1, 1, 64, 130), 2, 0, 1),
    "1x1 of many positions": ((20, 21, 3), (1, 1, 3, 4), 1, 0, 1),
    "depthwise": ((7, 6, 5), (3, 3, 1, 5), 1, 1, 1),
    "depthwise strided": ((7, 6, 5), (3, 3, 1, 5), 2, 1, 1),
    "depthwise unpadded": ((8, 7, 5), (3, 3, 1, 5), 2, 0, 1),
    "depthwise dilated": ((12, 4, 5), (3, 3, 1, 5), 1, 5, 5),
}


HALVED = ["1x1 strided", "thin map", "patches", "patches strided"]


@pytest.mark.parametrize("jit", [forms.jit, jax.jit], ids=["own gradients", "JAX's gradients"])
@pytest.mark.parametrize(
    ("case", "precision"), [*((c, "float32") for c in CASES), *((c, "bfloat16") for c in HALVED)]
)
def test_values_and_gradients_equal_those_of_xla(case, precision, jit):
    shape, kernel_shape, stride, padding, dilation = CASES[case]
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((3, *shape), kernel_shape))

    def plain(x, kernel):
        edges = [(side // 2 if padding is None else padding,) * 2 for side in kernel_shape[:2]]
        geometry = ((stride,) * 2, edges, None, (dilation,) * 2)
        groups = shape[2] // kernel_shape[2]
        return jax.lax.conv_general_dilated(x, kernel, *geometry, ("NHWC", "HWIO", "NHWC"), groups)

    def ours(x, kernel):
        with forms.tracing(precision=precision):
            return convolve(x, kernel, stride=stride, padding=padding, dilation=dilation)

    def both_ways(function, x, kernel, change):
        y, back = jax.vjp(function, x, kernel)
        return y, *back(change)

    change = rng.standard_normal(jax.eval_shape(plain, x, kernel).shape, np.float32)
    run = jit(both_ways, static_argnums=0)
    for got, wanted in zip(*(run(f, x, kernel, change) for f in (ours, plain)), strict=True):
        error = np.abs(got - wanted).max() / np.abs(wanted).max()
        assert error < (1e-2 if precision == "bfloat16" else 1e-5)
        assert error > 1e-4 or precision == "float32" or jit is jax.jit
