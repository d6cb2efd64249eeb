"""Decoding DICOM pixel data frame by frame, to grey values, palette indices or RGB."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

import cv2
import numpy as np
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import as_pixel_options, get_decoder

from sonobundle.errors import InputError
from sonobundle.scans.dicom_file import DicomImage
from sonobundle.scans.display import with_channels
from sonobundle.scans.fragments import JoinedFragments
from sonobundle.scans.frames import picked
from sonobundle.scans.jpeg import decode_jpeg, read_frame_header

# Named, so that the pixels do not depend on which other plugins happen to be installed.
_PLUGIN_BY_SYNTAX = {
    uid.RLELossless: "pydicom",
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEGLSNearLossless: "pyjpegls",
    uid.JPEG2000: "pillow",
}
_JPEG_2000_SYNTAXES = (uid.JPEG2000, uid.JPEG2000Lossless, uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL)
_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGTransferSyntaxes,
    *uid.MPEGTransferSyntaxes,
    *_JPEG_2000_SYNTAXES,
    *_PLUGIN_BY_SYNTAX,
)
_JPEG_END = b"\xff\xd9"
_JPEG_2000_START = b"\xff\x4f\xff\x51"
# PS3.3 C.7.6.3.1.2, from RGB to Y, Cb and Cr. The partial form uses 219 of the levels for Y and 224 for colour.
_YBR_FULL = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_YBR_PARTIAL = _YBR_FULL * np.array([[219], [224], [224]]) / 255


def check_decodable(path: Path, image: DicomImage) -> None:
    syntax = image.syntax
    if syntax not in _SYNTAXES:
        raise InputError(f"{path}: cannot decode the transfer syntax {syntax.name[:80]!r}. Export it uncompressed.")
    if not syntax.is_encapsulated and image.available < _native_length(_options(image)):
        raise ValueError("its pixel data is shorter than its header says")


def decode_frames(path: Path, image: DicomImage, wanted: slice) -> Iterator[np.ndarray]:
    """Yield (rows, columns, 1 or 3) frames."""
    options = _options(image)
    if image.syntax in uid.MPEGTransferSyntaxes:
        from sonobundle.scans import video

        for frame in video.decode_frames(path, cast(BinaryIO, JoinedFragments(image.stream)), wanted):
            yield frame[..., :1] if options["samples_per_pixel"] == 1 else frame
    elif image.syntax.is_encapsulated:
        for encoded in picked(generate_frames(image.stream, number_of_frames=options["number_of_frames"]), wanted):
            yield _decompress(encoded, image.syntax, options)
    else:
        colours = options["photometric_interpretation"]
        # The two 4:2:2 forms are packed alike, and pydicom unpacks only the full one.
        options["photometric_interpretation"] = colours.replace("PARTIAL", "FULL")
        # Not iter_array: in pydicom 3.0 it fails on the second frame of 4:2:2 data.
        for index in range(options["number_of_frames"])[wanted]:
            frame, _ = get_decoder(image.syntax).as_array(image.stream, index=index, raw=True, **options)
            yield _without_ybr(frame, colours)


def _options(image: DicomImage) -> dict[str, Any]:
    header = image.header
    options = as_pixel_options(header, pixel_keyword="PixelData", pixel_vr=image.pixel_vr)
    options.pop("extended_offsets", None)
    if options["samples_per_pixel"] not in (1, 3) or options["bits_allocated"] not in (1, 8, 16, 32):
        raise ValueError(f"it claims {options['samples_per_pixel']} samples of {options['bits_allocated']} bits")
    options["planar_configuration"] = options.get("planar_configuration") or 0
    colours = options["photometric_interpretation"]
    unpacked = {**options, "photometric_interpretation": colours.removesuffix("_422")}
    # Archives that decompress a JPEG often leave its "422" in the header.
    if not image.syntax.is_encapsulated and image.available >= _native_length(unpacked):
        return unpacked
    return options


def _native_length(options: dict[str, Any]) -> int:
    samples = 2 if options["photometric_interpretation"].endswith("_422") else options["samples_per_pixel"]
    return options["number_of_frames"] * options["rows"] * options["columns"] * samples * options["bits_allocated"] // 8


def _decompress(encoded: bytes, syntax: uid.UID, options: dict[str, Any]) -> np.ndarray:
    if syntax in _JPEG_2000_SYNTAXES:
        syntax = uid.JPEG2000  # Pillow's OpenJPEG decodes them all, though pydicom does not ask it to.
        # Some writers wrap the codestream in a JP2 file, which DICOM forbids.
        encoded = encoded[max(0, encoded.find(_JPEG_2000_START)) :]
    # Codecs take memory by the size in the codestream, which the limits have not seen.
    if syntax != uid.RLELossless and _coded_shape(encoded, syntax) != (options["rows"], options["columns"]):
        raise ValueError("a compressed frame has another size than the header says")
    # Its decoder would take seconds to give up.
    if syntax in uid.JPEGLSTransferSyntaxes and _JPEG_END not in encoded:
        raise ValueError("a JPEG-LS frame is cut short")
    if syntax in uid.JPEGTransferSyntaxes:
        return _without_ybr(*decode_jpeg(encoded, options["photometric_interpretation"]))
    frame, properties = get_decoder(syntax).as_array(
        encapsulate([encoded]),
        index=0,
        raw=True,
        decoding_plugin=_PLUGIN_BY_SYNTAX[syntax],
        **{**options, "number_of_frames": 1},
    )
    return _without_ybr(frame, str(properties["photometric_interpretation"]))


def _coded_shape(encoded: bytes, syntax: uid.UID) -> tuple[int, int]:
    if syntax == uid.JPEG2000:
        return Jpeg2KImageFile(io.BytesIO(encoded)).size[::-1]
    header = read_frame_header(encoded)
    return header.rows, header.columns


def _without_ybr(frame: np.ndarray, colours: str) -> np.ndarray:
    frame = with_channels(frame.astype(frame.dtype.newbyteorder("="), copy=False))
    if frame.shape[-1] == 1 or not colours.startswith(("YBR_FULL", "YBR_PARTIAL")):
        return frame
    is_partial = colours.startswith("YBR_PARTIAL")
    to_rgb = np.linalg.inv(_YBR_PARTIAL if is_partial else _YBR_FULL)
    black = np.array([16 * is_partial, 128, 128]) * 256 ** (frame.itemsize - 1)
    return cv2.transform(np.ascontiguousarray(frame), np.column_stack([to_rgb, -to_rgb @ black]))
