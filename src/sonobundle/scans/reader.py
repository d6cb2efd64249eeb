"""The one way in for scan files."""

import re
from os import PathLike
from pathlib import Path

from sonobundle.errors import InputError
from sonobundle.scans.failures import NotAScan, blaming
from sonobundle.scans.formats import format_by_content, format_by_suffix, format_of
from sonobundle.scans.scan import Scan

__all__ = ["NotAScan", "is_scan_file", "read"]

_HOUSEKEEPING_NAMES = ("dicomdir", "thumbs.db", "desktop.ini")
# The data halves of MetaImage and NRRD pairs are bare pixels, which could start like anything.
_DATA_SUFFIXES = (".raw", ".zraw")
_INSTANCE_NAME = re.compile(r"[a-z_]*\d[\d._]*")  # IM000003, or a UID


def read(path: str | PathLike[str]) -> Scan:
    """Open a still or a clip. A still is decoded at once; a clip streams, so damage may show only at its frame.

    Raises:
        NotAScan: The file is DICOM, but holds no ultrasound image.
        InputError: The file is missing, empty, damaged or over a limit.
    """
    path = Path(path)
    with blaming(path):
        scan = format_of(path).open_scan(path)
    if scan.frames == 1:
        next(scan.iter_frames())
    return scan


def is_scan_file(path: str | PathLike[str]) -> bool:
    """Whether a folder walk should take this file. A damaged scan is taken, so that its error gets reported."""
    path = Path(path)
    name = path.name.lower()
    if name.startswith(".") or name in _HOUSEKEEPING_NAMES or name.endswith(_DATA_SUFFIXES):
        return False
    module = format_by_suffix(path)
    try:
        with blaming(path):
            if not path.is_file():
                return module is not None and not path.exists() and path.is_symlink()
            if _INSTANCE_NAME.fullmatch(name) and not path.stat().st_size:  # what a broken export leaves
                return True
            module = module or ("dicom" if format_by_content(path) == "dicom" else None)
            if module == "dicom":
                from sonobundle.scans.dicom_file import holds_other_object

                return not holds_other_object(path)
    except InputError:
        pass  # `read` will meet the same fault, and report it.
    return module is not None
