import numpy as np
import pytest

from pneumojax.saliency import Centers, contact_sheet, overlay
from pneumojax.saliency.pictures import OUTLINE

IMAGE = np.random.default_rng(0).integers(256, size=(60, 120), dtype=np.uint8)
CENTERS = Centers(*[(np.arange(3) + 0.5) / 3] * 2)


def test_the_hot_cell_is_outlined_on_the_image_in_its_own_shape():
    pixels = np.asarray(overlay(IMAGE, [[0, 0, 0], [0, 0.2, 0], [0, 0, 0]], CENTERS))
    assert pixels.shape == (60, 120, 3)
    outline = np.argwhere((pixels == OUTLINE).all(2))
    np.testing.assert_allclose([outline.min(0), outline.max(0)], [[20, 40], [39, 79]], atol=1)
    np.testing.assert_array_equal(pixels[:10], IMAGE[:10, :, None].repeat(3, 2))


@pytest.mark.parametrize("value", [0, -1])
def test_a_cold_map_leaves_the_image_as_it_is(value):
    picture = overlay(IMAGE, np.full((3, 3), value), CENTERS)
    np.testing.assert_array_equal(picture, IMAGE[..., None].repeat(3, 2))


def test_a_contact_sheet_leads_with_the_channel_that_varies_most():
    maps = np.stack([np.ones((2, 2)), 5 * np.eye(2)], 2)
    sheet = np.asarray(contact_sheet({"first": maps, "second": maps[..., :1]}, 2, tile=10))
    assert sheet.shape == (68, 32, 3)
    np.testing.assert_array_equal(sheet[20:30:5, 4:14:5, 0], 255 * np.eye(2))
    assert not sheet[20:30, 18:28].any()
