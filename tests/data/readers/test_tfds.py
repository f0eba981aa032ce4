import json
import sys

import numpy as np
import pytest
from PIL import Image

import pneumojax
from pneumojax import InputError
from pneumojax.data import sources
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import tfds, tfds_export


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))


def by_id(dataset):
    rows = dataset.take(np.argsort(dataset.ids))
    names = ("ids", "digests", "labels", "splits", "sites", "patients", "shapes")
    return {name: getattr(rows, name).tolist() for name in names}, dataset.synthetic


def test_images_come_back_as_they_were_without_tensorflow(drawn, tmp_path, capsys):
    source = {name: column[:30] for name, column in drawn.items()}
    assert pneumojax.export(source, tmp_path, name="drawn") == tmp_path / "drawn/1.0.0"
    back, original = sources.read("tfds:drawn", 16), sources.read(source, 16)
    assert by_id(back) == by_id(original)
    assert np.array_equal(
        back.original(list(back.ids).index(source["ids"][0])), source["images"][0]
    )
    example = tfds.library().data_source("drawn", split="test", data_dir=tmp_path)[0]
    assert example["image"].shape == (96, 96, 1)
    assert "tensorflow" not in sys.modules
    assert not capsys.readouterr().out


def test_features_with_no_split_and_overwriting(vectors, tmp_path):
    source = {name: vectors[name][:20] for name in ("features", "ids", "labels")}
    pneumojax.export(vectors, tmp_path / "other")
    with pytest.raises(InputError, match="--overwrite"):
        pneumojax.export(source, tmp_path / "other")
    pneumojax.export(source, tmp_path / "other", overwrite=True)
    back = sources.read("tfds:arrays:1.0.0", 0, DataConfig(tfds_dir=str(tmp_path / "other")))
    assert by_id(back) == by_id(sources.read(source, 0))
    assert [path.name for path in (tmp_path / "other").iterdir()] == ["arrays"]


def test_a_data_set_of_another_maker(tmp_path):
    library = tfds.library()
    for width in (8, 9):
        Image.new("RGB", (width, 5), (90,) * 3).save(tmp_path / f"{width}.png")
    examples = [(n, {"xray": tmp_path / f"{8 + n}.png", "label": n}) for n in range(2)]
    features = {
        "xray": library.features.Image(),
        "label": library.features.ClassLabel(names=["No", "Yes"]),
    }
    splits = dict.fromkeys(("train", "val", "extra"), examples)
    tfds_export.prepare(tmp_path, "theirs", library.features.FeaturesDict(features), splits)
    (tmp_path / "theirs").rename(tmp_path / "small")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "small").rename(tmp_path / "theirs/small")
    info = tmp_path / "theirs/small/1.0.0/dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"configName": "small"}))
    data = sources.read("tfds:theirs/small", 8)
    rows = zip(data.splits.tolist(), data.labels.tolist(), data.shapes[:, 1].tolist(), strict=True)
    assert sorted(rows) == [
        (s, *r) for s in ("train", "validation") for r in (("no", 8), ("yes", 9))
    ]
    assert "Left out the splits extra" in data.notes[0]
    assert pneumojax.audit("tfds:theirs/small", tmp_path / "audit").cleaned.name == "manifest.csv"
    assert sorted(sources.read(tmp_path / "audit", 8).shapes[:, 1]) == [8, 9]
    for shard in tmp_path.rglob("*train.array_record*"):
        shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be read"):
        sources.read("tfds:theirs/small", 8)


@pytest.mark.parametrize(("name", "message"), [("nothing", "holds no TFDS"), ("a b", "tfds:NAME")])
def test_a_missing_or_misspelt_data_set(name, message):
    with pytest.raises(InputError, match=message):
        sources.read(f"tfds:{name}", 8)
