"""Making a complete bundle of a trained retrieval network, or of its folds."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sonobundle.bundles.catalog import GRAPH, WEIGHTS, Bundle, digests_behind, open_trained
from sonobundle.data.case import Case
from sonobundle.engines.checkpoints import BEST
from sonobundle.engines.distributed import is_first
from sonobundle.engines.networks import load_state
from sonobundle.engines.workflow import running_workflow
from sonobundle.evaluation.bootstrap import Metrics
from sonobundle.evaluation.evaluate import Examiner
from sonobundle.evaluation.scoring import Scored
from sonobundle.files import read_json
from sonobundle.retrieval.encoders import TEXT_GRAPH, OnnxEncoders
from sonobundle.retrieval.evaluation import RetrievalScorer
from sonobundle.retrieval.indexing import Indexing
from sonobundle.retrieval.retriever import Retriever
from sonobundle.retrieval.store import OWN_INDEX
from sonobundle.retrieval.vocabulary import Vocabulary
from sonobundle.training.finish import conclude_run, describe_training, digests_of, plain_definition
from sonobundle.training.fusion import conclude_folds
from sonobundle.training.retrieval_features import has_finder
from sonobundle.training.retrieval_linear import fit_baseline, fit_probe
from sonobundle.training.retrieval_start import WORD_VECTORS
from sonobundle.training.run import Run, logger
from sonobundle.training.saving import (
    build_network,
    derive,
    export_onnx,
    save_configs_and_weights,
)

_BASELINES = " Beside each figure stand CCA on the same features, and chance."


def finish_retrieval(run: Run) -> list[Scored]:
    """Save the best weights as a bundle, and return its scores on the held-out cases."""
    if not is_first():
        return []
    parser, splits = running_workflow().parser, run.splits
    setting = parser.get_parsed_content
    network = setting("network").cpu().eval()
    (member,) = network.members
    member.gan.load_state_dict(load_state(run.checkpoints / BEST)["network"])
    train, val = (setting(f"{part}#dataset").data for part in ("train", "validate"))
    fit_baseline(member.baseline, member.gan.word_cnn, train, val)
    if member.gan.class_share:
        fit_probe(member, train)

    traits = {"organ": setting("organ"), "masks": has_finder(network)}
    bundle = derive(run.bundle, run.root, setting("image_size"), 2, traits)
    trained_on = digests_of(run, setting("init"))
    examiner = _save(bundle, run.bundle, network, plain_definition(parser), setting("vocabulary"), trained_on)
    if run.fold is None:
        _index_own_cases(examiner, splits.train + splits.val)
    return conclude_run(run, bundle, examiner, describe_training(run, setting("schedule")) + _BASELINES)


def fuse_retrieval_folds(folds: Sequence[Path], scored: list[Scored], out: Path) -> Metrics:
    """Make `out` the ensemble of its folds' CM-GANs, on the one backbone that they share."""
    members = [open_trained(fold) for fold in folds]
    first, vocabularies = members[0], [Vocabulary.of_run(fold) for fold in folds]
    vocabulary = Vocabulary(digest for each in vocabularies for digest in each.digests)
    definitions = [read_json(member.config("inference"))["network_def"] for member in members]
    definition = definitions[0] | {"words": len(vocabulary), "classes": [each["classes"][0] for each in definitions]}
    network: Any = build_network(definition).eval()
    for position, (fold, own) in enumerate(zip(folds, vocabularies, strict=True)):
        state = load_state(fold / WEIGHTS)
        # To each fold, the words that only others know stay unknown.
        rows = [0, *(own.numbers.get(digest, 0) for digest in vocabulary.digests)]
        state[WORD_VECTORS] = state[WORD_VECTORS][rows]
        network.members[position].load_state_dict(_part(state, "members.0."))
        network.backbone.load_state_dict(_part(state, "backbone."))

    bundle = derive(first, out, first.image_size, 2, {"masks": has_finder(network)})
    examiner = _save(bundle, first, network, definition, vocabulary, digests_behind(members))
    _index_own_cases(examiner, [each.case for each in scored])
    subject = "all cases, each ranked within the fold that held it out"
    return conclude_folds(bundle, examiner, scored, subject, len(folds), _BASELINES)


def _part(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): weight for name, weight in state.items() if name.startswith(prefix)}


class _Method(nn.Module):
    """One of a network's methods as a network, for export."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, given: Tensor) -> tuple[Tensor, Tensor]:
        return getattr(self.network, self.name)(given)


def _save(
    bundle: Bundle,
    template: Bundle,
    network: nn.Module,
    definition: dict[str, Any],
    vocabulary: Vocabulary,
    trained_on: dict[str, set[str]],
) -> Examiner:
    """Write the model's files, and return an examiner of what was written."""
    image, words = torch.zeros(1, 2, bundle.image_size, bundle.image_size), torch.zeros(1, 8, dtype=torch.long)
    outputs = {"output_names": ["embedding", "cca"]}
    bundle.metadata["network_data_format"]["outputs"]["pred"] |= {
        "num_channels": network(image).size(1),
        "channel_def": template.metadata["network_data_format"]["outputs"]["pred"]["channel_def"],
    }
    save_configs_and_weights(bundle, template, network, definition, trained_on)
    vocabulary.save(bundle.root)
    export_onnx(_Method(network, "embed_image"), image, bundle.root / GRAPH, input_names=["image"], **outputs)
    any_length = {"input_names": ["words"], "dynamic_axes": {"words": {1: "length"}}}
    export_onnx(_Method(network, "embed_text"), words, bundle.root / TEXT_GRAPH, **any_length, **outputs)
    return Examiner(Retriever(bundle, OnnxEncoders(bundle)), any_anatomy=True, scorer=RetrievalScorer())


def _index_own_cases(examiner: Examiner, cases: list[Case]) -> None:
    """So that `predict` and `search` have reports to find from the start."""
    assert isinstance(examiner.model, Retriever)
    folder = examiner.model.bundle.root / OWN_INDEX
    shutil.rmtree(folder, ignore_errors=True)  # An interrupted attempt may have left one.
    count = Indexing(examiner.model, cases, folder, any_anatomy=True).run()["cases"]
    logger.info("Indexed %d cases. Try: sonobundle search %s --text TEXT", count, folder)
