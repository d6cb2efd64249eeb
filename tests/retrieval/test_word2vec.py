"""Skip-gram on reports of two kinds, in which the words 1 and 9 stand for each other, and so do 2 and 10."""

import numpy as np
import pytest
import torch

from sonobundle.training.word2vec import learn_word2vec

SENTENCES = [np.array(words) for words in ([3, 4, 1, 5], [3, 4, 9, 0, 5], [6, 2, 7, 8], [6, 10, 7, 8])] * 40
UNUSED = 11


def start():
    return torch.randn(12, 24, generator=torch.Generator().manual_seed(1))


def learnt(vectors, fixed=1, sentences=SENTENCES):
    vectors = vectors.clone()
    learn_word2vec(vectors, fixed, sentences)
    return vectors


def nearest(vectors, word):
    return torch.cosine_similarity(vectors, vectors[word]).topk(2).indices[1].item()


def test_words_in_like_contexts_end_up_closest_whatever_the_global_seed():
    vectors = learnt(start())
    assert [nearest(vectors, word) for word in (9, 10)] == [1, 2]
    torch.rand(1)
    assert torch.equal(learnt(start()), vectors)


def test_new_words_join_the_space_of_the_fixed_ones_which_do_not_move():
    rotation = torch.linalg.qr(torch.randn(24, 24, generator=torch.Generator().manual_seed(2))).Q
    inherited = learnt(start()) @ rotation
    inherited[9:] = start()[9:]
    vectors = learnt(inherited, fixed=9)
    assert torch.equal(vectors[:9], inherited[:9])
    assert torch.equal(vectors[UNUSED], inherited[UNUSED])
    like, unlike = (torch.cosine_similarity(vectors[[9, 10]], vectors[others]) for others in ([1, 2], [2, 1]))
    assert like.min() > 0.55 > 0.4 > unlike.max()


@pytest.mark.parametrize("sentences", [[], [np.array([0])]])
def test_reports_without_known_words_change_nothing(sentences):
    assert torch.equal(learnt(start(), sentences=sentences), start())
