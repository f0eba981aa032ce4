import gdcm
import pydicom
import pytest
from pydicom import uid


@pytest.fixture(scope="session")
def write_dicom():
    def write(path, pixels, bits, photometric="MONOCHROME2", compression=None, **tags):
        header = pydicom.Dataset()
        header.file_meta = pydicom.dataset.FileMetaDataset()
        header.SOPClassUID, header.Modality = uid.SecondaryCaptureImageStorage, "CR"
        header.PatientName, header.PatientBirthDate = "Roe^Wilhelmina", "19570304"
        header.set_pixel_data(pixels, photometric, bits)
        header.update(tags)
        path.parent.mkdir(parents=True, exist_ok=True)
        header.save_as(path, enforce_file_format=True)
        if compression:
            reader, change = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax()
            reader.SetFileName(str(path))
            assert reader.Read()
            change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, compression)))
            change.SetInput(reader.GetImage())
            assert change.Change()
            writer = gdcm.ImageWriter()
            writer.SetFileName(str(path))
            writer.SetFile(reader.GetFile())
            writer.SetImage(change.GetOutput())
            assert writer.Write()
        return path

    return write
