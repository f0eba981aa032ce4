"""Some versions of JAX miscompile bfloat16 in a residual block before a mean."""

import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax.backbones import NetworkConfig
from pneumojax.backbones.models.resnet import Block
from pneumojax.backbones.network import Encoder
from pneumojax.backbones.ops import forms
from pneumojax.kernels.platforms import compiling_for


@pytest.fixture(scope="module")
def outcome():
    block = jax.jit(lambda: Block(16, 32, 2, False, nnx.Rngs(0)))()
    graph, params, rest = nnx.split(block, nnx.Param, ...)
    x = np.random.default_rng(0).standard_normal((4, 12, 12, 16), np.float32)

    def run(platform, **how):
        def loss(params):
            with forms.tracing(**how), compiling_for(platform):
                pooled = nnx.merge(graph, params, rest, copy=True)(x, train=True).mean((1, 2))
            return (pooled**2).sum(), pooled

        gradients, pooled = forms.jit(jax.grad(loss, has_aux=True))(params)
        return pooled, np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(gradients)])

    return run, run("gpu")


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_residual_block_and_its_gradient_stay_near_float32(outcome, platform):
    run, exact = outcome
    halved = run(platform, precision="bfloat16")
    # Rounding also flips a few ReLUs, which moves the gradient more than the output.
    for found, wanted, most in zip(halved, exact, (0.01, 0.1), strict=True):
        assert 1e-5 < np.linalg.norm(found - wanted) / np.linalg.norm(wanted) < most


def test_auto_halves_the_precision_of_training_alone(monkeypatch):
    monkeypatch.setattr(forms, "fastest_precision", lambda: "bfloat16")
    config, images = NetworkConfig("squeezenet", precision="auto"), np.zeros((1, 32, 32))
    encoder = nnx.eval_shape(lambda: Encoder(config, nnx.Rngs(0)))
    for train in (False, True):
        traced = jax.make_jaxpr(lambda net, train=train: net(images, train=train))(encoder)
        assert ("bf16" in str(traced)) == train
