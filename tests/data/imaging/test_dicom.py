import io
import logging
import re

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid

import pneumojax
from pneumojax import InputError
from pneumojax.data import sources
from pneumojax.data.config import DataConfig
from pneumojax.data.imaging import decoding, grey

PICTURE = np.random.default_rng(0).integers(5, 250, size=(20, 30), dtype=np.uint8)


def scaled(low, high, dtype="u2"):
    return np.rint(low + PICTURE * ((high - low) / 255)).astype(dtype)


def table(entries, first, bits):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    item.add_new("LUTData", "OW", np.rint(entries).astype("<u2").tobytes())
    return [item]


def item(**tags):
    found = pydicom.Dataset()
    found.update(tags)
    return [found]


RESCALED = {"RescaleSlope": 2, "RescaleIntercept": -1024}
FORMS = {
    "8 bits": (PICTURE, 8, {}),
    "colour": (np.dstack([PICTURE] * 3), 8, {"photometric": "RGB"}),
    "15 bits": (scaled(0, 2**15 - 1), 15, {}),
    "12 of 16 bits": (scaled(0, 4095), 16, {}),
    "MONOCHROME1": (scaled(4095, 0), 12, {"photometric": "MONOCHROME1"}),
    "signed": (scaled(-2048, 2047, "i2"), 12, {}),
    "signed, 12 of 16 bits": (scaled(-2048, 2047, "i2"), 16, {}),
    "signed, none negative": (scaled(0, 4095, "i2"), 16, {}),
    "negative slope": (scaled(1023, 0), 10, {"RescaleSlope": -1, "RescaleIntercept": 1023}),
    "blank window": (PICTURE, 8, {"WindowCenter": None, "WindowWidth": None}),
    "windows": (scaled(1000, 2999), 12, {"WindowCenter": [2000, 9], "WindowWidth": [2000, 9]}),
    "rescaled window": (
        scaled(512, 1012),
        12,
        {**RESCALED, "WindowCenter": 500, "WindowWidth": 1000},
    ),
    "inverted window": (
        scaled(2999, 1000),
        12,
        {"photometric": "MONOCHROME1", "WindowCenter": 2000, "WindowWidth": 2000},
    ),
    "VOI table": (
        scaled(100, 1123),
        12,
        {"VOILUTSequence": table(np.linspace(0, 255, 1024), 100, 8)},
    ),
    "modality table": (
        255 - PICTURE,
        8,
        {"ModalityLUTSequence": table(np.linspace(65535, 0, 256), 0, 16)},
    ),
    "CT, whatever its window": (
        scaled(-163, 587, "i2"),
        16,
        {**RESCALED, "Modality": "CT", "WindowCenter": 40, "WindowWidth": 400},
    ),
    "CT, windowed before": (PICTURE, 8, {"Modality": "CT"}),
    "CT, windowed before its intercept": (
        PICTURE,
        8,
        {"Modality": "CT", "RescaleIntercept": -1024},
    ),
    "inverse": (255 - PICTURE, 8, {"PresentationLUTShape": "INVERSE"}),
    "inverse once": (
        255 - PICTURE,
        8,
        {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
    ),
    **{
        f"inverting presentation table, {photometric}": (
            scaled(4095, 0),
            12,
            {
                "photometric": photometric,
                "PresentationLUTSequence": table(np.arange(4096)[::-1], 0, 12),
            },
        )
        for photometric in ("MONOCHROME1", "MONOCHROME2")
    },
    "12 bits at the top": (scaled(0, 4095) << 4, 16, {"BitsStored": 12}),
    "12 signed bits at the top": (scaled(-2048, 2047, "i2") << 4, 16, {"BitsStored": 12}),
    "12 bits said to be at the top": (scaled(0, 4095), 12, {"HighBit": 15}),
    "VOI table from below zero": (
        scaled(0, 1023),
        12,
        {"RescaleIntercept": -500, "VOILUTSequence": table(np.arange(1024) / 4, 2**16 - 500, 8)},
    ),
    "VOI table of 12 bits in 16": (
        scaled(0, 4095),
        12,
        {"VOILUTSequence": table(np.arange(4096), 0, 16)},
    ),
    "narrow window": (
        scaled(0, 4000),
        12,
        {"RescaleSlope": 0.0002, "WindowCenter": 0.4, "WindowWidth": 0.8},
    ),
    "CT plus 32768": (scaled(31418, 32917), 16, {"Modality": "CT"}),
    **{
        f"enhanced CT, {groups}": (
            scaled(0, 1499),
            16,
            {
                "Modality": "CT",
                f"{groups}FunctionalGroupsSequence": item(
                    PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-1350)
                ),
            },
        )
        for groups in ("Shared", "PerFrame")
    },
    "enhanced window": (
        scaled(1000, 2999),
        12,
        {
            "SharedFunctionalGroupsSequence": item(
                FrameVOILUTSequence=item(WindowCenter=2000, WindowWidth=2000)
            )
        },
    ),
    **{
        name: (scaled(0, 4095), 12, {"compression": name})
        for name in ("JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless")
    },
    **{
        f"signed {name}": (scaled(-2048, 2047, "i2"), 16, {"compression": name})
        for name in ("JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_one_picture_in_each_form(tmp_path, write_dicom, form):
    pixels, bits, tags = FORMS[form]
    path = write_dicom(tmp_path / "IM0001", pixels, bits, **tags)
    np.testing.assert_allclose(decoding.decode(path).image, PICTURE * 1.0, atol=1)


@pytest.mark.parametrize(
    ("pixels", "bits", "tags"),
    [(scaled(0, 255), 12, {}), (PICTURE, 8, {"WindowCenter": 2048, "WindowWidth": 4096})],
)
def test_a_header_that_would_blank_the_picture_is_refused(
    tmp_path, write_dicom, pixels, bits, tags
):
    with pytest.raises(ValueError, match="window or its stated bits leave it nearly blank"):
        decoding.decode(write_dicom(tmp_path / "IM0001", pixels, bits, **tags))


def test_baseline_jpeg_deflated_and_without_preamble(tmp_path, write_dicom, monkeypatch):
    header = pydicom.dcmread(write_dicom(tmp_path / "a", PICTURE, 8))
    header.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    header.save_as(tmp_path / "deflated")
    pydicom.Dataset(dict(header.items())).save_as(tmp_path / "bare", implicit_vr=True)
    Image.fromarray(PICTURE).save(jpeg := io.BytesIO(), "jpeg", quality=100)
    header.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    header.PixelData = encaps.encapsulate([jpeg.getvalue()])
    header.save_as(tmp_path / "jpeg")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(decoding.decode(path).image, PICTURE * 1.0, atol=2)
    monkeypatch.setattr(grey, "MAX_PIXELS", 100)
    with pytest.raises(ValueError, match="unpacks to more"):
        decoding.decode(tmp_path / "deflated")


def test_an_export_gives_patients_as_pseudonyms(tmp_path, write_dicom):
    people = {"a/IM1": "Roe1957", "a/1.2.840.7": "Roe1957", "b/2.DCM": "X2", "b/IM3": "Anonymous"}
    for shift, (name, patient) in enumerate(people.items()):
        tags = {"PatientID": patient, "PatientName": f"Roe^{patient}"}
        write_dicom(tmp_path / name, np.roll(PICTURE, 5 * shift), 8, **tags)
    (tmp_path / "a/DICOMDIR").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "b/notes.txt").write_text("Seen on Monday.")
    data = sources.read(tmp_path, 8)
    assert list(data.ids) == sorted(people)
    assert data.patients[0] == data.patients[1] != data.patients[2] != data.patients[3]
    assert "not images: b/notes.txt" in data.notes[0]
    assert "4 images name 3 patients" in data.notes[1]
    assert "roe" not in repr(data).lower()
    assert set(sources.read(tmp_path, 8, DataConfig(dicom_patients=False)).patients) == {""}


def test_bad_files_are_named_and_their_headers_are_not_quoted(tmp_path, write_dicom):
    write_dicom(tmp_path / "frames", np.stack([PICTURE] * 2), 8)
    write_dicom(tmp_path / "huge", PICTURE, 8, Rows=60_000, Columns=60_000)
    write_dicom(tmp_path / "muddled", PICTURE, 8, PhotometricInterpretation="ROE WILHELMINA")
    cut = write_dicom(tmp_path / "cut", PICTURE, 8)
    cut.write_bytes(cut.read_bytes()[:-100])
    header = pydicom.dcmread(write_dicom(tmp_path / "report", PICTURE, 8))
    del header.PixelData
    header.save_as(tmp_path / "report")
    for name in ("JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"):
        header = pydicom.dcmread(write_dicom(tmp_path / name, PICTURE, 8, compression=name))
        (frame,) = encaps.generate_frames(header.PixelData, number_of_frames=1)
        header.PixelData = encaps.encapsulate([frame[:-200]])
        header.save_as(tmp_path / name)
    reasons = "cut: .*truncated.*frames: .*several.*huge: .*pixels.*muddled: .*damaged.*no image"
    with pytest.raises(InputError, match=f"(?s)8 of 8.*{reasons}") as raised:
        sources.read_unlabelled(tmp_path, 8)
    assert "ROE" not in str(raised.value).upper()


@pytest.mark.real_data
def test_the_real_monochrome1_file_has_white_bones(real_data):
    pixels = np.asarray(decoding.decode(real_data / "originals/RG1_J2KI.dcm").image)
    spine, lung = pixels[1200:1600, 880:960], pixels[600:1000, 400:600]
    assert spine.mean() > lung.mean() + 50


def test_no_name_or_birth_date_reaches_an_output(tmp_path, write_dicom, capfd):
    for row in range(4):
        path = tmp_path / "data" / "ab"[row % 2] / f"IM{row}"
        write_dicom(path, np.roll(PICTURE, row // 2), 8, PatientID="Roe^Wilhelmina 19570304")
    path.write_bytes(path.read_bytes()[:-50])
    pneumojax.audit(tmp_path / "data", tmp_path / "audit")
    written = "".join(file.read_text() for file in (tmp_path / "audit").iterdir())
    assert "dicom-" in written
    assert not re.search("wilhelmina|19570304", written + str(capfd.readouterr()), re.IGNORECASE)


@pytest.mark.parametrize(
    ("pixels", "padding", "tags"),
    [
        (scaled(0, 4095), 65535, {}),
        (scaled(0, 4095, "i2"), -2000, {}),
        (scaled(0, 4095, "i2"), -2000, {"PixelPaddingValue": 63536}),
        (scaled(4095, 0), 0, {"photometric": "MONOCHROME1"}),
        (scaled(0, 255, "i2"), -2000, {"Modality": "CT"}),
        (scaled(0, 4095), 60_001, {"PixelPaddingValue": 65535, "PixelPaddingRangeLimit": 60_000}),
    ],
)
def test_padding_is_black_and_sets_no_range(tmp_path, write_dicom, pixels, padding, tags):
    header = pydicom.dcmread(
        write_dicom(
            tmp_path / "a",
            np.pad(pixels, 5, constant_values=padding),
            16,
            **{name: value for name, value in tags.items() if "Padding" not in name},
        )
    )
    for name, value in ({"PixelPaddingValue": padding} | tags).items():
        if "Padding" in name:
            header.add_new(name, "SS" if value < 0 else "US", value)
    header.save_as(tmp_path / "a")
    found = decoding.decode(tmp_path / "a").image
    np.testing.assert_allclose(found, np.pad(PICTURE * 1.0, 5), atol=1)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_windows_are_pydicoms(function):
    (header,) = item(WindowCenter=90, WindowWidth=120, VOILUTFunction=function, BitsStored=8)
    header.update({"PhotometricInterpretation": "MONOCHROME2", "PixelRepresentation": 0})
    expected = pydicom.pixels.apply_windowing(PICTURE, header)
    np.testing.assert_allclose(
        grey.windowed(PICTURE * 1.0, 90, 120, function).clip(0, 255), expected
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda h: h.pop("BitsStored"),
        lambda h: h.pop("SamplesPerPixel"),
        lambda h: h.pop("PixelRepresentation"),
        lambda h: h.pop("PhotometricInterpretation"),
        lambda h: h.update({"NumberOfFrames": None, "RescaleSlope": None}),
        lambda h: h.update({"RescaleSlope": [1, 1], "RescaleIntercept": [0, 0]}),
        lambda h: h.update({"WindowCenter": 128, "WindowWidth": 256, "VOILUTFunction": "NONE"}),
        lambda h: h.update({"WindowCenter": 128, "WindowWidth": -1}),
        lambda h: h.update({"WindowCenter": "128.00", "WindowWidth": 256}),
    ],
)
@pytest.mark.parametrize("implicit", [False, True])
def test_an_intact_picture_is_read_whatever_its_header_lacks(
    tmp_path, write_dicom, change, implicit
):
    header = pydicom.dcmread(write_dicom(path := tmp_path / "a", PICTURE, 8))
    change(header)
    if implicit:
        header = pydicom.Dataset(dict(header.items()))
    header.save_as(path, implicit_vr=implicit)
    path.write_bytes(path.read_bytes().replace(b"128.00", b"128,00"))
    np.testing.assert_allclose(decoding.decode(path).image, PICTURE * 1.0, atol=1)


def test_floats_and_32_bits(tmp_path, write_dicom):
    header = pydicom.dcmread(write_dicom(tmp_path / "floats", PICTURE, 8))
    header.update({"BitsAllocated": 32, "BitsStored": 32, "HighBit": 31})
    header.PixelData = scaled(0, 4095, "<u4").tobytes()
    header.save_as(tmp_path / "whole")
    del header.PixelData, header.BitsStored, header.PixelRepresentation
    header.FloatPixelData = np.float32(PICTURE / 255).tobytes()
    header.save_as(tmp_path / "floats")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(decoding.decode(path).image, PICTURE * 1.0, atol=1)


def test_pydicoms_log_and_warnings_stay_silent(tmp_path, write_dicom, caplog, recwarn):
    path = write_dicom(tmp_path / "a.dcm", PICTURE, 8, StudyInstanceUID="1.2.345678")
    path.write_bytes(path.read_bytes().replace(b"1.2.345678", b"Wilhelmina"))
    with caplog.at_level(logging.DEBUG):
        sources.read_unlabelled(path, 8).original(0)
        assert "Wilhelmina" not in caplog.text + str([str(w.message) for w in recwarn])
        assert pydicom.dcmread(path).StudyInstanceUID in caplog.text


def test_anatomy_that_saturates_at_the_padding_value_stays_white(tmp_path, write_dicom):
    picture = np.tile(np.linspace(0, 300, 80).clip(0, 255), (20, 1))  # White at the right edge.
    picture[5:9, 20:24] = 255
    stored = np.pad(np.rint((255 - picture) * 16.05).astype("u2"), [(0, 0), (6, 0)])
    header = pydicom.dcmread(write_dicom(tmp_path / "a", stored, 12, "MONOCHROME1"))
    header.add_new("PixelPaddingValue", "US", 0)
    header.save_as(tmp_path / "a")
    found = decoding.decode(tmp_path / "a").image
    np.testing.assert_allclose(found, np.pad(picture, [(0, 0), (6, 0)]), atol=1)
