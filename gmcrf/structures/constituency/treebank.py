"""A grammar that is read off trees.

A phrase X of many children becomes a left-branching run of binary nodes, the lower of which are the symbol @X. So each
tree has exactly one derivation. Phrases over the same words make one chain of unary rules. All words have one symbol,
and only features tell their tags apart, so that no unseen tag or sequence of tags leaves a sentence without a tree.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER
from gmcrf.structures.constituency.grammar import Chain, Productions
from gmcrf.structures.constituency.labels import Constituents, chains_by_span, row_of
from gmcrf.structures.span_labels import ANY, Bracket, checked_spans, is_partial

MOST_CLASSES = 1000
Node = tuple[int, int, Chain]


@dataclass(eq=False)
class Treebank(Constituents):
    """With C classes, symbol C + X is @X, and symbol 2 C is a word. The last state stands for every state."""

    rules: Array = field(default_factory=lambda: np.empty((0, 3), np.int32))

    @cached_property
    def word(self) -> int:
        return 2 * len(self.classes)

    @cached_property
    def symbol_names(self) -> list[str]:
        return [*map(str, self.classes), *(f"@{label}" for label in self.classes), "word"]

    @cached_property
    def label_of(self) -> Array:
        return np.arange(len(self.chains) + 1, dtype=np.int32)

    @cached_property
    def state_names(self) -> list[Any]:
        return [*("+".join(self.symbol_names[symbol] for symbol in chain) for chain in self.chains), ANY]

    @cached_property
    def by_state(self) -> list[Any]:
        return self.state_names

    @cached_property
    def rule_names(self) -> list[str]:
        return ["{} -> {} {}".format(*map(self.symbol_names.__getitem__, rule)) for rule in self.rules.tolist()]

    @cached_property
    def productions(self) -> Productions:
        symbols = np.arange(self.word + 1)
        is_word = symbols == self.word
        return Productions(self.chains, self.rules, is_word, is_word | (symbols < len(self.classes)))

    def nodes(self, spans: list[Bracket], length: int, sequence: int) -> Iterator[Node]:
        return (node for node, _ in self._derivation(spans, length, sequence))

    def _derivation(self, spans: list[Bracket], length: int, sequence: int) -> Iterator[tuple[Node, Any]]:
        """Each node of the binary tree, and the rule below it or None."""
        chains = chains_by_span(self, spans, length, sequence)
        inner_ends: dict[int, list[int]] = {}  # per start, of the phrases not yet passed; the widest is last
        for start, end in reversed(chains):
            inner_ends.setdefault(start, []).append(end)
        for (start, end), chain in chains.items():
            inner_ends[start].pop()
            child, part = None, chain[-1] + len(self.classes)
            at = start if end > start + 1 else end
            while at < end:
                stop = inner_ends[at][-1] if inner_ends.get(at) else at + 1
                symbol = chains.get((at, stop), (self.word,))[0]
                if child is not None:
                    above = chain if stop == end else (part,)
                    yield (start, stop, above), (above[-1], child, symbol)
                child, at = symbol if child is None else part, stop
        for start in range(length):
            yield (start, start + 1, (*chains.get((start, start + 1), ()), self.word)), None

    @classmethod
    def read(cls, trees: Sequence[Any], words: Offsets, earlier: "Treebank | None") -> tuple[Self, "TreeEvidence"]:
        """The grammar of the whole trees among these, added to an earlier one; and the trees in its states."""
        lengths = np.diff(words).tolist()
        whole = {s: checked_spans(tree, lengths[s], s) for s, tree in enumerate(trees) if not is_partial(tree)}
        try:
            counts = Counter(label for spans in whole.values() for _, _, label in spans if label is not None)
        except TypeError as error:
            raise DataError(f"a phrase's label must be a string or a number: {error}") from None
        classes = list(dict.fromkeys([*(earlier.classes if earlier else ()), *counts]))
        if not classes:
            raise DataError("a grammar needs at least one whole tree with a phrase")
        if len(classes) > MOST_CLASSES:
            raise DataError(f"there are {len(classes):,} labels of phrases, past the limit of {MOST_CLASSES:,}")
        bare = cls(DEFAULT_LAYER, classes)
        state_of, rules = bare._start(classes.index(counts.most_common(1)[0][0]) if counts else 0, earlier)
        rows = offsets_from(n * (n + 1) // 2 for n in lengths)
        values = np.full(rows[-1], -1, np.int32)
        for s, spans in whole.items():
            states = values[rows[s] : rows[s + 1]]
            for (start, end, chain), rule in bare._derivation(spans, lengths[s], s):
                states[row_of(start, end, lengths[s])] = state_of.setdefault(chain, len(state_of))
                rules.add(rule)
        layer = cls(DEFAULT_LAYER, classes, None, list(state_of), Productions.in_order(rules - {None}))
        partial = {s: tree for s, tree in enumerate(trees) if is_partial(tree)}
        for s, given in partial.items():
            for *_, label in checked_spans(given or (), lengths[s], s):
                if label is not None and label not in classes:
                    raise DataError(
                        f"sequence {s}: no whole tree has the label {label!r:.40}, so the grammar has no rule for it; "
                        "leave the span's label out"
                    )
        return layer, TreeEvidence.of(values, layer, words, partial)

    def _start(self, usual: int, earlier: "Treebank | None") -> tuple[dict[Chain, int], set[Any]]:
        """The states and rules of the earlier grammar, and of a flat phrase, which any sentence can be."""
        part, word = usual + len(self.classes), self.word
        chains: list[Chain] = [(word,), (usual, word), (usual,), (part,)]
        rules: set[Any] = {(parent, left, word) for parent in (usual, part) for left in (word, part)}
        if earlier is not None:
            old = np.arange(len(earlier.classes))
            moved = np.array([*old, *old + len(self.classes), word])
            chains += [tuple(moved[list(chain)].tolist()) for chain in earlier.chains]
            rules.update(map(tuple, moved[earlier.rules].tolist()))
        return {chain: state for state, chain in enumerate(dict.fromkeys(chains))}, rules


class TreeEvidence(Evidence):
    """The gold of a parser, which is cut by words like any other. Only a block with a partial tree has a mask."""

    _layer: Treebank
    _words: Offsets
    _rows: Offsets
    _partial: dict[int, Any]  # by sentence
    _first: int  # the number of sentence 0, for messages

    @classmethod
    def of(cls, values: Array, layer: Treebank, words: Offsets, partial: dict[int, Any], first: int = 0) -> Self:
        # The mask is made when it is needed. Until then an empty one says that there is one.
        known = cls(values, np.empty((0, 0), bool) if partial else None)
        known._layer, known._words, known._partial, known._first = layer, words, partial, first
        known._rows = offsets_from(np.diff(words) * (np.diff(words) + 1) // 2)
        return known

    def part(self, variables: slice | Array) -> "TreeEvidence":
        if not isinstance(variables, slice):
            raise DataError("a parser cannot be trained in shuffled minibatches; use adagrad, sgd or lbfgs")
        begin, end = self._words.searchsorted([variables.start, variables.stop]).tolist()
        partial = {s - begin: self._partial[s] for s in range(begin, end) if s in self._partial}
        values, words = self.values[self._rows[begin] : self._rows[end]], self._words[begin : end + 1] - variables.start
        return self.of(values, self._layer, words, partial, self._first + begin)

    def allowed(self, count: int) -> Array:
        mask: Array = self.values[:, None] == np.arange(count)
        mask[:, -1] = True
        for s, given in self._partial.items():
            length = int(self._words[s + 1] - self._words[s])
            mask[self._rows[s] : self._rows[s + 1]] = self._layer.mask(given, length, self._first + s)
        return mask
