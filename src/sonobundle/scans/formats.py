"""Which module reads which file."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from sonobundle.errors import InputError
from sonobundle.scans.scan import Scan

_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"), "pictures"),
    **dict.fromkeys((".dcm", ".dicom", ".dic", ".ima"), "dicom"),
    **dict.fromkeys((".mp4", ".m4v", ".avi", ".mov", ".wmv", ".mpg", ".mpeg", ".mkv", ".webm"), "video"),
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk_images"),
}
_PICTURE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_PREAMBLE_LENGTH = 128
# Without a preamble, DICOM starts with its marker, or with a low element of group 0002 or 0008 in either byte order.
_BARE_DICOM_STARTS = (
    b"DICM\x02\x00",
    *(b"\x02\x00" + bytes([element, 0]) for element in (0x00, 0x01, 0x02, 0x10)),
    *(b"\x08\x00" + bytes([element, 0]) for element in (0x00, 0x01, 0x05, 0x08, 0x12, 0x16)),
    *(b"\x00\x08" + bytes([0, element]) for element in (0x00, 0x01, 0x05, 0x08, 0x12, 0x16)),
)


class Format(Protocol):
    """What each format's module offers."""

    def open_scan(self, path: Path) -> Scan: ...

    def stored_frames(self, path: Path, wanted: slice) -> Iterator[np.ndarray]:
        """The file's own values as (rows, columns, channels), turned as the scan's frames are."""


def format_by_suffix(path: Path) -> str | None:
    name = path.name.lower()
    return next((module for suffix, module in _FORMAT_BY_SUFFIX.items() if name.endswith(suffix)), None)


def format_by_content(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(_PREAMBLE_LENGTH + 4)
    if start[_PREAMBLE_LENGTH:] == b"DICM" or start.startswith(_BARE_DICOM_STARTS):
        return "dicom"
    return "pictures" if start.startswith(_PICTURE_SIGNATURES) else None


def format_of(path: Path) -> Format:
    """The module that reads `path`. It is imported only now, so that a JPEG never waits for pydicom or ITK."""
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if not path.is_file():
        raise InputError(f"{path}: is a folder or a device, not a file. Name one scan.")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty. Copy or export it again.")
    module = format_by_content(path) or format_by_suffix(path)
    if module is None:
        raise InputError(
            f"{path}: not a format that sonobundle reads. "
            "Export it as DICOM, PNG, JPEG, BMP, TIFF, MP4, AVI, MOV, WMV, NIfTI, NRRD or MetaImage."
        )
    return cast(Format, import_module(f"sonobundle.scans.{module}"))
