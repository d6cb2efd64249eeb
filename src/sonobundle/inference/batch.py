"""Predicting on many files, into a folder."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy

from sonobundle.data.case import Case
from sonobundle.data.sources import Columns, Source, list_inputs
from sonobundle.errors import InputError
from sonobundle.inference.classifier import NO_MASK, Classifier
from sonobundle.inference.dicom_output import DicomOutput
from sonobundle.inference.job import Job, contained, files_of
from sonobundle.inference.model import OWN_SPACING, Model
from sonobundle.inference.models import ModelSource, load
from sonobundle.inference.output_folder import DICOM, OutputFolder
from sonobundle.results import writer
from sonobundle.results.exams import pool_exams
from sonobundle.results.result import Result
from sonobundle.scans.failures import NotAScan
from sonobundle.scans.regions import Spacing
from sonobundle.scans.scan import as_spacing

_ERRORS_SHOWN = 20

logger = logging.getLogger("sonobundle")


class Predicting(Job[writer.Record]):
    """A job of two steps for each case, which the MONAI Deploy application gives to two operators."""

    model: Model
    any_anatomy: bool
    folder: OutputFolder
    spacing_mm: Spacing | None = None

    def begin(self) -> AcquireReturnProxy:
        return self.folder.open()

    def process(self, index: int) -> writer.Record:
        outcome = self.examine(index)
        return self.write(index, outcome) if isinstance(outcome, Result) else outcome

    def examine(self, index: int) -> Result | writer.Record:
        """The model's result, or the record of why there is none."""
        case = self.cases[index]
        try:
            with contained(case):
                return self.model.predict_case(case, self.spacing_mm, self.any_anatomy)
        except InputError as error:
            return failure(case, error)

    def write(self, index: int, result: Result) -> writer.Record:
        try:
            with contained(self.cases[index]):
                return self.record(index, result)
        except InputError as error:
            return failure(self.cases[index], error)

    def record(self, index: int, result: Result) -> writer.Record:
        """Write the result's own files, and keep what the summary needs."""
        raise NotImplementedError


class Prediction(Predicting):
    """See `sonobundle.predict`. A caller that has listed the `cases` of its inputs itself passes them too."""

    def __init__(
        self,
        model: ModelSource,
        inputs: Source,
        out: str | Path,
        spacing_mm: float | Spacing | None = None,
        segmenter: ModelSource | None = None,
        any_anatomy: bool = False,
        columns: Columns = None,
        dicom: bool = False,
        cases: list[Case] | None = None,
    ) -> None:
        self.model, self.out, self.any_anatomy = load(model, segmenter), Path(out), any_anatomy
        self.spacing_mm = None if spacing_mm is None else as_spacing(spacing_mm)
        self.cases = cases or list_inputs(inputs, columns, annotated=self.model.needs_masks)
        if self.model.needs_masks and not any(case.masks or case.outlines for case in self.cases):
            raise InputError(f"{model if isinstance(model, str | Path) else self.model.bundle.root}: {NO_MASK}")
        self.stems, subfolders = writer.unique_stems(self.cases), [writer.MASKS, writer.OVERLAYS, *[DICOM] * dicom]
        self.folder = OutputFolder(self.out, files_of(inputs, self.cases), subfolders, self.stems)
        self.dicom = DicomOutput(self.model, self.out) if dicom else None

    def agree(self, of_first: Callable[[Any], Any]) -> None:
        self.dicom = of_first(self.dicom)  # One writer makes one series of each kind.

    def record(self, index: int, result: Result) -> writer.Record:
        stem = self.stems[index]
        record = writer.write_case(self.out, stem, self.cases[index], result, index < writer.PICTURES_IN_REPORT)
        if self.dicom and result.status == "ok":
            record.row |= self.dicom.write(stem, index + 1, result)
        return record

    def finish(self, outcomes: list[writer.Record]) -> list[dict[str, Any]]:
        bundle, exams = self.model.bundle, []
        if isinstance(self.model, Classifier):
            classified = [record for record in outcomes if record.row.get("prediction")]
            scored = [(each.case, {name: each.row[f"p_{name}"] for name in bundle.classes}) for each in classified]
            exams = pool_exams(
                scored, self.model.decide, [each.case for each in outcomes if each.row["status"] != "ok"]
            )
        self.folder.seal()
        writer.write_summary(self.out, bundle.describe(), outcomes, exams)
        rows = [record.row for record in outcomes]
        log_unfinished(rows)
        if self.dicom and (lacking := sum(row["status"] == "ok" and "dicom" not in row for row in rows)):
            logger.warning("Warning: no DICOM results for %d of the inputs. results.csv says why.", lacking)
        if overruled := sum(OWN_SPACING in row["message"] for row in rows):
            logger.warning(
                "Warning: %d of the inputs have a spacing of their own, which was used in place of the one that you "
                "gave. results.csv says which.",
                overruled,
            )
        logger.info("%s Report: %s", writer.summarise(rows), self.out / "report.html")
        return rows


def log_unfinished(rows: list[dict[str, Any]]) -> None:
    for row in [row for row in rows if row["status"] == "error"][:_ERRORS_SHOWN]:
        logger.error("Error: %s", row["message"])
    if skipped := [row for row in rows if row["status"] == "skipped"]:
        name, reason = skipped[0]["input"], skipped[0]["message"]
        logger.info("Skipped %d. The first: %s", len(skipped), reason if name in reason else f"{name}: {reason}")


def failure(case: Case, error: InputError) -> writer.Record:
    status = "skipped" if isinstance(error, NotAScan) else "error"
    return writer.Record(case, {"input": case.name, "status": status, "message": str(error)})
