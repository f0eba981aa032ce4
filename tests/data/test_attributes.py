import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pneumojax
from pneumojax import InputError
from pneumojax.data import attributes, sources
from pneumojax.data.config import DataConfig


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("age", ("58", "058Y", "58.0", "58,5", "58 years", "50s", "40-49", "40 to 59"), "40 to 59"),
        ("age", ("0", "011M", "6 months", "3 d", "<1", "0 to 4"), "0 to 4"),
        ("age", ("90", ">89", "85+", "80 and over"), "80 and over"),
        ("age", ("412", "-3", "adult", "NaN", "1957-03-04"), ""),
        ("age", ("30-49", "30 to 49"), "30 to 49"),
        ("sex", ("F", "female", " Woman"), "female"),
        ("view", ("AP", "AP Supine", "ap erect", "antero-posterior"), "ap"),
        ("view", ("L", "LL", "LATERAL", "left lateral"), "lateral"),
    ],
)
def test_one_spelling_for_each_value(name, spellings, value):
    assert set(attributes.spelt(name, spellings)) == {value}


@given(st.lists(st.text(), min_size=1, max_size=5), st.sampled_from(["age", "sex", "scanner"]))
def test_spelling_is_stable_and_survives_packing(values, name):
    once = attributes.spelt(name, [value.replace("\0", "") for value in values])
    assert attributes.spelt(name, once) == once
    texts = np.array(attributes.packed({name: once}, len(once)), str)
    assert attributes.chosen(texts, [name])[name].tolist() == once


def test_only_the_listed_fields_of_a_header_get_out(tmp_path, write_dicom):
    pixels = np.arange(64, dtype=np.uint8).reshape(8, 8)
    tags = {"PatientAge": "087Y", "ViewPosition": "ROE", "Manufacturer": "Acme"}
    path = write_dicom(tmp_path / "a/1.dcm", pixels, 8, **tags, PatientSex="F", InstitutionName="X")

    def read(source=tmp_path, **config):
        return sources.read(source, 8, DataConfig(**config)).attributes[0]

    assert read() == "age=80 and over\tsex=female"
    assert read(attributes=("Manufacturer",), ignore=("age",)) == "sex=female\tmanufacturer=acme"
    assert read(pd.DataFrame({"path": [path], "gender": ["M"]})) == "age=80 and over\tsex=male"
    for field in ("PatientName", "InstitutionName"):
        with pytest.raises(InputError, match=field.lower()):
            read(attributes=(field,))


def test_a_named_column_needs_few_values_and_is_not_the_label(vectors):
    with pytest.raises(InputError, match="is the label"):
        sources.read(vectors, 8, DataConfig(attributes=("labels",)))
    with pytest.raises(InputError, match="'dose' has 480 values"):
        sources.read(vectors | {"dose": np.arange(480) / 7}, 8, DataConfig(attributes=("dose",)))


def test_they_are_kept_through_features_audit_and_export(tmp_path, drawn):
    source = {"images": drawn["images"][:12], "labels": drawn["labels"][:12]}
    source |= {"Age": np.arange(12) * 8, "Scanner Type": np.resize(["=1+1", "B", ""], 12)}
    settings = {"data.attributes": "scanner type"}
    wanted = sources.read(source, 8, DataConfig(attributes=("scanner type",))).attributes.tolist()
    assert wanted[0] == "age=0 to 4\tscanner_type==1+1"
    options = {"backbone": "aoctnet", "weights": "random", "image_size": 24}
    pneumojax.features(source, tmp_path / "f.npz", settings=settings, **options)
    for name, given_source in (("images", source), ("vectors", tmp_path / "f.npz")):
        pneumojax.export(given_source, tmp_path / "tfds", name=name, settings=settings)
    cleaned = pneumojax.audit(source, tmp_path / "audit", settings=settings).cleaned
    for again in (tmp_path / "f.npz", "tfds:images", "tfds:vectors", cleaned):
        found = sources.read(again, 8, DataConfig(tfds_dir=str(tmp_path / "tfds")))
        assert sorted(found.attributes) == sorted(wanted)
