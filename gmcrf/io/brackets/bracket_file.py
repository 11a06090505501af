"""Trees in Penn brackets, such as (S (NP-SBJ (PRP It)) (VP (VBZ works)))."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from gmcrf._kernels import brackets, token_lines
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column
from gmcrf.data.trees import WholeTrees
from gmcrf.errors import DataError
from gmcrf.io.brackets.heads import head_words
from gmcrf.io.files import Source, name_of, read_utf8

_CATEGORY = re.compile(r"-[^-]+-|.[^-=]*")
_CONFIDENCE = re.compile(r"(?<=.):[01]\.\d{4}$")
WRAPPERS = ("TOP", "ROOT", "S1")
_BARE = re.compile(rb"\s*\(\s*\(")
_WRITABLE = re.compile(r"[^()\s]+", re.ASCII)


class BracketFile:
    """The trees of a text, which can be written back with other labels.

    nodes    In preorder, with the columns "label", as written, and "word", which is None on phrases. A word
             and its tag are one node, and an outer bracket without a label is none, unless it has
             several children. Then it is a TOP, and stays without a label when it is written.
    is_word  For each node. Traces count as words.
    ends     For each node, the first after those below it.
    """

    def __init__(self, text: bytes, name: str, line: int = 1) -> None:
        """Parse UTF-8 `text`. Messages call it `name`, and number its lines from `line`."""
        try:
            parents, self.ends, labels, (words, codes), self._label_starts, tree_starts = brackets.scan(text)
        except brackets.Fault as fault:
            position, cause = fault.args
            raise DataError(f"{name}, line {line + token_lines.line_count(text[:position])}: {cause}") from None
        self._text, size = text, len(parents)
        self.is_word: Array = self.ends == np.arange(1, size + 1)
        word_codes = np.full(size, len(words), np.int32)
        word_codes[self.is_word] = codes
        self.nodes = WholeTrees(
            np.append(np.flatnonzero(parents < 0), size),
            parents,
            {"label": Column(*labels), "word": Column([*words, None], word_codes)},
            places=_Places(text, name, line, tree_starts),
        )

    @cached_property
    def spans(self) -> Array:
        """A row for each node: its first word and the end of its words, counted within its tree."""
        before = offsets_from(self.is_word)
        first_of_tree = before[self.nodes.offsets[self.nodes.tree_of]]
        spans: Array = np.column_stack([before[:-1], before[self.ends]]) - first_of_tree[:, None]
        return spans

    @cached_property
    def wrapper(self) -> str | None:
        """What stands around the first tree: TOP or the like, "" for a bracket without a label, or None."""
        if not self.nodes.size:
            return None
        labels, codes = self.nodes.columns["label"]
        if labels[codes[0]] in WRAPPERS and self._label_starts[0] >= 0:
            return labels[codes[0]]
        return "" if _BARE.match(self._text) else None

    def relabelled(self, nodes: Array, labels: Sequence[str]) -> str:
        """Write the text as it was, but for the labels of these nodes."""
        if len(nodes) != len(labels):
            raise DataError(f"there are {len(nodes)} nodes, but {len(labels)} labels")
        written = {label: _label_bytes(label) for label in set(labels)}
        types, codes = self.nodes.columns["label"]
        nodes, order = np.unique(np.asarray(nodes, np.intp), return_index=True)
        has_label = self._label_starts[nodes] >= 0
        nodes, order = nodes[has_label], order[has_label]
        starts = self._label_starts[nodes]
        ends = starts + np.array([len(_utf8(label)) for label in types], np.int64)[codes[nodes]]
        pieces = [b""] * (2 * len(nodes) + 1)
        pieces[::2] = [self._text[a:b] for a, b in zip([0, *ends.tolist()], [*starts.tolist(), None])]
        pieces[1::2] = [written[labels[i]] for i in order.tolist()]
        return b"".join(pieces).decode("utf-8", "surrogatepass")

    def syntax(self, unwrap: bool = False) -> tuple[WholeTrees, Array]:
        """Make the trees as a parser would give them, with head words, and give the old number of each node.

        Traces are gone, and so are the phrases that held nothing else. The column "tag" has bare categories.
        `unwrap` also drops a TOP or ROOT above a tree's real root.
        """
        (labels, label_codes), words = self.nodes.columns["label"], self.nodes.columns["word"]
        code_of: dict[str, int] = {}
        codes = np.array([code_of.setdefault(category(label), len(code_of)) for label in labels], np.int32)[label_codes]
        words_before = offsets_from(self.is_word & (codes != code_of.get("-NONE-", -1)))
        stays = words_before[self.ends] > words_before[:-1]
        if unwrap:
            roots = self.nodes.offsets[:-1]
            roots = roots[np.isin(codes[roots], [code_of.get(name, -1) for name in WRAPPERS]) & ~self.is_word[roots]]
            stays[roots[self.ends[roots + 1] == self.ends[roots]]] = False
        old, new = np.flatnonzero(stays), offsets_from(stays)
        above = self.nodes.parents[old]
        parents = np.where((above >= 0) & stays[above], new[above], -1).astype(np.int32)
        tags = Column(list(code_of), codes[old])
        columns = {"word": Column(words.types, words.codes[old]), "tag": tags}
        heads = head_words(parents, tags)
        return WholeTrees(new[self.nodes.offsets], parents, columns, heads, places=self.nodes.places), old


class _Places:
    """Where each tree starts. Lines are counted only if one is asked for."""

    def __init__(self, text: bytes, name: str, line: int, starts: Array) -> None:
        self.text, self.name, self.line, self.starts = text, name, line, starts

    @cached_property
    def lines(self) -> Array:
        bounds = [0, *self.starts.tolist()]
        return self.line + np.cumsum([token_lines.line_count(self.text[a:b]) for a, b in pairwise(bounds)])

    def __call__(self, tree: int) -> str:
        return f"{self.name}, line {self.lines[tree]}" if len(self.starts) else self.name


def parse(text: str, name: str = "<text>") -> BracketFile:
    """Parse the trees in a string. Each may take any number of lines."""
    return BracketFile(_utf8(text), name)


def read_brackets(source: Source, encoding: str = "utf-8") -> BracketFile:
    """Read the trees in a file."""
    return BracketFile(read_utf8(source, encoding), name_of(source))


def category(label: str) -> str:
    """Strip a label's function tags and indices: NP for NP-SBJ-1 or NP=2, but -LRB- for -LRB-."""
    return match[0] if (match := _CATEGORY.match(label)) else label


def without_confidence(label: str) -> str:
    """Strip the probability that `tag --confidence` adds: ARG0 for ARG0:0.9871."""
    return _CONFIDENCE.sub("", label) if ":" in label else label


def _label_bytes(label: str) -> bytes:
    if not isinstance(label, str) or not _WRITABLE.fullmatch(label):
        raise DataError(f"the label {label!r} cannot be written: it must be text without spaces or brackets")
    return _utf8(label)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
