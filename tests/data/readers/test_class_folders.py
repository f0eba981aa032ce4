"""Which files are rows, and which folders and labels are classes."""

import logging

import numpy as np
import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import classes, sources
from pneumojax.data.config import DataConfig

PIXELS = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)


def save(root, *names):
    for shift, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(PIXELS, 3 * shift)).save(root / name)


def test_no_file_of_a_folder_is_dropped_without_a_word(tmp_path, caplog):
    save(tmp_path, "a.png", "b.pgm", "c.avif", "d.ppm")
    (tmp_path / "notes.txt").write_text("Seen on Monday.")
    with caplog.at_level(logging.WARNING, "pneumojax"):
        assert list(sources.read_unlabelled(tmp_path, 8).ids) == [
            "a.png",
            "b.pgm",
            "c.avif",
            "d.ppm",
        ]
    assert "not images: notes.txt" in caplog.text
    (tmp_path / "IM0001").touch()
    (tmp_path / "e.mha").write_bytes(b"\x1f\x8b" + bytes(400))
    save(tmp_path, "f.tga")
    with pytest.raises(InputError, match=r"(?s)3 of 7.*IM0001: it is empty.*a volume.*f\.tga"):
        sources.read_unlabelled(tmp_path, 8)


def test_a_class_of_unread_files_is_an_error_and_files_beside_the_classes_are_not(tmp_path):
    save(tmp_path, "a/1.png", "b/2.png")
    np.save(tmp_path / "means.npy", PIXELS)
    assert len(sources.read(tmp_path, 8)) == 2
    (tmp_path / "c").mkdir()
    (tmp_path / "c/3.nrrd").write_bytes(bytes(400))
    with pytest.raises(InputError, match=r"3\.nrrd: it is a volume"):
        sources.read(tmp_path, 8)


@pytest.mark.parametrize(
    "folders",
    [
        ("stage_2_train_images", "stage_2_test_images"),
        ("images_001/images", "images_002/images"),
        ("patient1", "patient2"),
        ("P001", "P002"),
        ("testImages", "trainImages"),
        ("Batch 1", "Batch 2"),
        ("images", "labelled"),
    ],
)
def test_folders_whose_names_say_that_they_are_no_classes(tmp_path, folders):
    save(tmp_path, *(f"{folder}/{n}.png" for n, folder in enumerate(folders)))
    with pytest.raises(InputError, match=f"{folders[0].partition('/')[0].lower()}.*manifest"):
        sources.read(tmp_path, 8)


@pytest.mark.parametrize("folders", [("0", "1"), ("class_1", "class_2"), ("CT-0", "CT-3")])
def test_numbered_classes_are_classes(tmp_path, folders):
    save(tmp_path, *(f"{folder}/{n}.png" for n, folder in enumerate(folders)))
    assert len(set(sources.read(tmp_path, 8).labels)) == 2


@pytest.mark.parametrize(
    ("folders", "table", "why"),
    [
        ("xxyy", "Image Index,Finding Labels\nf0.png,a\nf1.png,b\nf2.png,a\n", "their labels"),
        ("xxyy", "patientId,Target\nf0,0\nf1,1\n", "their labels under 'Target'"),
        ("xxyy", "name,dx\nf0,a\nf1,b\nf2,a\nf3,b\n", "folders as its labels"),
        ("ccnn", "file,label\nf0.png,a\nf1.png,b\nf2.png,a\nf3.png,b\n", "their labels"),
        ("ccnn", "file,patient_id\nf0.png,1\nf1.png,1\nf2.png,2\n", "their patients"),
        ("ccnn", "file;set\nf0.png;train\nf1.png;test\nf2.png;test\n", "their split"),
        ("ccnn", "FILE NAME,SIZE\nf0,256*256\nf1,256*256\n", ""),
        ("xxyy", "file,label\nf0.png,1\nf1.png,1\nf2.png,0\nf3.png,0\n", ""),
        ("xxyy", "id,predicted,p_a\nx/f0.png,a,1\nx/f1.png,b,0\n", ""),
        ("xxyy", "name,value\nother,1\n", ""),
    ],
)
def test_a_table_that_says_more_than_the_folders_is_named(tmp_path, folders, table, why):
    names = {"c": "COVID", "n": "Normal", "x": "x", "y": "y"}
    save(tmp_path, *(f"{names[folder]}/f{n}.png" for n, folder in enumerate(folders)))
    (tmp_path / "about.csv").write_text(table)
    if why:
        with pytest.raises(InputError, match=rf"about\.csv lists the images.*{why}"):
            sources.read(tmp_path, 8)
    else:
        assert len(sources.read(tmp_path, 8)) == 4


