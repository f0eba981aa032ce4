import numpy as np
import pytest
from scipy import stats

import pneumojax
from pneumojax import InputError


@pytest.fixture(scope="module")
def runs(vectors, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    backwards = {name: column[::-1] for name, column in vectors.items()}
    chosen = {"svm": (vectors, "svm"), "=50%_<b>": (backwards, "tree"), "knn": (vectors, "knn")}
    return [
        pneumojax.run("cgnet", data, root / name, settings={"classifier": kind, "transforms": ""})
        for name, (data, kind) in chosen.items()
    ]


def test_runs_are_paired_row_by_row_and_by_patient(runs, vectors, tmp_path, visit):
    found = pneumojax.compare([run.path for run in runs], tmp_path)
    pair = found.pairs.iloc[0]
    gap = runs[0].metrics["test"]["auc"] - runs[1].metrics["test"]["auc"]
    assert pair["auc_low"] < pair["auc_difference"] == pytest.approx(gap)
    assert found.summary["runs"]["svm"]["patients"] == 64
    assert found.pairs["delong_p_holm"].min() == pytest.approx(3 * found.pairs["delong_p"].min())

    tables = [run.predictions.set_index("id").loc[vectors["ids"][352:]] for run in runs[:2]]
    a, b = ((t["label"] == t["predicted"]).to_numpy().reshape(64, 2).mean(1) for t in tables)
    expected = stats.bootstrap([a - b], np.mean, method="percentile", random_state=0)
    interval = (pair["accuracy_low"], pair["accuracy_high"])
    assert interval == pytest.approx(expected.confidence_interval, abs=0.02)

    assert "=50%_<b>" in visit(found.report).inner_text("#pairs")
    assert r"=50\%\_\textless{}b" in (tmp_path / "table.tex").read_text()
    assert ",=" not in (tmp_path / "comparison.csv").read_text()


def test_other_test_rows_are_refused_with_the_reason(runs, vectors, tmp_path):
    options = {"settings": {"classifier": "knn", "transforms": ""}}
    other = pneumojax.run("cgnet", vectors, tmp_path / "other", split="holdout", **options)
    with pytest.raises(InputError, match=r"different test sets: 128 and \d+ rows"):
        pneumojax.compare([runs[0].path, other.path], tmp_path / "out")
    features = vectors["features"]
    for name, run in {"a": runs[0], "b": runs[2]}.items():
        external = {"features": features + 0.01, "labels": vectors["labels"]}
        pneumojax.evaluate(run.path, external, tmp_path / name)
    found = pneumojax.compare([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    assert found.summary["runs"]["a"]["n"] == 480


def test_mistakes(runs, tmp_path):
    with pytest.raises(InputError, match="different run folders"):
        pneumojax.compare([runs[0].path, runs[0].path], tmp_path)
    with pytest.raises(InputError, match="not the folder of a run"):
        pneumojax.compare([runs[0].path, tmp_path / "none"], tmp_path)


@pytest.mark.slow
def test_features_with_no_ids_are_paired_only_if_something_shows_them_the_same(vectors, tmp_path):
    def run(name, scale=1, **columns):
        source = {key: vectors[key] for key in ("labels", "splits")} | columns
        source["features"] = vectors["features"] * scale
        settings = {"classifier": "knn", "transforms": ""}
        return pneumojax.run("cgnet", source, tmp_path / name, settings=settings).path

    bare, named = run("bare"), run("named", patients=vectors["patients"])
    others = run("others", 2, patients=vectors["patients"] + 1000)
    for pair in ([bare, others], [named, others]):
        with pytest.raises(InputError, match="nothing shows that their test rows are the same"):
            pneumojax.compare(pair, tmp_path / "out")
    for pair in ([bare, named], [named, run("same", 2, patients=vectors["patients"])]):
        found = pneumojax.compare(pair, tmp_path / "out", overwrite=True)
        assert found.summary["runs"]["named"]["patients"] == 64


def test_each_run_stands_beside_its_evaluation(runs, vectors, tmp_path, visit):
    other = {"features": vectors["features"] + 0.3, "labels": vectors["labels"]}
    scored = [
        pneumojax.evaluate(r.path, other, tmp_path / n) for r, n in zip(runs, "ab", strict=False)
    ]
    folders = [scored[1].path, runs[0].path, runs[1].path, scored[0].path]
    found = pneumojax.compare(folders, tmp_path / "out")
    assert [len(own) for own in found.summary["sets"]] == [2, 2]
    assert len(found.pairs) == 2
    head, *rows = visit(found.report).locator("#sets tr").all_inner_texts()
    assert head.index("external, n = 480") < head.index("internal, n = 128")
    for row, number in ((rows[0], 1), (rows[4], 0)):
        name, _, external, internal = row.split("\t")
        assert name.endswith(runs[number].path.name)
        assert external.startswith(f"{scored[number].metrics['test']['auc']:.3f}")
        assert internal.startswith(f"{runs[number].metrics['test']['auc']:.3f}")

    alone = pneumojax.compare([runs[0].path, scored[0].path], tmp_path / "out", overwrite=True)
    assert alone.pairs.empty and len(alone.summary["models"]) == 1
    with pytest.raises(InputError, match="different test sets"):
        pneumojax.compare([runs[0].path, scored[1].path], tmp_path / "refused")
