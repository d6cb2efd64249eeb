"""Every encoding comes out as a viewer shows it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.pixels import convert_color_space

from sonobundle.errors import InputError
from sonobundle.scans.mask_files import read_mask_pixels
from sonobundle.scans.reader import is_scan_file, read
from support import scan_files as make

GREY = make.speckle(32, 48)
COLOUR = make.colour_ramps()
YBR = convert_color_space(COLOUR, "RGB", "YBR_FULL")
PARTIAL_YBR = np.rint((YBR - [0.0, 128, 128]) * [219, 224, 224] / 255 + [16, 128, 128]).astype(np.uint8)
PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.dcm"


def shown(path):
    return read(path).pixels.squeeze().astype(int)


def palette_tags(tables, descriptor, prefix=""):
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, table in zip(("Red", "Green", "Blue"), tables, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = descriptor
        tags[f"{prefix}{name}PaletteColorLookupTableData"] = table.tobytes()
    return tags


@pytest.mark.parametrize("pixels", [GREY, COLOUR, np.stack([GREY, GREY[::-1]]), np.stack([COLOUR, COLOUR[::-1]])])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_lossless_syntaxes_give_the_same_pixels(path, syntax, pixels):
    dataset = make.ultrasound_dataset(pixels)
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(path, dataset, enforce_file_format=True)
    assert_array_equal(shown(path), pixels)
    assert "PixelData" not in read(path).header


@pytest.mark.parametrize(("implicit", "little_endian"), [(True, True), (False, True), (False, False)])
def test_no_extension_preamble_or_file_meta(tmp_path, implicit, little_endian):
    dataset = make.ultrasound_dataset(GREY, 0.1)
    dataset.file_meta = FileMetaDataset()
    dcmwrite(tmp_path / "IM0001", dataset, implicit_vr=implicit, little_endian=little_endian)
    assert is_scan_file(tmp_path / "IM0001")
    assert_array_equal(shown(tmp_path / "IM0001"), GREY)
    assert read(tmp_path / "IM0001").spacing_mm == (0.1, 0.1)


@pytest.mark.parametrize(("pixels", "colours"), [(GREY, "MONOCHROME2"), (COLOUR, "RGB"), (COLOUR, "YBR_RCT")])
@pytest.mark.parametrize("bare", [True, False])
def test_jpeg_2000(path, pixels, colours, bare):
    encoded = make.encode_picture(pixels, "JPEG2000", no_jp2=bare, mct=int(colours == "YBR_RCT"))
    make.write_encapsulated(path, pixels, [encoded], uid.JPEG2000Lossless, PhotometricInterpretation=colours)
    assert_array_equal(shown(path), pixels)


@pytest.mark.parametrize(
    ("colours", "options"),
    [
        ("YBR_FULL_422", {"subsampling": 1}),
        ("YBR_FULL", {"subsampling": 0}),
        ("RGB", {"keep_rgb": True}),
        ("RGB", {"subsampling": 1}),
        ("YBR_FULL", {"keep_rgb": True}),
    ],
)
def test_jpeg_colours_are_right_even_under_a_wrong_header(path, colours, options):
    clip = np.stack([COLOUR, COLOUR[::-1]])
    encoded = [make.encode_picture(frame, "JPEG", quality=98, **options) for frame in clip]
    make.write_encapsulated(path, clip, encoded, uid.JPEGBaseline8Bit, PhotometricInterpretation=colours)
    assert_allclose(shown(path), clip, atol=6)


def test_partial_range_jpeg(path):
    Image.frombytes("YCbCr", (48, 32), PARTIAL_YBR.tobytes()).save(path, "JPEG", quality=98, subsampling=1)
    tags = {"PhotometricInterpretation": "YBR_PARTIAL_422"}
    make.write_encapsulated(path, COLOUR, [path.read_bytes()], uid.JPEGBaseline8Bit, **tags)
    assert_allclose(shown(path), COLOUR, atol=7)


@pytest.mark.parametrize(
    ("pixels", "bits"),
    [(GREY, 8), (COLOUR, 8), (GREY.astype(np.uint16) * 16 + 5, 12), (GREY.astype(np.uint16) * 257, 16)],
)
def test_lossless_jpeg(path, pixels, bits):
    encoded = make.encode_lossless_jpeg(pixels, bits)
    make.write_encapsulated(path, pixels, [encoded], uid.JPEGLosslessSV1, BitsStored=bits, HighBit=bits - 1)
    assert_array_equal(read_mask_pixels(path).squeeze(), pixels)


@pytest.mark.parametrize("fragments", [1, 3])
def test_mpeg4(tmp_path, path, fragments):
    clip = np.stack([COLOUR // 2 + 10 * index for index in range(6)])
    video = make.write_video(tmp_path / "clip.mp4", clip, "libx264").read_bytes()
    step = 2 * (len(video) // (2 * fragments) + 1)
    pieces = [video[start : start + step] for start in range(0, len(video), step)]
    make.write_encapsulated(path, clip, pieces, uid.MPEG4HP41F, PhotometricInterpretation="YBR_PARTIAL_420")
    assert_allclose(shown(path), clip, atol=10)


@pytest.mark.parametrize("planar", [0, 1])
@pytest.mark.parametrize(("colours", "stored"), [("RGB", COLOUR), ("YBR_FULL", YBR), ("YBR_FULL_422", YBR)])
def test_colour_by_pixel_or_by_plane(path, planar, colours, stored):
    data = (stored.transpose(2, 0, 1) if planar else stored).tobytes()
    make.write_dicom(path, COLOUR, PhotometricInterpretation=colours, PlanarConfiguration=planar, PixelData=data)
    assert_allclose(shown(path), COLOUR, atol=1)


@pytest.mark.parametrize(("colours", "stored"), [("YBR_FULL_422", YBR), ("YBR_PARTIAL_422", PARTIAL_YBR)])
def test_subsampled_ybr(path, colours, stored):
    pairs = np.stack([stored, stored[::-1]]).reshape(-1, 2, 3)
    data = np.column_stack([pairs[:, 0, 0], pairs[:, 1, 0], pairs[:, 0, 1:]]).tobytes()
    clip = np.stack([COLOUR, COLOUR[::-1]])
    make.write_dicom(path, clip, PhotometricInterpretation=colours, PixelData=data)
    assert_allclose(shown(path), clip, atol=8)


def test_monochrome1_is_inverted_for_scans_but_not_for_masks(path):
    make.write_dicom(path, GREY, PhotometricInterpretation="MONOCHROME1")
    assert_array_equal(shown(path), 255 - GREY)
    assert_array_equal(read_mask_pixels(path).squeeze(), GREY)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_grey_spans_its_stored_bits(path, bits):
    deep = np.rint(GREY * ((2**bits - 1) / 255)).astype(np.uint16)
    assert_array_equal(shown(make.write_dicom(path, deep, BitsStored=bits, HighBit=bits - 1)), GREY)


def test_first_window_applies_after_rescaling(path):
    stored = np.array([[0, 550, 575, 600, 2000]], np.uint16)
    tags = {"WindowCenter": [150.5, 9], "WindowWidth": [101, 9], "RescaleSlope": 2, "RescaleIntercept": -1000}
    assert_allclose(shown(make.write_dicom(path, stored, **tags)), [0, 0, 127.5, 255, 255], atol=0.5)


def test_the_usual_full_window_changes_nothing(path):
    assert_array_equal(shown(make.write_dicom(path, GREY, WindowCenter=127, WindowWidth=254)), GREY)


def test_voi_lookup_table(path):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 8])
    table.add_new("LUTData", "US", [level // 2 for level in range(256)])
    assert_array_equal(shown(make.write_dicom(path, GREY, VOILUTSequence=[table])), GREY // 2)


@pytest.mark.parametrize(
    ("tables", "bits"),
    [(PALETTE.T, 8), (PALETTE.T.astype("<u2") * 256, 16), (PALETTE.T.astype("<u2"), 16), (PALETTE.T.astype("<u2"), 8)],
)
def test_palettes(path, tables, bits):
    make.write_dicom(path, GREY, **palette_tags(tables, [256, 0, bits]))
    assert_array_equal(shown(path), PALETTE[GREY])
    assert_array_equal(read_mask_pixels(path)[0], PALETTE[GREY])


def test_big_endian_palette(path):
    dataset = make.ultrasound_dataset(
        GREY, **palette_tags((PALETTE.T.astype(int) * 256 + 7).astype(">u2"), [256, 0, 16])
    )
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    dcmwrite(path, dataset, enforce_file_format=True)
    assert_array_equal(shown(path), PALETTE[GREY])


def test_16_bit_indices_outside_the_palette_take_its_ends(path):
    make.write_dicom(path, np.array([[0, 1001, 9000]], np.uint16), **palette_tags(PALETTE.T, [256, 1000, 8]))
    assert_array_equal(shown(path), PALETTE[[0, 1, 255]])


def test_segmented_palette(path):
    # One discrete entry, then a line over the other 255.
    rising, falling = np.array([0, 1, 0, 1, 255, 65535], "<u2"), np.array([0, 1, 65535, 1, 255, 0], "<u2")
    make.write_dicom(path, GREY, **palette_tags([rising, falling, rising], [256, 0, 16], "Segmented"))
    assert_array_equal(shown(path), np.stack([GREY, 255 - GREY, GREY], axis=-1))


@pytest.mark.parametrize("syntax", [uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL])
def test_high_throughput_jpeg_2000(path, syntax):
    ramp = np.arange(0, 256, 4, np.uint8).reshape(8, 8)
    encoded = bytes.fromhex(  # by OpenJPH, since none of our libraries writes it
        "ff4fff510029400000000008000000080000000000000000000000080000000800000000000000000001070101ff5000080002000000"
        "02ff52000c00020001000504044001ff5c00132048505050505050505050505050484848ff64001700014f70656e4a50482056657220"
        "302e32362e332eff90000a0000000000490001ff93c025db008774000000c012c01280e2000774002201877400c012c013000000c274"
        "008e8e00435400c025805480aaa9e27400bef7fec00001ecb600ffd9"
    )
    assert_array_equal(shown(make.write_encapsulated(path, ramp, [encoded], syntax)), ramp)


def test_an_unsupported_syntax_is_named(path):
    make.write_encapsulated(path, GREY, [b"\0\0"], uid.JPEG2000MC)
    with pytest.raises(InputError, match=r"JPEG 2000 Part 2.*Export it uncompressed"):
        read(path)
