import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx

import pneumojax
from pneumojax import InputError
from pneumojax.backbones import Backbone

pytestmark = pytest.mark.usefixtures("forget_plugins")


class Small(Backbone):
    width, smallest_image = 6, 8

    def __init__(self, rngs):
        self.conv = nnx.Conv(1, 6, (5, 5), 2, rngs=rngs)

    def __call__(self, images, *, train):
        return jax.nn.relu(self.conv(images))


@dataclasses.dataclass(frozen=True)
class Clip:
    quantile: float = 0.9

    def fit(self, train, labels, key):
        state = {"top": np.quantile(train.vectors, self.quantile, 0).astype(np.float32)}
        return state, self.apply(state, train)

    def apply(self, state, held_out):
        return held_out.with_vectors(np.minimum(held_out.vectors, state["top"]))


@dataclasses.dataclass(frozen=True)
class Centroid:
    def fit(self, train, labels, key):
        return {"means": np.array([train.vectors[labels == c].mean(0) for c in np.unique(labels)])}

    def predict(self, state, held_out):
        near = 1 / np.linalg.norm(held_out.vectors[:, None] - state["means"], axis=2)
        return near / near.sum(1, keepdims=True)


def test_own_parts_train_and_are_stored_by_name(drawn, tiny, tmp_path, forget_plugins):
    for name, part in {"small": Small, "clip": Clip, "centroid": Centroid}.items():
        pneumojax.register(name, part)
    settings = {"transforms": "clip", "clip.quantile": "0.7", "classifier": "centroid"}
    run = pneumojax.run("cgnet", drawn, tmp_path, **tiny | {"backbone": "small"}, settings=settings)
    model, test = pneumojax.load(tmp_path), drawn["splits"] == "test"
    assert model.experiment.clip == Clip(0.7)
    expected = run.predictions.query("split == 'test'")["p_normal"]
    np.testing.assert_allclose(
        model.predict(drawn["images"][test])["p_normal"], expected, atol=1e-6
    )
    forget_plugins()
    with pytest.raises(InputError, match=r"test_plugins.*pneumojax.register\('clip'"):
        pneumojax.load(tmp_path)


def test_an_own_setting_can_be_varied(vectors, tmp_path):
    pneumojax.register("clip", Clip)
    settings, vary = {"transforms": "clip", "classifier": "knn"}, {"clip.quantile": [0.01, 1]}
    found = pneumojax.ablate("cgnet", vectors, tmp_path, vary=vary, settings=settings)
    assert found.summary["winner"] == 1


@pytest.mark.parametrize(("name", "part"), [("graph", Clip), ("svm", Clip), ("x", object)])
def test_a_taken_name_or_another_kind_of_object_is_refused(name, part):
    with pytest.raises(InputError, match=r"taken|frozen dataclass"):
        pneumojax.register(name, part)
