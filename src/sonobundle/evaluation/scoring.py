"""What it takes to score one kind of model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sonobundle.data.case import Case
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.inference.model import Model
from sonobundle.results.lesion import Lesion
from sonobundle.results.result import Result


class Unscorable(Exception):  # noqa: N818
    """A sound case that gives no score. It is listed as skipped, with this reason."""


@dataclass
class Scored:
    """One case: its row of `cases.csv`, and the model that saw it."""

    case: Case
    model: Model
    row: dict[str, Any]
    frame_probabilities: np.ndarray | None = field(default=None, repr=False)
    key_frame: int = 0
    lesion: Lesion | None = field(default=None, repr=False)  # the largest, where a scorer comes back to it

    def __getstate__(self) -> dict[str, Any]:
        """The model stays behind when a case goes to another process, which has its own."""
        return vars(self) | {"model": None}


class Scorer:
    """
    Attributes:
        needs: what a case must have to be scored, `mask`, `label` or `report`.
        legend: how to read the pictures of the worst cases.
    """

    needs: str
    legend: str
    template = "evaluation.html"

    def score(self, scored: Scored, result: Result) -> None:
        """Add to the row. Raise `InputError` for a faulty case, and `Unscorable` for one to skip."""
        raise NotImplementedError

    def compare(self, scored: list[Scored]) -> None:
        """Add what depends on all the scored cases together, once each has been scored."""

    def metrics(self, scored: list[Scored]) -> Metrics:
        raise NotImplementedError

    def plots(self, scored: list[Scored]) -> list[str]:
        raise NotImplementedError

    def worst_first(self, scored: list[Scored]) -> list[Scored]:
        raise NotImplementedError

    def illustrate(self, scored: Scored, result: Result) -> tuple[np.ndarray, str]:
        """A picture of the case and its caption."""
        raise NotImplementedError
