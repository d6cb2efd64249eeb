"""Making a complete bundle of a trained network."""

import copy
import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import nn

from sonobundle.bundles.catalog import GRAPH, METADATA, TRAINED_ON, WEIGHTS, Bundle
from sonobundle.engines.networks import save_state
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.evaluation.evaluate import Examiner
from sonobundle.evaluation.report import log_evaluation, write_evaluation
from sonobundle.evaluation.scoring import Scored
from sonobundle.files import atomic, read_json, write_bytes, write_json
from sonobundle.inference.models import assemble
from sonobundle.inference.runtime import OnnxNetwork
from sonobundle.results.pages import write_page


def build_network(definition: dict[str, Any]) -> nn.Module:
    return ConfigParser({"network_def": definition}).get_parsed_content("network_def")


def derive(
    template: Bundle, root: Path, size: int, channels: int, traits: dict[str, Any], dimensions: int = 0
) -> Bundle:
    """The bundle that a run of `template` becomes, with `dimensions` if it embeds. Nothing is written yet."""
    metadata = copy.deepcopy(template.metadata)
    metadata["sonobundle"] |= traits
    metadata.pop("eval_metrics", None)
    bundle = Bundle(root, metadata)
    image, output = (
        metadata["network_data_format"]["inputs"]["image"],
        metadata["network_data_format"]["outputs"]["pred"],
    )
    image |= {"spatial_shape": [size, size], "num_channels": channels}
    if channels < 3:
        image["channel_def"] = {"0": image["channel_def"]["0"]} | ({"1": "outline, -1 to 1"} if channels > 1 else {})
    if bundle.segments:
        output["spatial_shape"] = [size, size]
    elif bundle.votes:
        output["num_channels"] = dimensions
    else:
        output["num_channels"] = len(bundle.classes)
        output["channel_def"] = {str(index): f"logit of {name}" for index, name in enumerate(bundle.classes)}
    return bundle


def save_model(
    bundle: Bundle, template: Bundle, network: nn.Module, definition: dict[str, Any], trained_on: dict[str, set[str]]
) -> Examiner:
    """Write the weights, the graph and the template's configs, and return an examiner of what was written."""
    save_configs_and_weights(bundle, template, network, definition, trained_on)
    export_graph(network, (bundle.in_channels, bundle.image_size, bundle.image_size), bundle.root / GRAPH)
    return Examiner(assemble(bundle, OnnxNetwork(bundle)), any_anatomy=True)


def save_configs_and_weights(
    bundle: Bundle, template: Bundle, network: nn.Module, definition: dict[str, Any], trained_on: dict[str, set[str]]
) -> None:
    for config in template.config("inference").parent.glob("[!.]*"):
        if config.name != METADATA.name:
            write_bytes(bundle.root / "configs" / config.name, config.read_bytes())
    inference = read_json(template.config("inference")) | {"image_size": bundle.image_size, "network_def": definition}
    write_json(bundle.config("inference"), inference)
    save_state(bundle.root / WEIGHTS, network.state_dict())
    write_json(bundle.root / TRAINED_ON, {part: sorted(digests) for part, digests in trained_on.items()})


class _Explained(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.network.explain(image)


def export_graph(network: nn.Module, shape: tuple[int, int, int], path: Path) -> None:
    """Save for ONNX Runtime: one `image` of `shape` in; `logits` out, and a classifier's `attention`."""
    explains = hasattr(network, "explain")
    names = {"input_names": ["image"], "output_names": ["logits", "attention"][: 1 + explains]}
    export_onnx(_Explained(network) if explains else network, torch.zeros(1, *shape), path, **names)


def export_onnx(network: nn.Module, example: torch.Tensor, path: Path, **options: Any) -> None:
    with atomic(path) as partial, warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a sixth of the time of the newer one, and writes no source paths into the graph.
        torch.onnx.export(network.eval(), (example,), str(partial), opset_version=20, dynamo=False, **options)


def conclude(bundle: Bundle, examiner: Examiner, scored: list[Scored], subject: str, training: str) -> Metrics:
    """Write the figures and the model card, and last the metadata, which marks the run as finished."""
    metrics = write_evaluation(bundle.root / "private", bundle, examiner.scorer, scored, subject)
    (bundle.root / "private/metrics.json").replace(bundle.root / "metrics.json")
    card = {"metadata": bundle.metadata, "training": training, "subject": subject, "metrics": metrics}
    write_page(bundle.root / "docs/README.md", "card.md", model=bundle.describe(), **card)
    write_json(bundle.root / METADATA, bundle.metadata)
    log_evaluation(bundle.root / "private", metrics, scored, subject)
    return metrics


def remove_checkpoints(root: Path) -> None:
    for folder in list(root.glob("private/**/checkpoints")):
        shutil.rmtree(folder)
