import gzip

import numpy as np
import pytest
from PIL import Image

import pneumojax
from pneumojax import InputError
from pneumojax.data import attributes, boxes, classes, sources
from pneumojax.data.config import DataConfig

SIDES = ("train", "valid", "test")
ROWS = [
    (1, "Frontal", "1.0", ""),
    (1, "Lateral", "1.0", ""),
    (2, "Frontal", "0.0", "1.0"),
    (3, "Frontal", "-1.0", "0.0"),
    (4, "Frontal", "", "1.0"),
]


@pytest.fixture(params=["CheXpert-v1.0-small", "archive"])
def table(tmp_path, request):
    lines = ["Path,Sex,Age,Frontal/Lateral,AP/PA,Pneumonia,Pleural Effusion"]
    for shade, (patient, view, *marks) in enumerate(ROWS):
        name = f"train/patient{patient:05d}/study1/view{shade}_{view.lower()}.jpg"
        (tmp_path / request.param / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 20 * shade).save(tmp_path / request.param / name)
        lines.append(",".join([f"CheXpert-v1.0-small/{name}", "Male", "60", view, "AP", *marks]))
    (path := tmp_path / request.param / "train.csv").write_text("\n".join(lines))
    return path


def test_frontal_views_one_finding_and_the_patient_from_the_path(table):
    data = sources.read(table, 8)
    assert list(data.labels) == ["pneumonia", "no pneumonia", "no pneumonia"]
    assert list(data.patients) == ["patient00001", "patient00002", "patient00004"]
    assert "1 lateral" in data.notes[0]
    assert "1 uncertain rows are left out" in data.notes[1]
    assert classes.find_positive(classes.find_classes(data), None) == ("pneumonia", True)
    assert len(sources.read_unlabelled(table, 8)) == 4


@pytest.mark.parametrize(
    ("config", "present"),
    [
        (DataConfig(uncertain="positive", views="all"), [1, 1, 0, 1, 0]),
        (DataConfig(uncertain="negative"), [1, 0, 0, 0]),
        (DataConfig(finding="Pleural Effusion"), [0, 1, 0, 1]),
    ],
)
def test_the_rules_are_settings(table, config, present):
    assert (
        list(sources.read(table, 8, config).labels == (config.finding or "pneumonia").lower())
        == present
    )


def test_an_unknown_finding_or_mark_is_named(table):
    with pytest.raises(InputError, match="Did you mean 'pleural effusion'"):
        sources.read(table, 8, DataConfig(finding="effusion"))
    table.write_text(table.read_text().replace("-1.0", "maybe"))
    with pytest.raises(InputError, match=r"Line 5 .* 'maybe' under Pneumonia"):
        sources.read(table, 8)


