import jax
import numpy as np
import pytest

from pneumojax.backbones.ops.forms import jit
from pneumojax.backbones.ops.pooling import MaxPool
from pneumojax.kernels.platforms import compiling_for

POOLS = [(2, 2), (2, 2, 0, True), (3, 2), (3, 2, 1), (3, 2, 0, True), (3, 1, 1), (2, 3)]


@pytest.mark.parametrize("pool", [MaxPool(*geometry) for geometry in POOLS], ids=str)
def test_maxima_and_gradients_equal_those_of_xla_also_among_ties(pool):
    x = np.random.default_rng(0).integers(-4, 1, (2, 7, 8, 3)).astype(np.float32)

    def both_ways(x):
        y, back = jax.vjp(pool, x)
        return y, *back(np.arange(y.size, dtype=np.float32).reshape(y.shape))

    with compiling_for("gpu"):
        plain = jax.jit(lambda x: both_ways(x))(x)
    jax.tree.map(np.testing.assert_array_equal, jit(both_ways)(x), plain)
