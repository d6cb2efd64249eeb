"""The application's operators. A study passes through them a few instances at a time, so memory stays flat."""

from dataclasses import dataclass
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Operator, OperatorSpec
from pydicom import Dataset

from sonobundle.errors import InputError
from sonobundle.inference.batch import Predicting, failure
from sonobundle.parallel import WORKERS, in_parallel
from sonobundle.results.result import Result
from sonobundle.results.writer import Record
from sonobundle.scans.dicom_file import check_ultrasound, open_image
from sonobundle.scans.failures import NotAScan, blaming
from sonobundle.scans.formats import format_by_content, format_by_suffix, format_of
from sonobundle.scans.reader import is_scan_file

_AT_A_TIME = 4 * WORKERS


@dataclass
class Instance:
    """One of the job's cases on its way. Once it has a record, the later operators let it pass."""

    index: int
    header: Dataset | None = None
    is_ultrasound: bool = False
    result: Result | None = None
    record: Record | None = None


class _Stage(Operator):
    """Does one step for each instance. A bad file costs its own record only."""

    def __init__(self, application: Application, job: Predicting, *conditions: Any) -> None:
        self.job = job
        super().__init__(application, *conditions, name=type(self).__name__)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("in")
        spec.output("out")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        op_output.emit(list(in_parallel(self._attempt, op_input.receive("in"))), "out")

    def step(self, instance: Instance) -> None:
        raise NotImplementedError

    def _attempt(self, instance: Instance) -> Instance:
        try:
            if instance.record is None:
                self.step(instance)
        except InputError as error:
            instance.record = failure(self.job.cases[instance.index], error)
        return instance


class StudyLoader(_Stage):
    """Reads the header of each DICOM image."""

    def __init__(self, application: Application, job: Predicting) -> None:
        self._starts = iter(starts := range(0, len(job.cases), _AT_A_TIME))
        super().__init__(application, job, CountCondition(application, len(starts)))

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("out")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        indices = range(next(self._starts), len(self.job.cases))[:_AT_A_TIME]
        op_output.emit([self._attempt(Instance(index)) for index in indices], "out")

    def step(self, instance: Instance) -> None:
        path = self.job.cases[instance.index].image
        with blaming(path):
            if path.is_file() and not path.stat().st_size and is_scan_file(path):
                format_of(path)  # raises the error for an empty scan
            if not path.is_file() or (format_by_content(path) or format_by_suffix(path)) != "dicom":
                raise NotAScan(f"{path}: is no DICOM file. For pictures and videos, use `sonobundle predict`.")
            with open_image(path) as image:
                instance.header = image.header


class UltrasoundSelector(_Stage):
    """Lets ultrasound through, but neither other modalities nor our own overlays."""

    def step(self, instance: Instance) -> None:
        assert instance.header is not None
        path = self.job.cases[instance.index].image
        with blaming(path):
            check_ultrasound(path, instance.header)
        instance.is_ultrasound = True


class BundleRunner(_Stage):
    """Runs the model, which skips other organs."""

    def step(self, instance: Instance) -> None:
        outcome = self.job.examine(instance.index)
        instance.result, instance.record = (outcome, None) if isinstance(outcome, Result) else (None, outcome)


class ResultWriter(_Stage):
    """Writes each result's files, and keeps the records for the tables."""

    def __init__(self, application: Application, job: Predicting) -> None:
        self.records: list[Record] = []
        self.saw_ultrasound = False
        super().__init__(application, job)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("in")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        for instance in in_parallel(self._attempt, op_input.receive("in")):
            assert instance.record is not None
            self.records.append(instance.record)
            self.saw_ultrasound |= instance.is_ultrasound

    def step(self, instance: Instance) -> None:
        assert instance.result is not None
        instance.record = self.job.write(instance.index, instance.result)
