"""A retrieval network's first weights, and its validation during training."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from monai.engines import Evaluator
from torch import Tensor

from sonobundle.bundles.catalog import WEIGHTS, open_trained
from sonobundle.custom_nets.cm_gan import CMGAN
from sonobundle.custom_nets.retrieval_network import RetrievalNetwork
from sonobundle.data.case import Case
from sonobundle.engines.hardware import keep_freed_memory
from sonobundle.engines.networks import load_state
from sonobundle.errors import InputError
from sonobundle.retrieval.ranking import Truth, mean_average_precision
from sonobundle.retrieval.vocabulary import Vocabulary, join_clauses
from sonobundle.training.word2vec import learn_word2vec

WORD_VECTORS = "members.0.gan.word_cnn.vectors.weight"


def starting_retrieval(
    network: RetrievalNetwork,
    init: str | None,
    cases: Sequence[Case],
    vocabulary: Vocabulary,
    word2vec: bool,
    device: torch.device,
) -> RetrievalNetwork:
    """`network` on `device`, with the weights of `init`. With `word2vec`, its word vectors are those, and stay."""
    keep_freed_memory()
    vectors = network.get_parameter(WORD_VECTORS)
    inherited = _inherit(network, init) if init else 1
    if word2vec:
        sentences = [join_clauses(vocabulary.clauses(str(case.report))) for case in cases]
        learn_word2vec(vectors.requires_grad_(False), inherited, sentences)
    return network.to(device)


@torch.no_grad()
def _inherit(network: RetrievalNetwork, init: str) -> int:
    """Take the weights, of an ensemble those of its first fold, and return how many word vectors came with them."""
    own, offered = network.state_dict(), load_state(open_trained(init).root / WEIGHTS)
    fitting = {name: weight for name, weight in offered.items() if name in own and own[name].shape == weight.shape}
    unfit = [name for name in own if name not in fitting and name != WORD_VECTORS and ".classify." not in name]
    if unfit:
        raise InputError(f"{init}: its network has another shape. Leave out the --set options that change the shape.")
    network.load_state_dict(fitting, strict=False)
    own[WORD_VECTORS][: len(offered[WORD_VECTORS])] = offered[WORD_VECTORS]
    return len(offered[WORD_VECTORS])


def truth_of(batch: dict[str, Tensor]) -> Truth:
    return Truth.of([label if label >= 0 else None for label in batch["label"].tolist()], batch["report"].tolist())


class GalleryEvaluator(Evaluator):
    """Embeds the validation pairs, and then ranks them against each other for `val_map`.

    Under torchrun each process does all of this, which on cached features costs less than gathering would.
    """

    def __init__(self, device: torch.device, val_data_loader: Iterable, network: CMGAN) -> None:
        super().__init__(device, val_data_loader, decollate=False)
        self.network = network
        self._batches: list[dict[str, Tensor]] = []

    @torch.no_grad()
    def _iteration(self, engine: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        gan, (features, words) = self.network.eval(), (batch[key].to(self.state.device) for key in ("image", "words"))
        output = batch | {"pred": gan(features).cpu(), "text": gan.embed_text(gan.word_cnn(words)).cpu()}
        self._batches = [*self._batches[: self.state.iteration - 1], output]
        if self.state.iteration == self.state.epoch_length:
            whole = {key: torch.cat([each[key] for each in self._batches]) for key in output.keys() - {"words"}}
            embeddings = whole["pred"].numpy(), whole["text"].numpy()
            self.state.metrics["val_map"] = mean_average_precision(*embeddings, truth_of(whole))
        return output
