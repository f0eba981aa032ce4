import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import sources
from pneumojax.data.config import DataConfig
from pneumojax.data.imaging import decoding
from pneumojax.data.readers import expansion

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
    white_is_zero = Image.fromarray(257 * (255 - PIXELS).astype(np.uint16))
    white_is_zero.save(tmp_path / "negative.tif", tiffinfo={decoding.PHOTOMETRIC: 0})
    grey.save(tmp_path / "no_suffix", format="png")
    data = sources.read_unlabelled(tmp_path, 16)
    assert len(data) == len(list(tmp_path.iterdir()))
    assert all(np.array_equal(data.original(row), PIXELS) for row in range(len(data)))
    assert (data.inputs[:] == np.asarray(grey.resize((16, 16), Image.Resampling.BILINEAR))).all()
    colour = np.dstack(
        [*[PIXELS.astype(np.uint16) * 4095.0 / 255] * 3, np.full(PIXELS.shape, 65535)]
    )
    for array in (PIXELS / 255, PIXELS[..., None], colour):
        from_array = sources.read_unlabelled(array[None], 16)
        assert set(data.digests) == set(from_array.digests)
        assert (from_array.inputs[0] == data.inputs[0]).all()


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_is_the_same_picture_within_rounding(tmp_path, mode):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / "a.JPG", quality=100)
    np.testing.assert_allclose(decoding.decode(tmp_path / "a.JPG").image, PIXELS * 1.0, atol=2)


def png(width, height, depth, colour, data):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


def test_deep_colour_is_read_or_refused_and_never_black(tmp_path):
    for name, scale in (("16.png", 257), ("12.png", 16)):
        deep = (PIXELS.astype(int).repeat(3, 1) * scale).astype(">u2")
        rows = b"".join(b"\0" + row.tobytes() for row in deep)
        (tmp_path / name).write_bytes(png(30, 20, 16, 2, rows))
    assert np.array_equal(decoding.decode(tmp_path / "16.png").image, PIXELS)
    with pytest.raises(InputError, match=r"12\.png: it is 16-bit colour"):
        sources.read_unlabelled(tmp_path, 8)


def test_every_bad_file_is_named_at_once_or_skipped_on_request(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "whole.jpg")
    (tmp_path / "huge.png").write_bytes(png(10_000, 9000, 8, 0, b""))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-200])
    (tmp_path / "empty.png").touch()
    with (tmp_path / "long.png").open("wb") as file:
        file.truncate(decoding.MAX_BYTES + 1)
    bad = ["cut.jpg", "empty.png", "gone.png", "huge.png", "long.png"]
    (tmp_path / "manifest.csv").write_text("\n".join(["path", *bad, "whole.jpg"]))
    reasons = ("truncated", "empty", "No such file", "80,000,000 pixels", "1,024 MiB")
    lines = "".join(f"\n.*{name}: .*{why}.*" for name, why in zip(bad, reasons, strict=True))
    with pytest.raises(InputError, match=f"5 of 6.*data.skip_unreadable=true:{lines}"):
        sources.read(tmp_path, 8)
    data = sources.read(tmp_path, 8, DataConfig(skip_unreadable=True))
    assert list(data.ids) == ["whole.jpg"]
    assert [name for name, _ in data.skipped] == bad
    assert data.notes == (f"Skipped 5 unreadable images: {', '.join(bad)}.",)


def test_decodes_once_and_sees_a_change_that_keeps_size_and_date(tmp_path, monkeypatch):
    path = tmp_path / "a.bmp"
    Image.fromarray(PIXELS).save(path)
    before, stat = expansion.read_files([path], 8)[0][0], path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode", pytest.fail)
        assert (expansion.read_files([path], 8)[0][0] == before).all()
    Image.fromarray(255 - PIXELS).save(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    np.testing.assert_allclose(expansion.read_files([path], 8)[0][0], 255.0 - before, atol=1)
