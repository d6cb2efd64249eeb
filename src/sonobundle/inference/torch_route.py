"""Running a job from a bundle's config: the torch network, MONAI transforms and a MONAI evaluator."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.engines import SupervisedEvaluator
from torch import nn

from sonobundle.bundles.catalog import open_trained
from sonobundle.engines.distributed import agreed, gather_at_first, is_first, join_processes, own_share, wait_for_all
from sonobundle.engines.workflow import is_monais_command
from sonobundle.inference.job import Job
from sonobundle.inference.model import Model
from sonobundle.inference.models import assemble
from sonobundle.inference.runtime import Output


def torch_model(bundle_root: str, network: Any, preprocessing: Callable, postprocessing: Callable) -> Model:
    """The bundle's model, with `network` run by torch between the config's transforms."""
    device = next(network.parameters()).device

    @torch.inference_mode()
    def run(sample: Mapping[str, np.ndarray]) -> Output:
        image = preprocessing(sample)["image"][None].to(device)
        logits, *attention = network.explain(image) if hasattr(network, "explain") else [network(image)]
        probabilities = postprocessing({"pred": logits[0]})["pred"]
        return Output(np.asarray(probabilities.cpu()), np.asarray(attention[0][0].cpu()) if attention else None)

    return assemble(open_trained(bundle_root), run)


def inference_config(bundle_root: str, device: torch.device) -> ConfigParser:
    """A trained bundle's own `inference.json`, so that `evaluate.json` scores just what predicts."""
    bundle, parser = open_trained(bundle_root), ConfigParser()
    parser.read_config(bundle.config("inference"))
    parser.update({"bundle_root": bundle.root, "device": device})
    return parser


class JobEvaluator(SupervisedEvaluator):
    """An evaluator whose iteration is one whole case, so that a clip streams and a bad file costs its own row only.

    Under torchrun each process takes a share of the cases, and the first one writes the summary of them all.
    """

    def __init__(self, job: Job, network: nn.Module, device: torch.device) -> None:
        join_processes()
        share = own_share(len(job.cases))
        super().__init__(device, share, network, iteration_update=self._process_case, decollate=False)
        self.job = job
        self.outcomes: dict[int, Any] = {}

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        with self.job.begin() if is_first() else nullcontext():
            wait_for_all()
            self.job.agree(agreed)
            if self.data_loader:
                super().run(global_epoch)
            outcomes = ChainMap(*gather_at_first(self.outcomes))
            if is_first():
                self.job.finish([outcomes[index] for index in range(len(self.job.cases))])
        # MONAI's command has no other way to an exit status. A program that runs the config itself goes on.
        if is_monais_command() and any(outcome.row["status"] == "error" for outcome in outcomes.values()):
            raise SystemExit(1)

    def _process_case(self, _: Any, index: int) -> Any:
        self.outcomes[index] = self.job.process(index)
        return self.outcomes[index]
