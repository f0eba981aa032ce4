import hashlib
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import classes, phantom, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.readers import arrays, pneumoniamnist

CLEAN = "path,label,split,site,patient\na/é.png,covid,train,NA,007\nb/2.png,normal,val,Zoë,7\n"


def save(root, *names):
    for name in names:
        shade = sum(Path(name).name.encode()) % 256
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), shade).save(root / name, format="png")


def test_the_kaggle_archive_counts_each_image_once(tmp_path):
    names = [
        "Test/NORMAL/NORMAL2-IM-0007-0001.jpeg",
        "train/PNEUMONIA/person1_bacteria_2.JPEG",
        "valid/PNEUMONIA/person1_virus_6.jpeg",
    ]
    litter = ["__MACOSX/train/NORMAL/a.jpeg", "train/PNEUMONIA/._a.jpeg", "train/Thumbs.db"]
    save(tmp_path / "chest_xray", *names, *(f"chest_xray/{name}" for name in names), *litter)
    data = sources.read(tmp_path, 8)
    assert list(data.ids) == [f"chest_xray/{name}" for name in names]
    assert list(data.splits) == ["test", "train", "validation"]
    assert list(data.labels) == ["normal", "pneumonia", "pneumonia"]
    assert list(data.patients) == ["normal2-im-0007", "person1_bacteria", "person1_virus"]


def test_class_folders_without_their_masks(tmp_path):
    save(tmp_path, "COVID/images/1.png", "COVID/masks/1.png", "Normal/2.png")
    assert list(sources.read(tmp_path, 8).ids) == ["COVID/images/1.png", "Normal/2.png"]
    save(tmp_path, "loose.png")
    with pytest.raises(InputError, match=r"(?s)not in a <class>/ folder.*loose\.png"):
        sources.read(tmp_path, 8)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", ";\r\n").replace("/", "\\").encode("cp1252"),
        ("Chest study\n\n" + CLEAN.replace("\n", "\n,,,,\n")).encode(),
        CLEAN.replace("label", " Label ")
        .replace("covid", " COVID")
        .replace("patient", "Patient ID")
        .encode(),
    ],
)
def test_manifests_as_people_save_them(tmp_path, content):
    save(tmp_path, "a/é.png", "b/2.png")
    (tmp_path / "manifest.csv").write_bytes(content)
    columns = {name: list(column) for name, column in sources.read(tmp_path, 8).columns().items()}
    assert {name: columns[name] for name in arrays.COLUMNS[:5]} == {
        "ids": ["a/é.png", "b/2.png"],
        "labels": ["covid", "normal"],
        "splits": ["train", "validation"],
        "sites": ["na", "zoë"],
        "patients": ["007", "7"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs a header row"),
        ("name,label\nb/2.png,x\n", "`path` column"),
        ("path,label\n", "lists no images"),
        ("path,label\n,x\n", "Line 2 .* has no path"),
        ("path,label\nb/2.png,x,y\n", "more cells"),
        ('path,note\nb/2.png,"big\nb/2.png,x\n', "quote .* is not closed"),
        ("path,patient,patient_id\nb/2.png,1,2\n", "Keep one"),
        ("path,split\nb/2.png,exam\n", "'exam'"),
        ("path,label\nb/3.png,x\n", r"3\.png: No such file"),
    ],
)
def test_bad_manifests_name_the_cause(tmp_path, content, message):
    save(tmp_path, "b/2.png")
    (tmp_path / "list.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        sources.read(tmp_path / "list.csv", 8)


def test_utf_8_is_never_mistaken_and_a_manifest_is_found_in_any_case(tmp_path):
    save(tmp_path, "1.png", "2.png")
    (tmp_path / "Manifest.TSV").write_bytes("path\tlabel\n1.png\tnormal\n2.png\t肺炎\n".encode())
    assert list(sources.read(tmp_path, 8).labels) == ["normal", "肺炎"]


@pytest.mark.parametrize("name", ["patients", "patient_ids", "PatientNo", "pid", "case_id"])
def test_patients_under_other_names_are_not_lost(name):
    data = sources.read({"features": np.eye(2), "patient_age": [50, 60], name: [7, 7.0]}, 8)
    assert list(data.patients) == ["7", "7"]


def test_folders_inside_classes_are_patients_or_a_question(tmp_path):
    save(
        tmp_path / "ct", *(f"{c}/{c}{p}/{s}.png" for c in "ab" for p in range(5) for s in range(2))
    )
    assert list(sources.read(tmp_path / "ct", 8).patients[:4]) == ["a0", "a0", "a1", "a1"]
    save(
        tmp_path / "sites", *(f"{site}/train/{c}/1.png" for site in ("east", "west") for c in "ab")
    )
    with pytest.raises(
        InputError, match=r"could be east, west or the folders inside them \(a, b\)"
    ):
        sources.read(tmp_path / "sites", 8)


def test_other_images_of_the_same_name_are_not_taken_for_kaggles_copy(tmp_path):
    save(tmp_path, "train_set/a/1.png", "more/train_set/a/1.png")
    assert list(sources.read(tmp_path, 8).splits) == ["train"]
    Image.new("L", (9, 9)).save(tmp_path / "more/train_set/a/1.png")
    with pytest.raises(InputError, match="more/train_set"):
        sources.read(tmp_path, 8)


def test_a_run_inside_the_data_is_no_class(tmp_path):
    save(tmp_path, "a/1.png", "b/2.png", "run/figures/roc.png", "audit/cleaned_images/1.png")
    for name in ("run/report.html", "run/metrics.json", "audit/report.html", "audit/audit.json"):
        (tmp_path / name).write_text("Made by pneumojax")
    assert list(sources.read(tmp_path, 8).labels) == ["a", "b"]


def test_a_users_own_metrics_and_report_hide_no_folder(tmp_path):
    save(tmp_path, "model/1.png", "figures/2.png", "x/3.png")
    for name in ("metrics.json", "report.html"):
        (tmp_path / name).write_text("{}")
    assert len(sources.read_unlabelled(tmp_path, 8)) == 3


def test_a_dataframe_is_a_manifest_or_holds_arrays(tmp_path, monkeypatch):
    save(tmp_path, "1.png", "2.png")
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"path": ["1.png", tmp_path / "2.png"], "label": [0, 1], "patient": 7.0})
    data = sources.read(frame, 8)
    assert (list(data.labels), list(data.patients)) == (["0", "1"], ["7", "7"])
    data = sources.read(frame.drop(columns="path").assign(features=list(np.eye(2))), 8)
    np.testing.assert_array_equal(data.inputs[:], np.eye(2))


