import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial import distance

import pneumojax
from pneumojax import InputError
from pneumojax.data import sources


def test_overlays_have_each_originals_shape(trained, drawn, tmp_path, visit):
    shapes = {"a/<b>x.png": (300, 180), "b/<b>x.jpg": (90, 200), "b/flat.png": (40, 40)}
    for (name, size), image in zip(
        shapes.items(), [*drawn["images"][:2], 0 * drawn["images"][0]], strict=True
    ):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize(size).save(tmp_path / "in" / name)
    found = pneumojax.explain(trained.path, tmp_path / "in", tmp_path / "out", inner=True)
    table = pd.read_csv(found.path / "explanations.csv")
    predicted = pneumojax.predict(trained.path, tmp_path / "in")
    pd.testing.assert_frame_equal(table[list(predicted)], predicted)
    assert [Image.open(found.path / name).size for name in table["overlay"]] == list(
        shapes.values()
    )
    assert np.isfinite(found.maps).all()
    assert len(list(found.path.glob("averages/*"))) == table["predicted"].nunique()
    page = visit(found.report)
    assert "a/<b>x.png" in page.inner_text("body")
    shown = page.evaluate("[...document.images].filter(i => i.naturalWidth).length")
    assert shown == table["predicted"].nunique() + 3 * (2 + 4)

    with pytest.raises(InputError, match="--overwrite"):
        pneumojax.explain(trained.path, tmp_path / "in", found.path)
    (found.path / "overlays" / "mine.png").touch()
    other = ({"normal", "pneumonia"} - {table["predicted"][0]}).pop()
    again = pneumojax.explain(
        trained.path, tmp_path / "in" / "a", found.path, method="CAM", target=other, overwrite=True
    )
    assert not np.allclose(again.maps[0], found.maps[0])
    assert len(list(found.path.glob("overlays/*"))) == 2
    assert not (found.path / "inner").exists()


@pytest.mark.parametrize("scope", ["bank", "cohort", "batch"])
def test_the_neighbours_shown_rebuild_the_prediction(scope, vectors, tmp_path):
    settings = {"graph.scope": scope, "graph.batch_size": 50, "classifier": "tree", "tree.depth": 4}
    settings["decision.calibrate"] = False
    run = pneumojax.run("cgnet", vectors, tmp_path / "run", settings=settings)
    test = {name: vectors[name][352:] for name in ("features", "ids")}
    found = pneumojax.explain(run.path, test, tmp_path / "why")
    rows = found.neighbors["neighbor"].str[3:].astype(int).to_numpy().reshape(128, 4)
    if scope == "bank":
        apart = distance.cdist(test["features"], vectors["features"][:280])
        np.testing.assert_array_equal(rows, apart.argsort(1)[:, :4])
        assert list(found.neighbors["label"]) == list(vectors["labels"][rows.ravel()])
    model = pneumojax.load(run.path)
    rebuilt = (
        model.encoded(model.read(test), 0)
        .features[0]
        .with_vectors((test["features"] + vectors["features"][rows].sum(1)) / 4)
    )
    expected = model.experiment.tree.predict(model.folds[0].states["result"]["classifier"], rebuilt)
    np.testing.assert_allclose(found.table["p_covid"], expected[:, 0])


def test_the_network_sees_each_image_once(trained, drawn, tmp_path, monkeypatch):
    def counted(model, rows, *others, **named):
        passes.append(len(rows) if rows.are_images else 0)
        return in_batches(model, rows, *others, **named)

    passes, in_batches = [], pneumojax.training.in_batches
    monkeypatch.setattr(pneumojax.training, "in_batches", counted)
    found = pneumojax.explain(trained.path, drawn["images"][:3], tmp_path)
    assert sum(passes) == 3
    alone = pneumojax.predict(trained.path, drawn["images"][:3])
    assert sum(passes) == 6
    np.testing.assert_allclose(found.table["p_normal"], alone["p_normal"], atol=1e-5)


def test_a_run_of_the_first_release_is_explained_without_neighbours(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "format_1", tmp_path / "run")
    found = pneumojax.explain(run, run / "images", tmp_path / "why")
    assert (len(found.maps), found.neighbors) == (4, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "lime"}, "gradcam"), ({"target": "flu"}, "normal"), ({"layer": "x"}, "stages")],
)
def test_mistakes(options, message, trained, drawn, tmp_path):
    with pytest.raises(InputError, match=message):
        pneumojax.explain(trained.path, drawn["images"][:2], tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("out", ["why", "."])
def test_its_pictures_never_become_rows(trained, image_folder, tmp_path, out):
    new = shutil.copytree(image_folder / "validation", tmp_path / "new")
    before = sources.read(new, 8)
    pneumojax.explain(trained.path, new, new / out)
    assert list(pneumojax.predict(trained.path, new)["id"]) == list(before.ids)
    assert list(sources.read(new, 8).labels) == list(before.labels)
    with pytest.raises(InputError, match="among the inputs"):
        pneumojax.explain(trained.path, new / out / "overlays", new / out, overwrite=True)
