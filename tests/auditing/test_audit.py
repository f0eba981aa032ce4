import itertools
import json
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pneumojax
from pneumojax import InputError
from pneumojax.auditing import cleaning, probes
from pneumojax.data import sources

SCRIPT = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def audited(tmp_path_factory, drawn):
    """The phantom set, with ill patients saved as RGBA and one fault of each kind."""
    root = tmp_path_factory.mktemp("faulty")
    table = pd.DataFrame({name: drawn[name] for name in ("labels", "splits", "sites", "patients")})
    table["path"] = [f"{name}.png" for name in drawn["ids"]]
    for image, row in zip(drawn["images"], table.itertuples(), strict=True):
        Image.fromarray(image).convert("L" if row.labels == "normal" else "RGBA").save(
            root / row.path
        )
    first, tested = table.iloc[0], table[table.splits == "test"].iloc[0]
    other = ({"normal", "pneumonia"} - {first.labels}).pop()
    (root / f"{SCRIPT}.png").write_bytes((root / tested.path).read_bytes())
    Image.open(root / first.path).resize((120, 140)).save(root / "resized.png")
    Image.new("L", (70, 70), 9).save(root / "=1+1.png")
    Image.new("L", (70, 70), 99).save(root / "visit.png")
    (root / "empty.png").touch()
    table.loc[len(table)] = [tested.labels, "train", SCRIPT, "x", f"{SCRIPT}.png"]
    table.loc[len(table)] = [other, "train", first.sites, "y", "resized.png"]
    table.loc[len(table)] = ["normal", "train", "north", "=007", "=1+1.png"]
    table.loc[len(table)] = [tested.labels, "train", tested.sites, tested.patients, "visit.png"]
    table.loc[len(table)] = ["normal", "train", "north", "z", "empty.png"]
    table.to_csv(root / "manifest.csv", index=False)
    return pneumojax.audit(root, root / "audit")


def test_each_planted_fault_is_found(audited):
    facts = json.loads(audited.report.with_name("audit.json").read_text())
    assert facts == audited.facts
    assert [file["id"] for file in facts["unreadable"]] == ["empty.png"]
    for kind, crossed in (
        ("files", ["splits", "sites"]),
        ("exact", ["splits", "sites"]),
        ("near", ["labels"]),
    ):
        assert [group["crosses"] for group in facts["duplicates"][kind]["list"]] == [crossed]
    assert facts["patients"]["across_splits"] == 1
    assert sum(facts["balance"]["by_site"][SCRIPT].values()) == 1
    assert facts["shortcuts"]["file_format"]["predicts_label"]
    assert not facts["shortcuts"]["border"]["predicts_label"]
    assert {row["id"]: row["reason"][:10] for row in facts["cleaned"]["removed"]} == {
        "empty.png": "unreadable",
        "p0000-0.png": "one image ",
        "resized.png": "one image ",
        f"{SCRIPT}.png": "shares a p",
        "visit.png": "shares a p",
    }


def test_the_cleaned_manifest_is_a_source(audited):
    assert ",=" not in audited.cleaned.read_text()
    data = sources.read(audited.cleaned, 8)
    assert len(set(data.copies)) == len(data) == audited.facts["cleaned"]["rows"]
    assert "=007" in data.patients


@pytest.mark.slow
def test_a_run_on_it_drops_nothing_and_names_the_shortcut(audited, tiny, tmp_path):
    results = pneumojax.run("cgnet", audited.cleaned, tmp_path, **tiny)
    assert "file format predicts the label" in results.report.read_text()
    assert "Dropped" not in results.report.read_text()


def test_the_page_shows_pictures_and_text_stays_text(audited, visit):
    page = visit(audited.report)
    assert f"{SCRIPT}.png" in page.inner_text("body")
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") >= 6
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_arrays_stay_synthetic_and_loose_images_need_no_labels(drawn, tmp_path):
    source = {name: column[[0, *range(9)]] for name, column in drawn.items()}
    cleaned = sources.read(pneumojax.audit(source, tmp_path / "a").cleaned, 8)
    assert (len(cleaned), cleaned.synthetic) == (9, True)
    with pytest.raises(InputError, match="--overwrite"):
        pneumojax.audit(source, tmp_path / "a")
    Image.new("L", (1, 1)).save(tmp_path / "dot.png")
    with pytest.raises(InputError, match="another --out"):
        pneumojax.audit(tmp_path, tmp_path)
    assert pneumojax.audit(tmp_path, tmp_path / "a", overwrite=True).facts["unlabelled"] == 1
    assert not (tmp_path / "a/cleaned.npz").exists()


