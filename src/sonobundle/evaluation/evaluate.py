"""Evaluating a model on a data set."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy

from sonobundle.bundles.catalog import digests_behind
from sonobundle.data.case import SPLITS, Case
from sonobundle.data.cells import fold_text
from sonobundle.data.digests import pixel_digest
from sonobundle.data.patients import identify_patients
from sonobundle.data.sources import Columns, Source, load_cases
from sonobundle.errors import InputError
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.evaluation.classification import ClassificationScorer
from sonobundle.evaluation.embeddings import NeighbourScorer
from sonobundle.evaluation.report import OUTPUTS, log_evaluation, write_evaluation
from sonobundle.evaluation.scoring import Scored, Scorer, Unscorable
from sonobundle.evaluation.segmentation import SegmentationScorer
from sonobundle.folders import claim, refuse_overwriting
from sonobundle.inference.classifier import NO_MASK, Classifier
from sonobundle.inference.job import Job, contained, files_of
from sonobundle.inference.model import Model
from sonobundle.inference.models import ModelSource, load
from sonobundle.parallel import in_parallel

logger = logging.getLogger("sonobundle")


class Examiner:
    """Predicts on cases and scores them, noting those that shaped the model or its segmenter."""

    def __init__(self, model: Model, any_anatomy: bool = False, scorer: Scorer | None = None) -> None:
        self.model, self.any_anatomy = model.impartial(), any_anatomy
        classifying = NeighbourScorer if model.bundle.votes else ClassificationScorer
        self.scorer = scorer or (classifying(model) if isinstance(model, Classifier) else SegmentationScorer())
        bundles = [each.bundle for each in (model, getattr(model, "segmenter", None)) if each]
        seen = digests_behind(bundles)
        self.patients = {fold_text(patient) for bundle in bundles for patient in bundle.patients()}
        self.seen_in = {digest: part for part in ("val", "train") for digest in seen[part]}

    def score(self, case: Case) -> Scored:
        row: dict[str, Any] = {
            "image": case.name,
            "patient": case.patient,
            "label": case.label,
            "status": "ok",
            "message": "",
        }
        scored = Scored(case, self.model, row)
        try:
            if not (case.outlined if self.scorer.needs == "mask" else getattr(case, self.scorer.needs)):
                raise Unscorable(f"It has no {self.scorer.needs}.")
            if self.model.needs_masks and not case.outlined:
                raise Unscorable("It has no mask to crop to.")
            with contained(case):
                result = self.model.predict_case(case, any_anatomy=self.any_anatomy)
            if result.status != "ok":
                raise Unscorable(result.message)
            row["seen_in"] = self.seen_in.get(pixel_digest(result.scan), "")
            row["trained_on"] = row["seen_in"] == "train"
            # A case without a patient has its row or its file's name for one, which other data sets have too.
            row["patient_seen"] = case.patient != case.origin and fold_text(str(case.patient)) in self.patients
            self.scorer.score(scored, result)
        except (InputError, Unscorable) as error:
            row |= {"status": "skipped" if isinstance(error, Unscorable) else "error", "message": str(error)}
        return scored

    def score_all(self, cases: Sequence[Case]) -> list[Scored]:
        return self.compare(list(in_parallel(self.score, cases)))

    def compare(self, scored: list[Scored]) -> list[Scored]:
        self.scorer.compare([each for each in scored if each.row["status"] == "ok"])
        return scored


class Evaluation(Job[Scored]):
    """See `sonobundle.evaluate`.

    Attributes:
        errors: after the run, the messages of the cases that failed.
    """

    def __init__(
        self,
        model: ModelSource,
        data: Source,
        out: str | Path,
        split: str | None = None,
        by: str | None = None,
        segmenter: ModelSource | None = None,
        any_anatomy: bool = False,
        columns: Columns = None,
        scorer: Scorer | None = None,
    ) -> None:
        self.examiner, self.out = Examiner(load(model, segmenter), any_anatomy, scorer), Path(out)
        cases, self.subject = select_split(load_cases(data, columns), split)
        if self.examiner.model.needs_masks and not any(case.masks or case.outlines for case in cases):
            raise InputError(f"{self.examiner.model.bundle.root}: {NO_MASK}")
        self.cases, self.by = identify_patients(cases), by and fold_text(by)
        known = {"label", "patient", *(column for case in cases for column in case.columns)}
        if self.by and self.by not in known:
            raise InputError(f"--by {by}: the data have no such column. Choose from {', '.join(sorted(known))}.")
        refuse_overwriting(self.out, OUTPUTS, files_of(data, cases))
        self.errors: list[str] = []

    def begin(self) -> AcquireReturnProxy:
        lock = claim(self.out, "evaluate", OUTPUTS)
        for name in OUTPUTS:
            (self.out / name).unlink(missing_ok=True)
        return lock

    def process(self, index: int) -> Scored:
        scored = self.examiner.score(self.cases[index])
        if self.by and self.by not in ("label", "patient"):
            scored.row[f"by_{self.by}"] = scored.case.columns.get(self.by, "").strip()
        return scored

    def finish(self, outcomes: list[Scored]) -> Metrics:
        for each in outcomes:
            each.model = self.examiner.model
        self.examiner.compare(outcomes)
        by = self.by and (self.by if self.by in ("label", "patient") else f"by_{self.by}")
        metrics = write_evaluation(
            self.out, self.examiner.model.bundle, self.examiner.scorer, outcomes, self.subject, by
        )
        rows = [each.row for each in outcomes]
        self.errors = [row["message"] for row in rows if row["status"] == "error"]
        log_evaluation(self.out, metrics, outcomes, self.subject)
        if self.by:
            logger.info("The figures by %s are in the report, and in groups.json.", self.by)
        if unscored := [row for row in rows if row["status"] != "ok"]:
            first = self.errors[0] if self.errors else f"{unscored[0]['image']}: {unscored[0]['message']}"
            logger.warning("Not scored: %d of %d cases (see cases.csv). %s", len(unscored), len(rows), first)
        return metrics


def select_split(cases: list[Case], split: str | None) -> tuple[list[Case], str]:
    """The cases of a split, and words for them. By default, the test split where there is one."""
    split = split or ("test" if any(case.split == "test" for case in cases) else "all")
    if split == "all":
        return cases, "all cases"
    chosen = [case for case in cases if case.split == split]
    if not chosen:
        present = [name for name in SPLITS if any(case.split == name for case in cases)]
        own = "" if present else " If training split these data, the run's private/report.html scores its test cases."
        raise InputError(f"No case is in the {split} split. Use --split {' or '.join([*present, 'all'])}.{own}")
    return chosen, f"the {split} split"
