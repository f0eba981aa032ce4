import jax
import numpy as np
import optax
import pytest
from flax import nnx

from pneumojax import training
from pneumojax.training import loop

rng = np.random.default_rng(0)
X = rng.standard_normal((100, 3)).astype(np.float32)
DATA = {"x": X, "y": np.float32(X @ [1, -2, 3] + 0.1 * rng.standard_normal(100))}
EXACT = np.linalg.lstsq(np.c_[X, np.ones(100)], DATA["y"])[0]
KEY = jax.random.key(0)


def linear():
    return nnx.Linear(3, 1, rngs=nnx.Rngs(0))


def squares(model, batch, key):
    errors = model(batch["x"])[:, 0] - batch["y"]
    return errors**2, {"absolute": abs(errors)}


@pytest.mark.parametrize("optimizer", [optax.sgd(0.2), optax.lbfgs()], ids=["sgd", "lbfgs"])
def test_steps_reach_the_least_squares(optimizer):
    state, step = training.start(linear(), optimizer), jax.jit(training.step, static_argnums=(0, 1))
    for _ in range(40):
        state, figures = step(squares, optimizer, state, DATA, KEY)
    np.testing.assert_allclose(state.model.kernel[:, 0], EXACT[:3], atol=1e-3)
    assert figures["absolute"] < 0.1


def test_a_step_has_a_gradient_in_its_learning_rate():
    def after(rate):
        optimizer = optax.sgd(rate)
        state, _ = training.step(squares, optimizer, training.start(linear(), optimizer), DATA, KEY)
        return squares(state.model, DATA, None)[0].mean()

    np.testing.assert_allclose(jax.grad(after)(0.1), (after(0.11) - after(0.09)) / 0.02, 1e-3)


def test_fit_trains_a_copy_and_counts_each_row_once():
    start = linear()
    options = {"epochs": 15, "validation": DATA, "trainable": nnx.PathContains("kernel")}
    model, history = training.fit(start, squares, optax.sgd(0.1), DATA, KEY, **options)
    np.testing.assert_array_equal(start.kernel[...], linear().kernel[...])
    assert model.bias[0] == 0
    np.testing.assert_allclose(model.kernel[:, 0], EXACT[:3], atol=0.02)
    absolute = np.abs(training.in_batches(model, X)[:, 0] - DATA["y"]).mean()
    assert history.validation["absolute"][history.kept_epoch - 1] == pytest.approx(absolute, 1e-4)


def test_validation_batches_are_not_sorted_like_the_rows():
    def by_companions(model, batch, key):
        return (batch["y"] - batch["y"].mean()) ** 2

    rows = {"y": np.float32([0, 1]).repeat(64)}
    _, history = training.fit(
        linear(), by_companions, optax.sgd(0.1), rows, KEY, epochs=1, validation=rows
    )
    assert history.validation["loss"][0] > 0.2


def test_checkpoints_continue_their_own_call_and_no_other(tmp_path, monkeypatch, caplog):
    def fit(data, **options):
        model, _ = training.fit(linear(), squares, optax.adam(0.1), data, KEY, epochs=3, **options)
        return np.array(model.kernel[...])

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    first = fit(DATA, checkpoints=tmp_path, keep_checkpoints=True)
    with pytest.raises(ValueError, match="another"):
        fit(DATA | {"y": -DATA["y"]}, checkpoints=tmp_path)
    with caplog.at_level("INFO", "pneumojax"):
        np.testing.assert_array_equal(fit(DATA, checkpoints=tmp_path), first)
    assert "after epoch 2" in caplog.text
    assert not tmp_path.exists()
