import numpy as np
import pytest

from pneumojax import InputError
from pneumojax.data import classes, sources
from pneumojax.data.config import DataConfig

ROWS = {
    "features": np.eye(5),
    "ids": ["IM-1-1.jpeg", "person1_virus_2.jpeg", "BACTERIA-7-1.jpeg", "a.png", "b.png"],
    "labels": ["Normal", "pneumonia", "pneumonia", "COVID+", "normal"],
    "sites": ["east", "east", "west", "west", "north"],
}


def labels(strict=True, rows=ROWS, **options):
    chosen = classes.select(sources.read(rows, 0), DataConfig(**options), strict=strict)
    return " ".join(chosen.labels)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "normal pneumonia pneumonia covid+ normal"),
        ({"classes": (" NORMAL", "covid+")}, "normal covid+ normal"),
        ({"merge": ("Rest = normal + pneumonia",)}, "rest rest rest covid+ rest"),
        ({"merge": ("ill=covid++pneumonia",), "classes": ("ill",)}, "ill ill ill"),
        ({"merge": ("ill=pneumonia+covid+",), "classes": ("pneumonia",)}, "ill ill"),
        ({"sites": ("West", "north")}, "pneumonia covid+ normal"),
        ({"subtypes": True}, "normal viral bacterial covid+ normal"),
        ({"subtypes": True, "classes": ("pneumonia",)}, "viral bacterial"),
        ({"subtypes": True, "merge": ("viral=covid+",)}, "normal viral bacterial viral normal"),
    ],
)
def test_selection(options, expected):
    assert labels(**options) == expected


def test_an_external_set_may_lack_a_class_and_has_its_own_sites():
    options = {"classes": ("rest", "flu"), "merge": ("rest=normal+cold",), "sites": ("south",)}
    chosen = classes.select(sources.read(ROWS, 0), DataConfig(**options), strict=False)
    assert list(chosen.labels) == ["rest", "rest"]
    assert chosen.notes == ("Left out 3 rows that are not of the classes chosen.",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ("norml",)}, "Did you mean 'normal'"),
        ({"merge": ("rest=normal+pnemonia",)}, "Did you mean 'pneumonia'"),
        ({"sites": ("wset",)}, "Did you mean 'west'"),
        ({"merge": ("normal+pneumonia",)}, "NEW=OLD"),
        ({"merge": ("a=normal", "b=normal")}, "Keep one"),
        ({"classes": ("covid+",), "sites": ("east",)}, "No row"),
        ({"rows": ROWS | {"sites": [""] * 5}, "sites": ("east",)}, "does not give the site"),
        ({"rows": ROWS | {"ids": list("abcde")}, "subtypes": True}, "has no subtypes"),
        ({"rows": ROWS | {"labels": list("abbbb")}, "subtypes": True}, "2 rows have no subtype"),
    ],
)
def test_bad_selections_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        labels(**options)


@pytest.mark.parametrize("missing", ["NA", "N/A", "#N/A", "<NA>", "NaN", "NULL"])
def test_a_missing_value_is_no_class(missing):
    data = sources.read(ROWS | {"labels": ["none", "nasal", missing, "-", "none"]}, 8)
    assert list(classes.select(data, DataConfig()).labels) == ["none", "nasal", "", "-", "none"]


@pytest.mark.parametrize("names", [("1covid", "2noncovid"), ("ctcovid", "ctnoncovid")])
def test_a_negation_counts_after_a_prefix(names):
    assert classes.find_positive(names, None) == (names[0], True)
