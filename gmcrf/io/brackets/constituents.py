"""Parse trees as lists of (start, end, label): read from Penn brackets, written back, and pruned as evalb does."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Column, Row
from gmcrf.io.brackets.bracket_file import WRAPPERS, BracketFile, read_brackets, without_confidence
from gmcrf.io.files import Source
from gmcrf.io.garbage import without_cycle_search

Bracket = tuple[int, int, Any]  # start, end, label

PUNCTUATION = frozenset([",", ":", ".", "``", "''"])  # the tags that evalb's COLLINS.prm deletes
ALIKE = {"PRT": "ADVP"}
_UNWRITABLE = re.compile(r"[()\s]", re.ASCII)
_ESCAPES = {"(": "-LRB-", ")": "-RRB-"}


class Parsed(NamedTuple):
    """A treebank: `sentences` hold a (word, tag) for each word, and `trees` the phrases, outer ones first."""

    sentences: list[list[Row]]
    trees: list[list[Bracket]]


def read_treebank(source: Source, encoding: str = "utf-8") -> Parsed:
    """Read a file of Penn brackets, without traces, function tags, or a TOP above the real root.

    Args:
        source: A path or a binary file.
        encoding: That of the text.

    Returns:
        (sentences, trees): each sentence's (word, tag) pairs, and its phrases as (start, end, label), outer ones first.
    """
    return to_treebank(read_brackets(source, encoding))


@without_cycle_search()
def to_treebank(brackets: BracketFile) -> Parsed:
    """Convert a file's trees to tagged sentences and their phrases."""
    nodes, old = brackets.syntax(unwrap=True)
    is_word = brackets.is_word[old]
    kept = np.zeros(brackets.nodes.size, bool)
    kept[old[is_word]] = True
    before = offsets_from(kept)
    tags, forms = nodes.columns["tag"], nodes.columns["word"]
    rows = list(map(Row, zip(*(Column(types, codes[is_word]).values() for types, codes in (forms, tags)))))
    words, phrases = offsets_from(is_word)[nodes.offsets], np.flatnonzero(~is_word)
    shifts = words[nodes.tree_of[phrases]]
    starts, ends = (before[at] - shifts for at in (old[phrases], brackets.ends[old[phrases]]))
    labels = Column(list(map(without_confidence, tags.types)), tags.codes[phrases]).values()
    spans = list(zip(starts.tolist(), ends.tolist(), labels))
    return Parsed(
        [rows[begin:end] for begin, end in pairwise(words.tolist())],
        [spans[begin:end] for begin, end in pairwise(phrases.searchsorted(nodes.offsets).tolist())],
    )


def bracketed(sentence: Sequence[Any], tree: Iterable[Bracket], wrapper: str | None = None) -> str:
    """Write one tree in Penn brackets.

    Args:
        sentence: Words, or (word, tag) pairs. A bare word gets the tag X.
        tree: Its phrases, as (start, end, label).
        wrapper: The label of a bracket to put around it, such as "TOP" or "".

    Returns:
        One line, without a line break.
    """
    pairs = [(token, "X") if isinstance(token, str) else token for token in sentence]
    items = [f"({escape_token(tag)} {escape_token(word)})" for word, tag, *_ in pairs]
    spans = sorted(tree, key=lambda span: (span[0], -span[1]))
    if wrapper is not None and spans and spans[0] == (0, len(items), wrapper or "TOP"):  # a root of several children
        del spans[0]
    for start, end, label in reversed(spans):
        items[start] = f"({escape_token(label)} {items[start]}"
        items[end - 1] += ")"
    text = " ".join(items) or "(-NONE- *)"
    return text if wrapper is None else f"({wrapper} {text})"


def escape_token(text: Any) -> str:
    """Spell a word or label as a treebank does: with -LRB- and -RRB- for brackets, and no spaces."""
    return _UNWRITABLE.sub(lambda match: _ESCAPES.get(match[0], "_"), str(text)) or "_"


def has_words(sentence: Sequence[Any]) -> bool:
    """Whether a sentence holds more than punctuation. evalb skips one that does not."""
    return any(token[1] not in PUNCTUATION for token in sentence)


def as_evalb_counts(sentence: Sequence[Any], tree: Iterable[Bracket]) -> list[Bracket]:
    """List the brackets that evalb scores: without punctuation, its own phrases and TOP, and with PRT as ADVP.

    ROOT and S1 go as TOP does. evalb would count them, and so gain a correct bracket in every sentence.
    """
    before = [0, *accumulate(token[1] not in PUNCTUATION for token in sentence)]
    return [
        (before[start], before[end], ALIKE.get(label, label))
        for start, end, label in tree
        if before[start] < before[end] and label not in WRAPPERS
    ]
