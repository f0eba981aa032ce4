import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import pneumojax
from pneumojax import InputError
from pneumojax.data import sources, splits
from pneumojax.transforms.propagation import Propagation

SMOOTHED = {"transforms": "propagate", "propagate.k": 5, "propagate.strength": 0.6}
RAW = {"decision.calibrate": False}


@pytest.fixture(scope="module")
def runs(vectors, tmp_path_factory):
    def run(changes):
        settings = RAW | changes
        return pneumojax.run("foundation", vectors, tmp_path_factory.mktemp("r"), settings=settings)

    return {s: run(SMOOTHED | {"propagate.scope": s}) for s in ("bank", "cohort")} | {"": run({})}


def logits(table):
    return special.logit(table["p_covid"].to_numpy())


def held_out(run):
    return run.predictions.query("split == 'test'")


def smoothed(x, z):
    search = NearestNeighbors(n_neighbors=5, metric="cosine").fit(x)
    joined = search.kneighbors_graph().toarray()
    joined = np.maximum(joined, joined.T)
    return np.linalg.solve(np.eye(len(x)) - 0.6 * joined / joined.sum(1)[:, None], 0.4 * z), search


def test_both_scopes_match_scikit_learn_and_have_their_controls(runs, vectors):
    train, test = (vectors["features"][vectors["splits"] == s] for s in ("train", "test"))
    own = logits(held_out(runs[""]))
    cohort, _ = smoothed(StandardScaler().fit_transform(test), own)
    np.testing.assert_allclose(logits(held_out(runs["cohort"])), cohort, atol=1e-4)
    scaler = StandardScaler().fit(train)
    bank, search = smoothed(
        scaler.transform(train), logits(pneumojax.predict(runs[""].path, train))
    )
    near = search.kneighbors(scaler.transform(test))[1]
    expected = 0.4 * own + 0.6 * bank[near].mean(1)
    np.testing.assert_allclose(logits(held_out(runs["bank"])), expected, atol=1e-4)
    for scope in ("bank", "cohort"):
        controls = runs[scope].metrics["controls"]
        assert controls["no_graph"]["auc"] == runs[""].metrics["test"]["auc"]
        assert len({own["auc"] for own in (*controls.values(), runs[scope].metrics["test"])}) == 3


def test_a_stored_run_predicts_alike_alone_or_in_any_order(runs, vectors, tmp_path):
    test, order = vectors["features"][352:], np.random.default_rng(0).permutation(128)
    for scope, rows in (("bank", [7]), ("cohort", np.r_[order, order[:9]])):
        found = pneumojax.predict(runs[scope].path, test[rows])
        np.testing.assert_allclose(logits(found), logits(held_out(runs[scope]))[rows], atol=1e-4)
    alone = pneumojax.predict(runs["cohort"].path, test[:1])
    np.testing.assert_allclose(logits(alone), logits(held_out(runs[""]))[:1], atol=1e-4)
    near = pneumojax.explain(runs["bank"].path, test[:2], tmp_path).neighbors
    assert near.groupby("id")["share"].sum().tolist() == pytest.approx([0.6, 0.6])


@pytest.mark.slow
def test_a_grid_gives_each_cell_its_own_runs_figures(runs, vectors, tmp_path):
    vary = {"propagate.k": [2, 5, 9], "propagate.strength": [0, 0.6]}
    vary["propagate.scope"] = ["bank", "cohort"]
    settings = RAW | {"transforms": "propagate"}
    grid = pneumojax.ablate("foundation", vectors, tmp_path, vary=vary, settings=settings)
    briers = grid.results.set_index(list(vary))["test_brier"]
    for scope in ("bank", "cohort"):
        assert briers[5, 0.6, scope] == pytest.approx(runs[scope].metrics["test"]["brier"], 1e-5)
        assert briers[9, 0, scope] == pytest.approx(runs[""].metrics["test"]["brier"], 1e-5)


@pytest.mark.slow
def test_another_backbones_graph_is_stored_with_the_run(image_folder, tiny, repository, tmp_path):
    folder = repository("dinov2")
    settings = {"transforms": "graph,propagate", "propagate.features": str(folder)}
    run = pneumojax.run("cgnet", image_folder, tmp_path / "run", settings=settings, **tiny)
    folder.rename(tmp_path / "gone")
    row = held_out(run).iloc[:1]
    found = pneumojax.predict(run.path, image_folder / row["id"].item())
    assert found["p_pneumonia"].item() == pytest.approx(row["p_pneumonia"].item(), abs=1e-5)
    own = pneumojax.run("cgnet", image_folder, tmp_path / "own", settings=SMOOTHED, **tiny)
    assert not (own.path / "model/graph.safetensors").exists()
    found = pneumojax.predict(own.path, image_folder / row["id"].item())
    assert found["p_pneumonia"].item() == pytest.approx(held_out(own)["p_pneumonia"].iloc[0], 1e-4)


