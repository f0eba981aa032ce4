"""Every sign of a patient links rows. `who` is the truth that the files hide."""

import hashlib
import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import sources
from pneumojax.data.config import DataConfig
from pneumojax.data.splits import SplitConfig, link_groups, make_split
from pneumojax.pipeline import seen

WHO = np.arange(20).repeat(4)
LABELS = np.where(WHO < 10, "covid", "normal")
PIXELS = np.random.default_rng(0).integers(256, size=(80, 16, 16), dtype=np.uint8)
NAMES = ["".join(letters) for letters in itertools.product("bcdfg", "aeio", ["ra"])]
VIEWS = ("ap", "pa", "lateral", "frontal")


def save(root, names):
    for name, pixels in zip(names, PIXELS, strict=False):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)


def named(pattern, who=WHO):
    return [
        pattern.format(
            c=label,
            p=p,
            i=row % 4,
            n=row,
            name=NAMES[p],
            half=row // 2,
            hospital=p % 5,
            letter="abcd"[row % 4],
            view=VIEWS[row % 4],
        )
        for row, (label, p) in enumerate(zip(LABELS, who, strict=True))
    ]


def assert_linked(data, names, who=WHO):
    groups = pd.Series(link_groups(data), data.ids)[names]
    assert list(pd.factorize(groups)[0]) == list(pd.factorize(who)[0])


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/IM-{n:04d}-0001.dcm",
        "{c}/IM-0001-{n:04d}.dcm",
        "{c}/study{half}/{i}.dcm",
        "{c}/{name}/IM-000{i}-0001.dcm",
        "{c}/s{n}/IM-0001-0001.dcm",
    ],
)
def test_no_name_or_folder_overrides_a_header(tmp_path, write_dicom, pattern):
    for name, pixels, who in zip(names := named(pattern), PIXELS, WHO, strict=True):
        write_dicom(tmp_path / name, pixels, 8, PatientID=f"ID{who}", StudyInstanceUID="1.2.3")
    assert_linked(sources.read(tmp_path, 8), names)


def test_signs_link_in_chains_and_a_column_overrides_none(tmp_path, write_dicom):
    names = named("{n}.dcm")
    for row, name in enumerate(names):  # The headers pair rows 0-1 and 2-3, and the column 1-2.
        write_dicom(tmp_path / name, PIXELS[row], 8, PatientID=f"ID{row // 2}")
    column = [f"x{row // 4}" if row % 4 in (1, 2) else f"y{row}" for row in range(80)]
    table = pd.DataFrame({"path": names, "label": LABELS, "patient": column})
    table.to_csv(tmp_path / "manifest.csv", index=False)
    data = sources.read(tmp_path, 8)
    assert_linked(data, names)
    assert list(data.patients[:5]) == ["x0"] * 4 + ["x1"]


