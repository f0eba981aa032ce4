"""Whatever a file holds, reading gives a result or an `InputError`."""

import contextlib

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pneumojax import InputError
from pneumojax.data import classes, sources
from pneumojax.data.config import DataConfig
from pneumojax.data.splits import SplitConfig, make_split

PIXELS = np.random.default_rng(0).integers(256, size=(12, 16), dtype=np.uint8)
ROWS = [["path", "label", "split", "patient"], ["a.png", "x", "train", "1"], ["a.bmp", "y", "", ""]]
IMAGES = ("a.png", "a.jpg", "a.tif", "a.bmp", "a.webp", "a.gif", "a.jp2", "a.dcm")
COMPRESSIONS = ("JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless")


@pytest.fixture(scope="module")
def whole(tmp_path_factory, write_dicom):
    root = tmp_path_factory.mktemp("whole")
    for name in IMAGES[:-1]:
        Image.fromarray(PIXELS).save(root / name)
    for name in (None, *COMPRESSIONS):
        write_dicom(root / f"{name or 'a'}.dcm", PIXELS, 8, compression=name)
    (root / "a.csv").write_text("\n".join(map(",".join, ROWS)))
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(root / "a.xlsx")
    np.savez_compressed(root / "a.npz", images=PIXELS[None], labels=["x"])
    return root


@pytest.mark.parametrize(
    "name",
    [
        *(*IMAGES, "a.csv", "a.xlsx", "a.npz"),
        *(pytest.param(f"{name}.dcm", marks=pytest.mark.slow) for name in COMPRESSIONS),
    ],
)
@given(seed=st.integers(0, 10**6))
def test_cut_or_overwritten_files(whole, name, seed):
    rng, content = np.random.default_rng(seed), bytearray((whole / name).read_bytes())
    for at in rng.integers(len(content), size=rng.integers(1, 6)):
        content[at] = rng.integers(256)
    damaged = whole / f"damaged-{name}"
    damaged.write_bytes(content[: rng.integers(len(content)) if rng.random() < 0.2 else None])
    with contextlib.suppress(InputError):
        data = sources.read_unlabelled(damaged, 8)
        assert data.inputs[:].shape == (len(data), 8, 8)


CELLS = st.sampled_from([*ROWS[0], *ROWS[1], "test", "Frontal/Lateral", "frontal", '"', ".", "\0"])


@given(st.lists(st.lists(CELLS | st.text(max_size=3), max_size=5), max_size=5), st.booleans())
def test_any_table(whole, rows, with_header):
    lines = map(",".join, ROWS[: 2 * with_header] + rows)
    (whole / "any.csv").write_text("\n".join(lines), encoding="utf-8")
    with contextlib.suppress(InputError):
        data = sources.read(whole / "any.csv", 8, DataConfig(skip_unreadable=True))
        classes.find_classes(data)
        make_split(data, SplitConfig())


@given(
    st.dictionaries(
        st.sampled_from(
            ["images", "features", "labels", "train_images", "train_labels", "synthetic"]
        ),
        st.tuples(st.lists(st.sampled_from([0, 1, 3, 6]), max_size=4), st.sampled_from("?BhfdDUO")),
    )
)
def test_any_arrays(described):
    arrays = {name: np.ones(shape, kind) for name, (shape, kind) in described.items()}
    with contextlib.suppress(InputError):
        sources.read(arrays, 8)
