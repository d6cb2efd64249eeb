"""A run that is under way: its folder and its split."""

import json
import logging
import os
from pathlib import Path
from statistics import mode

from filelock import AcquireReturnProxy

from sonobundle.bundles.catalog import METADATA, SPLIT, Bundle, open_bundle
from sonobundle.data.case import SPLITS, Case
from sonobundle.data.classes import is_a_guess, order_classes
from sonobundle.data.problems import counted
from sonobundle.data.sources import Columns, Source, load_cases
from sonobundle.data.splits import Needs, SplitPlan, Splits, plan_splits
from sonobundle.engines.distributed import is_first
from sonobundle.engines.workflow import running_workflow
from sonobundle.errors import InputError
from sonobundle.files import read_json, write_csv, write_json
from sonobundle.folders import claim, mark_as_output
from sonobundle.training.identity import differences, identify

# Settings that say where things lie. They may change between resumes, and they stay out of the saved configs.
PLACES = ("bundle_root", "dataset_dir", "output_dir", "device", "columns", "split_plan")

RECORD = "private/run.json"

_FINISHED = "{0}: holds a finished run. Name a new folder as --out. To train on from this run, also give --init {0}."
_CROPS = {True: ("crops of the outlined lesions", "false"), False: ("whole scans, since masks are missing", "true")}

logger = logging.getLogger("sonobundle")


def plan_run(
    dataset_dir: Source, needs: Needs, columns: Columns, folds: int, seed: int, unlabelled: bool = False
) -> SplitPlan:
    """Check the data, and decide which cases train, validate and test."""
    plan = plan_splits(dataset_dir, needs, columns, folds, seed, unlabelled)
    for note in plan.notes:
        logger.info(note)
    return plan


def mostly_outlined(dataset_dir: Source, columns: Columns) -> bool:
    """Whether to crop to the lesions: only if that leaves out few labelled cases."""
    cases = [case for case in load_cases(dataset_dir, columns) if case.label and not case.normal]
    crops = sum(case.outlined for case in cases) > 0.9 * len(cases)
    logger.info("Training on %s. To change that, use --set crop=%s.", *_CROPS[crops])
    return crops


class AlreadyTrainedError(InputError):
    """The folder holds this very run, and it has finished."""


def claim_run_folder(folder: Path, with_folds: bool = False, record: str | None = None) -> AcquireReturnProxy:
    """Lock a folder that is new, or holds an interrupted run of the same sort.

    Args:
        record: let a finished run pass if it has this file, by which the caller will tell whether it is the same run.
    """
    if (folder / METADATA).exists() and not (record and (folder / record).exists()):
        raise InputError(_FINISHED.format(folder))
    held = claim(folder, "train")
    if any(folder.glob(f"private/{'' if with_folds else 'folds/*/'}checkpoints/[!.]*.pt")):
        held.lock.release()
        raise _differs(folder, ["folds"])
    mark_as_output(folder)
    return held


def _differs(folder: Path, changed: list[str]) -> InputError:
    if (folder / METADATA).exists():
        return InputError(_FINISHED.format(folder))
    return InputError(
        f"{folder}: holds an interrupted run that differs in {', '.join(changed)}. Repeat its first command to "
        "resume it, or name a new folder."
    )


def _warn_of_other_organs(plan: SplitPlan, organ: str) -> None:
    if others := [min(named) for named in plan.organs if named and organ not in named]:
        logger.warning(
            "Warning: this run is for %s, but the headers of %s name another organ, so `predict` will skip such scans. "
            "If the run is for that organ, start again with --set organ=%s.",
            organ.replace("_", " "),
            counted(len(others), "scan"),
            mode(others),
        )


class Run:
    """Opens `output_dir` for the running training config: a new run, or one to resume.

    Attributes:
        splits: the cases, as `train`, `val` and `test`.
        classes: a classifier's, with the positive one last.
        checkpoints: the folder for checkpoints.
        logs: the folder for TensorBoard.
    """

    def __init__(
        self,
        bundle_root: str,
        output_dir: str,
        plan: SplitPlan,
        fold: int | None = None,
        positive_class: str | None = None,
    ) -> None:
        self.bundle: Bundle = open_bundle(bundle_root)
        self.root, self.plan, self.fold = Path(output_dir), plan, fold
        self.splits: Splits = plan.partition(fold)
        self.classes = [] if self.bundle.segments else order_classes(self.splits.train, positive_class)
        self.private = self.root / "private"
        self.checkpoints, self.logs = self.private / "checkpoints", self.private / "tensorboard"
        config = running_workflow().parser.get()
        settings = {key: value for key, value in config.items() if key not in (*PLACES, "_meta_")}
        self.settings = json.loads(json.dumps(settings, default=os.fspath))  # as they will be read back
        size = running_workflow().parser.get_parsed_content("image_size")
        if self.bundle.segments and (size % 32 or size < 64):
            raise InputError(f"image_size={size}: a U-Net needs a multiple of 32, from 64 up, such as 192.")
        if not is_first():
            return
        self.lock = claim_run_folder(self.root, record=RECORD).lock
        try:
            self._start_or_resume()
        except BaseException:
            self.lock.release()
            raise
        logger.info("Cases: %s.", ", ".join(f"{len(getattr(self.splits, part))} {part}" for part in SPLITS))
        _warn_of_other_organs(plan, running_workflow().parser.get_parsed_content("organ"))
        if len(self.classes) == 2 and "positive_class" in config:
            guess = ", merely by the alphabet" * (positive_class is None and is_a_guess(self.classes))
            logger.info(
                "The positive class is %s%s. To change that, use --set positive_class=NAME.", self.classes[1], guess
            )

    def _start_or_resume(self) -> None:
        identity = identify(self._cases(), self.plan.digests, self.settings)
        finished, saved = (self.root / METADATA).exists(), any(self.checkpoints.glob("[!.]*.pt"))
        if not (finished or saved):
            write_json(self.root / RECORD, identity)
            rows = ({"image": case.name, "patient": case.patient, "split": part} for part, case in self._cases())
            write_csv(self.root / SPLIT, ["image", "patient", "split"], rows)
            return
        if changed := differences(read_json(self.root / RECORD), identity):
            raise _differs(self._whole_run(), changed)
        # A fold whose run goes on is scored again, for the pooled figures.
        if finished and (self.fold is None or not saved or (self._whole_run() / METADATA).exists()):
            raise AlreadyTrainedError(_FINISHED.format(self.root))
        logger.info("Resuming %s.", self.root)

    def _whole_run(self) -> Path:
        return self.root.parents[2] if self.root.match("private/folds/*") else self.root

    def _cases(self) -> list[tuple[str, Case]]:
        return [(part, case) for part in SPLITS for case in getattr(self.splits, part)]
