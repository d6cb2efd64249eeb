"""How far training has come, in epochs or in minutes, and the learning rate that goes with it."""

import math
import sys
import time
from typing import Any

from ignite.engine import Engine, Events
from torch.optim import Optimizer

from sonobundle.engines.distributed import agreed
from sonobundle.errors import InputError

_WARM_UP = 0.05


class Schedule:
    """A trainer handler that sets the learning rate and ends the run.

    Args:
        optimizer: its groups' rates are the peak rates.
        minutes: fit the schedule into this time, in place of the trainer's `max_epochs`.
        cosine: warm up and then anneal to zero, or else keep the rate constant.
        stages: without `cosine`, divide the schedule into this many parts, each at a tenth of the rate before.
    """

    def __init__(
        self, optimizer: Optimizer, minutes: float | None = None, cosine: bool = True, stages: int = 1
    ) -> None:
        if minutes is not None and not 0 < minutes < math.inf:
            raise InputError(f"minutes={minutes}: give a time above zero.")
        self.optimizer, self.minutes, self.cosine, self.stages = optimizer, minutes, cosine, stages
        self.peaks = [group["lr"] for group in optimizer.param_groups]
        self.steps, self.seconds, self.stopped = 0, 0.0, False

    @property
    def progress(self) -> float:
        """From 0 at the start to 1 at the end."""
        share = self.seconds / (60 * self.minutes) if self.minutes else self.steps / self._planned_steps
        return 1.0 if self.stopped else min(share, 1.0)

    def attach(self, trainer: Engine) -> None:
        state: Any = trainer.state
        if state.max_epochs < 1:
            raise InputError(f"epochs={state.max_epochs}: give one or more.")
        self._planned_steps = state.max_epochs * state.epoch_length
        if self.minutes:
            state.max_epochs = sys.maxsize
        trainer.add_event_handler(Events.STARTED, self._start_clock)
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set_rate)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._count_step)
        # Checked when the next batch is fetched, so that the other handlers have seen the last step.
        trainer.add_event_handler(Events.GET_BATCH_COMPLETED, self._end_if_done)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "seconds": self.seconds, "stopped": self.stopped}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.seconds, self.stopped = state["steps"], state["seconds"], state["stopped"]

    def diverged(self, step: int) -> InputError:
        return InputError(
            f"The loss diverged at step {step}. Train into a new folder with a lower rate, such as "
            f"--set learning_rate={self.peaks[0] / 10:g}."
        )

    def _start_clock(self) -> None:
        self._last_step = time.monotonic()

    def _set_rate(self) -> None:
        factor = 0.1 ** int(self.progress * self.stages)
        if self.cosine:
            factor = min(0.05 + self.progress / _WARM_UP, 1) * (1 + math.cos(math.pi * self.progress)) / 2
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = peak * factor

    def _count_step(self, trainer: Any) -> None:
        if not trainer.state.output["loss"].isfinite():
            raise self.diverged(self.steps + 1)
        now = time.monotonic()
        self.steps, self.seconds, self._last_step = self.steps + 1, agreed(self.seconds + now - self._last_step), now

    def _end_if_done(self, trainer: Engine) -> None:
        if self.progress >= 1:
            trainer.terminate()