def test_two_spellings_of_a_label_are_refused():
    data = sources.read({"features": np.eye(3), "labels": ["COVID-19", "covid19", "normal"]}, 8)
    with pytest.raises(InputError, match="look like one class"):
        classes.find_classes(data)


def medmnist():
    file = io.BytesIO()
    images = np.random.default_rng(0).integers(256, size=(3, 2, 28, 28), dtype=np.uint8)
    arrays = {
        f"{split}_images": part
        for split, part in zip(("train", "val", "test"), images, strict=True)
    }
    np.savez(file, **arrays, **{name.replace("images", "labels"): [[1], [0]] for name in arrays})
    return file.getvalue()


def test_pneumoniamnist_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path / "cache"))
    published = tmp_path / "published.npz"
    monkeypatch.setattr(pneumoniamnist, "URL", published.as_uri())
    with pytest.raises(InputError, match=r"Could not download.*put it at .*downloads"):
        sources.read("pneumoniamnist", 8)
    published.write_bytes(medmnist())
    with pytest.raises(InputError, match="not the published file"):
        sources.read("pneumoniamnist", 8)
    monkeypatch.setattr(
        pneumoniamnist, "SHA256", hashlib.sha256(published.read_bytes()).hexdigest()
    )
    sources.read("pneumoniamnist", 8)
    published.unlink()
    data = sources.read("pneumoniamnist", 8)
    assert list(data.labels) == ["pneumonia", "normal"] * 3
    assert list(data.splits[::2]) == ["train", "validation", "test"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((2, 2))}, "needs an array named"),
        ({"features": [[1, 2], [np.nan, 0]], "ids": ["a", "b"]}, "(?s)1 rows .* NaN.*b"),
        ({"features": np.ones((2, 2)), "labels": [0, 1, 0]}, "one value for each of the 2 rows"),
        ({"features": np.ones((2, 2)), "labels": np.array(["a", "b"], object)}, r"astype\(str\)"),
        ({"images": np.full((2, 9, 9), -1000.0)}, "values run from -1000"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        sources.read(tmp_path / "bad.npz", 8)


def test_phantom_lesions_are_where_it_says(drawn):
    ill = drawn["labels"] == "pneumonia"
    assert (drawn["lesions"][:, 2] > 0).tolist() == ill.tolist()
    excess = []
    for image, (row, column, _) in zip(
        drawn["images"][ill], np.rint(drawn["lesions"][ill]).astype(int), strict=True
    ):
        near, mirrored = (
            image[row - 2 : row + 3, c - 2 : c + 3] for c in (column, phantom.SIZE - 1 - column)
        )
        excess.append(near.mean() - mirrored.mean())
    assert np.median(excess) > 20
    assert len(set(drawn["sites"])) == 3
    assert len(set(drawn["patients"])) < len(ill)


@pytest.mark.parametrize(
    ("names", "positive"),
    [
        (("normal", "pneumonia"), "pneumonia"),
        (("covid", "normal"), "covid"),
        (("ct_covid", "ct_noncovid"), "ct_covid"),
        (("covid-19", "non-covid"), "covid-19"),
        (("covid", "pneumonia"), "covid"),
        (("abnormal", "normal"), "abnormal"),
        (("effusion", "no finding"), "effusion"),
        (("0", "1"), "1"),
        (("covid+", "covid-"), "covid+"),
        (("covid", "covid-free"), "covid"),
        (("infected", "uninfected"), "infected"),
    ],
)
def test_the_positive_class_is_the_disease(names, positive):
    assert classes.find_positive(names, None) == (positive, True)


def test_a_rows_original_has_its_own_shape_in_any_source(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 20, 30), dtype=np.uint8)
    (tmp_path / "a").mkdir()
    Image.fromarray(pixels[0].T).convert("RGB").save(tmp_path / "a/1.png")
    data = sources.read([{"images": pixels}, tmp_path], 8).take(np.array([2, 1]))
    assert np.array_equal(data.original(0), pixels[0].T)
    assert np.array_equal(data.original(1), pixels[1])
    with pytest.raises(InputError, match="no images"):
        sources.read({"features": np.eye(2)}, 8).original(0)


