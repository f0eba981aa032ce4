import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pneumojax.data.imaging import decoding, grey

PICTURE = np.random.default_rng(0).integers(256, size=(20, 30), dtype=np.uint8)


@given(
    st.sampled_from(
        [(1, "f4"), (255, "f8"), (255, "u2"), (1023, "i2"), (4095, "u2"), (4095, "f4")]
    ),
    st.sampled_from([1.002, 1.01, 1.3, 4, 15.9, -0.02]),
    st.integers(1, 10),
)
def test_a_few_pixels_past_the_range_change_only_themselves(form, factor, count):
    white, kind = form
    pixels = np.rint(PICTURE * (white / 255)) if white > 1 else PICTURE / 255
    pixels.flat[:count] = max(0, factor * white) if kind == "u2" else factor * white
    expected = PICTURE.copy()
    expected.flat[:count] = 255 * (factor > 0)
    np.testing.assert_array_equal(grey.to_grey(pixels.astype(kind)), expected)


@pytest.mark.parametrize("white", [1, 255])
def test_a_bicubic_resize_of_floats_is_the_same_picture(white):
    stripes = np.where(np.arange(30) % 6 < 3, 255, PICTURE // 30).astype(np.uint8)
    resized = Image.fromarray(np.float32(stripes / 255 * white)).resize((90, 60), Image.BICUBIC)
    assert (np.asarray(resized) > white).mean() > 0.1
    expected = (np.asarray(resized) / white * 255).clip(0, 255)
    np.testing.assert_allclose(grey.to_grey(np.asarray(resized)), expected, atol=0.51)


def test_a_small_picture_on_a_wide_black_ground_keeps_its_range():
    pixels = np.pad(PICTURE * 16.06, 200)
    np.testing.assert_allclose(grey.to_grey(pixels), np.pad(PICTURE * 1.0, 200), atol=1)


@pytest.mark.parametrize("ground", [0, 32768 - 3024])
def test_ct_plus_32768_gets_the_lung_window(tmp_path, ground):
    units = np.rint(-1350 + PICTURE * (1499 / 255))
    Image.fromarray(np.pad(units + 32768, 4, constant_values=ground).astype("u2")).save(
        tmp_path / "slice.png"
    )
    found = decoding.decode(tmp_path / "slice.png").image
    np.testing.assert_allclose(found, np.pad(PICTURE * 1.0, 4), atol=1)


@pytest.mark.parametrize(
    ("pixels", "why"),
    [
        (PICTURE / 80, "nearly blank"),
        (PICTURE.astype("u2") + 50_000, "nearly blank"),
        (PICTURE / 127 - 1, "within 0 to 65535"),
        (PICTURE.astype("i2") * 8 - 1000, "within 0 to 65535"),
        (np.where(PICTURE > 250, np.nan, PICTURE), "NaN"),
    ],
)
def test_a_range_that_cannot_be_told_is_refused(pixels, why):
    with pytest.raises(ValueError, match=why):
        grey.to_grey(pixels)


@pytest.mark.parametrize("low", [29_000, 30_000, 31_700])
def test_a_flat_x_ray_about_32768_is_no_ct(low):
    pixels = low + PICTURE.astype("u2") * 24
    np.testing.assert_allclose(grey.to_grey(pixels), pixels / 257, atol=0.51)


@pytest.mark.parametrize(
    ("scale", "mark", "rows"), [(3.8, 4095, 1), (16, 65535, 3), (16, 65535, 30), (16, 4500, 3)]
)
def test_a_marker_or_a_banner_leaves_a_12_bit_picture_as_it_is(scale, mark, rows):
    pixels = np.tile(PICTURE * float(scale), (4, 1)).astype("u2")
    pixels[:rows] = mark
    np.testing.assert_allclose(grey.to_grey(pixels), (pixels / 16.06).clip(0, 255), atol=0.6)
