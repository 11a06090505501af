"""Labels on spans. Users see a tree or a segmentation as a list of (start, end, label), with `end` past the last token.

A list is the whole structure. A set names only some of its spans, and may leave out their labels. None allows any.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Extents, Lengths
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels, Loss, Place

Bracket = tuple[int, int, Any]
ANY = "*"  # the label of weights that count for every label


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


@dataclass(eq=False)
class SpanLabels(Labels, ABC):
    """A variable is a span, whose state is -1 where the answer lacks it."""

    on_tokens: ClassVar[bool] = False

    @abstractmethod
    def mask(self, given: Any, length: int, sequence: int) -> Array:
        """(spans, states) of one sequence."""

    @abstractmethod
    def states(self, given: Any, length: int, sequence: int) -> Array | None:
        """The state of each span in a whole structure, or None if it needs a state that there is not."""

    def known(self, y: list[Any], offsets: Offsets) -> Evidence:
        if not any(map(is_partial, y)):
            encoded = [
                self.states(given, length, s) for s, (given, length) in enumerate(zip(y, np.diff(offsets).tolist()))
            ]
            if len(whole := [states for states in encoded if states is not None]) == len(y):
                return Evidence(np.concatenate([np.empty(0, np.int32), *whole]), None)
        [mask] = self.masks([self], y, Lengths(offsets))
        return Evidence(np.full(len(mask), -1, np.int32), mask)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self.classes)}

    def number_of(self, label: Any, sequence: int) -> int:
        try:
            return self._numbers[label]
        except (KeyError, TypeError):
            raise DataError(f"sequence {sequence}: the model has no label {label!r:.40}") from None

    def masks(self, layers: list[Labels], y: Sequence[Any], inputs: Extents) -> list[Array]:
        lengths = enumerate(np.diff(inputs.offsets).tolist())
        masks = [self.mask(y[s], length, inputs.first + s) for s, length in lengths]
        return [np.concatenate([np.empty((0, len(self.label_of)), bool), *masks])]

    def gains(self, marginals: Array, loss: Loss) -> Array:
        """A span that is predicted is spurious with 1 - p, and one that is not is missed with p."""
        if callable(loss):
            raise ValueError('the labels of this model are on spans, whose only loss is "hamming"')
        return 2 * self.merged(marginals) - 1

    def allowed(self, labels: list[Any], place: Place) -> Array:
        raise DataError("the labels of this model are on spans, not tokens; use probability({(start, end, label)})")


def spans_by_sequence(first: Array, last: Array, labels: list[Any], offsets: Offsets) -> list[list[Bracket]]:
    """From packed tokens, ordered by the first."""
    bounds = first.searchsorted(offsets)
    shifts = offsets[:-1].repeat(np.diff(bounds))
    spans = list(zip((first - shifts).tolist(), (last + 1 - shifts).tolist(), labels))
    return [spans[begin:end] for begin, end in pairwise(bounds.tolist())]
