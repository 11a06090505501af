"""Parsed sentences, their predicates and those predicates' arguments, packed. Words are numbered end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Column
from gmcrf.data.trees import Tree, Trees, WholeTrees
from gmcrf.errors import DataError
from gmcrf.io.brackets.bracket_file import category
from gmcrf.io.brackets.heads import head_words

VERB = "V"  # the predicate's own label in its role column
UNKNOWN_SENSE = "XX"


@dataclass(frozen=True)
class Syntax:
    """Dependency trees, which have the column "relation", or constituency trees, whose leaves are the words."""

    nodes: WholeTrees

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self:
        """Pack trees. Constituency trees get bare categories, and head words unless they all have their own."""
        syntax = cls(nodes := Trees.of(trees).nodes)
        if syntax.kind == "constituency":
            nodes.columns["tag"] = _categories(nodes)
            left = nodes.links["left"][:-1]
            if len(misplaced := np.flatnonzero((left >= 0) & (syntax.extents[left, 1] != syntax.extents[:, 0]))):
                place = nodes.places(nodes.tree_of[misplaced[0]])
                raise DataError(f"{place}: its words must be numbered from left to right")
            if any(tree.heads is None for tree in trees):
                heads = head_words(nodes.parents, nodes.column("tag"))
                return cls(WholeTrees(nodes.offsets, nodes.parents, nodes.columns, heads, places=nodes.places))
        return syntax

    @property
    def kind(self) -> str:
        return "dependency" if "relation" in self.nodes.columns else "constituency"

    @cached_property
    def words(self) -> Array:
        """The node of each word."""
        if self.kind == "dependency":
            return np.arange(self.nodes.size)
        return np.flatnonzero(self.nodes.links["first_child"][:-1] < 0)

    @cached_property
    def offsets(self) -> Offsets:
        """Each sentence's share of the words."""
        return self.words.searchsorted(self.nodes.offsets)

    @cached_property
    def extents(self) -> Array:
        """(nodes, 2): the first word at or below each node, and the one after the last."""
        nodes = self.nodes
        first, end = np.full(nodes.size, nodes.size), np.zeros(nodes.size, np.int64)
        first[self.words] = np.arange(len(self.words))
        end[self.words] = first[self.words] + 1
        order = np.argsort(nodes.depths, kind="stable")
        for level in np.split(order, np.flatnonzero(np.diff(nodes.depths[order])) + 1)[:0:-1]:
            np.minimum.at(first, nodes.parents[level], first[level])
            np.maximum.at(end, nodes.parents[level], end[level])
        return np.stack([first, end], axis=1)

    @cached_property
    def spans(self) -> Array:
        """(nodes, 2): the words that bear a node's role. In a dependency tree that is its own word alone."""
        return self.words[:, None] + np.arange(2) if self.kind == "dependency" else self.extents


def _categories(nodes: WholeTrees) -> Column:
    """Strip the tags to bare categories. Traces are refused, as dropping them would renumber the caller's words."""
    tags, codes = nodes.column("tag")
    code_of: dict[str | None, int] = {}
    codes = np.array([code_of.setdefault(tag and category(tag), len(code_of)) for tag in tags], np.int32)[codes]
    if len(traces := np.flatnonzero(codes == code_of.get("-NONE-", -1))):
        place = nodes.places(nodes.tree_of[traces[0]])
        raise DataError(
            f"{place}: the tree has a trace; remove its -NONE- words, and the phrases that hold nothing else"
        )
    return Column(list(code_of), codes)


class Arguments(NamedTuple):
    """The arguments of all predicates, in the order of the predicates."""

    predicates: Array  # indices into the predicates
    spans: Array  # (arguments, 2)
    roles: list[str]

    @classmethod
    def of(cls, arguments: Sequence[tuple[int, int, int, str]]) -> Self:
        numbers = np.array([argument[:3] for argument in arguments], np.int64).reshape(-1, 3)
        return cls(numbers[:, 0], numbers[:, 1:], [argument[3] for argument in arguments])


@dataclass(frozen=True)
class Propositions:
    """Parsed sentences with their predicates and arguments."""

    syntax: Syntax
    predicates: Array  # their words, rising
    lemmas: list[str]  # of the predicates
    arguments: Arguments
    unlabelled: Sequence[int] = ()  # sentences that the file says nobody labelled

    @classmethod
    def none(cls, syntax: Syntax) -> Self:
        return cls(syntax, np.empty(0, np.int64), [], Arguments.of([]))

    def by_sentence(self) -> Iterator[list["Proposition"]]:
        """Yield each sentence's propositions, with words numbered within the sentence."""
        offsets, (owners, spans, roles) = self.syntax.offsets, self.arguments
        firsts = offsets[offsets.searchsorted(self.predicates, side="right") - 1]
        arguments = list(zip(*(spans - firsts[owners, None]).T.tolist(), roles))
        shares = pairwise(owners.searchsorted(np.arange(len(self.predicates) + 1)).tolist())
        propositions = [
            Proposition(word, lemma, arguments[begin:end])
            for word, lemma, (begin, end) in zip((self.predicates - firsts).tolist(), self.lemmas, shares)
        ]
        return (propositions[begin:end] for begin, end in pairwise(self.predicates.searchsorted(offsets).tolist()))


class Proposition(NamedTuple):
    word: int
    lemma: str
    arguments: list[tuple[int, int, str]]  # start, end, role


class RoleFile(Protocol):
    """A file of semantic roles, which can be written back with others."""

    propositions: Propositions

    def labelled(self, predicted: Propositions) -> str:
        """The file's text with these predicates and arguments. A predicate that it marked keeps its sense."""


def missing_columns(predicates: int, columns: int) -> str:
    """Word the error for a sentence whose predicates and role columns differ in number."""
    cause = "a role column is missing" if columns < predicates else "a role column has no predicate"
    return f"{cause}: the sentence marks {predicates} predicates and has {columns} role columns"
