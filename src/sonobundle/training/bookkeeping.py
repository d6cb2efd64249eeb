"""The handlers that every bundle's trainer ends with."""

from ignite.engine import Engine
from torch import nn
from torch.optim import Optimizer

from sonobundle.engines.checkpoints import KeepBest, Resume
from sonobundle.engines.monitoring import ProgressBar, TensorBoard
from sonobundle.training.run import Run


class Bookkeeping:
    """Saves a checkpoint to resume from `every_seconds`, logs to TensorBoard and shows a progress bar.

    List it after `keep_best`, so that a checkpoint holds the outcome of its step's validation.
    """

    def __init__(
        self, run: Run, network: nn.Module, optimizer: Optimizer, keep_best: KeepBest, every_seconds: float
    ) -> None:
        schedule, evaluator = keep_best.schedule, keep_best.evaluator
        parts = {"network": network, "optimizer": optimizer, "schedule": schedule, "best": keep_best}
        self.handlers: tuple[Resume, TensorBoard, ProgressBar] = (
            Resume(run.checkpoints, parts, every_seconds),
            TensorBoard(schedule, evaluator, run.logs),
            ProgressBar(schedule, evaluator),
        )

    def attach(self, trainer: Engine) -> None:
        for handler in self.handlers:
            handler.attach(trainer)
