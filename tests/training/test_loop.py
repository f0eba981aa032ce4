import jax
import numpy as np
import pytest
from flax import nnx
from sklearn.linear_model import LogisticRegression

from pneumojax import InputError, training
from pneumojax.backbones import Head, Network, NetworkConfig, layers
from pneumojax.backbones.named_arrays import to_arrays
from pneumojax.data.dataset import Rows
from pneumojax.data.preprocessing.augmentation import Augmentation
from pneumojax.training import Examples, TrainConfig, checkpoints, loop, sharding

KEY = jax.random.key(0)


def linear():
    return Head((3, 2), "none", 0.0, nnx.Rngs(0))


def unbalanced(n=301):
    rng = np.random.default_rng(0)
    labels = (rng.random(n) < 0.2).astype(np.int32)
    return Examples(
        Rows.all_of(np.float32(rng.standard_normal((n, 3)) + 0.7 * labels[:, None])), labels
    )


@pytest.mark.parametrize("balance", [True, False])
def test_converges_to_scikit_learns_logistic_regression(balance):
    data = unbalanced()
    config = TrainConfig(epochs=300, learning_rate=0.03, balance=balance)
    model, _ = training.fit_classifier(linear(), data, None, config, KEY, name="test")
    theirs = LogisticRegression(alpha=1e-9, class_weight="balanced" if balance else None)
    expected = theirs.fit(data.inputs[:], data.labels).predict_proba(data.inputs[:])
    np.testing.assert_allclose(
        training.probabilities(training.in_batches(model, data.inputs)), expected, atol=0.02
    )


@pytest.mark.parametrize(("keep", "epoch_of"), [("best", np.argmin), ("last", lambda _: 5)])
def test_keeps_the_epoch_with_the_least_validation_loss_or_the_last(keep, epoch_of):
    data = unbalanced()
    contrary = Examples(data.inputs, 1 - data.labels)
    config = TrainConfig(epochs=6, learning_rate=0.1, balance=False)
    model, history = training.fit_classifier(
        linear(), data, contrary, config, KEY, name="test", keep=keep
    )
    losses = history.validation["loss"]
    assert losses.argmin() < 5
    assert history.kept_epoch == epoch_of(losses) + 1
    chances = training.probabilities(training.in_batches(model, data.inputs))
    loss = -np.log(chances[np.arange(len(chances)), contrary.labels]).mean()
    assert loss == pytest.approx(losses[epoch_of(losses)], rel=1e-5)


def test_a_nan_loss_names_the_stage():
    config = TrainConfig(epochs=3, optimizer="sgd", learning_rate=1e30)
    with pytest.raises(InputError, match="loss of the head turned NaN"):
        training.fit_classifier(
            Head((3, 4, 2), "none", 0.0, nnx.Rngs(0)),
            unbalanced(),
            None,
            config,
            KEY,
            name="the head",
        )


@pytest.fixture(scope="module")
def fit_images(drawn):
    data = Examples(
        Rows.all_of(drawn["images"][:50, ::6, ::6]), np.int32(drawn["labels"][:50] == "normal")
    )
    start = jax.jit(lambda: Network(NetworkConfig("aoctnet", image_size=16), 2, nnx.Rngs(0)))()
    config = TrainConfig(epochs=4, batch_size=16, optimizer="sgd", learning_rate=0.01)
    augmentation = Augmentation(flip=True, rotation=5)

    def fit(**options):
        model, history = training.fit_classifier(
            start, data, data, config, KEY, name="test", augmentation=augmentation, **options
        )
        return to_arrays(model) | {
            "history": np.stack([*history.train.values(), *history.validation.values()])
        }

    return fit


def interrupt(fit, folder, monkeypatch):
    def save_and_stop(folder, step, tree):
        save(folder, step, tree)
        if step == 2:
            raise KeyboardInterrupt

    save = checkpoints.save
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(checkpoints, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            fit(folder=folder)


def test_resumes_to_the_same_bits(fit_images, tmp_path, monkeypatch, caplog):
    interrupt(fit_images, tmp_path, monkeypatch)
    with caplog.at_level("INFO", "pneumojax"):
        np.testing.assert_equal(fit_images(folder=tmp_path), fit_images())
    assert "after epoch 2" in caplog.text


def test_a_checkpoint_of_two_devices_continues_on_one(fit_images, tmp_path, monkeypatch):
    if jax.device_count() < 2:
        pytest.skip("needs two devices")
    expected = fit_images()
    interrupt(fit_images, tmp_path, monkeypatch)
    single = sharding.data_mesh(1)
    monkeypatch.setattr(sharding, "data_mesh", lambda _: single)
    for name, array in fit_images(folder=tmp_path).items():
        np.testing.assert_allclose(array, expected[name], atol=1e-3, err_msg=name)


class Normalised(nnx.Module):
    def __init__(self, flax):
        self.norm = nnx.BatchNorm(1, rngs=nnx.Rngs(0)) if flax else layers.BatchNorm(1)
        self.dense, self.flax = nnx.Linear(1, 2, rngs=nnx.Rngs(0)), flax

    def __call__(self, images, key=None):
        mode = {"use_running_average": key is None} if self.flax else {"train": key is not None}
        return self.dense(self.norm(images[..., None] * 1.0, **mode).mean((1, 2)))


@pytest.mark.parametrize("flax", [False, True])
@pytest.mark.parametrize("validated", [False, True])
def test_statistics_are_those_of_the_training_rows_after_however_few_steps(flax, validated):
    images = np.random.default_rng(0).integers(256, size=(32, 8, 8), dtype=np.uint8)
    data, config = Examples(Rows.all_of(images), np.arange(32) % 2), TrainConfig(1, 16)
    model, _ = training.fit_classifier(
        Normalised(flax), data, data if validated else None, config, KEY, name="test"
    )
    assert model.norm.mean[0] == pytest.approx(images.mean(), rel=1e-4)
    assert model.norm.var[0] == pytest.approx(images.var(), rel=1e-2)
