"""Labels on spans. Users see a tree or a segmentation as a list of (start, end, label), with `end` past the last token.

A list is the whole structure. A set names only some of its spans, and may leave out their labels. None allows any.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.spans import all_ends, ends_of, rows_by_token
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels, Place
from gmcrf.structures.constituency.grammar import Chain

Bracket = tuple[int, int, Any]
ANY = "*"  # the label of weights that count for every label
LEAST_LISTED = 1e-6  # a dict of marginals leaves out spans that are less probable


def checked_spans(given: Any, length: int, sequence: int) -> list[Bracket]:
    """Outer spans first. Those of one extent stay in their order."""
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable):
        raise DataError(f"sequence {sequence}: the labels must be a list of (start, end, label), not {given!r:.40}")
    spans = []
    for span in given:
        match span:
            case (int() | np.integer() as start, int() | np.integer() as end, *label) if len(label) < 2:
                if not 0 <= start < end <= length:
                    raise DataError(f"sequence {sequence}: the span {tuple(span)} is not within its {length} tokens")
                spans.append((int(start), int(end), label[0] if label else None))
            case _:
                raise DataError(f"sequence {sequence}: {span!r:.40} is not a span (start, end, label)")
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def is_partial(given: Any) -> bool:
    return given is None or isinstance(given, set | frozenset)


def one_each(y: Iterable[Any], offsets: Offsets) -> list[Any]:
    if len(listed := list(y)) != len(offsets) - 1:
        raise DataError(f"there are {len(offsets) - 1} sequences but {len(listed)} lists of spans")
    return listed


class SpanMasks:
    """The mask of many sequences. It is large, so only the slices that are asked for are made."""

    def __init__(self, layer: "SpanLabels", y: list[Any], offsets: Offsets) -> None:
        self._layer, self._y, self._offsets = layer, y, offsets

    def __getitem__(self, tokens: slice) -> Array:
        bounds = self._offsets
        numbers = range(bounds.searchsorted(tokens.start or 0), bounds.searchsorted(tokens.stop))
        masks = [self._layer.mask(self._y[s], int(bounds[s + 1] - bounds[s]), s) for s in numbers]
        return np.concatenate([np.empty((0, len(self._layer.label_of)), bool), *masks])


@dataclass(eq=False)
class SpanLabels(Labels, ABC):
    @abstractmethod
    def mask(self, given: Any, length: int, sequence: int) -> Array:
        """(spans, states) of one sequence."""

    @abstractmethod
    def states(self, given: Any, length: int, sequence: int) -> Array | None:
        """The state of each span in a whole structure, or None if it needs a state that there is not."""

    def known(self, y: list[Any], offsets: Offsets) -> Evidence:
        if not any(map(is_partial, y)):
            found = [
                self.states(given, length, s) for s, (given, length) in enumerate(zip(y, np.diff(offsets).tolist()))
            ]
            if len(whole := [states for states in found if states is not None]) == len(y):
                return Evidence(np.concatenate([np.empty(0, np.int32), *whole]), None)
        mask = SpanMasks(self, y, offsets)[: offsets[-1]]
        return Evidence(np.full(len(mask), -1, np.int32), mask)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self.classes)}

    def number_of(self, label: Any, sequence: int) -> int:
        try:
            return self._numbers[label]
        except (KeyError, TypeError):
            raise DataError(f"sequence {sequence}: the model has no label {label!r:.40}") from None

    def masks(self, layers: list[Labels], y: Iterable[Any], offsets: Offsets, place: Place) -> list[Any]:
        return [SpanMasks(self, one_each(y, offsets), offsets)]

    def allowed(self, labels: list[Any], place: Place) -> Array:
        raise DataError("the labels of this model are on spans, not tokens; use probability({(start, end, label)})")


@dataclass(eq=False)
class SegmentLabels(SpanLabels):
    """The variables of a SegmentChart."""

    longest: int = 1

    def length_of(self, variables: int) -> int:
        return variables // self.longest

    def spelt(self, states: Array, offsets: Offsets) -> list[Any]:
        rows = np.flatnonzero(states >= 0)
        first, extra = np.divmod(rows, self.longest)
        return _by_sequence(first, first + extra, [self.classes[state] for state in states[rows].tolist()], offsets)

    def probabilities(self, marginals: Array, offsets: Offsets, as_arrays: bool) -> list[Any]:
        """(first token, length - 1, classes)."""
        return np.split(self.merged(marginals).reshape(-1, self.longest, len(self.classes)), offsets[1:])[:-1]

    def segments(self, given: Any, length: int, sequence: int) -> list[Bracket]:
        spans = checked_spans(() if given is None else given, length, sequence)
        for span in (span for span in spans if span[1] - span[0] > self.longest):
            raise DataError(f"sequence {sequence}: the segment {span} is longer than the maximum of {self.longest}")
        if not is_partial(given) and [0, *(span[1] for span in spans)] != [*(span[0] for span in spans), length]:
            raise DataError(
                f"sequence {sequence}: the segments must cover each token once; give a set to name only some"
            )
        return spans

    def states(self, given: Any, length: int, sequence: int) -> Array:
        states = np.full(length * self.longest, -1, np.int32)
        for start, end, label in self.segments(given, length, sequence):
            states[start * self.longest + end - start - 1] = self.number_of(label, sequence)
        return states

    def mask(self, given: Any, length: int, sequence: int) -> Array:
        mask = np.ones((length, self.longest, len(self.classes)), bool)
        for start, end, label in self.segments(given, length, sequence):
            own = mask[start, end - start - 1].copy()
            if label is not None:
                own &= np.arange(len(own)) == self.number_of(label, sequence)
            mask[start:end] = False
            for before in range(max(start - self.longest + 1, 0), start):
                mask[before, start - before :] = False
            mask[start, end - start - 1] = own
        return mask.reshape(-1, len(self.classes))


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

    def length_of(self, variables: int) -> int:
        return math.isqrt(2 * variables)

    def spelt(self, states: Array, offsets: Offsets) -> list[Any]:
        rows = np.flatnonzero(states >= 0)
        first, last = ends_of(rows, rows_by_token(offsets))
        order = np.lexsort((-last, first))
        chains = [self.shown[state] for state in states[rows[order]].tolist()]
        order = order.repeat([len(chain) for chain in chains])
        return _by_sequence(first[order], last[order], [label for chain in chains for label in chain], offsets)

    def merged(self, marginals: Array, axis: int = -1) -> Array:
        return (marginals[:, : len(self.label_of)] @ self.has_class.astype(marginals.dtype)).astype(np.float64)

    def probabilities(self, marginals: Array, offsets: Offsets, as_arrays: bool) -> list[Any]:
        """(first word, last word, classes), or {(start, end, label): probability}."""
        merged, by_token = self.merged(marginals), rows_by_token(offsets)
        if not as_arrays:
            rows, labels = np.nonzero(merged >= LEAST_LISTED)
            spans = _by_sequence(*ends_of(rows, by_token), [self.classes[n] for n in labels.tolist()], offsets)
            values = iter(merged[rows, labels].tolist())
            return [{span: next(values) for span in own} for own in spans]
        squares = [np.zeros((length, length, len(self.classes))) for length in np.diff(offsets).tolist()]
        for square, own in zip(squares, np.split(merged, by_token[offsets[1:]])):
            square[np.triu_indices(len(square))] = own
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


def _by_sequence(first: Array, last: Array, labels: list[Any], offsets: Offsets) -> list[list[Bracket]]:
    """From packed tokens, ordered by the first."""
    bounds = first.searchsorted(offsets)
    shifts = offsets[:-1].repeat(np.diff(bounds))
    spans = list(zip((first - shifts).tolist(), (last + 1 - shifts).tolist(), labels))
    return [spans[begin:end] for begin, end in pairwise(bounds.tolist())]
