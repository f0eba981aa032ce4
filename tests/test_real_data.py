"""These score validation rows only, so that running the tests is no look at a test split."""

import numpy as np
import pytest

import pneumojax
from pneumojax.data import sources
from pneumojax.data.splits import SplitConfig, make_split

pytestmark = pytest.mark.real_data


def test_chest_xray_keeps_its_split_and_has_no_overlap(real_data):
    data = sources.read(real_data / "chest_xray", 32)
    split = make_split(data, SplitConfig())
    train, validation, test = split.folds[0]
    assert (len(train) + len(validation), len(test)) == (5232, 624)
    assert (data.patients != "").all()
    assert not set(data.patients[train]) & set(data.patients[np.r_[validation, test]])
    assert len(split.notes) == 1


def test_pneumoniamnist_loses_its_copies_of_validation_images(real_data):
    data = sources.read(real_data / "pneumoniamnist.npz", 28)
    train, validation, test = make_split(data, SplitConfig()).folds[0]
    assert (len(validation), len(test), (data.labels[test] == "pneumonia").sum()) == (524, 624, 390)
    assert 4690 < len(train) <= 4700


def test_covid_ct_with_imagenet_weights(real_data, tmp_path):
    results = pneumojax.run(
        "cgnet", real_data / "covid_ct", tmp_path, preset="quick", image_size=112, no_test=True
    )
    assert results.metrics["positive"] == "covid"
    assert results.metrics["validation"]["auc"] > 0.7
    row = results.predictions.iloc[0]
    alone = pneumojax.predict(tmp_path, real_data / "covid_ct" / row["id"])
    assert alone["p_covid"][0] == pytest.approx(row["p_covid"], abs=1e-6)


@pytest.mark.slow
def test_chest_xray_quick(real_data, tmp_path):
    metrics = pneumojax.run(
        "cgnet", real_data / "chest_xray", tmp_path, preset="quick", no_test=True
    ).metrics
    assert metrics["validation"]["auc"] > 0.98
    controls = metrics["controls"]
    assert controls["sorted_batches"]["accuracy"] > controls["shuffled_batches"]["accuracy"] + 0.05


def test_a_model_of_x_rays_flags_ct_slices_and_few_of_its_own_images(real_data, tmp_path):
    """The flag reads no label and no network, so the quickest recipe will do."""
    source, settings = real_data / "chest_xray", {"texture": "alone", "classifier": "tree"}
    pneumojax.run("hybrid", source, tmp_path, image_size=32, no_test=True, settings=settings)
    model = pneumojax.load(tmp_path)
    assert model.predict(source / "test")["unfamiliar"].mean() <= 0.05
    assert model.predict(real_data / "covid_ct" / "manifest.csv")["unfamiliar"].mean() > 0.99