@pytest.mark.parametrize("kept", ["PatientName", "StudyInstanceUID", "column"])
def test_a_blanked_or_shared_id_leaves_the_other_signs(tmp_path, write_dicom, kept):
    for name, pixels, who in zip(names := named("{c}/{n}.dcm"), PIXELS, WHO, strict=True):
        tags = {"PatientID": "123"} if kept == "column" else {kept: f"1.{who}"}
        write_dicom(tmp_path / name, pixels, 8, **tags)
    if kept == "column":
        pd.DataFrame({"path": names, "patient": WHO}).to_csv(tmp_path / "manifest.csv", index=False)
    assert_linked(sources.read(tmp_path, 8), names)


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/{c}_patient{p}_SR_2_IM{n:05d}.tif",
        "{c}/{n}_Subject-{p:02d}.png",
        "{c}/sub-{p:02d}_ses-{i}.png",
        "{c}/P{p:03d}_slice{i}.png",
        "{c}/COVID-19_{p:08d}_{i:03d}.png",
        "{c}/2020-03-1{i}_A{p}.{p} ({i}).png",
        "{c}/{name}/{i}.png",
        "{c}/images/batch{i}/p{p}/{n}.png",
        "{c}/20{p:02d}/img{i}.png",
        "{c}/{p}/{n}.png",
        "{c}/2020-0{i}/P{p:03d}/x.png",
        "{c}/20{p:02d}-03/{name}/{n}.png",
        "{c}/wave{i}/{name}/x.png",
        "{c}/{name}/2020030{i}/x.png",
        "{c}/p1{hospital}/p1{hospital}{p:02d}/{n}.png",
        "{c}/visit{i}/{p:04d}.png",
        "{c}/{view}/{p:04d}.png",
        "{c}/patient_{name}_{i}.png",
        "{c}/{name}_{i}.png",
        "{c}/{name}{i}.png",
        "{c}/img{n:04d}_P{p:03d}.png",
        "{c}/{n:04d}_ID{p:03d}.png",
        "{c}/S{half}_P{p:03d}_{i}.png",
        "{c}/{i}_{p:05d}.png",
        "{c}/slice{i}_{name}.png",
        "{c}/{n}_id_{p}.png",
        "{c}/P{p:03d}V{i}.png",
        "{c}/{p:03d}{letter}.png",
        "{c}/patient{p:03d}{letter}.png",
        "{c}/1{p:02d}.{i}.png",
        "{c}/A{p}_2020030{i}.png",
        "{c}/H{hospital}_{p:03d}_{i}.png",
    ],
)
@pytest.mark.parametrize("listed", [False, True])
def test_names_and_folders(tmp_path, pattern, listed):
    save(tmp_path, names := named(pattern))
    if listed:
        table = pd.DataFrame({"path": names, "label": LABELS})
        table.to_csv(tmp_path / "manifest.csv", index=False)
    assert_linked(data := sources.read(tmp_path, 8), names)
    assert "name 20 patients" in data.notes[0]
    unlinked = sources.read(tmp_path, 8, DataConfig(name_patients=False, folder_patients=False))
    assert set(unlinked.patients) == {""}


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/{c}-19 ({n}).png",
        "{c}/{n}_1.png",
        "{c}/IMG_2020010{i}_{n}.png",
        "{c}/part{i}/{n}.png",
        "{c}/aug_{i}_{n}.png",
        "{c}/H{hospital}_{c}{n:03d}.png",
        "{c}/201{i}/{n}.png",
        "{c}/normal-2020-{n}.png",
        "{c}/scan 2020-03-01 at 1{i}.1{hospital}.{half:02d} {n}.png",
    ],
)
def test_names_that_only_count_images_link_nothing(tmp_path, pattern):
    save(tmp_path, named(pattern))
    assert set(sources.read(tmp_path, 8).patients) == {""}


@pytest.mark.parametrize("pattern", ["{c}/{c}{p}/{n}.png", "{c}/{p}/{n}.png"])
def test_four_folders_in_a_class_are_patients(tmp_path, pattern):
    who = np.arange(80) // 10
    save(tmp_path, names := named(pattern, who))
    assert_linked(data := sources.read(tmp_path, 8), names, who)
    for rows in make_split(data, SplitConfig()).folds[0]:
        assert len(rows) % 10 == 0


def test_a_few_folders_with_words_for_names_are_a_question(tmp_path):
    who = np.arange(80) // 10
    save(tmp_path, names := named("{c}/{name}/{n}.png", who))
    with pytest.raises(InputError, match=r"'covid'.*bara, bera, bira, bora.*folder_patients=true"):
        sources.read(tmp_path, 8)
    assert_linked(sources.read(tmp_path, 8, DataConfig(folder_patients=True)), names, who)


