import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import classes, sources
from pneumojax.data.config import DataConfig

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
    assert list(sources.read(table, 8, config).labels == config.finding.lower()) == present


def test_an_unknown_finding_or_mark_is_named(table):
    with pytest.raises(InputError, match="Did you mean 'pleural effusion'"):
        sources.read(table, 8, DataConfig(finding="effusion"))
    table.write_text(table.read_text().replace("-1.0", "maybe"))
    with pytest.raises(InputError, match=r"Line 5 .* 'maybe' under Pneumonia"):
        sources.read(table, 8)