def pictures(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(list(name.encode())).integers(256, size=(16, 16))
        Image.fromarray(noise.astype(np.uint8)).save(root / name, "png")


SPELLINGS = {
    "as published": lambda text: text.encode(),
    "German Excel": lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "retyped": lambda text: (
        "\n".join([text.split("\n")[0].upper(), "", *text.split("\n")[1:]]).replace(",", " , ")
    ).encode(),
}


@pytest.fixture(params=SPELLINGS)
def save(request):
    def write(path, *lines):
        content = SPELLINGS[request.param]("\n".join(lines) + "\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return path

    return write


def described(data, name):
    return attributes.unpacked(data.attributes)[name].tolist()


def test_chexperts_folder_gives_its_splits_and_its_test_table_has_views_in_its_paths(
    tmp_path, save
):
    findings = "No Finding,Enlarged Cardiomediastinum,Pneumonia,Support Devices"
    names = [f"{s}/patient0000{n}/study1/view1_frontal.jpg" for n, s in enumerate(SIDES)]
    pictures(tmp_path, *names, lateral := names[2].replace("1_frontal", "2_lateral"))
    for table, name in (("train.csv", names[0]), ("valid.csv", names[1])):
        header = f"Path,Sex,Age,Frontal/Lateral,AP/PA,{findings}"
        save(tmp_path / table, header, f"CheXpert-v1.0/{name},Female,68,Frontal,AP,,,1.0,")
    rows = f"{names[2]},1.0,0.0,0.0,0.0", f"{lateral},1.0,0.0,0.0,0.0"
    test = sources.read(save(tmp_path / "test_labels.csv", f"Path,{findings}", *rows), 8)
    assert (list(test.patients), list(test.labels)) == (["patient00002"], ["no pneumonia"])
    data = sources.read(tmp_path, 8)
    assert dict(zip(data.patients, data.splits, strict=True)) == {
        "patient00000": "train",
        "patient00001": "validation",
        "patient00002": "test",
    }
    assert data.attributes[data.splits == "train"] == ["age=60 to 79\tsex=female\tview=ap"]


def test_rsna_has_a_row_an_image_with_its_boxes_and_header(tmp_path, save, write_dicom):
    for number, name in enumerate(("train_images/a1", "train_images/b2", "test_images/c3")):
        pixels = np.random.default_rng(number).integers(256, size=(64, 64)).astype(np.uint8)
        tags = {"PatientAge": "051Y", "PatientSex": "F", "ViewPosition": "PA", "PatientID": name}
        write_dicom(tmp_path / f"stage_2_{name}.dcm", pixels, 8, **tags, PatientName=name)
    table = save(
        tmp_path / "stage_2_train_labels.csv",
        *("patientId,x,y,width,height,Target", "a1,,,,,0"),
        *("b2,256.0,128.0,256.0,512.0,1", "b2,512.0,0.0,128.0,128.0,1"),
    )
    for source in (tmp_path, table):
        data = sources.read(source, 8)
        assert list(data.labels) == ["no pneumonia", "pneumonia"]
        assert list(data.patients) == ["a1", "b2"]
        assert set(data.attributes) == {"age=40 to 59\tsex=female\tview=pa"}
        assert not len(data.boxes[0])
        np.testing.assert_allclose(data.boxes[1] * 8, [[2, 1, 4, 5], [4, 0, 5, 1]])


def test_nih_has_any_finding_its_test_list_and_that_findings_boxes(tmp_path, save):
    root, names = tmp_path / "archive", ["00000001_000.png", "00000001_001.png", "00000002_000.png"]
    pictures(root, *(f"images_00{n + 1}/images/{name}" for n, name in enumerate(names)))
    save(
        root / "Data_Entry_2017.csv",
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,"
        "View Position,OriginalImage[Width,Height],",
        f"{names[0]},Infiltration|Pneumonia,0,1,058Y,M,PA,2682,2749,",
        f"{names[1]},No Finding,1,1,412,M,AP,2682,2749,",
        f"{names[2]},Infiltration,0,2,4,F,PA,2682,2749,",
    )
    save(
        root / "BBox_List_2017.csv",
        "Image Index,Finding Label,Bbox [x,y,w,h],,,",
        f"{names[0]},Pneumonia,512,512,256,256,,,",
        f"{names[2]},Infiltrate,0,0,512,256,,,",
    )
    save(root / "test_list.txt", names[2])
    data = sources.read(tmp_path, 8)
    assert list(data.labels) == ["pneumonia", "no pneumonia", "no pneumonia"]
    assert list(data.patients) == ["00000001", "00000001", "00000002"]
    assert list(data.splits) == ["train", "train", "test"]
    assert described(data, "age") == ["40 to 59", "", "0 to 4"]
    assert list(boxes.counts(data.boxes)) == [1, 0, 0]
    data = sources.read(root, 8, DataConfig(finding="infiltration"))
    assert list(data.labels) == ["infiltration", "no infiltration", "infiltration"]
    np.testing.assert_allclose(data.boxes[2], [[0, 0, 0.5, 0.25]])
    with pytest.raises(InputError, match="Did you mean 'pneumonia'"):
        sources.read(root, 8, DataConfig(finding="pneumonie"))
    mapped = DataConfig(columns=("path=Image Index", "label=Finding Labels"))
    assert sources.read(root / "Data_Entry_2017.csv", 8, mapped).labels[1] == "no finding"
    (root / "images_001/images" / names[0]).unlink()
    with pytest.raises(InputError, match=f"(?s)1 of 3 images.*{names[0]}"):
        sources.read(root, 8)


def test_covidx_keeps_its_split_patients_and_sources(tmp_path, save):
    pictures(tmp_path, "train/a.png", "train/COVID(72).png", "test/a.png")
    save(tmp_path / "train.txt", "5 a.png negative cohen", "COVID 72 COVID(72).png positive sirm")
    test = save(tmp_path / "test.txt", "7 a.png negative rsna")
    for source in (tmp_path, tmp_path / "train.txt"):
        data = sources.read(source, 8)
        assert sorted(
            zip(data.ids, data.patients, data.labels, data.sites, data.splits, strict=True)
        ) == [
            ("test/a.png", "7", "negative", "rsna", "test"),
            ("train/COVID(72).png", "covid 72", "positive", "sirm", "train"),
            ("train/a.png", "5", "negative", "cohen", "train"),
        ]
    assert len(sources.read(test, 8)) == 1
    save(test, "7 a.png negative rsna", "8 b.png")
    with pytest.raises(InputError, match=r"test\.txt reads '8 b\.png'"):
        sources.read(tmp_path, 8)


def test_cohens_table_gives_frontal_x_rays_and_counts_the_rest(tmp_path, save):
    pictures(tmp_path, *(f"images/{name}.jpg" for name in "abcdef"))
    save(
        tmp_path / "metadata.csv",
        "patientid,offset,sex,age,finding,view,modality,folder,filename,",
        "2,0,M,65,Pneumonia/Viral/COVID-19,PA,X-ray,images,a.jpg,",
        "2,3,M,65,Pneumonia/Viral/COVID-19,L,X-ray,images,b.jpg,",
        "3a,,F,,Pneumonia/Bacterial/Klebsiella,AP Supine,X-ray,images,c.jpg,",
        "4,,,,No Finding,AP,X-ray,images,d.jpg,",
        "5,,,,todo,AP,X-ray,images,e.jpg,",
        "6,,,,Pneumonia/Viral/COVID-19,Axial,CT,images,f.jpg,",
        "7,,,,Pneumonia/Viral/COVID-19,Axial,CT,volumes,g.nii.gz,",
        "8,,,,Pneumonia,PA,X-ray,images,h.jpg,",
    )
    data = sources.read(tmp_path, 8)
    assert list(data.labels) == ["pneumonia", "pneumonia", "no pneumonia"]
    assert (list(data.patients), described(data, "view")) == (["2", "3", "4"], ["pa", "ap", "ap"])
    for words in (
        "2 rows that are not X",
        "1 rows with no file",
        "1 lateral",
        "1 rows with no label",
    ):
        assert words in " ".join(data.notes)
    covid = sources.read(tmp_path, 8, DataConfig(finding="COVID-19"))
    assert list(covid.labels) == ["covid-19", "no covid-19", "no covid-19"]


def test_figure_1_names_its_files_after_patients(tmp_path, save):
    pictures(tmp_path / "images", "COVID-00003a.jpg", "COVID-00003b.png", "COVID-00004.jpg")
    table = save(
        tmp_path / "metadata.csv",
        "patientid,offset,sex,age,finding,survival,view,modality,artifacts/distortion,notes",
        "COVID-00003a,8,M,28,COVID-19,,AP erect,X-ray,,",
        "COVID-00003b,8,M,28,COVID-19,,AP erect,X-ray,,",
        "COVID-00004,,M,50+,No finding,,,X-ray,,",
        "COVID-00005,,,,,,,X-ray,,",
    )
    data = sources.read(table, 8)
    assert list(data.patients) == ["covid-00003", "covid-00003", "covid-00004"]
    assert list(data.labels) == ["pneumonia", "pneumonia", "no pneumonia"]


def test_mimic_gives_a_studys_label_to_its_frontal_images(tmp_path, save):
    root = tmp_path / "physionet.org/files/mimic-cxr-jpg/2.1.0"
    files = ["p10000032/s50414267/aa", "p10000032/s50414267/bb", "p10000032/s53189527/cc"]
    pictures(root, *(f"files/p10/{name}.jpg" for name in (*files, "p10000764/s57375967/dd")))
    save(
        root / "mimic-cxr-2.0.0-chexpert.csv.gz",
        "subject_id,study_id,Atelectasis,No Finding,Pneumonia",
        *("10000032,50414267,,,1.0", "10000032,53189527,,,-1.0", "10000764,57375967,,1.0,"),
    )
    assert "lateral views are kept" in sources.read(tmp_path, 8).notes[0]
    views = "dicom_id,ViewPosition", "aa,PA", "bb,LL", "cc,AP", "dd,AP"
    save(root / "mimic-cxr-2.0.0-metadata.csv.gz", *views)
    sides = "dicom_id,split", "aa,train", "bb,train", "cc,train", "dd,validate"
    save(root / "mimic-cxr-2.0.0-split.csv.gz", *sides)
    data = sources.read(tmp_path, 8)
    assert list(
        zip(data.patients, data.labels, data.splits, described(data, "view"), strict=True)
    ) == [
        ("10000032", "pneumonia", "train", "pa"),
        ("10000764", "no pneumonia", "validation", "ap"),
    ]


def test_chestmnist_gives_one_of_its_fourteen_findings():
    marks = np.eye(14, dtype=np.uint8)[[6, 2, 0]]
    images = np.random.default_rng(0).integers(256, size=(3, 28, 28)).astype(np.uint8)
    arrays = {"train_images": images, "train_labels": marks}
    assert list(sources.read(arrays, 8).labels == "pneumonia") == [1, 0, 0]
    assert list(sources.read(arrays, 8, DataConfig(finding="Effusion")).labels == "effusion") == [
        0,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("header", "cells", "finding"),
    [
        ("Effusion,Pneumonia", ("1,1", "1,0"), None),
        ("Findings", ("Effusion|Pneumonia", "Effusion"), None),
        ("label", ("Effusion|Pneumonia", "Effusion"), "pneumonia"),
    ],
)
def test_any_table_may_have_several_findings_and_bare_names(tmp_path, header, cells, finding):
    pictures(tmp_path, "scans/x/0001.png", "scans/y/0002.JPG")
    (table := tmp_path / "t.csv").write_text(
        f"image_id,{header}\n0001,{cells[0]}\ny/0002,{cells[1]}"
    )
    data = sources.read(table, 8, DataConfig(finding=finding))
    assert list(data.ids) == ["scans/x/0001.png", "scans/y/0002.JPG"]
    assert list(data.labels) == ["pneumonia", "no pneumonia"]


def test_a_name_must_fit_one_file_and_a_path_is_never_taken_for_another(tmp_path):
    pictures(tmp_path, "covid/1.png", "other/1.png", "covid/2.png")
    (table := tmp_path / "t.csv").write_text("path,label\n1,covid\n2,covid")
    with pytest.raises(InputError, match=r"could be covid/1\.png or other/1\.png"):
        sources.read(table, 8)
    table.write_text("path,label\ncovid/1.png,covid\nnormal/2.png,normal")
    with pytest.raises(InputError, match=r"normal/2\.png: No such file"):
        sources.read(table, 8)


def test_an_archive_is_to_be_unpacked_and_a_cut_table_is_named(tmp_path):
    (tmp_path / "archive.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match="Unpack it"):
        sources.read(tmp_path / "archive.zip", 8)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"path,label\n" * 100)[:-10])
    with pytest.raises(InputError, match="truncated"):
        sources.read(tmp_path / "t.csv.gz", 8)


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "counts", "drawn"), [("rsna", (8, 8), 15), ("nih", (100, 60), 0)])
def test_the_real_excerpts(real_data, tmp_path, name, counts, drawn):
    found = pneumojax.audit(real_data / "as_shipped" / name, tmp_path)
    facts = found.facts
    assert facts["classes"] == dict(zip(("no pneumonia", "pneumonia"), counts, strict=True))
    assert (facts["patients"]["rows_without"], facts["boxes"]["count"]) == (0, drawn)
    assert list(facts["attributes"]) == ["age", "sex", "view"]
    before, after = (sources.read(s, 8) for s in (real_data / "as_shipped" / name, found.cleaned))
    assert list(before.attributes) == list(after.attributes)
    np.testing.assert_allclose(np.vstack(before.boxes), np.vstack(after.boxes), atol=1e-4)


