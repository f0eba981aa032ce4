import logging
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pneumojax
from pneumojax import InputError, training
from pneumojax.metrics import METRICS
from pneumojax.pipeline.stages import sweep

BATCH = {"graph.scope": "batch"}
GRID = {"graph.batch_size": [8, 32], "graph.k": [2, 6, 16]}


@pytest.fixture(scope="module")
def grid(vectors, tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    return pneumojax.ablate(
        "cgnet", vectors, out, vary=GRID, seeds=2, settings=BATCH, sorted_control=True
    )


def assert_same(row, run):
    for split in ("validation", "test"):
        found = {name: row[f"{split}_{name}"] for name in METRICS}
        assert found == pytest.approx(
            {name: run.metrics[split][name] for name in METRICS}, abs=1e-4
        )


def test_a_row_for_each_possible_cell_and_seed(grid):
    table = pd.read_csv(grid.path / "results.csv")
    assert list(table)[:3] == ["graph.batch_size", "graph.k", "seed"]
    assert len(table) == 10
    (skipped,) = grid.summary["skipped"]
    assert skipped["values"] == {"graph.batch_size": 8, "graph.k": 16}
    assert table["sorted_batches_test_accuracy"].mean() > table["test_accuracy"].mean() + 0.1


def test_a_cell_is_a_separate_run(grid, vectors, tmp_path):
    row = grid.results.set_index(["graph.batch_size", "graph.k", "seed"]).loc[32, 6, 1]
    settings = BATCH | {"graph.batch_size": 32, "graph.k": 6}
    assert_same(row, pneumojax.run("cgnet", vectors, tmp_path, seed=1, settings=settings))


def test_each_cell_is_paired_with_no_graph_and_with_the_winner(grid, vectors, tmp_path):
    plain = pneumojax.run("cgnet", vectors, tmp_path, seeds=2, settings={"transforms": ""})
    alone = plain.metrics["validation"]["over_seeds"]["auc"]["mean"]
    cells = [cell["validation"] for cell in grid.summary["cells"]]
    best = cells[grid.summary["winner"]]
    for cell in cells:
        assert cell["auc"] == pytest.approx(np.mean(cell["seeds"]["auc"]))
        assert cell["less_no_graph"]["auc"] == pytest.approx(cell["auc"] - alone, abs=1e-4)
        assert cell["less_winner"]["auc"] == pytest.approx(cell["auc"] - best["auc"])
    control = grid.summary["controls"]["no_graph"]["validation"]
    assert best["less_no_graph"]["intervals"] == control["result_minus_control"]["intervals"]


def test_the_winner_is_chosen_on_validation_and_runs_from_its_config(grid, vectors, tmp_path):
    means = grid.results.groupby(list(GRID))["validation_auc"].mean()
    best = grid.summary["cells"][grid.summary["winner"]]
    assert tuple(best["values"].values()) == means.idxmax()
    assert best["validation"]["auc"] == pytest.approx(means.max())
    row = grid.results.set_index([*GRID, "seed"]).loc[*means.idxmax(), 0]
    assert_same(row, pneumojax.run(grid.best_config, vectors, tmp_path))


@pytest.mark.slow
def test_cells_from_a_file_are_separate_runs(vectors, tmp_path):
    (tmp_path / "cells.csv").write_text(
        "Classifier;transforms;graph.metric;graph.scope\r\nsvm;pca,graph;cosine;cohort\r\n;;;\r\ntree;;;\r\n"
    )
    found = pneumojax.ablate(
        "cgnet", vectors, tmp_path / "grid", cells=tmp_path / "cells.csv", vary={"graph.k": "9,3"}
    )
    assert list(found.results["classifier"]) == ["svm", "svm", "tree", "tree"]
    values = found.summary["cells"][1]["values"]
    assert_same(
        found.results.iloc[1], pneumojax.run("cgnet", vectors, tmp_path / "run", settings=values)
    )


@pytest.mark.slow
def test_a_grid_on_images_trains_no_network_twice(
    trained, image_folder, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "fit", None)
    found = pneumojax.ablate("cgnet", image_folder, tmp_path, vary={"graph.k": [2, 4]}, **tiny)
    assert_same(found.results.iloc[1], trained)


def test_a_broken_off_grid_resumes_and_a_longer_one_fits_only_what_is_new(
    vectors, tmp_path, monkeypatch, caplog
):
    def fitted(ks, **options):
        with caplog.at_level(logging.INFO, "pneumojax"):
            vary, plain = {"knn.k": ks}, {"classifier": "knn", "transforms": ""}
            pneumojax.ablate("cgnet", vectors, tmp_path, vary=vary, settings=plain, **options)
        return int(re.findall(r"Fitted (\d+)", caplog.text)[-1])

    def failing(classifier, *others):
        if classifier.k == 3:
            raise KeyboardInterrupt
        return classify(classifier, *others)

    classify = sweep.classify
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweep, "classify", failing)
        fitted([1, 2, 3])
    assert not (tmp_path / "results.csv").exists()
    assert fitted([1, 2, 3]) == 1
    assert fitted([1, 2, 3, 4, 5]) == 2
    with pytest.raises(InputError, match="--overwrite"):
        fitted([1, 2])
    assert list(pd.read_csv(tmp_path / "results.csv")["knn.k"]) == [1, 2, 3, 4, 5]


