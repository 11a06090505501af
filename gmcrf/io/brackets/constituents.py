"""Parse trees as lists of (start, end, label): read from Penn brackets, written back, and scored as evalb does."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Row
from gmcrf.io.brackets.bracket_file import WRAPPERS, BracketFile, read_brackets, without_confidence
from gmcrf.io.files import Source

Bracket = tuple[int, int, Any]

PUNCTUATION = frozenset([",", ":", ".", "``", "''"])  # the tags that evalb's COLLINS.prm deletes
ALIKE = {"PRT": "ADVP"}
_UNWRITABLE = re.compile(r"[()\s]", re.ASCII)
_ESCAPES = {"(": "-LRB-", ")": "-RRB-"}


class Parsed(NamedTuple):
    """`sentences` hold a (word, tag) for each word, and `trees` the phrases over them, outer ones first."""

    sentences: list[list[Row]]
    trees: list[list[Bracket]]


def read_treebank(source: Source, encoding: str = "utf-8") -> Parsed:
    """The trees of a file of Penn brackets, without traces, function tags, or a TOP above the real root."""
    return parsed(read_brackets(source, encoding))


def parsed(brackets: BracketFile) -> Parsed:
    nodes, old = brackets.syntax(unwrap=True)
    is_word = brackets.is_word[old]
    kept = np.zeros(brackets.nodes.size, bool)
    kept[old[is_word]] = True
    before = offsets_from(kept)
    tags = nodes.columns["tag"].values()
    rows = [Row(row) for row in zip(nodes.columns["word"].values(), tags) if row[0] is not None]
    words, phrases = offsets_from(is_word)[nodes.offsets], np.flatnonzero(~is_word)
    shifts = words[nodes.tree_of[phrases]]
    starts, ends = (before[at] - shifts for at in (old[phrases], brackets.ends[old[phrases]]))
    spans = list(zip(starts.tolist(), ends.tolist(), (without_confidence(tags[node]) for node in phrases.tolist())))
    return Parsed(
        [rows[begin:end] for begin, end in pairwise(words.tolist())],
        [spans[begin:end] for begin, end in pairwise(phrases.searchsorted(nodes.offsets).tolist())],
    )


def bracketed(sentence: Sequence[Any], tree: Iterable[Bracket], wrapper: str | None = None) -> str:
    """One line of Penn brackets, for words or (word, tag) pairs. A `wrapper` such as TOP, or "", goes around it."""
    pairs = [(token, "X") if isinstance(token, str) else token for token in sentence]
    items = [f"({escaped(tag)} {escaped(word)})" for word, tag, *_ in pairs]
    spans = sorted(tree, key=lambda span: (span[0], -span[1]))
    for start, end, label in reversed(spans):
        items[start] = f"({escaped(label)} {items[start]}"
        items[end - 1] += ")"
    text = " ".join(items) or "(-NONE- *)"
    return text if wrapper is None or (spans and spans[0] == (0, len(items), wrapper)) else f"({wrapper} {text})"


def escaped(text: Any) -> str:
    """As a treebank spells it: with -LRB- and -RRB- for brackets, and no spaces."""
    return _UNWRITABLE.sub(lambda match: _ESCAPES.get(match[0], "_"), str(text)) or "_"


def has_words(sentence: Sequence[Any]) -> bool:
    """Whether it holds more than punctuation. evalb skips a sentence that does not."""
    return any(token[1] not in PUNCTUATION for token in sentence)


def as_evalb_counts(sentence: Sequence[Any], tree: Iterable[Bracket]) -> list[Bracket]:
    """Without punctuation, the phrases that hold nothing else, and TOP; and with PRT as ADVP.

    ROOT and S1 go as TOP does. evalb would count them, and so gain a correct bracket in every sentence.
    """
    before = [0, *accumulate(token[1] not in PUNCTUATION for token in sentence)]
    return [
        (before[start], before[end], ALIKE.get(label, label))
        for start, end, label in tree
        if before[start] < before[end] and label not in WRAPPERS
    ]
