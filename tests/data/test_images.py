import os

import numpy as np
import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import images

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30), dtype=np.uint8)


def test_one_picture_in_many_forms_is_one_image(tmp_path):
    grey = Image.fromarray(PIXELS)
    forms = {f"{mode}.png": grey.convert(mode) for mode in ("L", "RGB", "RGBA", "LA", "P")}
    forms |= {"a.tif": grey, "a.BMP": grey}
    for bits in (10, 12, 16):
        deep = Image.fromarray(np.rint(PIXELS * ((2**bits - 1) / 255)).astype(np.uint16))
        forms |= {f"{bits}.png": deep, f"{bits}.tiff": deep}
    for name, image in forms.items():
        image.save(tmp_path / name)
    grey.save(tmp_path / "png.jpg", format="png")
    exif = Image.Exif()
    exif[0x0112] = 6
    grey.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    rows, _, digests, _ = images.read_files(sorted(tmp_path.iterdir()), 16)
    from_array, _, array_digest, _ = images.read_arrays(PIXELS[None] / 255, 16)
    assert set(digests) == set(array_digest)
    assert (rows[:] == np.asarray(grey.resize((16, 16), Image.Resampling.BILINEAR))).all()
    assert (from_array[0] == rows[0]).all()


def test_every_bad_file_is_named_at_once(tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save(tmp_path / "whole.jpg")
    Image.new("L", (100, 100)).save(tmp_path / "huge.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 5000)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-200])
    (tmp_path / "empty.png").touch()
    with pytest.raises(InputError, match=r"(?s)4 of 5.*cut.jpg.*empty.png.*gone.png.*huge.png"):
        images.read_files([*tmp_path.iterdir(), tmp_path / "gone.png"], 8)


def test_decodes_once_and_sees_a_change_that_keeps_size_and_date(tmp_path, monkeypatch):
    path = tmp_path / "a.bmp"
    Image.fromarray(PIXELS).save(path)
    before, stat = images.read_files([path], 8)[0][0], path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(images, "decode", None)
        assert (images.read_files([path], 8)[0][0] == before).all()
    Image.fromarray(255 - PIXELS).save(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    np.testing.assert_allclose(images.read_files([path], 8)[0][0], 255.0 - before, atol=1)