def test_a_sets_tables_may_spell_a_finding_differently_but_not_lack_it(tmp_path, save):
    names = [f"{s}/patient0000{n}/study1/view1_frontal.jpg" for n, s in enumerate(SIDES)]
    pictures(tmp_path, *names)
    save(tmp_path / "train.csv", "Path,Frontal/Lateral,Pneumonia", f"{names[0]},Frontal,NA")
    save(tmp_path / "valid.csv", "path,Frontal/Lateral,pneumonia", f"{names[1]},Frontal,1")
    assert list(sources.read(tmp_path, 8).labels) == ["no pneumonia", "pneumonia"]
    save(tmp_path / "test.csv", "Path,Frontal/Lateral", f"{names[2]},Frontal")
    with pytest.raises(InputError, match=r"(?i)test\.csv has no column pneumonia"):
        sources.read(tmp_path, 8)
    assert len(sources.read(tmp_path, 8, DataConfig(ignore=("test.csv",)))) == 2
    assert len(sources.read_unlabelled(tmp_path, 8)) == 3


@pytest.mark.parametrize(
    ("header", "cells"), [("dicom_id,ViewPosition", "{0},{1}"), ("path", "files/p1/s5/{0}.jpg")]
)
def test_mimic_with_a_row_for_each_image(tmp_path, save, header, cells):
    pictures(tmp_path, *(f"files/p1/s5/{name}.jpg" for name in ("aa", "bb", "unlisted")))
    if header == "path":
        save(tmp_path / "mimic-cxr-2.0.0-metadata.csv", "dicom_id,ViewPosition", "aa,PA", "bb,LL")
    rows = (f"{cells.format(*own)},1,5,,1.0" for own in (("aa", "PA"), ("bb", "LATERAL")))
    table = save(tmp_path / "t.csv", f"{header},subject_id,study_id,No Finding,Pneumonia", *rows)
    assert list(sources.read(table, 8).ids) == ["files/p1/s5/aa.jpg"]
    assert described(sources.read(table, 8, DataConfig(views="all")), "view") == ["pa", "lateral"]


