import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

from pneumojax import saliency, training
from pneumojax.backbones import BACKBONES, Network, NetworkConfig
from pneumojax.backbones.named_arrays import from_arrays, save_arrays, to_arrays
from pneumojax.benchmarks.cases import backbones
from pneumojax.benchmarks.sides.jax_networks import drawn_weights
from pneumojax.data.dataset import Rows

# Plain, residual, branched, and depthwise.
ONE_OF_EACH_FAMILY = ("plain_cnn", "resnet18", "squeezenet", "dilated_cnn")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[] if n in ONE_OF_EACH_FAMILY else [pytest.mark.slow])
        for n in backbones.names()
    ],
)
def test_every_backbone_trains_saves_restores_and_explains(name, tmp_path, quick_compilation):
    size = max(32, BACKBONES[name].smallest_image)
    config = NetworkConfig(backbone=name, image_size=size, hidden=(), dropout=0)
    # An odd batch keeps the step on one device, which compiles sooner.
    images = np.random.default_rng(0).integers(256, size=(5, size, size), dtype=np.uint8)
    labels = np.array([0, 1, 0, 1, 1])

    def build():
        return Network(config, 2, nnx.Rngs(0))

    # A hundred random layers on five images are chaotic, and descend only in the smallest steps.
    rate = 1e-8 if name == "resnet101" else 1e-5
    before = drawn_weights(build)
    trained, history = training.fit_classifier(
        from_arrays(build, before),
        training.Examples(Rows.all_of(images), labels),
        None,
        training.TrainConfig(epochs=4, learning_rate=rate),
        jax.random.key(0),
        name=name,
    )
    after = to_arrays(trained)
    assert history.train["loss"][-1] < history.train["loss"][0]
    assert not [k for k in after if k.endswith(("kernel", "var")) and (after[k] == before[k]).all()]

    save_arrays(path := tmp_path / "network.safetensors", after)
    restored = from_arrays(build, safetensors.numpy.load_file(path))
    path.unlink()

    layer = saliency.default_layer(restored, size)
    maps, again = (saliency.grad_cam(net, images, labels, layer) for net in (restored, trained))
    np.testing.assert_array_equal(maps, again)
    assert maps.max() == pytest.approx(1)
    centers = saliency.cell_centers(restored.encoder, size, layer)
    assert tuple(map(len, centers)) == maps.shape[1:]
    assert np.min(centers) > 0 and np.max(centers) < 1
