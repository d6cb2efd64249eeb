"""Opening a DICOM file up to its pixels, and telling ultrasound images from other objects."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import SEEK_END
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import Tag

from sonobundle.scans.failures import NotAScan
from sonobundle.scans.limits import check_whole_size

OUR_MANUFACTURER = "sonobundle"  # marks the DICOM objects that we write

_PIXEL_DATA = Tag("PixelData")
_SOP_CLASS = Tag("SOPClassUID")
# Screen captures and converted pictures often have no better modality than "other".
_MODALITIES = ("US", "IVUS", "OT", "SC", "")
_SYNTAX_BY_ENCODING = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


@dataclass(frozen=True)
class DicomImage:
    """`stream` stands at the first byte of the pixel data, and holds `available` more bytes of it."""

    header: Dataset
    syntax: uid.UID
    stream: BinaryIO
    pixel_vr: str
    available: int


@contextmanager
def open_image(path: Path) -> Iterator[DicomImage]:
    with path.open("rb") as file:
        if _read_file_meta(file).get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            _check_inflated_size(path, file)
        file.seek(0)
        header = read_partial(file, stop_when=lambda tag, vr, length: tag == _PIXEL_DATA, force=True)
        # pydicom inflates a deflated file into a buffer. The header must not keep that, and its pixels, alive.
        stream = cast(BinaryIO, header.buffer or file)
        header.buffer = None
        implicit, little_endian = map(bool, header.original_encoding)
        syntax = header.file_meta.get("TransferSyntaxUID") or _SYNTAX_BY_ENCODING[implicit, little_endian]
        element = stream.read(8)
        if len(element) < 8:
            raise _no_pixels(path, header)
        # Judged by the bytes, as pydicom does: some files are implicit VR though they say otherwise.
        is_explicit = element[4:6] in (b"OB", b"OW", b"UN") and not implicit
        (length,) = struct.unpack("<L" if little_endian else ">L", stream.read(4) if is_explicit else element[4:])
        start = stream.tell()
        stream.seek(0, SEEK_END)
        available = min(length, stream.tell() - start)
        stream.seek(start)
        yield DicomImage(header, syntax, stream, element[4:6].decode() if is_explicit else "OW", available)


def check_ultrasound(path: Path, header: Dataset) -> None:
    if header.get("Manufacturer") == OUR_MANUFACTURER:
        raise NotAScan(f"{path}: is an earlier result of sonobundle, not a scan. Leave it out.")
    sop_class = _sop_class(header)
    if _is_other_object(sop_class):
        raise _not_an_image(path, sop_class)
    modality = str(header.get("Modality") or "").strip().upper()
    if modality not in _MODALITIES and "Ultrasound" not in sop_class.name:
        raise NotAScan(f"{path}: its modality is {modality[:16]!r}, not ultrasound. Leave it out.")


def patient_id(header: Dataset) -> str | None:
    return str(header.get("PatientID") or "").strip() or None


def holds_other_object(path: Path) -> bool:
    """Whether the file declares itself a directory, report, segmentation or the like. Reads only its first tags."""
    with path.open("rb") as file:
        sop_class = _read_file_meta(file).get("MediaStorageSOPClassUID")
        if not sop_class:
            file.seek(0)
            sop_class = _sop_class(read_partial(file, stop_when=lambda tag, vr, length: tag > _SOP_CLASS, force=True))
    return _is_other_object(sop_class)


def _read_file_meta(file: BinaryIO) -> Dataset:
    read_preamble(file, force=True)
    return read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)


def _check_inflated_size(path: Path, file: BinaryIO) -> None:
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while chunk := file.read(2**14):
        size += len(inflater.decompress(chunk))
        check_whole_size(path, size)


def _sop_class(header: Dataset) -> uid.UID:
    return uid.UID(str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or ""))


def _is_other_object(sop_class: uid.UID) -> bool:
    is_standard = bool(sop_class.keyword)
    return is_standard and "ImageStorage" not in sop_class.keyword and sop_class != uid.EnhancedUSVolumeStorage


def _not_an_image(path: Path, sop_class: uid.UID) -> NotAScan:
    return NotAScan(f"{path}: is a DICOM object without an ultrasound image ({sop_class.name!r}). Leave it out.")


def _no_pixels(path: Path, header: Dataset) -> ValueError:
    sop_class = _sop_class(header)
    is_vendor_object = sop_class.is_valid and sop_class.is_private and "Rows" not in header
    if is_vendor_object or _is_other_object(sop_class):
        return _not_an_image(path, sop_class)
    return ValueError("it has no DICOM pixel data")
