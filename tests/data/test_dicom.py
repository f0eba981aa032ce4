import io

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid

from pneumojax import InputError
from pneumojax.data import decoding, grey, sources
from pneumojax.data.config import DataConfig

PICTURE = np.random.default_rng(0).integers(5, 250, size=(20, 30), dtype=np.uint8)


def scaled(low, high, dtype="u2"):
    return np.rint(low + PICTURE * ((high - low) / 255)).astype(dtype)


def table(entries, first, bits):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    item.add_new("LUTData", "OW", np.rint(entries).astype("<u2").tobytes())
    return [item]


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
        write_dicom(tmp_path / name, np.roll(PICTURE, 5 * shift), 8, PatientID=patient)
    (tmp_path / "a/DICOMDIR").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "b/scan.nii").write_bytes(bytes(400))
    data = sources.read(tmp_path, 8)
    assert list(data.ids) == sorted(people)
    assert data.patients[0] == data.patients[1] != data.patients[2] != data.patients[3] == ""
    assert "not images: b/scan.nii" in data.notes[0]
    assert "3 images name 2 patients" in data.notes[1]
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