@pytest.mark.parametrize(
    "label",
    [
        "effusion|pneumonia",
        "mass; effusion",
        "effusion, mass",
        "effusion+pneumonia",
        "pneumonia+mass",
        "effusion pneumonia",
        "['a', 'b']",
    ],
)
def test_a_label_of_several_findings_is_no_class(label):
    data = sources.read({"features": np.eye(3), "labels": ["effusion", "pneumonia", label]}, 8)
    with pytest.raises(InputError, match="names several findings"):
        classes.select(data, DataConfig())
    assert len(classes.select(data, DataConfig(classes=("effusion", "pneumonia")))) == 2


@pytest.mark.parametrize(
    ("ill", "well"),
    [
        ("+ve", "-ve"),
        ("+ve", "−ve"),
        ("covid +ve", "covid -ve"),
        ("pcr (+)", "pcr (-)"),
        ("+", "-"),
        ("sick", "well"),
        ("ill", "zdravy"),
        ("neumonía", "sano"),
        ("y", "n"),
        ("cancer", "noncancer"),
        ("nodule", "nonodule"),
        ("edema", "noedema"),
        ("mass", "noeffusion"),
        ("covid", "covidneg"),
        ("covidpos", "covidneg"),
        ("symptomatic", "asymptomatic"),
        ("not normal", "normal"),
    ],
)
def test_the_disease_is_positive(ill, well):
    assert classes.find_positive(tuple(sorted([ill, well])), None) == (ill, True)


def test_words_that_do_not_say_which_is_ill_are_a_question():
    with pytest.raises(InputError, match=r"'chory' and 'zdrowy'.*--positive"):
        classes.find_positive(("chory", "zdrowy"), None)
    assert classes.find_positive(("chory", "zdrowy"), "Chory") == ("chory", True)
    assert classes.find_positive(("bacterial", "viral"), None) == ("viral", False)


def test_unlabelled_images_are_no_class(tmp_path):
    save(tmp_path, "normal/1.png", "pneumonia/2.png", "Unlabeled/3.png")
    data = sources.read(tmp_path, 8)
    assert sorted(classes.select(data, DataConfig()).labels) == ["", "normal", "pneumonia"]
    assert len(classes.select(data, DataConfig(classes=("normal", "pneumonia")))) == 2


@pytest.mark.parametrize(
    ("file", "header", "line"),
    [
        ("{}.txt", "", "{c}/im {n}.png"),
        ("splits/{}_list.txt", "", "{c}/im {n}.png {c}"),
        ("{}.csv", "file,label\n", "im {n},{c}"),
        ("{}.csv", "Our split\n\nlabel;file\n", "{c};im {n}.png"),
    ],
)
def test_lists_beside_class_folders_give_the_split(tmp_path, file, header, line):
    save(tmp_path, *(f"{'xy'[n // 2]}/im {n}.png" for n in range(4)))
    (tmp_path / "splits").mkdir()
    for side, numbers in (("train", (0, 2)), ("test", (1, 3))):
        lines = (line.format(c="xy"[n // 2], n=n) for n in numbers)
        (tmp_path / file.format(side)).write_text(header + "\n".join(lines))
    assert list(sources.read(tmp_path, 8).splits) == ["train", "test"] * 2
    (tmp_path / file.format("train")).unlink()
    with pytest.raises(InputError, match=r"2 images.*data\.ignore=test") as raised:
        sources.read(tmp_path, 8)
    ignored = DataConfig(ignore=(str(raised.value).rpartition("=")[2][:-1],))
    assert set(sources.read(tmp_path, 8, ignored).splits) == {""}