def test_what_cannot_be_propagated_is_refused(vectors, tmp_path):
    for change, message in [
        ({"propagate.features": "resnet18"}, "no images to read"),
        ({"propagate.scope": "cohort", "propagate.k": 72}, "below the 72 validation rows"),
    ]:
        with pytest.raises(InputError, match=message):
            pneumojax.run("foundation", vectors, tmp_path, settings=SMOOTHED | change)


def blanked(vectors, rows):
    labels = vectors["labels"].astype("U12")
    labels[rows] = ""
    return vectors | {"labels": labels}


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("cgnet", {"transforms": "pca,graph"}),
        ("multisite-gcn", {"rfe.features": 6, "gcn.epochs": 20}),
        ("foundation", SMOOTHED),
    ],
)
def test_unlabelled_rows_join_a_graph(recipe, settings, vectors, tmp_path):
    partly, options = blanked(vectors, slice(80, 280)), {"preset": "quick", "settings": settings}
    run = pneumojax.run(recipe, partly, tmp_path / "run", **options)
    assert any("200 rows have no label" in note for note in run.metrics["notes"])
    fewer = {name: column[partly["labels"] != ""] for name, column in partly.items()}
    without = pneumojax.run(recipe, fewer, tmp_path / "fewer", **options)
    assert np.abs(logits(held_out(run)) - logits(held_out(without))).max() > 0.01
    assert run.metrics["test"]["auc"] > 0.7
    near = pneumojax.explain(run.path, vectors["features"][352:], tmp_path / "why").neighbors
    labels = pd.Series(partly["labels"], vectors["ids"])
    assert near["label"].tolist() == labels[near["neighbor"]].tolist()
    assert (near["label"] == "").any()
    scored = pneumojax.evaluate(run.path, vectors, tmp_path / "scored")
    assert scored.metrics["test"]["n"] == 328
    assert any("200 of the 328 scored rows are in" in note for note in scored.metrics["notes"])


def test_unlabelled_rows_never_join_a_held_out_patient_or_site(vectors):
    source = blanked(vectors, slice(0, 480, 6)) | {"sites": np.repeat(["a", "b", "c"], 160)}
    data = sources.read(source, 8)
    for kind in ("kfold:3", "leave-site-out"):
        split = splits.make_split(data, splits.SplitConfig(kind))
        for fold, unlabelled in zip(split.folds, split.unlabelled, strict=True):
            assert 30 < len(unlabelled) < 60
            assert (data.labels[np.concatenate(fold)] != "").all()
            assert not np.isin(
                data.patients[unlabelled], data.patients[np.r_[fold[1], fold[2]]]
            ).any()
    assert not np.isin(data.sites[unlabelled], data.sites[fold.test]).any()


@pytest.mark.parametrize(
    ("recipe", "row", "message"),
    [
        ("foundation", 3, "Only a graph.*\n  row3"),
        ("cgnet", 400, "test rows have no label.*\n.*400"),
    ],
)
def test_a_row_with_no_label_is_refused_where_it_has_no_use(
    recipe, row, message, vectors, tmp_path
):
    with pytest.raises(InputError, match=message):
        pneumojax.run(recipe, blanked(vectors, [row]), tmp_path)


def test_copies_at_two_sites_keep_their_own_scores(as_features):
    x, p = np.random.default_rng(0).normal(size=(20, 3)), np.linspace(0.1, 0.9, 20)
    bank = dataclasses.replace(as_features(x), scores=np.c_[1 - p, p])
    step = Propagation(scope="bank", k=3)
    state, _ = step.fit(bank, np.arange(20) % 2, jax.random.key(0))
    sites = np.array(["north", "south"])
    copies = dataclasses.replace(bank.take([0, 0]), scores=bank.scores[[0, -1]], sites=sites)
    alone = [step.apply(state, copies.take([row])).scores[0] for row in (0, 1)]
    np.testing.assert_allclose(step.apply(state, copies).scores, alone, atol=1e-6)
