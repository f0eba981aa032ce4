import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from pneumojax.data import copies, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.splits import SplitConfig, make_split, under_two_labels


def recompressed(image):
    file = io.BytesIO()
    image.save(file, "jpeg", quality=75)
    return Image.open(file)


CHANGES = (
    recompressed,
    lambda image: image.resize((150, 200)).resize(image.size),
    lambda image: image.point(lambda value: 255 * (value / 255) ** 0.7),
    lambda image: image.resize(image.size, box=(0.5, 0, 96, 95.5)),
)


@pytest.fixture(scope="module")
def arrays(drawn):
    """The phantom set, whose first rows come again, changed, in the test split."""
    changed = [change(Image.fromarray(drawn["images"][n])) for n, change in enumerate(CHANGES)]
    count = len(drawn["labels"])
    return {
        "images": np.concatenate([drawn["images"], changed]),
        "labels": np.r_[drawn["labels"], drawn["labels"][:4]],
        "splits": np.repeat(["train", "test"], [count - 30, 34]),
    }


def test_changed_copies_are_joined_at_any_size_and_nothing_else_is(arrays):
    data = sources.read(arrays, 16)
    assert list(data.copies[:4]) == list(data.copies[-4:])
    assert len(set(data.copies)) == len(set(data.digests)) - 4
    assert list(sources.read(arrays, 40).copies) == list(data.copies)
    backwards = {name: column[::-1] for name, column in arrays.items()}
    assert list(sources.read(backwards, 16).copies[::-1]) == list(data.copies)
    exact = sources.read(arrays, 16, DataConfig(near_copies=False))
    assert list(exact.copies) == list(data.digests)


def test_near_copies_leave_training_also_once_they_are_features(arrays):
    data = sources.read(arrays, 16)
    vectors = {"features": np.arange(len(data))[:, None], "copies": data.copies}
    for dataset in (data, sources.read(vectors | {k: arrays[k] for k in ("labels", "splits")}, 0)):
        split = make_split(dataset, SplitConfig())
        assert not {0, 1, 2, 3} & set(np.concatenate(split.folds[0]))
        assert "Dropped 4 training rows" in split.notes[0]


def test_stored_signatures_recognise_copies(arrays):
    data = sources.read(arrays, 16)
    stored = copies.signatures(data.take(np.arange(100)))
    others = data.take(np.arange(100, len(data)))
    assert (stored.shape, stored.dtype) == ((100, 128), np.uint8)
    assert list(np.flatnonzero(copies.matches(others, stored)) - len(others)) == [-4, -3, -2, -1]
    assert not copies.matches(others, stored[:0]).any()


def test_signatures_stay_what_stored_runs_hold():
    waves = np.sin(np.arange(64 * 64.0).reshape(1, 64, 64) ** 1.5) / 2 + 0.5
    assert (
        copies.signatures(sources.read({"images": waves}, 8))[0, :8].tobytes().hex()
        == "bf59d65319abf8a5"
    )


def test_constant_and_small_images_are_not_copies():
    flat = np.arange(0, 250, 50, np.uint8).repeat(64).reshape(5, 8, 8)
    data = sources.read({"images": flat}, 8)
    assert len(set(data.copies)) == 5
    assert not copies.matches(data, copies.signatures(data)).any()
    noise = np.random.default_rng(0).random((30, 28, 28))
    small = ndimage.gaussian_filter(noise, 1, axes=(1, 2))
    assert len(set(sources.read({"images": small}, 8).copies)) == 30


@pytest.mark.parametrize(("patients", "torn"), [("ab", True), ("  ", True), ("aa", False)])
def test_near_copies_under_two_labels_unless_slices_of_one_scan(patients, torn):
    rows = {"features": np.eye(2), "labels": [0, 1], "copies": ["x", "x"], "patients": [*patients]}
    assert list(under_two_labels(sources.read(rows, 0), np.ones(2, bool))) == [torn, torn]


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("name", ["chest_xray", "pneumoniamnist.npz"])
def test_different_chests_are_not_joined(real_data, name):
    data = sources.read(real_data / name, 32)
    assert list(data.copies) == list(data.digests)


@pytest.mark.parametrize("box", [(4, 0, 96, 96), (2, 3, 93, 92)])
def test_a_cropped_copy_is_joined(drawn, box):
    crop = Image.fromarray(drawn["images"][0]).resize((96, 96), box=box)
    data = sources.read({"images": np.stack([*drawn["images"][:20], crop])}, 8)
    assert data.copies[0] == data.copies[-1]
    assert len(set(data.copies)) == 20
