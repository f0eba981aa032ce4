import numpy as np
import pytest

from pneumojax.backbones.layers import shuffle
from pneumojax.backbones.ops import forms


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_a_shuffle_takes_a_channel_from_each_group_in_turn(groups):
    x = np.random.default_rng(0).standard_normal((2, 3, 5, 24), np.float32)
    order = [place % groups * (24 // groups) + place // groups for place in range(24)]
    np.testing.assert_array_equal(forms.jit(lambda x: shuffle(x, groups))(x), x[..., order])
