"""The span whose label is to be explained."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.metrics.confusion import NONE
from gmcrf.structures.constituency.labels import Constituents, row_of
from gmcrf.structures.span_labels import checked_spans


class SpanQuestion:
    """A span has the labels of all the phrases over exactly its words, or NONE."""

    def __init__(self, layer: Constituents, tokens: list[str], at: Any) -> None:
        if not isinstance(at, tuple | list) or len(at) != 2:
            raise ValueError(f"a parser labels spans; give one as (start, end), not {at!r}")
        [(start, end, _)] = checked_spans([at], len(tokens), 0)
        self._layer, self._count, self._row = layer, len(tokens), row_of(start, end, len(tokens))
        self.position = start, end
        self.place = f"span {self.position}"

    def _states(self, label: Any) -> Array:
        """Those that have it; for NONE, those that have any label."""
        table = self._layer.has_class
        return np.asarray(table.any(axis=1) if label == NONE else table[:, self._layer.number_of(label, 0)])

    def _without(self, label: Any) -> Array:
        mask = self.having(None)
        mask[self._row] = ~self._states(label)
        return mask

    def having(self, label: Any) -> Array:
        if label == NONE:
            return self._without(NONE)
        return self._layer.mask(None if label is None else {(*self.position, label)}, self._count, 0)

    def lacking(self, label: Any) -> Array:
        return self._layer.mask({self.position}, self._count, 0) if label == NONE else self._without(label)

    def covers(self, label: Any, other: Any) -> bool:
        return bool(label == other)

    def label_in(self, states: Array) -> Any:
        return next(iter(self._layer.shown[states[self._row]]), NONE) if states[self._row] >= 0 else NONE

    def probability(self, marginals: Array, label: Any) -> float:
        share = float(marginals[self._row, : len(self._layer.label_of)] @ self._states(label))
        return max(1 - share, 0) if label == NONE else share
