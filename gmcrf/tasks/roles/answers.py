"""Predicates and arguments as Python sees them."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.io.roles.propositions import Syntax
from gmcrf.tasks.roles.labelling import PredictedRoles


class Argument(NamedTuple):
    """The words from `start` up to `end` of a sentence, counted from 0, and the `head` word among them."""

    role: str
    start: int
    end: int
    probability: float
    head: int
    text: str


class Predicate(NamedTuple):
    """The word at this position of a sentence, counted from 0, with its arguments."""

    position: int
    word: str
    arguments: list[Argument]


def packed_words(syntax: Syntax, positions: Sequence[Iterable[int]]) -> Array:
    """Convert positions within each sentence to sorted positions among all the words."""
    sizes = np.diff(syntax.offsets).tolist()
    if len(positions) != len(sizes):
        raise DataError(f"there are {len(sizes)} sentences but {len(positions)} lists of predicates")
    words: set[int] = set()
    for sentence, (given, size) in enumerate(zip(positions, sizes)):
        if not isinstance(given, Iterable):
            raise DataError(
                f"{syntax.nodes.places(sentence)}: its predicates must be a list of positions, not {given!r}"
            )
        for position in given:
            if not isinstance(position, Integral) or position not in range(size):
                raise DataError(f"{syntax.nodes.places(sentence)}: it has {size} words, and {position!r} is not one")
            words.add(syntax.offsets[sentence] + position)
    return np.array(sorted(words), np.int64)


def answers(predicted: PredictedRoles) -> list[list[Predicate]]:
    """List each sentence's predicates with their arguments.

    In a dependency tree an argument spans its head's subtree, or only its head if the predicate lies in that.
    """
    syntax, predicates = predicted.propositions.syntax, predicted.propositions.predicates
    owners, spans, roles = predicted.propositions.arguments
    types, codes = syntax.nodes.column("word")
    words = packing.take(types, codes[syntax.words])
    extents = syntax.extents[predicted.nodes]
    holds_predicate = (extents[:, 0] <= predicates[owners]) & (predicates[owners] < extents[:, 1])
    spans = np.where(holds_predicate[:, None], spans, extents)
    heads = syntax.words.searchsorted(syntax.nodes.links["head"][predicted.nodes])

    sentences = (syntax.offsets.searchsorted(predicates, side="right") - 1).tolist()
    firsts = syntax.offsets[sentences].tolist()
    results = [Predicate(word - first, words[word], []) for word, first in zip(predicates.tolist(), firsts)]
    for owner, (start, end), head, role, probability in zip(
        owners.tolist(), spans.tolist(), heads.tolist(), roles, predicted.probabilities.tolist()
    ):
        first, text = firsts[owner], " ".join(words[start:end])
        results[owner].arguments.append(Argument(role, start - first, end - first, probability, head - first, text))
    by_sentence: list[list[Predicate]] = [[] for _ in syntax.offsets[1:]]
    for sentence, predicate in zip(sentences, results):
        by_sentence[sentence].append(predicate)
    return by_sentence
