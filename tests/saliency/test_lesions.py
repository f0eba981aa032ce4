import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax import saliency, training
from pneumojax.backbones import BACKBONES, Backbone, Network, NetworkConfig
from pneumojax.backbones.layers import Chain, Conv, conv_norm
from pneumojax.data import phantom
from pneumojax.data.dataset import Rows
from pneumojax.data.preprocessing.augmentation import Augmentation

SIZE = 48
# A lesion is a Gaussian cloud. It has 37% of its density at its radius, and a tenth at 1.5 radii.
REACH = 1.5


class Fine(Chain, Backbone):
    """Its cells are smaller than a lesion, and see little more than one."""

    width, smallest_image = 16, 8

    def __init__(self, rngs):
        shapes = [(1, 8, 3, 2), (8, 16, 3), (16, 16, 3), (16, 16, 3)]
        super().__init__(*(conv_norm(Conv(*shape, rngs=rngs)) for shape in shapes))


def build(seed):
    config = NetworkConfig(backbone="fine", image_size=SIZE, hidden=(), dropout=0)
    return Network(config, 2, nnx.Rngs(seed))


def radii_from_the_lesion(seed):
    """Of the hottest points: after training, and with five sets of random weights."""
    drawn = phantom.draw()
    images = drawn["images"].reshape(-1, SIZE, 2, SIZE, 2).mean((2, 4)).astype(np.uint8)
    ill, test = (drawn["labels"] == "pneumonia").astype(int), drawn["splits"] == "test"
    trained, _ = training.fit_classifier(
        build(seed),
        training.Examples(Rows.all_of(images[~test]), ill[~test]),
        None,
        # The loss lies flat for up to 15 epochs, by the seed and the processor's rounding.
        training.TrainConfig(epochs=35, batch_size=16, learning_rate=0.01, weight_decay=0.5),
        jax.random.key(seed),
        name="a small network",
        augmentation=Augmentation(flip=True),
    )
    detected = (
        test & (ill == 1) & (training.in_batches(trained, Rows.all_of(images)).argmax(1) == 1)
    )
    assert detected.sum() > 0.7 * ill[test].sum()
    centers = saliency.cell_centers(trained.encoder, SIZE)
    y, x, radius = drawn["lesions"][detected].T

    def radii_away(network):
        maps = saliency.grad_cam(network, images[detected], ill[detected])
        full = saliency.upsample(maps, centers, (phantom.SIZE, phantom.SIZE))
        row, column = np.divmod(full.reshape(len(full), -1).argmax(1), phantom.SIZE)
        return np.hypot(row - y, column - x) / radius

    return radii_away(trained), np.hstack([radii_away(build(5 * seed + n)) for n in range(5)])


@pytest.mark.slow
def test_the_hottest_point_finds_the_lesion_only_after_training(monkeypatch):
    monkeypatch.setitem(BACKBONES, "fine", Fine)
    trained, untrained = zip(*map(radii_from_the_lesion, range(3)), strict=True)
    for reach in (1, REACH):
        print(reach, [f"{np.mean(radii <= reach):.0%}" for radii in trained + untrained])
    assert np.mean(np.hstack(trained) <= REACH) >= 0.8
    assert np.mean(np.hstack(untrained) <= REACH) < 0.075  # A lesion covers 5% of the image.
