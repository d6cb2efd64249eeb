"""The part of a prediction that `--dicom` adds."""

from pathlib import Path

from sonobundle.inference.classifier import LesionClassifier
from sonobundle.inference.model import Model
from sonobundle.inference.output_folder import DICOM
from sonobundle.results.dicom_origin import Algorithm, Origin
from sonobundle.results.result import Result


class DicomOutput:
    def __init__(self, model: Model, out: Path) -> None:
        from sonobundle.results.dicom_writer import DicomWriter  # Only those who ask for DICOM wait for highdicom.

        self.folder = out / DICOM
        outliner = model.segmenter if isinstance(model, LesionClassifier) else model if model.bundle.segments else None
        origin = Origin(Algorithm.of(model.bundle), Algorithm.of(outliner.bundle) if outliner else None)
        self.writer = DicomWriter(origin)

    def write(self, stem: str, number: int, result: Result) -> dict[str, str]:
        """Write one scan's objects, and return the cells that this changes in its row."""
        if reason := self.writer.obstacle(result.scan):
            return {"message": f"{result.message} {reason}".strip()}
        paths = self.writer.write(self.folder, stem, number, result)
        return {"dicom": "|".join(f"{DICOM}/{path.name}" for path in paths)}