def test_a_probe_cannot_learn_patients_by_heart():
    patients = np.arange(400) // 10
    labels = np.random.default_rng(0).integers(2, size=40)[patients]
    rows = {"features": np.arange(400)[:, None], "labels": labels, "sites": patients}
    assert probes.shortcuts(sources.read(rows, 0))["site"]["auc"] > 0.9
    assert not probes.shortcuts(sources.read(rows | {"patients": patients}, 0))["site"][
        "predicts_label"
    ]


@given(st.integers(0, 10**6))
def test_cleaning_leaves_no_overlap_and_no_copy(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(300, size=100)
    rows = {
        "features": image[:, None],
        "labels": (image + (rng.random(100) < 0.1)) % 2,
        "patients": np.where(rng.random(100) < 0.5, rng.integers(80, size=100).astype(str), ""),
        "splits": rng.choice(["train", "val", "test"], 100),
    }
    kept, removed = cleaning.clean(sources.read(rows, 0))
    assert len(set(kept.digests)) == len(kept) == 100 - len(removed)
    for a, b in itertools.combinations(("train", "validation", "test"), 2):
        assert set(kept.patients[kept.splits == a]) & set(kept.patients[kept.splits == b]) <= {""}


@pytest.mark.slow
@pytest.mark.real_data
def test_the_known_faults_of_the_real_sets(real_data, tmp_path):
    xray, ct, chest = (
        pneumojax.audit(real_data / name, tmp_path / name).facts
        for name in ("covid_xray", "covid_ct", "chest_xray")
    )
    assert xray["duplicates"]["files"]["groups"] == 64
    assert xray["duplicates"]["images_with_a_copy"] >= 460
    assert ct["shortcuts"]["file_format"]["predicts_label"]
    groups = [group["ids"] for group in ct["duplicates"]["near"]["list"]]
    for tested, trained in ((29, 0), (31, 1)):
        assert [f"CT_COVID/kjr-21-e24-p5-{tested}.png", f"CT_NonCOVID/71%{trained}.jpg"] in groups
    assert chest["patients"]["across_splits"] == 0
    assert chest["duplicates"]["exact"]["groups"] == 30


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf_8(tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    Image.new("L", (9, 9)).save(tmp_path / "data/a/caf\udce9.png")
    cleaned = pneumojax.audit(tmp_path / "data", tmp_path / "audit").cleaned
    assert r"a/caf\udce9.png" in cleaned.read_text()
    assert len(sources.read(cleaned, 8)) == 1


def test_no_file_of_the_users_is_removed_or_shadowed(drawn, tmp_path):
    data, out = tmp_path / "data", tmp_path / "audit"
    (data / "ill").mkdir(parents=True)
    for row in range(3):
        Image.fromarray(drawn["images"][row]).save(data / f"ill/{row}.png")
    (data / "list.csv").write_text("path,label\nill/0.png,ill\n")
    for source, place in ((f"north={data}", data), (data / "list.csv", data), (data, data / "ill")):
        with pytest.raises(InputError, match="part of the source"):
            pneumojax.audit(source, place, overwrite=True)

    sizes = [{"images": drawn["images"][:2]}, {"images": drawn["images"][2:4, :80]}]
    pneumojax.audit(sizes, out)
    (tmp_path / "mine.csv").write_text("path\naudit/cleaned_images/0.png\n")
    for source in (out / "manifest.csv", tmp_path / "mine.csv", out / "cleaned_images"):
        with pytest.raises(InputError, match="another --out"):
            pneumojax.audit(source, out, overwrite=True)
    assert len(list(out.glob("cleaned_images/*"))) == 4

    pneumojax.audit(data, out, overwrite=True)
    (out / "manifest.csv").write_text(mine := "path,label\n../data/ill/0.png,checked\n")
    with pytest.raises(InputError, match=r"manifest\.csv is not as an audit wrote it"):
        pneumojax.audit(data, out, overwrite=True)
    assert (out / "manifest.csv").read_text() == mine
