import jax
import numpy as np
import pytest
from flax import nnx
from scipy import special

from pneumojax import training
from pneumojax.backbones import Head
from pneumojax.data.dataset import Rows
from pneumojax.training.config import plateau_rate

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=90).astype(np.int32)
X = np.float32(RNG.standard_normal((90, 6)) + LABELS[:, None])


def head():
    return Head((6, 5, 3), "none", 0, nnx.Rngs(0))


def test_the_loss_is_its_formula():
    model = head()
    layers = {name: np.float64(values) for name, values in model.layers(X).items()}
    means = np.array([layers["hidden"][np.equal(LABELS, c)].mean(0) for c in range(3)])
    wrong = -special.log_softmax(layers["logits"], 1)[np.arange(90), LABELS]
    expected = 0.8 * wrong + 0.2 * ((layers["hidden"] - means[LABELS]) ** 2).mean(1)
    objective = training.class_mean_objective(layers["hidden"], LABELS, "hidden", 0.2)
    np.testing.assert_allclose(objective(model, X, LABELS, None)[1], expected, rtol=1e-5)


def test_supervision_draws_each_class_together():
    def spread(weight):
        objective = training.class_mean_objective(
            np.array(head().layers(X)["hidden"]), LABELS, "hidden", weight
        )
        examples, config = (
            training.Examples(Rows.all_of(X), LABELS),
            training.TrainConfig(60, 30, learning_rate=0.02),
        )
        model, _ = training.fit_classifier(
            head(), examples, None, config, jax.random.key(0), name="", objective=objective
        )
        return sum(model.layers(X)["hidden"][np.equal(LABELS, c)].var(0).sum() for c in range(3))

    assert spread(0.8) < spread(0) / 2


def test_models_trained_together_are_those_trained_alone():
    config, key = training.TrainConfig(4, 32, learning_rate=0.02), jax.random.key(1)
    versions = np.stack([X, X[:, ::-1] * 2])
    together = training.fit_together(head(), versions, LABELS, config, key, name="")
    for model, x in zip(together, versions, strict=True):
        examples = training.Examples(Rows.all_of(x), LABELS)
        alone, _ = training.fit_classifier(head(), examples, None, config, key, name="")
        np.testing.assert_allclose(model(X), alone(X), atol=1e-4)


def test_a_plateau_cuts_the_rate_tenfold():
    losses = np.array([3, 2, *[2.5] * 5, 1, *[1.5] * 5])
    rates = [plateau_rate(training.TrainConfig(schedule="plateau"), losses[:n]) for n in range(14)]
    assert rates == pytest.approx([1] * 7 + [0.1] * 6 + [0.01])
    assert plateau_rate(training.TrainConfig(), losses) == 1


def test_flax_layers_predict_a_row_alone_as_in_company():
    model = nnx.Sequential(nnx.BatchNorm(6, rngs=nnx.Rngs(0)), nnx.Linear(6, 3, rngs=nnx.Rngs(0)))
    alone, together = (training.in_batches(model, rows)[0] for rows in (X[:1], X))
    np.testing.assert_array_equal(alone, together)


def test_a_networks_settings_give_the_length_and_the_epoch_kept():
    config = training.NetworkTraining(epochs=None, images=900, keep="last", schedule="constant")
    rows, wrong = training.Examples(X, LABELS), training.Examples(X, 2 - LABELS)
    kept, last = (
        training.fit_classifier(head(), rows, validation, config, jax.random.key(0), name="")[0]
        for validation in (wrong, None)
    )
    np.testing.assert_array_equal(kept(X), last(X))