def test_a_guess_that_leaves_too_few_patients_is_named(tmp_path):
    save(tmp_path, named("{c}/case{p}_{n}.png", np.arange(80) // 40))
    with pytest.raises(InputError, match=r"name 2 patients, such as 'case0'.*name_patients=false"):
        make_split(sources.read(tmp_path, 8), SplitConfig())


@pytest.mark.parametrize("form", ["{hash:.6}", "{hash}", "2020-{month:02d}/{n}"])
def test_hashes_and_months_link_nothing(form):
    hashes = (hashlib.sha256(bytes(n)).hexdigest() for n in range(2000))
    ids = [form.format(hash=h, month=1 + n % 12, n=n) + ".png" for n, h in enumerate(hashes)]
    source = {"features": np.arange(2000.0)[:, None], "ids": ids, "labels": np.arange(2000) // 1000}
    assert set(sources.read(source, 8).patients) == {""}


def test_a_study_folder_does_not_hide_the_patient_in_the_name(tmp_path):
    save(tmp_path, names := named("{c}/study{half}/P{p:03d}_{i}.png"))
    assert_linked(sources.read(tmp_path, 8), names)


def test_a_class_that_is_a_number_hides_no_patient_of_that_number(tmp_path):
    save(tmp_path, names := [f"{p % 2}/{p}/{row}.png" for row, p in enumerate(WHO)])
    assert_linked(sources.read(tmp_path, 8), names)


def test_numbered_folders_in_a_tables_paths_link_whatever_the_labels():
    who = np.random.default_rng(0).permutation(WHO)
    data = sources.read(rows(ids=[f"{p}/{row}.png" for row, p in enumerate(who)]), 8)
    assert_linked(data, data.ids, who)


def test_a_few_folders_in_every_class_are_a_question_and_then_names_link(tmp_path):
    save(tmp_path, names := named("{c}/zeit{i}/{p:04d}.png"))
    with pytest.raises(InputError, match=r"zeit0, zeit1.*folder_patients=false"):
        sources.read(tmp_path, 8)
    assert_linked(sources.read(tmp_path, 8, DataConfig(folder_patients=False)), names)


def test_a_few_large_groups_of_names_are_a_question():
    source = rows(ids=[f"{NAMES[row // 20]}_{row % 20}.png" for row in range(80)])
    with pytest.raises(InputError, match=r"bara, bera.*name_patients=true"):
        sources.read(source, 8)
    assert len(set(sources.read(source, 8, DataConfig(name_patients=True)).patients)) == 4


@pytest.mark.parametrize("column", ["labels", "splits"])
def test_visits_link_across_classes_and_splits(column):
    ids = [f"{row // 2}_{row % 2}.png" for row in range(80)]
    data = sources.read(rows(ids=ids) | {column: ["train", "test"] * 40}, 8)
    assert_linked(data, ids, np.arange(80) // 2)


@pytest.mark.parametrize(("form", "visits"), [("{:08d}_{:03d}", 1), ("patient_x{}y_{}", 4)])
def test_a_model_knows_a_lone_follow_up(form, visits):
    fitted = rows(ids=[form.format(row // visits, row % visits) + ".png" for row in range(80)])
    later = {"features": [[-1.0], [-2.0]], "ids": [form.format(p, 9) + ".png" for p in (13, 99)]}
    memory = seen.remembered(sources.read(fitted, 8))
    assert list(seen.overlap(memory, sources.read(later, 8))[1]) == [True, False]


def test_splits_that_each_count_from_the_start_share_no_one():
    def source(name):
        sides = ["train", "test"] * 40
        ids = [f"{sides[r]}/{LABELS[r]}/{name.format(r % 40 // 2, r)}.png" for r in range(80)]
        return rows(ids=ids, splits=sides)

    for name in ("case{}", "{}_png.rf.{}"):
        assert len(set(link_groups(sources.read(source(name), 8)))) == 80
    with pytest.raises(InputError, match=r"Each split.*'patient0'.*name_patients=false"):
        sources.read(source("patient{}"), 8)


@pytest.mark.parametrize("sign", ["name", "series"])
def test_a_header_links_visits_that_have_no_id_in_common(tmp_path, write_dicom, sign):
    for row, (name, who) in enumerate(zip(names := named("{c}/{n}.dcm"), WHO, strict=True)):
        tags = {"PatientID": f"V{row}", "PatientName": f"Roe^{NAMES[who]}"}
        tags = tags if sign == "name" else {"SeriesInstanceUID": f"1.2.{who}"}
        write_dicom(tmp_path / name, PIXELS[row], 8, **tags)
    assert_linked(data := sources.read(tmp_path, 8), names)
    assert all(name.startswith("dicom-") for name in "\t".join(data.aliases).split("\t"))


def rows(**columns):
    return {"features": np.arange(80.0)[:, None], "labels": LABELS, **columns}


@pytest.mark.parametrize(
    "name", ["participant_id", "patient_uid", "AnonPatientKey", "Subj", "pt_no"]
)
def test_a_column_that_names_people_is_used_also_under_an_official_split(name):
    sides = np.where(np.arange(80) % 8 == 0, "test", "train")
    data = sources.read(rows(**{name: WHO}, splits=sides), 8)
    assert_linked(data, data.ids)
    assert "Dropped 30 training rows" in make_split(data, SplitConfig()).notes[0]


def test_two_columns_of_people_both_link():
    data = sources.read(rows(patient=np.arange(80) // 2, participant_id=19 - WHO), 8)
    assert_linked(data, data.ids)


SHUFFLED = np.random.default_rng(0).permutation(np.arange(80) % 31)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Proband", WHO),
        ("who", np.array(NAMES)[WHO]),
        ("x7", np.char.add("K-", SHUFFLED.astype(str))),
        ("study_uid", SHUFFLED),
        ("hospital_number", np.char.add("H00", SHUFFLED.astype(str))),
        ("clinic_no", SHUFFLED),
        ("uid", np.char.add("1.2.", SHUFFLED.astype(str))),
        ("email", [f"{'x' * (n + 1)}@example.org" for n in SHUFFLED]),
        ("Paciente", SHUFFLED + 1),
        ("groups", np.where(LABELS == "covid", SHUFFLED % 9, 20 + SHUFFLED % 11)),
    ],
)
def test_a_column_that_looks_like_people_stops_the_run_by_name(name, values):
    with pytest.raises(InputError, match=f"'{name}' .* looks like patients.*patient={name}"):
        sources.read(source := rows(**{name: values}), 8)
    assert set(sources.read(source, 8, DataConfig(ignore=(name,))).patients) == {""}
    data = sources.read(source, 8, DataConfig(columns=(f"patient={name}",)))
    assert len(set(data.patients)) == len(set(values))
    assert len(sources.read_unlabelled(source, 8)) == 80


def test_ordinary_columns_raise_no_question():
    rng = np.random.default_rng(0)
    ordinary = {
        "patient_age": 20 + WHO,
        "Alter": rng.integers(20, 90, 80),
        "sex": rng.choice(["m", "f"], 80),
        "taken": [f"2020-03-{day + 1:02d}" for day in WHO],
        "spo2": rng.integers(85, 100, 80),
        "crp": rng.random(20).round(2)[WHO],
        "scanner_id": WHO // 3,
        "pcr_test": rng.choice(["yes", "no"], 80),
        "case": LABELS == "covid",
        "resolution": rng.choice([f"{side}x{side}" for side in range(500, 520)], 80),
        "band": rng.choice(["20-29", "30-39", "40-49", "50-59", "60+"], 80),
        "patientage": 1 + SHUFFLED,
        "edad": [f"0{20 + n}Y" for n in SHUFFLED],
        "province": rng.choice(NAMES[:12], 80),
        "machineid": rng.integers(1, 7, 80),
        "kernel": rng.choice(["B30f", "B40f", "B50f", "B60f", "B70f"], 80),
        "stay": rng.geometric(0.1, 80),
        "test": rng.choice(["PCR", "antigen"], 80),
        "status": rng.choice(["valid", "invalid"], 80),
        "quality": ["valid"] * 80,
        "record_id": np.arange(80),
    }
    data = sources.read(rows(**ordinary), 8)
    assert (set(data.patients), set(data.splits), data.notes) == ({""}, {""}, ())


SIDES = np.repeat(["Train", "val", "TEST"], [60, 8, 12])


@pytest.mark.parametrize("name", ["set", "subset", "usage", "Teil"])
def test_a_column_of_splits_is_known_by_its_values(name):
    data = sources.read(rows(**{name: SIDES}), 8)
    assert list(data.splits[[0, 60, 79]]) == ["train", "validation", "test"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("is_test", SIDES == "TEST"),
        ("fold", WHO % 5),
        ("held_out", WHO % 2),
        ("cohort", np.where(SIDES == "TEST", "holdout", "development")),
        ("role", np.where(SIDES == "TEST", "eval", "dev")),
        ("grp", np.where(SIDES == "TEST", "tst", "trn")),
        ("subset", np.where(SIDES == "TEST", "B", "A")),
        ("use", np.where(SIDES == "TEST", "holdout", "train")),
    ],
)
def test_a_column_that_looks_like_a_split_stops_the_run_by_name(name, values):
    with pytest.raises(InputError, match=f"'{name}' .* looks like a split.*data.ignore={name}"):
        sources.read(rows(**{name: values}), 8)
    assert set(sources.read(rows(**{name: values}), 8, DataConfig(ignore=(name,))).splits) == {""}
    assert "test" in sources.read(rows(**{name: values}, splits=SIDES), 8).splits


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/P{p:03d}_patch{i}.png",
        "subset0/{c}/patient{p}_{i}.png",
        "{c}/case{n}_patient{p}.png",
    ],
)
def test_a_word_that_only_looks_like_a_patient_hides_no_real_one(tmp_path, pattern):
    save(tmp_path, names := named(pattern))
    assert_linked(sources.read(tmp_path, 8), names)


def test_an_anonymisers_numbered_ids_are_patients(tmp_path, write_dicom):
    for name, pixels, who in zip(names := named("{c}/{n}.dcm"), PIXELS, WHO, strict=True):
        write_dicom(tmp_path / name, pixels, 8, PatientID=f"ANON{who + 1:04d}", PatientName="")
    assert_linked(sources.read(tmp_path, 8), names)


def test_neither_a_missing_id_nor_a_lab_value_joins_patients(tmp_path):
    save(tmp_path, names := named("{n}.png"))
    table = {"path": names, "label": LABELS, "patient": np.where(WHO % 2, WHO.astype(str), "NA")}
    pd.DataFrame(table | {"PT": 12.5 + WHO % 3}).to_csv(tmp_path / "t.csv", index=False)
    alone = np.where(WHO % 2, WHO, 100 + np.arange(len(WHO)))
    assert_linked(sources.read(tmp_path / "t.csv", 8), names, alone)


def test_a_table_gives_each_image_one_row(tmp_path):
    """It has a row for each box, and two of its ids are also the names of the class folders."""
    save(tmp_path, [f"{row % 2}/{row}.png" for row in range(10)])
    rows = np.arange(10).repeat(2)
    labels = ["normal", "Normal", "covid", "COVID"] * 5
    table = pd.DataFrame({"image_id": rows, "label": labels, "x": 0.5 + np.arange(20)})
    table.to_csv(tmp_path / "t.csv", index=False)
    data = sources.read(tmp_path / "t.csv", 8)
    assert sorted(data.ids) == sorted(f"{row % 2}/{row}.png" for row in range(10))
    assert "Counted once 10 rows" in data.notes[0]


def test_gzipped_lists_give_the_split(tmp_path):
    save(tmp_path, names := named("{c}/{n}.png"))
    for side, own in (("train", names[::2]), ("test", names[1::2])):
        pd.DataFrame({"file": own}).to_csv(tmp_path / f"{side}.csv.gz", index=False)
    data = sources.read(tmp_path, 8)
    assert set(data.ids[data.splits == "test"]) == set(names[1::2])
