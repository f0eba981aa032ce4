import nibabel
import numpy as np
import pydicom
import pytest
from scipy import ndimage

from pneumojax import InputError
from pneumojax.auditing import overlap
from pneumojax.data import sources
from pneumojax.data.imaging import volumes


def scan(seed, slices=4):
    """Hounsfield units `[slices, rows, columns]`, as a radiologist sees them."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(slices, 24, 32)), 1)
    return (noise / noise.std() * 300 - 600).clip(-1024, 400).astype(np.int16)


def windowed(units):
    return ((units + 1350.0) / 1500 * 255).clip(0, 255)


def write(path, units, axes="RAS", dtype=np.int16):
    image = nibabel.Nifti1Image(units[:, ::-1, ::-1].T.astype(np.float32), np.eye(4))
    ends = map(nibabel.orientations.axcodes2ornt, ("RAS", axes))
    image = image.as_reoriented(nibabel.orientations.ornt_transform(*ends))
    image.set_data_dtype(dtype)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


def slices_of(data):
    return np.stack([data.original(row) for row in range(len(data))])


@pytest.mark.parametrize(
    ("axes", "dtype", "name"),
    [("RAS", np.int16, "a.nii"), ("LPS", np.float32, "a.nii.gz"), ("PIL", np.uint16, "A.NII.GZ")],
)
def test_nifti_gives_the_same_slices_however_it_is_stored(tmp_path, axes, dtype, name):
    data = sources.read_unlabelled(write(tmp_path / name, scan(0), axes, dtype), 8)
    assert [row.rpartition("#")[2] for row in data.ids] == ["0", "1", "2", "3"]
    np.testing.assert_allclose(slices_of(data), windowed(scan(0)), atol=1)


def test_the_patients_right_and_front_are_at_the_top_left(tmp_path):
    units = np.full((8, 8, 2), -1000, np.int16)
    units[7, 7] = 100  # With this affine, the largest x and y are the right and the front.
    nibabel.save(nibabel.Nifti1Image(units, np.eye(4)), tmp_path / "a.nii")
    assert sources.read_unlabelled(tmp_path, 8).original(0).argmax() == 0


@pytest.mark.parametrize(
    ("cosines", "stored"),
    [
        ([1, 0, 0, 0, 1, 0], lambda x: x),
        ([-1, 0, 0, 0, -1, 0], lambda x: x[:, ::-1, ::-1]),
        ([0, 1, 0, -1, 0, 0], lambda x: x[:, :, ::-1].swapaxes(1, 2)),
    ],
)
def test_a_series_and_a_file_of_frames_agree_with_nifti(tmp_path, write_dicom, cosines, stored):
    units = np.ascontiguousarray(stored(scan(0)))
    tags = {"Modality": "CT", "ImageOrientationPatient": cosines, "PatientSex": "M"}
    write_dicom(tmp_path / "frames.dcm", units, 16, **tags)
    for number, one in enumerate(units):
        write_dicom(tmp_path / f"series/IM{number}", one, 16, **tags)
    for name in ("frames.dcm", "series"):
        (tmp_path / "t.csv").write_text(f"path,label\n{name},covid")
        data = sources.read(tmp_path / "t.csv", 8)
        np.testing.assert_allclose(slices_of(data), windowed(scan(0)), atol=1)
        assert len(set(data.patients)) == 1
        assert set(data.attributes) == {"sex=male"}


def test_each_frame_has_its_own_rescale(tmp_path, write_dicom):
    groups = []
    for shift in (-1024, -2048):
        groups.append(group := pydicom.Dataset())
        group.PixelValueTransformationSequence = [item := pydicom.Dataset()]
        item.RescaleSlope, item.RescaleIntercept = 1, shift
    stored = (scan(0, 2) + np.array([1024, 2048])[:, None, None]).astype(np.uint16)
    write_dicom(tmp_path / "a", stored, 16, Modality="CT", PerFrameFunctionalGroupsSequence=groups)
    found = slices_of(sources.read_unlabelled(tmp_path, 8))
    np.testing.assert_allclose(found, windowed(scan(0, 2)), atol=1)


def test_a_volume_is_one_patient_and_blank_slices_link_no_one(tmp_path):
    for number in range(6):
        units = np.concatenate([scan(number), np.full((1, 24, 32), -2048)])
        write(tmp_path / ("covid", "normal")[number % 2] / f"study_{number:04d}.nii.gz", units)
    data = sources.read(tmp_path, 8)
    assert (len(data), len(set(data.patients)), len(set(data.copies))) == (24, 6, 24)
    assert (
        len({(row.partition("#")[0], p) for row, p in zip(data.ids, data.patients, strict=True)})
        == 6
    )
    assert "Left out 6 slices that are blank" in " ".join(data.notes)


def test_a_table_can_name_slices_and_join_volumes(tmp_path):
    for number in range(2):
        write(tmp_path / f"ct/v{number}.nii.gz", scan(number))
    (table := tmp_path / "t.csv").write_text("path,label,patient\nv0#2,covid,7\nv1,normal,7")
    data = sources.read(table, 8)
    assert list(data.ids[:2]) == ["ct/v0.nii.gz#2", "ct/v1.nii.gz#0"]
    assert set(data.patients) == {"7"}
    np.testing.assert_allclose(data.original(0), windowed(scan(0))[2], atol=1)
    table.write_text("path,label\nv0#4,covid")
    with pytest.raises(InputError, match="has slices 0 to 3"):
        sources.read(table, 8)


def test_bad_volumes_are_named_together(tmp_path, monkeypatch):
    write(tmp_path / "mask.nii.gz", 1 * (scan(0) > -600))
    write(tmp_path / "raw.nii.gz", scan(0) + 1024)
    write(tmp_path / "nan.nii", np.where(scan(0) > 0, np.nan, scan(0)), dtype=np.float32)
    whole = write(tmp_path / "cut.nii.gz", scan(1))
    whole.write_bytes(whole.read_bytes()[:2000])
    nibabel.save(
        nibabel.Nifti1Image(np.zeros((4, 4, 4, 2), "i2"), np.eye(4)), tmp_path / "time.nii"
    )
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "vast.nii").write_bytes(header.binaryblock + bytes(4))
    write(tmp_path / "long.nii", scan(2, 6))
    monkeypatch.setattr(volumes, "MOST_SLICES", 5)
    reasons = "truncated", "5 slices", "a mask", "NaN", "Hounsfield", "several volumes", "1,024 MiB"
    with pytest.raises(InputError, match="(?s)7 of 7.*" + ".*".join(reasons)):
        sources.read_unlabelled(tmp_path, 8)


def test_the_audit_finds_a_volume_that_was_saved_twice(tmp_path):
    for number, name in enumerate(["covid/a", "covid/b", "normal/c", "normal/d"]):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(
            nibabel.Nifti1Image(scan(max(1, number)), np.eye(4)), f"{tmp_path}/data/{name}.nii"
        )
    found = overlap.duplicates(sources.read(tmp_path / "data", 8))
    assert found["exact"]["groups"] > 0 == found["files"]["groups"]
