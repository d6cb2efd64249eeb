"""NIfTI, NRRD and MetaImage, and masks that lie on their image in ITK."""

import nibabel
import numpy as np
import pytest
import SimpleITK
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sonobundle.errors import InputError
from sonobundle.scans.mask_files import read_mask_pixels, write_nifti_mask
from sonobundle.scans.reader import read
from sonobundle.scans.scan import Scan
from support import scan_files as make

GREY = make.speckle(20, 30)
CLIP = np.stack([make.speckle(20, 30, seed) for seed in range(5)])
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


def write_with_itk(path, pixels, spacing=(0.25, 0.1, 2), is_vector=False):
    image = SimpleITK.GetImageFromArray(pixels, isVector=is_vector)
    axes = image.GetDimension()
    image.SetSpacing(spacing[:axes])
    image.SetOrigin((5, -7, 3)[:axes])
    image.SetDirection(np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])[:axes, :axes].ravel().tolist())
    SimpleITK.WriteImage(image, path)
    return path


def pixels_in_itk(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)).squeeze()


def corners(path):
    """Where ITK puts the first and the last pixel, in three dimensions."""
    image = SimpleITK.ReadImage(path)
    indices = [0] * image.GetDimension(), [size - 1 for size in image.GetSize()]
    return [[*image.TransformIndexToPhysicalPoint(index), 0][:3] for index in indices]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("pixels", [GREY, CLIP], ids=["still", "clip"])
def test_a_mask_lies_on_its_image_in_itk(tmp_path, suffix, pixels):
    scan = read(source := write_with_itk(tmp_path / f"scan{suffix}", pixels))
    assert_array_equal(scan.pixels.squeeze(), pixels)
    assert (scan.spacing_mm, scan.spacing_source) == (pytest.approx((0.1, 0.25)), "header")
    assert_allclose(scan.affine[:2, 3], (-5, 7))

    write_nifti_mask(path := tmp_path / "mask.nii.gz", scan, (frame[..., 0] // 128 for frame in scan.iter_frames()))
    assert_array_equal(pixels_in_itk(path), pixels // 128)
    assert_allclose(corners(path), corners(source), atol=1e-4)
    assert_array_equal(read_mask_pixels(path).squeeze(), pixels // 128)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_colour_and_a_spacing_of_one(tmp_path, suffix):
    clip = np.stack([make.colour_ramps(), make.colour_ramps()[::-1]])
    scan = read(write_with_itk(tmp_path / f"scan{suffix}", clip, (1, 1, 1), is_vector=True))
    assert_array_equal(scan.pixels, clip)
    assert (scan.spacing_mm, scan.spacing_source) == (None, None)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int32, np.float32])
def test_other_types_keep_their_values(tmp_path, dtype):
    path = write_with_itk(tmp_path / "scan.nrrd", CLIP.astype(dtype) * 16)
    assert_array_equal(read_mask_pixels(path).squeeze(), CLIP.astype(int) * 16)
    assert_allclose(read(path).pixels.squeeze().astype(int), CLIP, atol=1)


def test_the_mask_of_a_picture_lies_on_it_in_itk(tmp_path):
    Image.fromarray(GREY).save(source := tmp_path / "scan.png")
    write_nifti_mask(path := tmp_path / "mask.nii.gz", read(source), [GREY // 128])
    assert_array_equal(pixels_in_itk(path), pixels_in_itk(source) // 128)
    assert_allclose(corners(path), corners(source))


def test_the_mask_of_a_dicom_clip_has_its_spacing(tmp_path):
    scan = read(make.write_dicom(tmp_path / "clip.dcm", CLIP, (0.1, 0.25)))
    write_nifti_mask(path := tmp_path / "mask.nii.gz", scan, CLIP // 128)
    assert_allclose(corners(path), [[0, 0, 0], [29 * 0.25, 19 * 0.1, 4]], atol=1e-4)


@pytest.mark.parametrize("masks", [CLIP[:4], [*CLIP, GREY], CLIP.transpose(0, 2, 1)])
def test_masks_that_do_not_fit_leave_no_file(tmp_path, masks):
    with pytest.raises(ValueError, match="frames"):
        write_nifti_mask(tmp_path / "mask.nii.gz", Scan.from_array(CLIP), masks)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("values", [CLIP.astype(np.int16), CLIP.astype(np.float32), CLIP / 255])
def test_nifti_with_frames_in_time_and_other_types_and_units(tmp_path, kind, values):
    image = kind(values.T[:, :, None], np.diag([250, 100, 1, 1]))
    image.header.set_xyzt_units("micron")
    nibabel.save(image, tmp_path / "scan.nii")
    scan = read(tmp_path / "scan.nii")
    assert_array_equal(scan.pixels.squeeze(), CLIP)
    assert scan.spacing_mm == (0.1, 0.25)
    write_nifti_mask(tmp_path / "mask.nii.gz", scan, CLIP // 128)
    assert nibabel.load(tmp_path / "mask.nii.gz").shape == image.shape


def test_a_nifti_whose_writer_left_the_offset_and_qfac_at_zero(tmp_path):
    header = nibabel.Nifti1Image(GREY.T, None).header
    header["qform_code"], header["pixdim"][:3] = 1, (0, 0.25, 0.1)
    (tmp_path / "scan.nii").write_bytes(header.binaryblock + bytes(4) + GREY.tobytes())
    assert_array_equal(read(tmp_path / "scan.nii").pixels.squeeze(), GREY)


@pytest.mark.parametrize("dpi", [72, 96, 300])
def test_the_dpi_of_a_converted_picture_is_no_spacing(tmp_path, dpi):
    Image.fromarray(GREY).save(tmp_path / "scan.jpg", dpi=(dpi, dpi))
    image = SimpleITK.ReadImage(tmp_path / "scan.jpg")
    assert image.GetSpacing() == pytest.approx([25.4 / dpi] * 2)
    SimpleITK.WriteImage(image, tmp_path / "scan.nii.gz")
    dicom = make.write_dicom(tmp_path / "scan.dcm", GREY, PixelSpacing=[f"{25.4 / dpi:.6f}"] * 2)
    assert (read(tmp_path / "scan.nii.gz").spacing_mm, read(dicom).spacing_mm) == (None, None)


def test_volumes_in_time_are_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((5, 6, 7, 8), np.uint8), np.eye(4)), tmp_path / "4d.nii")
    with pytest.raises(InputError, match="no 2D image or clip"):
        read(tmp_path / "4d.nii")


def test_a_header_without_its_data_half(tmp_path):
    write_with_itk(tmp_path / "scan.mhd", GREY)
    (tmp_path / "scan.raw").unlink()
    with pytest.raises(InputError, match=r"scan\.mhd: .*incomplete"):
        read(tmp_path / "scan.mhd")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_truncated_volume_is_an_error(tmp_path, suffix):
    path = write_with_itk(tmp_path / f"scan{suffix}", CLIP)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(InputError, match="incomplete"):
        list(read(path).iter_frames())