def test_mendeley_names_give_the_patient_and_the_subtype(tmp_path):
    save(
        tmp_path,
        "NORMAL/NORMAL-28-0001.jpeg",
        "PNEUMONIA/BACTERIA-28-0002.jpeg",
        "PNEUMONIA/VIRUS-28-0001.jpeg",
    )
    data = sources.read(tmp_path, 8)
    assert list(data.patients) == ["normal-28", "bacteria-28", "virus-28"]
    assert list(data.subtypes) == ["", "bacterial", "viral"]


@pytest.mark.parametrize("above", ["", "Images-processed/"])
def test_covid_cts_own_layout_keeps_its_split(tmp_path, above):
    for label in ("COVID", "NonCOVID"):
        (lists := tmp_path / "Data-split" / label).mkdir(parents=True)
        for split in ("train", "val", "test"):
            save(tmp_path, f"{above}CT_{label}/{split}%0.png")
            (lists / f"{split}CT_{label}.txt").write_text(f"{split}%0.png\r\n\r\n")
    save(tmp_path, "baseline methods/figure.png")
    data = sources.read(tmp_path, 8)
    assert list(data.splits) == ["test", "train", "validation"] * 2
    assert list(data.labels) == ["ct_covid"] * 3 + ["ct_noncovid"] * 3
    (tmp_path / f"{above}CT_COVID/val%0.png").unlink()
    with pytest.raises(InputError, match=r"val%0\.png: No such file"):
        sources.read(tmp_path, 8)
    save(tmp_path, f"{above}CT_COVID/new.png")
    with pytest.raises(InputError, match=r"(?s)in no list.*new\.png"):
        sources.read(tmp_path, 8)


def test_a_workbook_with_its_own_column_names(tmp_path):
    save(tmp_path, "1.png", "2.png")
    book = openpyxl.Workbook()
    for row in (["Scan", "Class", "Dx", "Who"], ["1.png", "a", 1, "007"], ["2.png", "a", 0, 7]):
        book.active.append(row)
    book.save(tmp_path / "manifest.xlsx")
    with pytest.raises(InputError, match=r"'Scan, Class, Dx, Who'.*data\.columns=path=NAME"):
        sources.read(tmp_path, 8)
    config = DataConfig(columns=("path=scan", "Label = DX", "patient=Who"))
    data = sources.read(tmp_path, 8, config)
    assert (list(data.labels), list(data.patients)) == (["1", "0"], ["007", "7"])
    (tmp_path / "new.csv").write_text("Scan,label\n2.png,0\n2.png,0\n")
    assert list(sources.read_unlabelled(tmp_path / "new.csv", 8, config).ids) == ["2.png"]
    assert list(sources.read(tmp_path / "new.csv", 8, config, strict=False).labels) == ["0"]
    with pytest.raises(InputError, match=r"Unknown column of new\.csv: 'dx'"):
        sources.read(tmp_path / "new.csv", 8, config)


@pytest.mark.parametrize("side", [28, 64])
def test_medmnist_at_any_size_keeps_its_split(tmp_path, side):
    named = {
        f"{split}_images": np.ones((2, side, side, 3), np.uint8) for split in ("train", "test")
    }
    np.savez(tmp_path / "a.npz", **named, train_labels=[[0], [1]], test_labels=[[1], [0]])
    data = sources.read(tmp_path / "a.npz", 8)
    assert (list(data.splits), list(data.labels)) == (["train"] * 2 + ["test"] * 2, [*"0110"])


def test_an_archive_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", features=np.zeros((100, 100)))
    monkeypatch.setattr(arrays, "MAX_BYTES", 1000)
    monkeypatch.setattr(np, "load", None)
    with pytest.raises(InputError, match="limit"):
        sources.read(tmp_path / "a.npz", 8)


@pytest.mark.parametrize(
    ("labels", "message"), [("aaa", "only the class 'a'"), ("   ", "has no labels")]
)
def test_one_class_or_a_missing_label_is_named(labels, message):
    with pytest.raises(InputError, match=message):
        classes.find_classes(sources.read({"features": np.eye(3), "labels": [*labels]}, 8))
