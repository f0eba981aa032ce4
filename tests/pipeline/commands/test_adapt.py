import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import pneumojax
from pneumojax import InputError
from pneumojax.data import phantom
from pneumojax.report import drawing

STORED = Path(__file__).parents[1] / "stored"


def site(seed, shift, rows=240, names=("normal", "covid")):
    """Like `vectors`, with two rows a patient. A shifted site also has a sign of its own."""
    rng = np.random.default_rng(seed)
    kind = (np.arange(rows // 2) % len(names)).repeat(2)
    x = rng.standard_normal((rows, 12)) + 0.45 * (kind > 0)[:, None] + shift
    x[:, 0] += 3 * shift * kind + 4 * (kind == 2)
    return {
        "features": np.float32(x),
        "labels": np.array(names, "U12")[kind],
        "ids": np.array([f"s{seed}-{row}" for row in range(rows)]),
        "patients": np.array([f"s{seed}-{row // 2}" for row in range(rows)]),
    }


def take(source, rows):
    return {name: column[rows] for name, column in source.items()}


def partly(source, count):
    return source | {
        "labels": np.where(np.arange(len(source["ids"])) < count, source["labels"], "")
    }


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


SHIFTED, NEW = site(1, 0.8), site(2, 0.8)


@pytest.fixture(scope="module")
def base(vectors, tmp_path_factory):
    return pneumojax.run("cgnet", vectors, tmp_path_factory.mktemp("base"), seeds=2).path


@pytest.fixture(scope="module")
def adapted(base, tmp_path_factory):
    before = contents(base)
    found = pneumojax.adapt(base, partly(SHIFTED, 60), tmp_path_factory.mktemp("adapted"))
    assert contents(base) == before
    return found


@pytest.fixture(scope="module")
def blank():
    return drawing.for_page(Figure((0.5, 0.5)).add_subplot().figure)


@pytest.fixture
def adapt(base, blank, tmp_path, monkeypatch):
    """Adapt without drawing."""
    monkeypatch.setattr(
        drawing, "save", lambda _, stem, *__: stem.parent.mkdir(exist_ok=True) or blank
    )

    def call(source, run=base, **options):
        return pneumojax.adapt(run, source, tmp_path / str(len([*tmp_path.iterdir()])), **options)

    return call


def predicted(run, source=NEW):
    return pneumojax.predict(run, source["features"])


def test_it_mends_a_shift_and_its_page_says_so(adapted, base, visit):
    before, after = (
        (predicted(r)["predicted"] == NEW["labels"]).mean() for r in (base, adapted.path)
    )
    assert before < 0.6 < 0.85 < after
    own, controls = adapted.metrics["adaptation"], adapted.metrics["controls"]
    assert (own["verdict"], own["images"], own["labels"]) == ("better", 240, 60)
    assert adapted.metrics["validation"]["accuracy"] == pytest.approx(after, abs=0.1)
    assert {*controls} == {"unadapted", "threshold_only", "no_graph", "random_graph", "labels_only"}
    assert [point["labels"] for point in own["curve"]] == [0, 6, 12, 24, 48]
    assert own["curve"][0]["accuracy"] == pytest.approx(controls["unadapted"]["accuracy"])
    page = visit(adapted.report)
    assert page.inner_text("#verdict").startswith("Yes")
    assert "From 24 labels to 48" in page.inner_text("#more")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_where_nothing_shifts_little_changes(adapt, base):
    same, new = site(3, 0), site(4, 0, 2000)
    run = adapt(partly(same, 30))
    right = [(predicted(r, new)["predicted"] == new["labels"]).mean() for r in (base, run.path)]
    assert right[1] > right[0] - 0.02
    assert run.metrics["adaptation"]["verdict"] != "better"


def test_an_image_gets_one_prediction_alone_in_company_and_after_reloading(adapt):
    source = {key: np.r_[SHIFTED[key], NEW[key]] for key in NEW}
    run = adapt(source | {"splits": np.repeat(["train", "test"], 240)})
    tested = run.predictions.query("split == 'test'")["p_covid"].to_numpy()
    np.testing.assert_allclose(predicted(run.path)["p_covid"], tested, atol=1e-6)
    local = predicted(run.path, SHIFTED)["p_covid"]
    for rows, expected in ((NEW, tested), (SHIFTED, local)):
        alone = predicted(run.path, take(rows, [5]))
        assert alone["p_covid"].item() == pytest.approx(expected[5], abs=1e-6)
    changed = source | {"labels": np.r_[SHIFTED["labels"], np.roll(NEW["labels"], 3)]}
    other = adapt(changed | {"splits": np.repeat(["train", "test"], 240)})
    pd.testing.assert_series_equal(other.predictions["p_covid"], run.predictions["p_covid"])


def test_the_order_of_the_local_rows_changes_nothing(adapt, adapted):
    source = partly(SHIFTED, 60)
    by_class = adapt(take(source, np.argsort(source["labels"], kind="stable")))
    pd.testing.assert_frame_equal(
        predicted(by_class.path), predicted(adapted.path), check_exact=True
    )
    a, b = (run.predictions.set_index("id").sort_index() for run in (by_class, adapted))
    pd.testing.assert_frame_equal(a, b, check_exact=True)


def test_a_held_out_patients_labels_do_not_reach_their_own_scores(adapt):
    source = partly(SHIFTED, 20)  # Ten patients, so each is a fold.
    flipped = source | {"labels": np.r_[["covid", "covid"], source["labels"][2:]]}
    a, b = (adapt(s).predictions["p_covid"].to_numpy() for s in (source, flipped))
    np.testing.assert_allclose(a[:2], b[:2], atol=1e-6)
    assert np.abs(a - b)[2:].max() > 0.01


def test_evaluate_leaves_out_the_labelled_patients(adapted, base, vectors, tmp_path):
    more = {key: np.r_[SHIFTED[key][2:], NEW[key][:3]] for key in NEW}
    more["patients"][-3:-1] = SHIFTED["patients"][0]  # Other images of a labelled patient.
    scored = pneumojax.evaluate(adapted.path, more, tmp_path / "a", other_patients=True)
    assert scored.predictions["id"].tolist() == [*SHIFTED["ids"][60:], NEW["ids"][2]]
    assert any("180 of the 181 scored rows are in" in note for note in scored.metrics["notes"])
    assert pneumojax.evaluate(adapted.path, vectors, tmp_path / "b").metrics["test"]["n"] == 128
    pair = [pneumojax.evaluate(r, NEW, tmp_path / r.name) for r in (adapted.path, base)]
    assert pair[0].metrics["controls"]["unadapted"]["auc"] == pair[1].metrics["test"]["auc"]
    compared = pneumojax.compare([one.path for one in pair], tmp_path / "c")
    assert compared.summary["pairs"][0]["difference"]["accuracy"] > 0.2


def test_explain_shows_local_neighbours_and_never_the_image_itself(adapted, tmp_path):
    near = pneumojax.explain(adapted.path, take(SHIFTED, [0, 100]), tmp_path).neighbors
    assert len(near) == 16
    assert set(near["among"]) == {"local"}
    assert set(near["neighbor"]) <= set(SHIFTED["ids"])
    assert (near["neighbor"] != near["id"]).all()


def test_a_sensitivity_is_held_and_adapting_again_starts_afresh(adapt, adapted):
    run = adapt(SHIFTED, adapted.path, settings={"decision.sensitivity": 0.97})
    assert run.metrics["validation"]["n"] == 240
    called = predicted(run.path, new := site(5, 0.8, 2000))
    assert (called["predicted"][new["labels"] == "covid"] == "covid").mean() > 0.94
    threshold = pneumojax.load(run.path).threshold()
    assert threshold < 0.5
    assert ((called["p_covid"] > threshold) == (called["predicted"] == "covid")).all()


@pytest.mark.parametrize("labelled", [[], [0], np.flatnonzero(SHIFTED["labels"] == "covid")])
def test_no_label_one_label_or_one_class_changes_no_threshold(labelled, adapt, base, visit):
    known = np.isin(np.arange(240), labelled)
    run = adapt(SHIFTED | {"labels": np.where(known, SHIFTED["labels"], "")})
    pd.testing.assert_frame_equal(predicted(run.path), predicted(base))
    assert any("were not fitted" in note for note in run.metrics["notes"])
    page = visit(run.report)
    assert "the stored run's scores are unchanged" in page.inner_text("body")
    said = page.inner_text("#verdict")
    assert ("too few labels" if known.any() else "no labels") in said


def test_three_classes_and_a_graph_that_needs_company(adapt, tmp_path):
    names = ("normal", "covid", "viral")
    settings = {"graph.scope": "cohort"}
    run = pneumojax.run("cgnet", site(6, 0, names=names), tmp_path / "three", settings=settings)
    found, new = adapt(partly(site(7, 0.8, names=names), 90), run.path), site(8, 0.8, names=names)
    before, after = predicted(run.path, new), predicted(found.path, new)
    assert (after["predicted"] == new["labels"]).mean() > 0.1 + (
        before["predicted"] == new["labels"]
    ).mean()
    pd.testing.assert_frame_equal(predicted(found.path, take(new, [0])), after[:1], atol=1e-6)


def test_bad_input_names_its_cause(adapt, base, vectors):
    for source, options, message in [
        (SHIFTED | {"labels": np.resize(["covid", "tb"], 240)}, {}, "Unknown class 'tb'"),
        (vectors, {}, "leaves 0.*only scored.*trained or validated on these images"),
        (take(SHIFTED, slice(4)), {}, "10 or more local images"),
        (partly(SHIFTED, 2), {"settings": {"decision.sensitivity": 0.9}}, "labelled covid"),
        (SHIFTED, {"settings": {"graph.k": 3}}, "Unknown setting 'graph.k'"),
        ("phantom", {}, "takes vectors of 12 features"),
    ]:
        with pytest.raises(InputError, match=message):
            adapt(source, **options)
    for out in (base, base / "inside"):
        with pytest.raises(InputError, match="never changed"):
            pneumojax.adapt(base, SHIFTED, out, overwrite=True)
    mixed = {
        key: np.r_[SHIFTED[key][:40], vectors[key][:10].astype(SHIFTED[key].dtype)] for key in NEW
    }
    assert adapt(mixed).metrics["adaptation"]["images"] == 40


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    """Negatives of other phantoms: some in class folders, and the rest loose."""
    root, drawn = tmp_path_factory.mktemp("hospital"), phantom.draw(patients=90, seed=5)
    for row, (image, label) in enumerate(zip(drawn["images"], drawn["labels"], strict=True)):
        folder = root / "known" / label if row < 30 else root / "loose"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - image).save(folder / f"{row}.png")
    return root


def test_a_new_site_is_warned_of_and_then_known(adapt, trained, hospital, image_folder, caplog):
    pneumojax.predict(trained.path, image_folder / "test")
    assert "pneumojax adapt" not in caplog.text
    assert pneumojax.predict(trained.path, hospital)["unfamiliar"].mean() > 0.9
    assert "pneumojax adapt" in caplog.text
    scored = pneumojax.evaluate(trained.path, hospital / "known", hospital.with_name("scored"))
    assert any("pneumojax adapt" in note for note in scored.metrics["notes"])
    run = adapt([hospital / "known", hospital / "loose"], trained.path)
    assert run.metrics["adaptation"]["differs"]
    caplog.clear()
    assert pneumojax.predict(run.path, hospital)["unfamiliar"].mean() < 0.05
    assert "pneumojax adapt" not in caplog.text
    assert pneumojax.predict(run.path, image_folder / "test")["unfamiliar"].mean() < 0.1
    assert "was adapted to" in caplog.text


@pytest.mark.slow
def test_another_backbone_is_stored_with_the_adaptation(
    adapt, trained, hospital, repository, tmp_path
):
    folder = repository("dinov2")
    run = adapt(hospital / "known", trained.path, settings={"adapt.features": str(folder)})
    expected = pneumojax.predict(run.path, hospital / "loose")
    shutil.rmtree(folder)
    why = pneumojax.explain(run.path, min((hospital / "loose").iterdir()), tmp_path / "why")
    assert why.table["p_normal"].item() == pytest.approx(expected["p_normal"][0], abs=1e-5)


@pytest.mark.parametrize(
    "run",
    [
        STORED.with_name("format_1"),
        *(pytest.param(p, marks=pytest.mark.slow) for p in sorted(STORED.iterdir())),
    ],
    ids=lambda run: run.name,
)
def test_every_stored_run_can_be_adapted(run, adapt, hospital):
    classes = pneumojax.load(run).classes
    files = sorted((hospital / "loose").iterdir())[:30]
    table = pd.DataFrame({"path": files, "label": np.resize([*classes, ""], 30)})
    found = adapt(table, run)
    together = pneumojax.predict(found.path, files[:3]).filter(like="p_")
    alone = pneumojax.predict(found.path, files[:1]).filter(like="p_")
    np.testing.assert_allclose(alone, together[:1], atol=1e-5)
    assert found.metrics["validation"]["n"] == (table["label"] != "").sum()


@pytest.mark.slow
def test_every_fold_finds_the_same_local_neighbours(adapt, hospital, image_folder, tiny, tmp_path):
    folded = pneumojax.run(
        "cgnet",
        image_folder,
        tmp_path / "folds",
        settings={"split.kind": "kfold:2"},
        **tiny,
    ).path
    files = sorted((hospital / "loose").iterdir())[:30]
    run = adapt(pd.DataFrame({"path": files, "label": ""}), folded)
    near = [
        pneumojax.explain(run.path, files[:2], tmp_path / f"fold{fold}", fold=fold).neighbors
        for fold in (0, 1)
    ]
    assert len(near[0]) == 16
    assert near[0]["neighbor"].tolist() == near[1]["neighbor"].tolist()
