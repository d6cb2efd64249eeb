"""Folder walks, one-line errors, limits and fuzzing."""

import io
import struct
import tracemalloc
import zlib

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from sonobundle.errors import InputError
from sonobundle.scans import limits
from sonobundle.scans.anatomy import named_organs
from sonobundle.scans.fragments import JoinedFragments
from sonobundle.scans.mask_files import read_mask_pixels
from sonobundle.scans.reader import NotAScan, is_scan_file, read
from support import scan_files as make

GREY = make.speckle(16, 24)
CLIP = np.stack([GREY] * 3)
SUFFIXES = [".png", ".JPG", ".bmp", ".tif", ".dcm", ".mp4", ".avi", ".mov", ".nii", ".nii.gz", ".nrrd", ".mhd"]
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def refusal(path) -> str:
    with pytest.raises(InputError) as caught:
        list(read(path).iter_frames())
    message = str(caught.value)
    assert not isinstance(caught.value, NotAScan)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for suffix, picture_format in {"png": "PNG", "jpg": "JPEG", "bmp": "BMP", "tif": "TIFF"}.items():
        (folder / f"a.{suffix}").write_bytes(make.encode_picture(GREY, picture_format))
    make.write_dicom(folder / "native.dcm", CLIP, 0.1, FrameTime=40, BodyPartExamined="NECK", WindowCenter=99)
    for name, encoded, syntax in [
        ("jpeg", make.encode_picture(GREY, "JPEG"), uid.JPEGBaseline8Bit),
        ("lossless", make.encode_lossless_jpeg(GREY, 8), uid.JPEGLosslessSV1),
        ("deep", make.encode_lossless_jpeg(GREY, 12), uid.JPEGLosslessSV1),
        ("j2k", make.encode_picture(GREY, "JPEG2000", no_jp2=True), uid.JPEG2000Lossless),
    ]:
        make.write_encapsulated(folder / f"{name}.dcm", CLIP, [encoded] * 3, syntax)
    for name, syntax in {"rle": uid.RLELossless, "ls": uid.JPEGLSLossless}.items():
        dataset = make.ultrasound_dataset(CLIP)
        dataset.compress(syntax)
        make.save_dicom(folder / f"{name}.dcm", dataset)
    video = make.write_video(folder / "a.mp4", CLIP).read_bytes()
    make.write_encapsulated(folder / "mpeg.dcm", CLIP, [video], uid.MPEG4HP41)
    nibabel.save(nibabel.Nifti1Image(CLIP.T, np.eye(4)), folder / "a.nii")
    return folder


SAMPLES = [f"a.{suffix}" for suffix in ("png", "jpg", "bmp", "tif", "mp4", "nii")]
SAMPLES += [f"{name}.dcm" for name in ("native", "jpeg", "lossless", "deep", "j2k", "rle", "ls", "mpeg")]


def test_a_folder_walk_takes_scans_only(tmp_path):
    scans = {make.write_dicom(tmp_path / name, GREY) for name in ("IM0001", "1.2.840.113619.2.55", "a.DCM")}
    for name in ("._a.DCM", ".partial-a.dcm", "scan.raw", "DICOMDIR"):
        make.write_dicom(tmp_path / name, GREY)
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "labels.csv", "README", "empty"):
        (tmp_path / name).write_bytes(b"" if name == "empty" else b"some words " * 30)
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "IM0002").touch()
    scans.add(tmp_path / "IM0002")
    assert set(filter(is_scan_file, tmp_path.iterdir())) == scans


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"some words " * 60, "damaged")])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_bad_file_is_taken_and_gets_its_error(tmp_path, suffix, content, cause):
    (path := tmp_path / f"a{suffix}").write_bytes(content)
    assert is_scan_file(path)
    assert cause in refusal(path)


def test_missing_files_folders_and_other_formats(tmp_path):
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7")
    assert "no such file" in refusal(tmp_path / "a.png")
    assert "folder" in refusal(tmp_path)
    assert "not a format" in refusal(tmp_path / "a.pdf")


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("kept", [0.3, 0.8])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_an_error(samples, tmp_path, name, kept):
    content = (samples / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * kept)])
    assert "incomplete" in refusal(tmp_path / name)


