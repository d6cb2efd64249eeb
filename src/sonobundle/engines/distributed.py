"""Several processes under torchrun. Without it, each function here acts as for one process."""

import atexit
import logging
import os
from collections.abc import Sized
from datetime import timedelta
from typing import Any

import torch
from monai.data import partition_dataset
from torch import Tensor, distributed, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from sonobundle.engines.hardware import best_device
from sonobundle.errors import InputError


def join_processes(training: bool = False) -> None:
    """Join torchrun's other processes, each on a GPU of its own. For `training`, they then share their gradients."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or distributed.is_initialized():
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(best_device())
    # Predicting exchanges only rows, at the very end, when one process may be hours behind another.
    backend = "nccl" if training and torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=1 if training else 168))
    atexit.register(distributed.destroy_process_group)
    if training:
        register_optimizer_step_pre_hook(_average_gradients)
    if not is_first():
        logging.getLogger("sonobundle").setLevel(logging.ERROR)


def processes() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_first() -> bool:
    """Whether this is the one process that writes."""
    return rank() == 0


def wait_for_all() -> None:
    if processes() > 1:
        distributed.barrier()


def agreed[Value](value: Value) -> Value:
    """The first process's value, for decisions that hang on a clock."""
    box = [value]
    if processes() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def own_share(count: int) -> list[int]:
    """This process's part of range(count). The parts neither overlap nor leave anything out."""
    parts = partition_dataset(range(count), num_partitions=min(processes(), count))
    return list(parts[rank()]) if rank() < len(parts) else []


def validation_share(dataset: Sized) -> list[int]:
    """A sampler for an evaluator, whose metrics gather from every process."""
    if len(dataset) < processes():
        raise InputError(f"There are {len(dataset)} validation images for {processes()} processes. Start fewer.")
    return own_share(len(dataset))


def gather_at_first[Value](value: Value) -> list[Value]:
    """Every process's value for the first process, and nothing for the others."""
    if processes() == 1:
        return [value]
    gathered: list[Any] = [None] * processes() if is_first() else []
    distributed.gather_object(value, gathered or None)
    return gathered


def gather_rows(rows: Tensor) -> Tensor:
    """All processes' rows, however many each has. Gradients flow back to this process's own.

    They come back multiplied by the number of processes, which averaging the gradients undoes.
    """
    if processes() == 1:
        return rows
    parts: list[Any] = [None] * processes()
    distributed.all_gather_object(parts, rows.detach().cpu())
    parts[rank()] = rows.detach() + (rows - rows.detach()) * processes()
    return torch.cat([part.to(rows.device) for part in parts])


def share_statistics(network: nn.Module) -> None:
    """Give every process the first one's batch-norm statistics, so that all validate the network that is saved."""
    for buffer in network.buffers() if processes() > 1 else ():
        distributed.broadcast(buffer, 0)


def _average_gradients(optimizer: Optimizer, *_: Any) -> None:
    """DistributedDataParallel would need the set of learning weights fixed; transfer and GANs change it as they go."""
    gradients = [each.grad for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
    flat = torch.cat([gradient.flatten() for gradient in gradients]) / processes()
    distributed.all_reduce(flat)
    for gradient, mean in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
        gradient.copy_(mean.view(gradient.shape))
