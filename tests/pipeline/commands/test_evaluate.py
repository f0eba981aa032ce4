import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import pneumojax
from pneumojax import InputError
from pneumojax.data import phantom, sources
from pneumojax.pipeline import migration, seen
from pneumojax.pipeline.migration import signatures


def test_rows_that_the_model_has_seen_are_left_out(trained, image_folder, tmp_path):
    metrics = pneumojax.evaluate(trained.path, image_folder, tmp_path).metrics
    for name in ("n", "accuracy", "auc"):
        assert metrics["test"][name] == pytest.approx(trained.metrics["test"][name])
        assert metrics["controls"]["random_graph"][name] == pytest.approx(
            trained.metrics["controls"]["random_graph"][name]
        )
    assert "Left out" in metrics["notes"][0]


def test_shared_patient_ids_are_left_out_unless_they_are_other_people(trained, tmp_path):
    other = phantom.draw(20, seed=1)
    other["patients"] = [f"IM-{name[1:]}" for name in other["patients"]]
    careful = pneumojax.evaluate(trained.path, other, tmp_path / "a").metrics
    whole = pneumojax.evaluate(trained.path, other, tmp_path / "b", other_patients=True).metrics
    assert careful["test"]["n"] < whole["test"]["n"] == len(other["ids"])
    assert "--other-patients" in careful["notes"][0]


def test_one_class_and_unknown_classes(trained, tmp_path):
    images = phantom.draw(4, seed=2)["images"][:4]
    results = pneumojax.evaluate(
        trained.path, {"images": images, "labels": ["Normal"] * 4}, tmp_path / "a"
    )
    assert results.metrics["test"]["auc"] is None
    assert "no pneumonia row" in results.report.read_text()
    with pytest.raises(InputError, match="Unknown class 'covid'"):
        pneumojax.evaluate(
            trained.path, {"images": images, "labels": ["covid"] * 4}, tmp_path / "b"
        )


@pytest.fixture(scope="module")
def changed(trained, image_folder, tmp_path_factory):
    """The run's images, each changed in some way and under a name that says nothing."""
    root, files = tmp_path_factory.mktemp("changed"), sorted(image_folder.glob("*/*/*"))
    changes = [
        lambda image: image,
        lambda image: ImageOps.crop(image, 2),
        ImageOps.mirror,
        lambda image: image.rotate(10, Image.Resampling.BILINEAR),
        lambda image: ImageOps.expand(image, 12),
    ]
    for number, file in enumerate(files):
        (root / file.parent.name).mkdir(exist_ok=True)
        image = changes[number % len(changes)](Image.open(file))
        image.save(root / file.parent.name / f"{number}.jpg", quality=90)
    tested = [f"{f.parent.name}/{n}.jpg" for n, f in enumerate(files) if f.parts[-3] == "test"]
    return root, sorted(tested)


def test_changed_copies_of_fitted_images_are_left_out(trained, changed, tmp_path):
    assert (
        sorted(pneumojax.evaluate(trained.path, changed[0], tmp_path).predictions["id"])
        == changed[1]
    )


def test_so_are_copies_in_files_of_features(image_folder, changed, tmp_path):
    network = {"backbone": "aoctnet", "weights": "random", "image_size": 24}
    for name, source in {"a.npz": image_folder, "b.npz": changed[0]}.items():
        pneumojax.features(source, tmp_path / name, **network)
    settings = {"transforms": "", "classifier": "knn"}
    pneumojax.run("cgnet", tmp_path / "a.npz", tmp_path / "run", settings=settings)
    found = pneumojax.evaluate(tmp_path / "run", tmp_path / "b.npz", tmp_path / "out")
    assert sorted(found.predictions["id"]) == changed[1]


def test_a_run_with_signatures_knows_copies_by_the_files_that_remain(
    trained, changed, image_folder, tmp_path
):
    model = pneumojax.load(trained.path)
    data = sources.read(image_folder, 8)
    fitted = data.thumbnails[np.flatnonzero(data.splits != "test")]
    earlier = {kind: model.seen[kind] for kind in ("images", "patients")}
    earlier["signatures"] = signatures.signatures(fitted)
    copies = sources.read(changed[0], 8)
    model = dataclasses.replace(model, seen=earlier)
    whole, gaps = migration.with_memory(model, trained.path, copies)
    assert sorted(copies.ids[~seen.overlap(whole.seen, copies)[0]]) == changed[1]
    assert not gaps
    moved, gaps = migration.with_memory(model, tmp_path, copies)
    assert {
        int(Path(name).stem) % 5 for name in copies.ids[seen.overlap(moved.seen, copies)[0]]
    } >= {
        0,
        2,
    }
    assert "only in the same framing" in gaps[0]


def test_a_patient_is_known_by_any_of_their_signs():
    rows = {"features": np.eye(2), "ids": ["patient1_a.png", "b.png"], "patients": ["x", "y"]}
    memory = seen.remembered(sources.read(rows, 0))
    others = {"features": 2 * np.eye(3), "ids": ["patient1_z.png", "patient2.png", "c.png"]}
    found = seen.overlap(memory, sources.read(others | {"patients": ["k", "l", "y"]}, 0))
    assert found[1].tolist() == [True, False, True]


def test_one_split_of_the_source_is_scored_alone(trained, tmp_path):
    other = phantom.draw(30, seed=3)
    test = other["splits"] == "test"
    other["labels"] = np.where(test, other["labels"], "")
    found = pneumojax.evaluate(trained.path, other, tmp_path, split="Test", other_patients=True)
    assert sorted(found.predictions["id"]) == sorted(other["ids"][test])
    for source, split, message in (
        (other, "train", "has no labels"),
        (other, "holdout", "Unknown split 'holdout'"),
        ({key: other[key][test] for key in ("images", "labels")}, "test", "no split of its own"),
    ):
        with pytest.raises(InputError, match=message):
            pneumojax.evaluate(trained.path, source, tmp_path / "out", split=split)
