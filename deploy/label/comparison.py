"""Whether a new run does as well as the model that it would replace."""

import csv
from pathlib import Path
from statistics import fmean
from typing import Any

from sonobundle.bundles.catalog import SPLIT
from sonobundle.data.case import Case
from sonobundle.data.sources import load_cases
from sonobundle.evaluation.evaluate import Examiner
from sonobundle.inference.model import Model


def validation_cases(run: Path, manifest: Path) -> list[Case]:
    """By the run's own record, since training may have moved cases there."""
    with (run / SPLIT).open(newline="", encoding="utf-8-sig") as file:
        names = {row["image"] for row in csv.DictReader(file) if row["split"] == "val"}
    return [case for case in load_cases(manifest) if case.name in names]


def agreement(model: Model, cases: list[Case]) -> float:
    """A classifier's accuracy, or a segmenter's mean Dice, in which a scan without a lesion counts 1 if left empty."""
    return fmean(_credit(scored.row) for scored in Examiner(model, any_anatomy=True).score_all(cases))


def _credit(row: dict[str, Any]) -> float:
    return row.get("dice", row.get("correct", row.get("false_alarm") is False))
