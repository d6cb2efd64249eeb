"""The patient ids in DICOM headers."""

from contextlib import suppress
from pathlib import Path

from sonobundle.data import cells
from sonobundle.errors import InputError
from sonobundle.scans.failures import blaming
from sonobundle.scans.formats import format_by_content

# What anonymisers write into every file alike.
_NO_ID = frozenset({"", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "removed"})


def telling_id(patient_id: str | None) -> str | None:
    return None if cells.fold_text(patient_id or "") in _NO_ID else patient_id


def id_in_header(path: Path) -> str | None:
    """Without decoding. None for other formats, and for a damaged file, which whoever reads it next reports."""
    with suppress(InputError), blaming(path):
        if format_by_content(path) == "dicom":
            from sonobundle.scans.dicom_file import open_image, patient_id

            with open_image(path) as image:
                return telling_id(patient_id(image.header))
    return None
