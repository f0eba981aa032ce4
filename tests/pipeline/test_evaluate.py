import pytest

import pneumojax
from pneumojax import InputError
from pneumojax.data import phantom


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
