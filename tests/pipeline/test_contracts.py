"""What every registered part owes the pipeline, and what the pipeline may ask of it."""

import ast
import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax import pipeline, recipes, training
from pneumojax.core import registry, settings
from pneumojax.core.steps import NO_GRAPH, RANDOM_GRAPH, ask
from pneumojax.pipeline.experiment import defaults

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
LABELS = np.arange(90) % 3
X = np.float32(rng.standard_normal((90, 6)) + 4 * np.eye(3, 6)[LABELS])
SMALL = {"rfe.features": 4, "boosting.rounds": 20, "forest.trees": 10, "gcn.epochs": 40}
SMALL |= {f"{head}.learning_rate": 0.03 for head in ("gnet", "mlp", "gcn")}


def check_step(step, state, apply, held_out):
    assert all(isinstance(k, str) and np.asarray(v).dtype.kind in "biuf" for k, v in state.items())
    together = apply(state, held_out)
    assert len(together) == len(held_out)
    for rows in ([4], rng.permutation(len(held_out))):
        np.testing.assert_allclose(apply(state, held_out.take(rows)), together[rows], atol=1e-5)
    ask(step, "check", np.full(60, "a"), {"test": 30})
    assert isinstance(ask(step, "describe"), str)
    assert set(ask(step, "idle")) <= set(vars(step))
    if neighbors := ask(step, "neighbors", state, held_out, 2):
        assert neighbors.indices.shape == neighbors.shares.shape == (30, 2)
        assert set(ask(step, "controls")) == {NO_GRAPH, RANDOM_GRAPH}
    return together


def check_transform(step, train, held_out):
    changed = "scores" if ask(step, "follows_classifier") else "vectors"
    train, held_out = (
        dataclasses.replace(rows, scores=training.probabilities(rows.vectors[:, :3]))
        for rows in (train, held_out)
    )
    state, done = step.fit(train, LABELS[:60], KEY)
    np.testing.assert_array_equal(done.ids, train.ids)
    found = check_step(step, state, lambda *a: getattr(step.apply(*a), changed), held_out)
    assert np.isfinite(found).all()


def check_classifier(step, train, held_out):
    found = check_step(step, step.fit(train, LABELS[:60], KEY), step.predict, held_out)
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)
    assert np.mean(found.argmax(1) == LABELS[60:]) > 0.8


def check_graph(builder, train, held_out):
    own = builder.graph(train.vectors, 3, None).to_dense()
    assert ((own > 0).sum(1) == 3).all()
    assert not np.diagonal(own).any()
    assert builder.graph(held_out.vectors, 3, train.vectors).to_dense().shape == (30, 60)


def check_loss(part, *_):
    right, wrong = (jax.jit(part.loss)(X[:, :3], (LABELS + shift) % 3) for shift in (0, 1))
    assert right.shape == (90,)
    assert right.mean() < wrong.mean()


def check_backbone(kind, *_):
    images = jax.ShapeDtypeStruct((2, kind.smallest_image, kind.smallest_image, 1), np.float32)
    maps, vector = jax.eval_shape(lambda x: kind(nnx.Rngs(0)).embed(x), images)
    assert (maps.ndim, maps.shape[::3], vector.ndim) == (4, (2, kind.width), 2)


def check_recipe(recipe, *_):
    (name,) = (name for name, each in recipes.RECIPES.items() if each is recipe)
    assert set(recipe.presets) == {"quick", "standard", "paper"}
    for preset in recipe.presets:
        recipes.resolve(name, preset, {}).check()


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind, parts in registry.PARTS.items() for name in parts]
)
def test_a_part_keeps_its_contract(kind, name, as_features):
    rows, part = as_features(X, ["a", "b"]), registry.get(kind, name)
    if kind in registry.METHODS:
        part = settings.override(defaults(), SMALL).part(kind, name)
        assert registry.kind_of(part) == kind
    globals()[f"check_{kind}"](part, rows.take(np.arange(60)), rows.take(np.arange(60, 90)))


def test_no_file_of_the_pipeline_asks_for_a_steps_name_or_class():
    parts = {n: part for kind in registry.METHODS for n, part in registry.PARTS[kind].items()}
    names = {*parts, *(type(part).__name__ for part in parts.values()), "SitePrior", "site_only"}
    for file in Path(pipeline.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            called = getattr(getattr(node, "func", None), "id", "")
            if isinstance(node, ast.Compare) or called in ("isinstance", "issubclass"):
                words = {getattr(n, a, None) for n in ast.walk(node) for a in ("value", "id")}
                assert not words & names, (file.name, node.lineno)
