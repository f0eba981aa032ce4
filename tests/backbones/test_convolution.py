import jax
import numpy as np
import pytest

from pneumojax.backbones.convolution import convolve

# The map, the kernel, then stride, padding and dilation.
CASES = {
    "1x1": ((5, 4, 3), (1, 1, 3, 4), 1, 0, 1),
    "1x1 strided": ((5, 4, 3), (1, 1, 3, 4), 2, 0, 1),
    "one cell": ((1, 1, 3), (3, 3, 3, 4), 1, 1, 1),
    "thin map": ((2, 5, 3), (3, 3, 3, 4), 2, 1, 1),
    "grouped": ((5, 4, 6), (1, 1, 2, 9), 1, 0, 1),
    "grouped and dilated": ((7, 6, 6), (3, 3, 3, 4), 1, 2, 2),
    "depthwise": ((7, 6, 5), (3, 3, 1, 5), 1, 1, 1),
    "depthwise strided": ((7, 6, 5), (3, 3, 1, 5), 2, 1, 1),
    "depthwise unpadded": ((8, 7, 5), (3, 3, 1, 5), 2, 0, 1),
    "depthwise dilated": ((12, 4, 5), (3, 3, 1, 5), 1, 5, 5),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_equal_those_of_xla(case):
    shape, kernel_shape, stride, padding, dilation = CASES[case]
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((3, *shape), kernel_shape))

    def plain(x, kernel):
        geometry = ((stride,) * 2, [(padding,) * 2] * 2, None, (dilation,) * 2)
        groups = shape[2] // kernel_shape[2]
        return jax.lax.conv_general_dilated(x, kernel, *geometry, ("NHWC", "HWIO", "NHWC"), groups)

    def ours(x, kernel):
        return convolve(x, kernel, stride=stride, padding=padding, dilation=dilation)

    def both_ways(function, x, kernel):
        y, back = jax.vjp(function, x, kernel)
        return y, *back(jax.numpy.cos(y))

    run = jax.jit(both_ways, static_argnums=0)
    for got, wanted in zip(run(ours, x, kernel), run(plain, x, kernel), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