def test_test_labels_choose_nothing_and_can_be_left_unscored(grid, vectors, tmp_path):
    labels = np.where(vectors["splits"] == "test", np.roll(vectors["labels"], 2), vectors["labels"])
    found = pneumojax.ablate(
        "cgnet",
        vectors | {"labels": labels},
        tmp_path,
        vary=GRID,
        seeds=2,
        settings=BATCH,
        no_test=True,
    )
    assert found.summary["winner"] == grid.summary["winner"]
    assert not found.results.filter(like="test").size
    pd.testing.assert_frame_equal(found.results, grid.results[list(found.results)], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"graph.batch_size": [8, 16]}}, "no effect, because scope bank"),
        ({"vary": {"graph.order": [1, 2]}}, "the classifier is gnet"),
        ({"vary": {"train.epochs": [1, 2]}}, "holds features"),
        ({"vary": {"svm.c": [1, 2]}}, "the classifier is gnet"),
        ({"vary": {"graph.kk": [1, 2]}}, "graph.k"),
        ({"vary": {"graph.k": [900, 901]}}, "No cell is possible"),
        ({"vary": {"graph.k": [1, 2]}, "settings": {"graph.k": 3}}, "varied and fixed"),
        ({"vary": {"graph.k": range(1, 999)}, "seeds": 99}, "20,000"),
        ({"vary": {"transforms": "[pca,graph],[graph]"}}, "Join a list"),
        ({}, "Nothing is varied"),
    ],
)
def test_mistakes(options, message, vectors, tmp_path):
    with pytest.raises(InputError, match=message):
        pneumojax.ablate("cgnet", vectors, tmp_path, **options)


def test_the_page_leads_with_validation(grid, visit):
    page = visit(grid.report)
    text = page.inner_text("body")
    assert text.index("on validation") < text.index("The test split")
    assert "No graph" in page.inner_text("#validation-winner")
    assert "graph.k=16" in page.inner_text("#skipped")
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") >= 2
    assert (grid.path / "figures" / "k_over_n.pdf").exists()
    table = (grid.path / "table.tex").read_text()
    assert table.count(r"\\") == 2 * 6
    assert "Neighbours k" in table and "graph.k" not in table


def test_with_folds_each_chooses_its_own_cell(vectors, tmp_path, visit):
    options = {"split": "kfold:3", "settings": {"classifier": "tree", "transforms": ""}}
    found = pneumojax.ablate(
        "cgnet", vectors, tmp_path / "grid", vary={"tree.depth": [3, 4]}, **options
    )
    tables = []
    for k in (3, 4):
        options["settings"]["tree.depth"] = k
        tables.append(pneumojax.run("cgnet", vectors, tmp_path / str(k), **options).predictions)
    tested = []
    for fold in range(3):
        own = [table[table["fold"] == fold].set_index("split") for table in tables]
        aucs = [
            roc_auc_score(*t.loc["validation", ["label", "p_normal"]].T.to_numpy().tolist())
            for t in own
        ]
        assert found.summary["nested"]["cells"][fold] == np.argmax(aucs)
        tested.append(own[np.argmax(aucs)].loc["test"])
    pooled = pd.concat(tested)
    expected = roc_auc_score(pooled["label"], pooled["p_normal"])
    assert found.summary["nested"]["test"]["auc"] == pytest.approx(expected, abs=2e-3)
    page = visit(found.report)
    assert f"{found.summary['nested']['test']['auc']:.3f}" in page.inner_text("#nested")
    assert "Report the winner" not in page.inner_text("body")


def test_a_cell_that_diverges_is_skipped(vectors, tmp_path):
    found = pneumojax.ablate("cgnet", vectors, tmp_path, vary={"gnet.learning_rate": "100,0.003"})
    assert list(found.results["gnet.learning_rate"]) == [0.003]
    assert "NaN" in found.summary["skipped"][0]["reason"]


@pytest.mark.parametrize("vary", [{"split.seed": [0, 1, 2]}, {"split.validation": [0.1, 0.2]}])
@pytest.mark.slow
def test_cells_on_different_rows_have_no_winner(vectors, tmp_path, vary, visit):
    settings = {"split.kind": "holdout", "transforms": "", "classifier": "knn"}
    found = pneumojax.ablate(
        "cgnet", vectors, tmp_path, vary=vary | {"knn.k": [1, 9]}, settings=settings
    )
    assert found.summary["winner"] is found.best_config is None
    assert not (tmp_path / "best_config.json").exists()
    assert found.results["validation_auc"].nunique() == len(found.results)
    assert "none is the winner" in visit(found.report).inner_text(".banner >> nth=0")
