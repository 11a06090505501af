"""Trees as the states of a chart."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.spans import all_ends, ends_of, rows_by_token
from gmcrf.errors import DataError
from gmcrf.labels.layer import Loss
from gmcrf.structures.constituency.grammar import Chain
from gmcrf.structures.span_labels import Bracket, SpanLabels, checked_spans, is_partial, spans_by_sequence

LEAST_LISTED = 1e-6  # a dict of marginals leaves out spans that are less probable


@dataclass(eq=False)
class Constituents(SpanLabels):
    """The variables of a TreeChart. State s is `chains[s]`, in which the first symbols are the classes.

    Any other symbol is the grammar's own affair, and users never see it.
    """

    chains: list[Chain] = field(default_factory=list)

    @cached_property
    def label_of(self) -> Array:
        return np.arange(len(self.chains), dtype=np.int32)

    @cached_property
    def state_of(self) -> dict[Chain, int]:
        return {chain: state for state, chain in enumerate(self.chains)}

    @cached_property
    def shown(self) -> list[list[Any]]:
        """Each state's labels, from the top down."""
        return [[self.classes[symbol] for symbol in chain if symbol < len(self.classes)] for chain in self.chains]

    @cached_property
    def has_class(self) -> Array:
        """(states, classes)."""
        table = np.zeros((len(self.label_of), len(self.classes)), bool)
        for state, chain in enumerate(self.chains):
            table[state, [symbol for symbol in chain if symbol < len(self.classes)]] = True
        return table

    def decode(self, states: Array, offsets: Offsets) -> list[Any]:
        rows = np.flatnonzero(states >= 0)
        first, last = ends_of(rows, rows_by_token(offsets))
        order = np.lexsort((-last, first))
        chains = [self.shown[state] for state in states[rows[order]].tolist()]
        order = order.repeat([len(chain) for chain in chains])
        return spans_by_sequence(first[order], last[order], [label for chain in chains for label in chain], offsets)

    def merged(self, marginals: Array, axis: int = -1) -> Array:
        return (marginals[:, : len(self.label_of)] @ self.has_class.astype(marginals.dtype)).astype(np.float64)

    def gains(self, marginals: Array, loss: Loss) -> Array:
        return super().gains(marginals, loss) @ self.has_class.T

    def probabilities(self, marginals: Array, offsets: Offsets, as_arrays: bool) -> list[Any]:
        """(first word, last word, classes), or {(start, end, label): probability}."""
        merged, by_token = self.merged(marginals), rows_by_token(offsets)
        if not as_arrays:
            rows, labels = np.nonzero(merged >= LEAST_LISTED)
            spans = spans_by_sequence(*ends_of(rows, by_token), [self.classes[n] for n in labels.tolist()], offsets)
            values = iter(merged[rows, labels].tolist())
            return [{span: next(values) for span in listed} for listed in spans]
        squares = [np.zeros((length, length, len(self.classes))) for length in np.diff(offsets).tolist()]
        for square, listed in zip(squares, np.split(merged, by_token[offsets[1:]])):
            square[np.triu_indices(len(square))] = listed
        return squares

    def nodes(self, spans: list[Bracket], length: int, sequence: int) -> Iterator[tuple[int, int, Chain]]:
        """The spans of the binary tree that these brackets stand for, each with its chain."""
        chains = chains_by_span(self, spans, length, sequence)
        if len(chains) != max(2 * length - 1, 0):
            raise DataError(
                f"sequence {sequence}: a binary tree over {length} words has {2 * length - 1} different spans, not "
                f"{len(chains)}; give a set to name only some"
            )
        return ((start, end, chain) for (start, end), chain in chains.items())

    def states(self, given: Any, length: int, sequence: int) -> Array | None:
        states = np.full(length * (length + 1) // 2, -1, np.int32)
        for start, end, chain in self.nodes(checked_spans(given, length, sequence), length, sequence):
            if chain not in self.state_of:
                return None
            states[row_of(start, end, length)] = self.state_of[chain]
        return states

    def mask(self, given: Any, length: int, sequence: int) -> Array:
        mask = np.ones((length * (length + 1) // 2, len(self.label_of)), bool)
        if not is_partial(given):
            states = self.states(given, length, sequence)
            mask[:] = False if states is None else states[:, None] == self.label_of
        elif given:
            first, last = all_ends(rows_by_token(np.array([0, length]))).T
            for start, end, label in checked_spans(given, length, sequence):
                # A binary tree that crosses a span nowhere has it.
                mask[(first < start) & (start <= last) & (last < end - 1)] = False
                mask[(start < first) & (first < end) & (end <= last)] = False
                fits = (
                    self.has_class.any(axis=1) if label is None else self.has_class[:, self.number_of(label, sequence)]
                )
                mask[row_of(start, end, length)] &= fits
        mask[:, len(self.chains) :] = True
        return mask


def row_of(start: int, end: int, length: int) -> int:
    return start * (2 * length - start + 1) // 2 + end - start - 1


def chains_by_span(layer: SpanLabels, spans: list[Bracket], length: int, sequence: int) -> dict[tuple[int, int], Chain]:
    """The classes over each span of a whole tree, outer spans first."""
    chains: dict[tuple[int, int], Chain] = {}
    around = [(0, length)]
    for start, end, label in spans:
        while around[-1][1] <= start:
            around.pop()
        if around[-1][1] < end:
            raise DataError(f"sequence {sequence}: the spans {around[-1]} and {(start, end)} cross")
        if label is None:
            raise DataError(f"sequence {sequence}: the span {(start, end)} has no label; give a set to name only some")
        around.append((start, end))
        chains[start, end] = (*chains.get((start, end), ()), layer.number_of(label, sequence))
    if length > 1 and (0, length) not in chains:
        raise DataError(f"sequence {sequence}: no span covers all {length} words; give a set to name only some")
    return chains
