import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

from pneumojax.data import phantom, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.similarity import lookalikes, matching, sketches
from pneumojax.data.splits import SplitConfig, make_split, under_two_labels
from pneumojax.pipeline.migration import signatures

SMOOTH = Image.Resampling.BILINEAR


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
MOVES = {
    "mirrored": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "on its side": lambda image: image.rotate(90, expand=True),
    "negative": ImageOps.invert,
    "turned by 5": lambda image: image.rotate(5),
    "turned by 15": lambda image: image.rotate(-15, SMOOTH),
    "turned whole": lambda image: image.rotate(15, SMOOTH, expand=True),
    "turned on white": lambda image: recompressed(image.rotate(8, SMOOTH, True, fillcolor=255)),
    "mirrored and turned": lambda image: recompressed(ImageOps.mirror(image).rotate(10, SMOOTH)),
    "padded": lambda image: ImageOps.expand(image, image.width // 8),
    "padded aside": lambda image: ImageOps.expand(image, (image.width // 3, 9, 0, 0), 255),
    "drawn out": lambda image: Image.fromarray(np.pad(image, 12, "edge")),
    "cropped": lambda image: ImageOps.crop(image, round(0.02 * image.width)),
    "cropped aside": lambda image: image.crop((4, 0, *image.size)),
}


def sketched(images):
    return np.stack([sketches.sketch(image) for image in images])


@pytest.fixture(scope="module")
def originals(drawn):
    return [Image.fromarray(image) for image in drawn["images"]]


@pytest.fixture(scope="module")
def arrays(drawn, originals):
    """The phantom set, whose first rows come again, changed, in the test split."""
    changed = [change(image) for change, image in zip(CHANGES, originals, strict=False)]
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
    vectors = {k: arrays[k] for k in ("labels", "splits")} | {"features": np.eye(len(data))}
    given = [vectors | {"copies": data.copies}, vectors | {"sketches": data.sketches}]
    for dataset in (data, *(sources.read(source, 0) for source in given)):
        split = make_split(dataset, SplitConfig())
        assert not {0, 1, 2, 3} & set(np.concatenate(split.folds[0]))
        assert "Dropped 4 training rows" in split.notes[0]


@pytest.mark.parametrize("move", MOVES)
def test_a_moved_copy_is_found_and_another_image_is_not(originals, move):
    found = matching.found_in(
        sketched(map(MOVES[move], originals[:24])), sketched(originals[12:120])
    )
    assert list(found) == [False] * 12 + [True] * 12


def test_many_versions_of_each_image_make_one_group_each(originals, tmp_path):
    (tmp_path / "all").mkdir()
    for number, image in enumerate(originals[:10]):
        for letter, move in zip("abcdefghijklmn", MOVES.values(), strict=True):
            for kind in ("png", "jpg"):
                move(image).save(
                    tmp_path / "all" / f"{'opqrstuvwx'[number]}{letter}.{kind}", quality=95
                )
    groups = sources.read(tmp_path, 8).copies.reshape(10, -1)
    assert (groups == groups[:, :1]).all()
    assert len(set(groups[:, 0])) == 10


def test_a_search_by_cells_finds_the_same_copies(originals, monkeypatch):
    monkeypatch.setattr(lookalikes, "WHOLE_SEARCH", 0)
    monkeypatch.setattr(lookalikes, "CELL", 10)
    pairs = matching.among(
        sketched([*originals, *map(MOVES["mirrored and turned"], originals[:20])])
    )
    assert pairs.rows[pairs.are_copies].tolist() == [[n, len(originals) + n] for n in range(20)]


def test_sketches_and_signatures_stay_what_stored_runs_hold():
    waves = np.sin(np.arange(64 * 64.0).reshape(1, 64, 64) ** 1.5) / 2 + 0.5
    data = sources.read({"images": waves}, 8)
    assert signatures.signatures(data.thumbnails[:])[0, :8].tobytes().hex() == "bf59d65319abf8a5"
    assert (
        data.sketches[0, [0, 1, 2, 3, 256, 257, 258, 259, -1]].tobytes().hex()
        == "9ca69094b2a8be7d40"
    )


def test_constant_small_and_drawn_images_are_not_copies():
    flat = np.arange(0, 250, 50, np.uint8).repeat(64).reshape(5, 8, 8)
    noise = np.random.default_rng(0).random((30, 28, 28))
    alike = [Image.fromarray(image).resize((32, 32)) for image in phantom.draw(150)["images"]]
    for images in (flat, ndimage.gaussian_filter(noise, 1, axes=(1, 2)), np.stack(alike)):
        assert len(set(sources.read({"images": images}, 8).copies)) == len(images)


@pytest.mark.parametrize(("patients", "torn"), [("ab", True), ("  ", True), ("aa", False)])
def test_near_copies_under_two_labels_unless_slices_of_one_scan(patients, torn):
    rows = {"features": np.eye(2), "labels": [0, 1], "copies": ["x", "x"], "patients": [*patients]}
    assert list(under_two_labels(sources.read(rows, 0), np.ones(2, bool))) == [torn, torn]


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("name", ["chest_xray", "rsna", "pneumoniamnist.npz"])
def test_different_chests_are_rarely_joined(real_data, name):
    data = sources.read(real_data / name, 32)
    assert len(set(data.copies)) > 0.998 * len(set(data.digests))


@pytest.mark.real_data
def test_moved_copies_of_real_images_are_found(real_data):
    images = [Image.open(file) for file in sorted((real_data / "rsna/images").iterdir())]
    moved = [move(image) for move in MOVES.values() for image in images[:20]]
    assert matching.found_in(sketched(moved), sketched(images)).mean() > 0.98
    assert not matching.found_in(sketched(moved), sketched(images[20:])).any()
