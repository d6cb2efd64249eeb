"""Writing a scan's DICOM results into its study. Importing this costs highdicom's start."""

import threading
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from sonobundle import __version__
from sonobundle.files import atomic
from sonobundle.results.dicom_capture import build_capture
from sonobundle.results.dicom_origin import Origin
from sonobundle.results.dicom_report import build_report
from sonobundle.results.dicom_segmentation import build_segmentation
from sonobundle.results.dicom_source import UIDS, SourceImage
from sonobundle.results.result import Result
from sonobundle.scans.dicom_file import OUR_MANUFACTURER
from sonobundle.scans.scan import Scan

# The file's suffix, with the series' number and description.
_KINDS = {"seg": (9001, "outlines"), "sr": (9002, "report"), "sc": (9003, "overlays")}
# highdicom is pure Python, so threads gain nothing in it. Each would load its own 130 MB copy of the standard's tables.
_BUILDING = threading.Lock()


class DicomWriter:
    """Gives each source series one new series of each kind. Another writer makes other series."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self._run = origin, uid.generate_uid()

    @staticmethod
    def obstacle(scan: Scan) -> str | None:
        """Why there can be no DICOM results for this scan."""
        if scan.header is None:
            return "No DICOM results: the input is not DICOM, so there is no study to join."
        missing = [keyword for keyword in UIDS if not scan.header.get(keyword)]
        return f"No DICOM results: the header lacks {' and '.join(missing)}. Export it again." if missing else None

    def write(self, folder: Path, stem: str, number: int, result: Result) -> list[Path]:
        """Write the objects of one scan, as instance `number` of their series. Called from several threads at once."""
        source = SourceImage(result.scan)
        with _BUILDING:
            objects = self._build(result, source, number)
        return [_save(folder / f"{stem}.{kind}.dcm", dataset, source) for kind, dataset in objects.items()]

    def _build(self, result: Result, source: SourceImage, number: int) -> dict[str, Dataset]:
        objects = {}
        if result.lesions:
            objects["seg"] = build_segmentation(result, source, self.origin, **self._series("seg", number, source))
        segments = objects["seg"].SegmentSequence if objects else []
        objects["sr"] = build_report(result, source, self.origin, segments, **self._series("sr", number, source))
        objects["sc"] = build_capture(result, source, self.origin, **self._series("sc", number, source))
        return objects

    def _series(self, kind: str, number: int, source: SourceImage) -> dict[str, Any]:
        model, (series_number, content) = self.origin.model, _KINDS[kind]
        of_source = [source.dataset.StudyInstanceUID, source.dataset.SeriesInstanceUID, source.identity["PatientID"]]
        return {
            "series_instance_uid": uid.generate_uid(entropy_srcs=[repr((self._run, kind, *of_source))]),
            "series_number": series_number,
            "series_description": f"sonobundle {content}, research use only",
            "sop_instance_uid": uid.generate_uid(),
            "instance_number": number,
            "manufacturer": OUR_MANUFACTURER,
            "manufacturer_model_name": source.text(model.name),
            "software_versions": [f"model {model.version}", f"sonobundle {__version__}"],
            "device_serial_number": model.digest,
            "specific_character_set": source.character_set,
            "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
        }


def _save(path: Path, dataset: Dataset, source: SourceImage) -> Path:
    source.complete(dataset)
    with atomic(path) as partial:
        dataset.save_as(partial, enforce_file_format=True)
    return path
