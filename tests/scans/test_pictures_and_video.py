import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from pydicom import uid

from sonobundle.errors import InputError
from sonobundle.scans import video
from sonobundle.scans.mask_files import read_mask_pixels, write_nifti_mask
from sonobundle.scans.reader import read
from support import scan_files as make

GREY = make.speckle(32, 48)
COLOUR = make.colour_ramps()
CLIP = np.stack([COLOUR // 2 + 10 * index for index in range(8)])


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".TIFF"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_pictures_keep_their_pixels_and_dpi_is_no_spacing(tmp_path, suffix, pixels):
    path = tmp_path / f"乳腺 1{suffix}"
    Image.fromarray(pixels).save(path, dpi=(254, 254))
    scan = read(str(path))
    assert_array_equal(scan.pixels, np.atleast_3d(pixels)[None])
    assert (scan.path, scan.frames, scan.rows, scan.columns, scan.spacing_mm) == (path, 1, 32, 48, None)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize(("orientation", "upright"), [(2, COLOUR[:, ::-1]), (6, np.rot90(COLOUR, -1))])
def test_exif_turns_scans_and_masks_alike(tmp_path, suffix, orientation, upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(COLOUR).save(path := tmp_path / f"turned{suffix}", exif=exif)
    assert_allclose(read(path).pixels[0].astype(int), upright, atol=12)
    assert_array_equal(read_mask_pixels(path), read(path).pixels)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_black_in_a_scan_and_kept_in_a_mask(tmp_path, mode):
    pixels = np.full((1, 3, len(mode)), 200, np.uint8)
    pixels[..., -1] = 0, 128, 255
    Image.fromarray(pixels).save(path := tmp_path / "alpha.png")
    assert read(path).pixels[0, 0, :, 0].tolist() == [0, 100, 200]
    assert_array_equal(read_mask_pixels(path)[0], pixels)


def test_a_palette_becomes_colour(tmp_path):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([9, 9, 9, 128, 0, 0])
    image.save(tmp_path / "opaque.png")
    image.save(tmp_path / "clear.png", transparency=0)
    assert read(tmp_path / "opaque.png").pixels.tolist() == [[[[9, 9, 9], [128, 0, 0]]]]
    assert read_mask_pixels(tmp_path / "clear.png").tolist() == [[[[9, 9, 9, 0], [128, 0, 0, 255]]]]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_16_bits(tmp_path, suffix, white):
    deep = np.rint(GREY * (white / 255)).astype(np.uint16)
    Image.fromarray(deep).save(path := tmp_path / f"deep{suffix}")
    assert_array_equal(read(path).pixels.squeeze(), GREY)
    assert_array_equal(read_mask_pixels(path).squeeze(), deep)


def test_one_bit(tmp_path):
    Image.fromarray(GREY > 90).save(path := tmp_path / "bits.png")
    assert_array_equal(read(path).pixels.squeeze(), (GREY > 90) * 255)
    assert_array_equal(read_mask_pixels(path).squeeze(), (GREY > 90).astype(np.uint8), strict=True)


def test_tiff_pages_are_a_clip_without_the_thumbnail(tmp_path):
    first, *others = map(Image.fromarray, [*CLIP, COLOUR[:8, :8]])
    first.save(tmp_path / "clip.tif", append_images=others, save_all=True)
    assert_array_equal(read(tmp_path / "clip.tif").pixels, CLIP)


def test_content_counts_before_a_wrong_suffix(tmp_path):
    (tmp_path / "really_png.dcm").write_bytes(make.encode_picture(GREY, "PNG"))
    make.write_dicom(tmp_path / "really_dicom.jpg", GREY)
    assert [np.array_equal(read(path).pixels.squeeze(), GREY) for path in tmp_path.iterdir()] == [True, True]


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "tolerance"),
    [
        ("a.mp4", "libx264", "yuv420p", 10),
        ("a.mov", "mpeg4", "yuv420p", 10),
        ("a.AVI", "mjpeg", "yuvj420p", 10),
        ("a.avi", "rawvideo", "bgr24", 0),
        ("a.mkv", "libx264", "yuv420p", 10),
        ("a.wmv", "wmv2", "yuv420p", 10),
        ("a.mpg", "mpeg2video", "yuv420p", 10),
    ],
)
def test_videos(tmp_path, name, codec, pixel_format, tolerance):
    scan = read(make.write_video(tmp_path / name, CLIP, codec, pixel_format, rate=25))
    assert (scan.frames, scan.frame_rate, scan.spacing_mm) == (8, 25, None)
    assert_allclose(scan.pixels.astype(int), CLIP, atol=tolerance)


def test_a_video_filmed_sideways_is_upright(tmp_path):
    scan = read(make.write_video(tmp_path / "phone.mp4", CLIP, rotation=90))
    assert_allclose(scan.pixels.astype(int), np.rot90(CLIP, axes=(1, 2)), atol=10)


def test_each_pass_over_a_clip_starts_anew(tmp_path):
    scan = read(make.write_dicom(tmp_path / "clip.dcm", CLIP))
    first, second = scan.iter_frames(), scan.iter_frames()
    assert_array_equal([next(first), next(first), next(second), next(first)], CLIP[[0, 1, 0, 2]])


@pytest.mark.parametrize("name", ["native.dcm", "jpeg.dcm", "a.tif", "a.avi", "a.mkv", "a.nii.gz"])
def test_some_frames_are_those_of_the_whole_clip(tmp_path, name):
    path, (first, *others) = tmp_path / name, map(Image.fromarray, CLIP)
    if name == "native.dcm":
        make.write_dicom(path, CLIP)
    elif name == "jpeg.dcm":
        make.write_encapsulated(path, CLIP, [make.encode_picture(one, "JPEG") for one in CLIP], uid.JPEGBaseline8Bit)
    elif name == "a.tif":
        first.save(path, append_images=others, save_all=True)
    elif name == "a.nii.gz":  # whose last frame alone needs 10 bits
        nibabel.save(nibabel.Nifti1Image(CLIP[..., 0].T * np.uint16(3) // 2, np.eye(4)), path)
    else:
        make.write_video(path, CLIP)
    scan, whole = read(path), read(path).pixels
    assert_array_equal(list(scan.iter_frames(slice(1, None, 3))), whole[1::3])
    assert_array_equal([scan.frame(0), scan.frame(7)], whole[[0, 7]])


def test_a_video_is_not_decoded_again_for_its_areas_nor_a_short_one_at_all(tmp_path, monkeypatch):
    path = make.write_video(tmp_path / "a.avi", np.concatenate([CLIP] * 4), "rawvideo", "bgr24")
    short = read(path)
    monkeypatch.setattr(video, "MAX_KEPT_BYTES", 2 * CLIP.size)
    long = read(path)
    path.unlink()
    assert_array_equal(short.pixels[-8:], CLIP)
    assert [area.box for area in long.areas] == [(0, 0, 32, 48)]
    with pytest.raises(InputError, match="No such file"):
        long.frame(0)


def test_a_still_is_decoded_once(tmp_path):
    scan = read(path := make.write_dicom(tmp_path / "still.dcm", GREY))
    path.unlink()
    assert_array_equal(next(scan.iter_frames()).squeeze(), GREY)


@pytest.mark.parametrize("name", ["native.dcm", "jpeg.dcm", "clip.mp4", "clip.nii.gz"])
def test_a_clip_is_never_in_memory_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video, "MAX_KEPT_BYTES", 1_000_000)
    path, clip = tmp_path / name, np.broadcast_to(make.speckle(128, 160), (400, 128, 160))
    if name == "native.dcm":
        make.write_dicom(path, clip)
    elif name == "jpeg.dcm":
        make.write_encapsulated(path, clip, [make.encode_picture(clip[0], "JPEG")] * 400, uid.JPEGBaseline8Bit)
    elif name == "clip.mp4":
        make.write_video(path, clip)
    else:
        nibabel.save(nibabel.Nifti1Image(clip.T, np.eye(4)), path)
    scan = read(path)
    tracemalloc.start()
    try:
        assert len(scan.areas) == 1
        write_nifti_mask(tmp_path / "mask.nii.gz", scan, (frame[..., 0] // 250 for frame in scan.iter_frames()))
        assert tracemalloc.get_traced_memory()[1] < clip.size / 4
    finally:
        tracemalloc.stop()


def test_threads_read_different_scans_at_once(tmp_path):
    paths = [make.write_dicom(tmp_path / f"{index}.dcm", CLIP + index) for index in range(4)]
    paths += [make.write_video(tmp_path / f"{index}.avi", CLIP + index, "rawvideo", "bgr24") for index in range(4, 8)]
    with ThreadPoolExecutor(4) as pool:
        clips = list(pool.map(lambda path: read(path).pixels, paths))
    assert_array_equal(clips, [CLIP + index for index in range(8)])


def test_a_picture_loads_no_other_reader(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.jpg")
    code = "import sys; from sonobundle.scans import anatomy, mask_files, reader; reader.read(sys.argv[1]).areas"
    output = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)", tmp_path / "a.jpg"])
    assert not {"torch", "monai", "pydicom", "av", "nibabel", "itk"} & set(output.decode().split())
