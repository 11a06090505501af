"""Context-free grammars with binary and unary rules."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gmcrf.data.arrays import Array, first_true, offsets_from
from gmcrf.errors import DataError

MOST_CHAINS = 20_000
Scores = TypeVar("Scores", bound=Any)  # an array or a tensor
Chain = tuple[int, ...]  # the symbols over one span, from the top down; unary rules join them


class Productions:
    """A grammar as cython_ext/chart/charts.pxd reads it.

    `rules` has rows of (parent, left, right), distinct and ordered as `in_order` leaves them.
    """

    def __init__(self, chains: Sequence[Chain], rules: Array, is_lexical: Array, is_root: Array) -> None:
        symbols = len(is_root)
        self.rules, self.is_lexical, self.is_root = rules, is_lexical, is_root
        self.top = np.array([chain[0] for chain in chains], np.int32)
        self.bottom = np.array([chain[-1] for chain in chains], np.int32)
        parent, left, right = rules.T.astype(np.int64)
        self._keys = self._key(parent, left, right)
        self.by_right = offsets_from(np.bincount(right, minlength=symbols))
        # Kernels add each pair to its parent and to its left child, and are quickest if neighbours share neither.
        pairs, pair = np.unique(left * symbols + parent, return_inverse=True)
        order = np.argsort(np.arange(len(pairs)) * 0.6180339887 % 1)
        self.left, self.parent = (part.astype(np.int32) for part in np.divmod(pairs[order], symbols))
        self.pair = np.argsort(order).astype(np.int32)[pair]
        self.is_wide = np.zeros(symbols, bool)
        self.is_wide[self.top[np.bincount(parent, minlength=symbols)[self.bottom] > 0]] = True

    def _key(self, parent: Array, left: Array, right: Array) -> Array:
        symbols = len(self.is_root)
        return (right.astype(np.int64) * symbols + parent) * symbols + left

    def rules_of(self, parent: Array, left: Array, right: Array) -> Array:
        """The rules that join spans in these states, or -1 where there is none."""
        keys = self._key(self.bottom[parent], self.top[left], self.top[right])
        places = self._keys.searchsorted(keys)
        return np.where(np.append(self._keys, -1)[places] == keys, places, -1)

    @staticmethod
    def in_order(rules: Iterable[tuple[int, int, int]]) -> Array:
        return np.array(sorted(set(rules), key=lambda rule: (rule[2], rule)), np.int32).reshape(-1, 3)

    @classmethod
    def free(cls, labels: int) -> "Productions":
        """Any label on any span."""
        return cls([(0,)] * labels, np.zeros((1, 3), np.int32), np.ones(1, bool), np.ones(1, bool))


class Grammar:
    """A weighted grammar. Scores are logarithms, and add up over a tree's rules.

    Args:
        rules: {(parent, left, right): score, (parent, child): score}, or just the rules, which then score 0.
        root: The symbol, or a list of the symbols, that may stand at the top.
        preterminals: The symbols that stand right above a word.
        most_unary: How many unary rules may apply in a row. It is needed only if they form a cycle.
        symbols: The order of the last axis of span scores. By default it is that of first appearance.
    """

    def __init__(
        self,
        rules: Mapping[tuple[Any, ...], float] | Iterable[tuple[Any, ...]],
        root: Any,
        preterminals: Iterable[Hashable],
        *,
        most_unary: int | None = None,
        symbols: Iterable[Hashable] | None = None,
    ) -> None:
        scored = dict(rules) if isinstance(rules, Mapping) else dict.fromkeys(map(_rule, rules), 0.0)
        self.rules = list(map(_rule, scored))
        self.scores = np.array(list(scored.values()), np.float64)
        if (number := first_true(~(self.scores < np.inf))) is not None:
            raise DataError(f"the rule {self.rules[number]} scores {self.scores[number]}; a score is a number or -inf")
        if most_unary is not None and (not isinstance(most_unary, int) or most_unary < 0):
            raise ValueError(f"most_unary must be None or an integer of at least 0, not {most_unary!r}")
        roots = list(root) if isinstance(root, list | set | frozenset) else [root]
        lexical = [preterminals] if isinstance(preterminals, str) else list(preterminals)
        used = dict.fromkeys([*(symbol for rule in self.rules for symbol in rule), *lexical])
        self.symbols = list(used if symbols is None else dict.fromkeys(symbols))
        number_of = {symbol: number for number, symbol in enumerate(self.symbols)}
        if unknown := [symbol for symbol in [*used, *roots] if symbol not in number_of]:
            raise DataError(f"{unknown[0]!r} is not among the grammar's symbols")
        if not roots or not lexical:
            raise DataError("a grammar needs a root and a preterminal")
        self._number_of = {tuple(map(number_of.__getitem__, rule)): n for n, rule in enumerate(self.rules)}
        self.chains = self._chains(most_unary)
        is_lexical, is_root = np.zeros((2, len(self.symbols)), bool)
        is_lexical[[number_of[symbol] for symbol in lexical]] = is_root[[number_of[symbol] for symbol in roots]] = True
        binary = Productions.in_order((rule[0], rule[1], rule[2]) for rule in self._number_of if len(rule) == 3)
        self.productions = Productions(self.chains, binary, is_lexical, is_root)

    def _chains(self, most_unary: int | None) -> list[Chain]:
        children: dict[int, list[int]] = {}
        for parent, child in (rule for rule in self._number_of if len(rule) == 2):
            children.setdefault(parent, []).append(child)
        chains: list[Chain] = [(symbol,) for symbol in range(len(self.symbols))]
        for chain in chains:  # it grows meanwhile
            for child in children.get(chain[-1], []) if most_unary is None or len(chain) <= most_unary else []:
                if most_unary is None and child in chain:
                    cycle = " -> ".join(str(self.symbols[symbol]) for symbol in (*chain[chain.index(child) :], child))
                    raise DataError(f"the unary rules {cycle} form a cycle; set most_unary")
                chains.append((*chain, child))
            if len(chains) > MOST_CHAINS:
                raise DataError(f"the symbols and unary rules make over {MOST_CHAINS:,} chains; lower most_unary")
        return chains

    @cached_property
    def binary(self) -> Array:
        """The number, in `rules`, of each rule of `productions`."""
        return np.array([self._number_of[tuple(rule)] for rule in self.productions.rules.tolist()], np.int64)

    @cached_property
    def _unary_steps(self) -> list[Array]:
        """For each depth below the top: the chains that reach it, their symbols there, and the rules to those."""
        steps: dict[int, list[tuple[int, int, int]]] = {}
        for number, chain in enumerate(self.chains):
            for depth in range(1, len(chain)):
                steps.setdefault(depth, []).append(
                    (number, chain[depth], self._number_of[chain[depth - 1 : depth + 1]])
                )
        return [np.array(step, np.int64).T.copy() for step in steps.values()]

    def chain_scores(self, spans: Scores, rules: Scores) -> Scores:
        """The (spans, chains) scores, from those of (spans, symbols) and of the rules, as arrays or as tensors."""
        scores = spans[:, self.productions.top.astype(np.int64)]
        for chains, symbols, unary in self._unary_steps:
            scores[:, chains] += spans[:, symbols] + rules[unary]
        return scores

    def __repr__(self) -> str:
        return f"<Grammar of {len(self.symbols):,} symbols and {len(self.rules):,} rules>"


def _rule(rule: Any) -> tuple[Any, ...]:
    if not isinstance(rule, tuple | list) or len(rule) not in (2, 3):
        raise DataError(f"a rule is (parent, left, right) or (parent, child), not {rule!r:.60}")
    return tuple(rule)
