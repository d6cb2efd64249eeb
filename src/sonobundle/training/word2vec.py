"""Word vectors by skip-gram with negative sampling (Mikolov et al., 2013)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, logsigmoid

_WINDOW = 5
_NEGATIVES = 5  # for each pair of neighbours
_BATCH = 256  # words
_NOISE = 64  # A batch shares this many random words as its negatives.
_LEARNING_RATE = 0.01
_WORDS_TO_READ = 300_000  # A short corpus is read again until about this many were seen.
_OFFSETS = torch.tensor([offset for offset in range(-_WINDOW, _WINDOW + 1) if offset])
_NEARNESS = (_WINDOW + 1 - _OFFSETS.abs()) / _WINDOW  # How often a window of random width would reach that far.


def learn_word2vec(vectors: Tensor, fixed: int, sentences: Sequence[np.ndarray]) -> None:
    """Fill the rows from `fixed` on, in the space of the rows before, for the words that occur. Word 0 is none."""
    gap = np.zeros(_WINDOW, np.int64)  # No window reaches into another sentence.
    text = torch.from_numpy(np.concatenate([gap, *(np.append(each[each > 0], gap) for each in sentences)]))
    places, counts = text.nonzero()[:, 0], text[text > 0].bincount(minlength=len(vectors))
    new = (counts > 0) & (torch.arange(len(vectors)) >= fixed)
    if not new.any():
        return
    random = torch.Generator().manual_seed(0)
    start = (torch.rand(vectors.shape, generator=random) - 0.5) / vectors.shape[1]
    words, contexts = torch.where(new[:, None], start, vectors), torch.zeros_like(vectors)
    optimizer = torch.optim.SparseAdam([words.requires_grad_(), contexts.requires_grad_()], _LEARNING_RATE)
    epochs = int(np.clip(_WORDS_TO_READ // len(places), 5, 100))
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - epoch / epochs)
        batches = places[torch.randperm(len(places), generator=random)].split(_BATCH)
        noises = torch.multinomial(counts**0.75, len(batches) * _NOISE, replacement=True, generator=random)
        for batch, noise in zip(batches, noises.split(_NOISE), strict=True):
            rows, columns, seen, expected = _pairs(text[batch], text[batch[:, None] + _OFFSETS], noise)
            centres = embedding(rows, words, sparse=True)
            scores = centres.where(new[rows, None], centres.detach()) @ embedding(columns, contexts, sparse=True).T
            optimizer.zero_grad()
            (-seen * logsigmoid(scores) - expected * logsigmoid(-scores)).sum().backward()
            optimizer.step()
    vectors[new] = words.detach()[new]


def _pairs(centres: Tensor, neighbours: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The distinct words and contexts of a batch, and the weight of each pair of them as an example and as a negative.

    Reports repeat few words, so one product of the distinct ones costs far less than a product for every pair.
    """
    rows, row = centres.unique(return_inverse=True)
    columns, column = torch.cat([noise, neighbours.flatten()]).unique(return_inverse=True)
    cells = row[:, None] * len(columns) + column[len(noise) :].view_as(neighbours)
    seen = cells.flatten().bincount((_NEARNESS * (neighbours > 0)).flatten(), len(rows) * len(columns))
    seen = seen.view(len(rows), len(columns))
    share = column[: len(noise)].bincount(minlength=len(columns)) / len(noise)
    return rows, columns, seen, _NEGATIVES * seen.sum(1, keepdim=True) * share
