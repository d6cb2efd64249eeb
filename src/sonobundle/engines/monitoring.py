"""Trainer handlers that show how training goes: a progress bar and TensorBoard."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ignite.engine import Engine, Events
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from sonobundle.engines.distributed import is_first
from sonobundle.engines.schedule import Schedule
from sonobundle.transforms.drawing import draw_outlines


def _unless_tensorboards(report: Callable[[threading.ExceptHookArgs], Any], failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread would print a traceback on a full disk, although the next write raises its error anyway."""
    if not type(failure.thread).__module__.startswith("tensorboard."):
        report(failure)


class ProgressBar:
    """Shows the share done, the time left and the latest validation scores."""

    def __init__(self, schedule: Schedule, evaluator: Engine) -> None:
        self.schedule, self.evaluator = schedule, evaluator

    def attach(self, trainer: Engine) -> None:
        if not is_first():
            return
        trainer.add_event_handler(Events.STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._update)
        trainer.add_event_handler(Events.COMPLETED, self._close)
        trainer.add_event_handler(Events.EXCEPTION_RAISED, self._close_and_raise)

    def _open(self) -> None:
        self.bar = tqdm(
            total=1.0,
            initial=self.schedule.progress,
            bar_format="Training {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            miniters=0,
            smoothing=0,
        )

    def _update(self, trainer: Any) -> None:
        scores = {"loss": trainer.state.output["loss"].item(), **self.evaluator.state.metrics}
        self.bar.set_postfix(scores, refresh=False)
        self.bar.update(self.schedule.progress - self.bar.n)

    def _close(self) -> None:
        self.bar.close()

    def _close_and_raise(self, _: Engine, error: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()  # so that the error gets a line of its own
        raise error


class TensorBoard:
    """Logs the loss, the learning rate, validation scores and validation pictures, by steps that survive a resume."""

    def __init__(self, schedule: Schedule, evaluator: Engine, folder: Path) -> None:
        self.schedule, self.evaluator, self.folder = schedule, evaluator, folder

    def attach(self, trainer: Engine) -> None:
        if not is_first():
            return
        self.earlier_hook = threading.excepthook
        threading.excepthook = partial(_unless_tensorboards, self.earlier_hook)
        self.writer = SummaryWriter(str(self.folder))
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._log_step)
        trainer.add_event_handler(Events.COMPLETED, self._close)
        self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._log_pictures)
        self.evaluator.add_event_handler(Events.COMPLETED, self._log_scores)

    def _close(self) -> None:
        self.writer.close()
        threading.excepthook = self.earlier_hook

    def _log_step(self, trainer: Any) -> None:
        if self.schedule.steps % 10 == 1:
            self.writer.add_scalar("train_loss", trainer.state.output["loss"].item(), self.schedule.steps)
            for name in (name for name in trainer.state.output if name.endswith("_loss")):
                self.writer.add_scalar(name, trainer.state.output[name].item(), self.schedule.steps)
            self.writer.add_scalar("learning_rate", self.schedule.optimizer.param_groups[0]["lr"], self.schedule.steps)

    def _log_scores(self, evaluator: Engine) -> None:
        for name, score in evaluator.state.metrics.items():
            self.writer.add_scalar(name, score, self.schedule.steps)

    def _log_pictures(self, evaluator: Any) -> None:
        batch = {key: evaluator.state.output[key][:6].cpu().numpy() for key in ("image", "label", "pred")}
        if evaluator.state.iteration > 1 or batch["image"].ndim != 4:
            return
        pictures = []
        for image, label, logits in zip(*batch.values(), strict=True):
            grey = cv2.convertScaleAbs(image[0] - image[0].min(), alpha=255 / max(np.ptp(image[0]), 1e-6))
            masks = {"ours": logits[0] > 0, "expert": label[0] > 0.5} if label.ndim == 3 else {}
            pictures.append(draw_outlines(grey, **masks))
        self.writer.add_image("validation", np.hstack(pictures), self.schedule.steps, dataformats="HWC")