def test_actualmed_names_its_images_and_r_writes_its_blanks(tmp_path, save):
    lines = (
        "patientid,offset,finding,view,modality,imagename",
        "ANON1,NA,COVID-19,AP_supine,NA,CR.1.2.a.png",
        "ANON2,NA,Normal,P-A,X-ray,CR.1.2.b.png",
        "ANON3,NA,NA,PA,X-ray,CR.1.2.c.png",
    )
    save(tmp_path / "metadata.csv", *lines)
    with pytest.raises(InputError, match="Left out 3 rows with no file"):
        sources.read(tmp_path, 8)
    pictures(tmp_path, *(f"images/CR.1.2.{name}.png" for name in "abc"))
    data = sources.read(tmp_path, 8)
    assert list(data.labels) == ["pneumonia", "no pneumonia"]
    assert described(data, "view") == ["ap", "pa"]


@pytest.mark.parametrize(("good", "odd"), [("train", "test"), ("test", "train")])
def test_a_covidx_list_that_begins_oddly_is_not_passed_over(tmp_path, good, odd):
    pictures(tmp_path, f"{good}/a.png", f"{odd}/c.png")
    (tmp_path / f"{good}.txt").write_text('"5 a.png negative cohen"')
    assert list(sources.read(tmp_path, 8).patients) == ["5"]
    (tmp_path / f"{odd}.txt").write_text("7 c.png Positve rsna")
    with pytest.raises(InputError, match=rf"Line 1 of .*{odd}\.txt reads"):
        sources.read(tmp_path, 8)


