import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pneumojax import InputError
from pneumojax.data import sources
from pneumojax.data.splits import SplitConfig, make_split


def tangled(seed, n=300, classes=3):
    """Rows with repeat patients, unknown patients and copies, all across the given splits."""
    rng = np.random.default_rng(seed)
    image = np.where(rng.random(n) < 0.1, rng.integers(n, size=n), np.arange(n))
    patients = np.where(rng.random(n) < 0.4, rng.integers(n // 3, size=n).astype(str), "")
    splits = rng.choice(["train", "val", "test"], n, p=[0.75, 0.05, 0.2])
    return sources.read(
        {
            "features": image[:, None],
            "labels": image % classes,
            "patients": patients,
            "splits": splits,
            "sites": rng.integers(3, size=n),
            "copies": np.where(image % 10 < 2, image // 30 * 3 + image % classes, -1 - image),
        },
        0,
    )


def simple(labels, **columns):
    return sources.read(
        {"features": np.arange(len(labels))[:, None], "labels": labels, **columns}, 0
    )


@given(st.integers(0, 10**6), st.sampled_from(["official", "holdout", "kfold:3", "leave-site-out"]))
def test_no_patient_or_copy_is_on_two_sides_and_order_is_irrelevant(seed, kind):
    data = tangled(seed)
    folds = make_split(data, SplitConfig(kind)).folds
    shuffled = data.take(np.random.default_rng(seed).permutation(len(data)))
    for fold, other in zip(folds, make_split(shuffled, SplitConfig(kind)).folds, strict=True):
        for a, b in itertools.combinations(fold, 2):
            assert not set(data.digests[a]) & set(data.digests[b])
            assert not set(data.copies[a]) & set(data.copies[b])
            assert set(data.patients[a]) & set(data.patients[b]) <= {""}
        for a, b in zip(fold, other, strict=True):
            assert list(data.digests[a]) == list(shuffled.digests[b])
    tested = sorted(np.concatenate([fold.test for fold in folds]))
    if kind != "holdout":
        assert tested == list(np.flatnonzero((data.splits == "test") | (kind != "official")))


def test_drawn_splits_keep_shares_and_classes_and_follow_their_seed():
    data = simple(np.arange(1000) % 10 == 0)
    (fold,) = make_split(data, SplitConfig()).folds
    assert [len(rows) for rows in fold] == [720, 80, 200]
    assert [(data.labels[rows] == "true").sum() for rows in fold] == [72, 8, 20]
    assert len(set(fold.test) & set(make_split(data, SplitConfig(seed=1)).folds[0].test)) < 70


def test_drawn_splits_keep_each_sites_classes_even_with_many_small_sites():
    sites = np.r_[np.repeat([0, 1, 2], [600, 100, 50]), 3:253]
    data = simple(np.arange(1000) % 2, sites=sites)
    (fold,) = make_split(data, SplitConfig()).folds
    cells = 2 * np.minimum(sites, 3) + np.arange(1000) % 2
    assert list(np.bincount(cells[fold.test])) == [60, 60, 10, 10, 5, 5, 25, 25]


def test_each_site_is_left_out_with_its_patients():
    sites, patients = np.repeat(["b", "a", "c"], 60), np.r_[179, 179, 2:180]
    data = simple(np.arange(180) % 2, sites=sites, patients=patients)
    split = make_split(data, SplitConfig("leave-site-out"))
    assert split.names == ["a", "b", "c"]
    assert [set(sites[fold.test]) for fold in split.folds] == [{"a"}, {"b"}, {"c"}]
    assert [len(fold.train) + len(fold.validation) for fold in split.folds] == [120, 119, 118]
    assert "With c left out, dropped 2 training rows" in split.notes[1]


def test_overlap_in_a_given_split_costs_the_training_side_and_is_counted():
    splits = np.repeat(["train", "val", "test"], [100, 60, 40])
    patients = np.r_[[199, 199, 199], 3:200]
    split = make_split(simple(np.arange(200) % 2, splits=splits, patients=patients), SplitConfig())
    assert [len(rows) for rows in split.folds[0]] == [97, 60, 40]
    assert split.notes == [
        "Dropped 3 training rows that share a patient or a copy of an image with the test split."
    ]


def test_a_tiny_validation_split_is_topped_up():
    splits = np.repeat(["train", "val", "test"], [600, 16, 40])
    split = make_split(simple(np.arange(656) % 2, splits=splits), SplitConfig())
    assert [len(rows) for rows in split.folds[0]] == [540, 76, 40]
    assert "only 16 validation rows" in split.notes[0]


def test_an_image_under_two_labels_is_left_out():
    arrays = {
        "features": np.r_[0, 0:199][:, None],
        "labels": np.arange(200) % 2,
        "splits": np.repeat(["train", "test"], [160, 40]),
    }
    split = make_split(sources.read(arrays, 0), SplitConfig())
    assert not {0, 1} & set(np.concatenate(split.folds[0]))
    assert "two labels: 0, 1" in split.notes[-1]


@pytest.mark.parametrize(
    ("labels", "columns", "kind", "message"),
    [
        (
            "abab" * 5 + "c",
            {"splits": ["train"] * 18 + ["test"] * 3},
            "auto",
            "'c' has no training",
        ),
        ("abab" * 5, {}, "official", "no split of its own"),
        ("abab" * 5, {"splits": ["train"] * 19 + [""]}, "auto", "1 rows have no split"),
        ("abab" * 5, {"patients": [1] * 20}, "holdout", "split is empty"),
        ("abab" * 5, {}, "kfold:1", "Unknown split"),
        ("abab" * 5, {}, "leave-site-out", "two or more sites"),
        ("abab", {"sites": ["x", "y", "y", ""]}, "leave-site-out", "1 rows have no site"),
        ("abab" * 5, {"sites": list("xyzy" * 5)}, "leave-site-out", "'y' left out, the class 'b'"),
    ],
)
def test_impossible_splits_are_named(labels, columns, kind, message):
    with pytest.raises(InputError, match=message):
        make_split(simple(list(labels), **columns), SplitConfig(kind))
