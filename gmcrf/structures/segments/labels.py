"""Segmentations as the states of a chart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.errors import DataError
from gmcrf.structures.span_labels import Bracket, SpanLabels, checked_spans, is_partial, spans_by_sequence


@dataclass(eq=False)
class SegmentLabels(SpanLabels):
    """The variables of a SegmentChart."""

    longest: int = 1

    def decode(self, states: Array, offsets: Offsets) -> list[Any]:
        rows = np.flatnonzero(states >= 0)
        first, extra = np.divmod(rows, self.longest)
        return spans_by_sequence(
            first, first + extra, [self.classes[state] for state in states[rows].tolist()], offsets
        )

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
            allowed = mask[start, end - start - 1].copy()
            if label is not None:
                allowed &= np.arange(len(allowed)) == self.number_of(label, sequence)
            mask[start:end] = False
            for before in range(max(start - self.longest + 1, 0), start):
                mask[before, start - before :] = False
            mask[start, end - start - 1] = allowed
        return mask.reshape(-1, len(self.classes))
