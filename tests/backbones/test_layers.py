import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax.backbones.layers import Conv


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("size", "height", "width"), [(1, 5, 4), (3, 1, 1), (3, 2, 5)])
def test_the_matrix_forms_equal_the_convolution(size, height, width, stride):
    conv = Conv(3, 4, size, stride, rngs=nnx.Rngs(0))
    x = np.random.default_rng(0).standard_normal((2, height, width, 3), np.float32)
    padding, layout = [(size // 2, size // 2)] * 2, ("NHWC", "HWIO", "NHWC")
    plain = jax.lax.conv_general_dilated(
        x, conv.kernel[...], (stride, stride), padding, dimension_numbers=layout
    )
    np.testing.assert_allclose(conv(x), plain, atol=1e-5)