def test_rsna_needs_each_target(tmp_path, save):
    save(tmp_path / "stage_2_train_labels.csv", "patientId,x,y,width,height,Target", "b2,1,1,4,4,")
    with pytest.raises(InputError, match="has no Target"):
        sources.read(tmp_path, 8)


def test_a_finding_is_never_guessed_from_a_longer_name_or_a_missing_value(tmp_path):
    pictures(tmp_path, "a.png", "b.png", "c.png")

    def labels(header, last, **config):
        (table := tmp_path / "t.csv").write_text(f"path,{header}\na,Pneumonia\nb,Mass\nc,{last}")
        return list(sources.read(table, 8, DataConfig(**config)).labels)

    assert labels("label", "No pneumonia", finding="pneumonia")[1:] == ["no pneumonia"] * 2
    assert labels("findings", "Viral pneumonia|Pneumonia")[2] == "pneumonia"
    assert labels("findings", "NA", finding="pneumonia")[2] == ""
    for cell in ("Viral pneumonia|Mass", "Pneumonia/Viral|Mass"):
        with pytest.raises(InputError, match=r"Line 4 .* may or may not mean Pneumonia"):
            labels("findings", cell)


@pytest.mark.parametrize(
    ("box", "why"), [("0.3,0.4,0.2,0.2", "fractions"), ("8,8,200,200", "outside its 16 × 16")]
)
def test_boxes_in_other_units_are_refused(tmp_path, box, why):
    pictures(tmp_path, "a.png")
    (tmp_path / "manifest.csv").write_text("path,label\na.png,covid")
    (tmp_path / "boxes.csv").write_text(f"path,x,y,width,height\na.png,{box}")
    with pytest.raises(InputError, match=why):
        sources.read(tmp_path, 8)
