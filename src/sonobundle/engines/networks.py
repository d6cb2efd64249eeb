"""Getting a network ready: for training, from another model's weights, or from a saved bundle."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sonobundle.bundles.catalog import WEIGHTS, open_trained
from sonobundle.custom_nets.cpu_training import adapt_to_cpu
from sonobundle.engines.hardware import keep_freed_memory
from sonobundle.errors import InputError
from sonobundle.files import atomic


def load_state(path: Path) -> dict[str, Any]:
    """Read tensors and plain values, and never code."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path}: damaged, or more than plain weights. Copy the file again, or retrain.") from error


def save_state(path: Path, state: dict[str, Any]) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(state, file)


def trained_network(network: nn.Module, bundle_root: str, device: torch.device) -> nn.Module:
    """`network` with the bundle's weights, on `device`."""
    network.load_state_dict(load_state(open_trained(bundle_root).root / WEIGHTS))
    return network.to(device).eval()


def starting_network(network: nn.Module, init: str | None, device: torch.device) -> nn.Module:
    """`network`, laid out for fast training on `device`, with every weight of the model `init` that fits it."""
    if init:
        _take_fitting_weights(network, init)
    if torch.device(device).type == "cpu":
        keep_freed_memory()
        adapt_to_cpu(network)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _take_fitting_weights(network: nn.Module, init: str) -> None:
    own, offered = network.state_dict(), load_state(open_trained(init).root / WEIGHTS)
    offered = {re.sub(r"^(members\.0\.)+", "", name): weight for name, weight in offered.items()}  # an ensemble's first
    fitting = {name: weight for name, weight in offered.items() if name in own and own[name].shape == weight.shape}
    share = sum(weight.numel() for weight in fitting.values()) / sum(weight.numel() for weight in own.values())
    if share < 0.5:
        raise InputError(
            f"{init}: its weights fit only {share:.0%} of this network. Start from a model with the same backbone and "
            "recipe, or use --set init=null."
        )
    network.load_state_dict(fitting, strict=False)


def parameter_groups(network: nn.Module, learning_rate: float, backbone_share: float) -> list[dict[str, Any]]:
    """Optimizer groups in which a pretrained backbone learns at `backbone_share` of the rate of the new layers."""
    backbone: list[nn.Parameter] = []
    fresh: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        (backbone if "backbone." in name else fresh).append(parameter)
    return [{"params": fresh, "lr": learning_rate}, {"params": backbone, "lr": learning_rate * backbone_share}]
