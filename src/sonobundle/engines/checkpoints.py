"""Trainer handlers that keep the best weights, stop early and resume.

MONAI's `CheckpointSaver` writes in place, so a kill can leave half a file, and its handlers count in epochs, which a
budget in minutes may not even reach once. Hence these.
"""

import math
import time
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator

from sonobundle.engines.distributed import agreed, is_first, share_statistics
from sonobundle.engines.networks import load_state, save_state
from sonobundle.engines.schedule import Schedule

BEST, LAST = "best.pt", "last.pt"


def _save(file: Path, state: dict[str, Any]) -> None:
    if is_first():
        save_state(file, state)


class KeepBest:
    """Validates at even steps of the schedule, saves the best weights and stops when they no longer improve.

    Args:
        evaluator: runs on the validation data.
        schedule: the trainer's schedule.
        folder: where `best.pt` goes.
        metric: the evaluator's metric to judge by. A name that ends in `loss` is better when lower. With None,
            validation only feeds the log and the check for divergence, and the latest weights are kept.
        times: how often to validate over the whole schedule, at most.
        patience: stop after this many validations without a better score.
    """

    def __init__(
        self,
        evaluator: SupervisedEvaluator,
        schedule: Schedule,
        folder: Path,
        metric: str | None,
        times: int,
        patience: int | None = None,
    ) -> None:
        self.evaluator, self.schedule, self.file = evaluator, schedule, folder / BEST
        self.metric, self.times, self.patience = metric, times, patience
        self.best = load_state(self.file)["score"] if self.file.exists() else -math.inf
        self.mark, self.stale, self._not_before = 0, 0, 0.0

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._validate_if_due)

    def state_dict(self) -> dict[str, int]:
        return {"mark": self.mark, "stale": self.stale}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.mark, self.stale = state["mark"], state["stale"]

    def _validate_if_due(self) -> None:
        started, mark = time.monotonic(), int(self.schedule.progress * self.times + 1e-9)
        if mark == self.mark or (self.schedule.minutes and mark < self.times and agreed(started < self._not_before)):
            return
        self.mark = mark
        share_statistics(self.evaluator.network)
        weights = self.evaluator.network.state_dict()
        # The last step's loss came before its update, so it says nothing of these weights.
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise self.schedule.diverged(self.schedule.steps)
        self.evaluator.run()
        if not all(map(math.isfinite, self.evaluator.state.metrics.values())):
            raise self.schedule.diverged(self.schedule.steps)
        # Of a budget in minutes, validation gets a twentieth.
        self._not_before = started + 20 * (time.monotonic() - started)
        score = self._score()
        self.stale = 0 if self.metric is None or score > self.best else self.stale + 1
        if score >= self.best:
            self.best = score
            _save(self.file, {"score": score, "network": weights})
        self.schedule.stopped = self.stale == self.patience

    def _score(self) -> float:
        """Higher is better. Without a metric all tie, and a tie goes to the later weights."""
        if self.metric is None:
            return 0.0
        return float(self.evaluator.state.metrics[self.metric]) * (-1 if self.metric.endswith("loss") else 1)


class _Shuffle:
    """torch's generator. Without it, each resume would start on the same samples as the run did."""

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {"state": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        torch.set_rng_state(state["state"])


class Resume:
    """Saves `parts` to `last.pt` every few seconds and at the end, and takes them up again at the start."""

    def __init__(self, folder: Path, parts: dict[str, Any], every_seconds: float) -> None:
        self.file, self.parts, self.every_seconds = folder / LAST, parts | {"shuffle": _Shuffle()}, every_seconds
        self._due = 0.0

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, self._load)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._save_if_due)
        trainer.add_event_handler(Events.COMPLETED, self._save)

    def _load(self) -> None:
        if self.file.exists():
            for name, state in load_state(self.file).items():
                self.parts[name].load_state_dict(state)

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        _save(self.file, {name: part.state_dict() for name, part in self.parts.items()})
        self._due = time.monotonic() + self.every_seconds