def test_a_truncated_avi_is_not_taken_for_a_shorter_clip(tmp_path):
    path = make.write_video(tmp_path / "a.avi", [make.speckle(64, 64, seed) for seed in range(20)], "rawvideo", "bgr24")
    path.write_bytes(path.read_bytes()[:100_000])
    assert "incomplete" in refusal(path)


def test_a_clip_with_fewer_frames_than_it_claims(tmp_path):
    encoded = [make.encode_picture(GREY, "JPEG")]
    assert "ends before frame 2 of 3" in refusal(
        make.write_encapsulated(tmp_path / "a.dcm", CLIP, encoded, uid.JPEGBaseline8Bit)
    )


def test_a_playlist_named_as_a_video_is_not_followed(tmp_path):
    make.write_video(tmp_path / "other.avi", CLIP)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    assert "damaged" in refusal(tmp_path / "a.mp4")


def huge_png(path):
    content = bytearray(make.encode_picture(GREY, "PNG"))
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def huge_nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((20_000, 20_000, 1))
    path.write_bytes(header.binaryblock)


def endless_avi(path):
    content = bytearray(make.write_video(path, CLIP).read_bytes())
    struct.pack_into("<I", content, content.index(b"strh") + 40, 10**6)
    path.write_bytes(content)


OVERSIZED = {
    "a.png": huge_png,
    "a.nii": huge_nifti,
    "a.avi": endless_avi,
    "wide.dcm": lambda path: make.write_dicom(path, GREY, Rows=20_000, Columns=20_000),
    "long.dcm": lambda path: make.write_dicom(path, CLIP, NumberOfFrames=limits.MAX_FRAMES + 1),
    "regions.dcm": lambda path: make.write_dicom(
        path, GREY, SequenceOfUltrasoundRegions=[make.region((0, 0, 9, 9))] * 65
    ),
    "a.nrrd": lambda path: path.write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 20000 20000 2\nencoding: raw\n\n"
    ),
    "a.mha": lambda path: path.write_text(
        "NDims = 3\nDimSize = 2000 2000 2000\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    ),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_claim_is_refused_before_memory_is_taken(tmp_path, name):
    OVERSIZED[name](path := tmp_path / name)
    assert "over the limit" in refusal(path)
    tracemalloc.start()
    try:
        refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_jpeg_larger_than_its_dicom_header_is_not_decoded(tmp_path):
    encoded = [make.encode_picture(make.speckle(32, 32), "JPEG")]
    assert "another size" in refusal(make.write_encapsulated(tmp_path / "a.dcm", GREY, encoded, uid.JPEGBaseline8Bit))


def test_what_must_be_loaded_whole_has_a_limit(tmp_path, samples, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHOLE_BYTES", 1000)
    dataset = make.ultrasound_dataset(CLIP)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert "over the limit" in refusal(make.save_dicom(tmp_path / "deflated.dcm", dataset))
    with pytest.raises(InputError, match="over the limit"):
        read_mask_pixels(samples / "a.nii")


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.filterwarnings("ignore")
@quick
@given(changes=st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_file_gives_a_sound_scan_or_one_line(samples, name, changes):
    content = bytearray((samples / name).read_bytes())
    for position, value in changes:
        content[position % len(content)] = value
    (path := samples / f"damaged-{name}").write_bytes(content)
    is_scan_file(path)
    try:
        scan = read(path)
        pixels, areas, _ = scan.pixels, scan.areas, named_organs(scan)
    except InputError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
    else:
        assert pixels.dtype == np.uint8
        assert pixels.shape in [(scan.frames, scan.rows, scan.columns, channels) for channels in (1, 3)]
        assert all(area.cut(pixels[0]).size for area in areas)


@quick
@given(st.lists(st.binary(min_size=1, max_size=9).map(lambda half: half * 2), min_size=1), st.integers(0, 60))
def test_joined_fragments_read_as_one_file(fragments, offset):
    joined = JoinedFragments(io.BytesIO(encapsulate(fragments)))
    assert joined.seek(0, io.SEEK_END) == sum(map(len, fragments))
    joined.seek(offset)
    assert joined.read() == b"".join(fragments)[offset:]
