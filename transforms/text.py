"""From a report's text to clauses and words, in English and Chinese, and random changes of it."""

import re
import unicodedata

from numpy.random import RandomState

_HAN = "\u3400-\u9fff"
# NFKC has made the full-width marks plain. A point or a comma between digits belongs to the number.
_CLAUSE_END = re.compile(r"[;!?\n\u3002]|(?<!\d)[.,]|[.,](?!\d)")
_RUNS = re.compile(rf"([{_HAN}]+)|(\d+[.,]\d+|[^\W_{_HAN}]+)")


def split_clauses(text: str) -> list[list[str]]:
    """The words of each clause, in lower case and without punctuation."""
    clauses = _CLAUSE_END.split(unicodedata.normalize("NFKC", text).casefold())
    return [words for clause in clauses if (words := _split_words(clause))]


def _split_words(clause: str) -> list[str]:
    return [word for chinese, other in _RUNS.findall(clause) for word in (_segment(chinese) if chinese else [other])]


def _segment(chinese: str) -> list[str]:
    import rjieba  # Its dictionary takes a moment to load, which English should not wait for.

    # Without the model that guesses new words, a term is cut alike in a report and in a short query.
    return rjieba.cut(chinese, hmm=False)


def reorder_clauses[Clause](random: RandomState, clauses: list[Clause]) -> list[Clause]:
    return [clauses[index] for index in random.permutation(len(clauses))]


def excerpt_clauses[Clause](random: RandomState, clauses: list[Clause]) -> list[Clause]:
    """One or more of the clauses, in their order."""
    kept = random.permutation(len(clauses))[: random.randint(len(clauses)) + 1]
    return [clauses[index] for index in sorted(kept)]
