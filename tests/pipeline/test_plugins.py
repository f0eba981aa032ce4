import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx

import pneumojax
from pneumojax import InputError
from pneumojax.backbones import Backbone
from pneumojax.core import code, registry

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


def nearest(x, k, reference):
    return pneumojax.graphs.knn_graph(x, k, reference=reference)


@pytest.mark.parametrize("scope", ["bank", "cohort", "batch"])
def test_an_own_graph_and_its_controls_equal_the_built_in_ones(scope, vectors, tmp_path):
    pneumojax.register("nearest", nearest, kind="graph")
    settings = {"graph.scope": scope, "classifier": "svm"}
    ours, own = (
        pneumojax.run("cgnet", vectors, tmp_path / n, settings=settings | {"graph.builder": n})
        for n in ("knn_graph", "nearest")
    )
    np.testing.assert_allclose(own.predictions["p_covid"], ours.predictions["p_covid"], atol=1e-3)
    for control in ("no_graph", "random_graph"):
        found, expected = (run.metrics["controls"][control]["auc"] for run in (own, ours))
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_graph_of_the_wrong_rows_is_refused(vectors, tmp_path):
    pneumojax.register("wrong", lambda x, k, reference: nearest(x[1:], k, None), kind="graph")
    with pytest.raises(InputError, match="must return a Graph with a row for each"):
        pneumojax.run("cgnet", vectors, tmp_path, settings={"graph.builder": "wrong"})


@pytest.mark.slow
def test_an_own_loss_trains_the_network(trained, image_folder, tiny, tmp_path):
    pneumojax.register(
        "same", lambda z, y: -jax.nn.log_softmax(z)[np.arange(len(y)), y], kind="loss"
    )
    found = []
    for name in ("first", "second"):
        run = pneumojax.run(
            "cgnet", image_folder, tmp_path / name, **tiny, settings={"train.loss": "same"}
        )
        found.append(np.abs(run.predictions["p_normal"] - trained.predictions["p_normal"]).max())
        pneumojax.register("same", lambda z, y: z[np.arange(len(y)), y], kind="loss")
    assert found[0] < 1e-3 < found[1]


PLUGIN = """
import pneumojax

def cosine(x, k, reference):
    return pneumojax.graphs.knn_graph(x, k, reference=reference, metric="cosine")

pneumojax.register("cosine", cosine, kind="graph")
preset = pneumojax.Preset("", {"graph.builder": "cosine", "classifier": "knn"})
pneumojax.register("mine", pneumojax.Recipe("", {"standard": preset}))
"""


def test_the_command_line_loads_plug_ins(command, vectors, tmp_path):
    (tmp_path / "parts.py").write_text(PLUGIN)
    np.savez(tmp_path / "x.npz", **vectors)

    def call(line):
        return command(*line.split(), cwd=tmp_path)

    assert call("run mine --data x.npz --out run --plugin parts.py").returncode == 0
    without = call("predict run x.npz --out p.csv")
    assert without.returncode == 2
    assert "--plugin parts" in without.stderr
    assert call("--plugin parts predict run x.npz --out p.csv").returncode == 0
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 481


def test_two_objects_methods_share_no_cache_entry():
    @dataclasses.dataclass
    class Scaled:
        factor: float

        def loss(self, logits, labels):
            return self.factor * logits[:, 0]

    Scaled.loss.__qualname__ = "Scaled.loss"  # As if it stood at the top of a module.
    for name, factor in (("once", 1), ("twice", 2)):
        pneumojax.register(name, Scaled(factor).loss, kind="loss")
    assert len({code.of_class(type(registry.get("loss", name))) for name in ("once", "twice")}) == 2
