import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax import InputError, backbones

IMAGES = np.random.default_rng(0).random((2, 32, 32, 1), np.float32)


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("name", ["aoctnet", "dilated_cnn"])
def test_a_backbone_works_under_plain_transforms(name):
    model = backbones.create(name, rngs=nnx.Rngs(1))
    move = np.random.default_rng(1).standard_normal(IMAGES.shape, np.float32)

    def total(images):
        return (model(images, train=False) ** 2).sum()

    maps = jax.jit(lambda model, images: model(images))(model, IMAGES)
    assert maps.shape[::3] == (2, model.width)
    np.testing.assert_allclose(jax.jit(jax.vmap(model))(IMAGES[:, None])[:, 0], maps, atol=1e-5)
    forward = float(jax.jit(lambda x: jax.jvp(total, (x,), (move,))[1])(IMAGES))
    for jit in (jax.jit, backbones.jit):
        assert np.vdot(jit(jax.grad(total))(IMAGES), move) == pytest.approx(forward, rel=2e-3)


@pytest.mark.real_data
def test_public_weights_are_the_default():
    model = backbones.create("resnet18")
    assert float(model.bn1.var[...].std()) > 0.1  # It is 1 throughout before any training.
    values, slopes = jax.jit(lambda x: jax.jvp(lambda x: model.embed(x).vector, (x,), (x,)))(IMAGES)
    assert values.shape == (2, 512)
    assert np.abs(slopes).max() > 0


def test_weights_and_options_that_it_lacks_are_refused():
    with pytest.raises(InputError, match="aoctnet"):
        backbones.create("aoctnet", weights="imagenet")
    with pytest.raises(InputError, match="no effect"):
        backbones.create("aoctnet", width=8)
    with pytest.raises(InputError, match="Unknown option 'precision'"):
        backbones.create("aoctnet", precision="bfloat16")


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize(("name", "options"), [("aoctnet", {}), ("plain_cnn", {"width": 24})])
def test_it_tells_its_width_and_refuses_other_layouts(name, options):
    model = backbones.create(name, **options)
    assert jax.eval_shape(lambda x: model(x), IMAGES).shape[-1] == model.width
    for shape in ((2, 32, 32, 4), (2, 3, 32, 32)):
        with pytest.raises(ValueError, match="1 or 3"):
            jax.eval_shape(lambda x: model(x), np.zeros(shape, np.float32))


def test_a_users_jitted_function_keeps_forward_mode_after_ours_has_called_it():
    model = backbones.create("plain_cnn", width=8)
    total = jax.jit(lambda x: model(x).sum())
    backbones.jit(lambda x: total(x)).eval_shape(IMAGES)
    assert jax.eval_shape(lambda x: jax.jvp(total, (x,), (x,)), IMAGES)[1].shape == ()
