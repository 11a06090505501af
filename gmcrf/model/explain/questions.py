"""What an explanation is about: the label of one token, or in a parser that of one span."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.labels.layer import Labels
from gmcrf.metrics.confusion import NONE
from gmcrf.model.explain.weight_groups import states_of
from gmcrf.structures.span_labels import Constituents, checked_spans, row_of


class OfToken:
    """Masks are over all the layer's variables and states."""

    def __init__(self, layer: Labels, tokens: list[str], at: Any) -> None:
        if isinstance(at, str):
            places = [position for position, token in enumerate(tokens) if token == at]
            if len(places) != 1:
                raise ValueError(
                    f"tokens {places} are all {at!r}; give one position" if places else f"no token is {at!r}"
                )
            at = places[0]
        if not isinstance(at, int | np.integer) or not -len(tokens) <= at < len(tokens):
            raise ValueError(f"there is no position {at!r} among {len(tokens)} tokens")
        self._layer, self._count = layer, len(tokens)
        self.position = int(at) % len(tokens)
        self.place = f"token {self.position}"

    def _mask(self, states: Array) -> Array:
        mask = np.ones((self._count, len(states)), bool)
        mask[self.position] = states
        return mask

    def having(self, label: Any) -> Array:
        """None stands for any label, and a span type for any of its tags."""
        if states := states_of(self._layer, label):
            return self._mask(np.isin(np.arange(len(self._layer.label_of)), states))
        return self._mask(self._layer.allowed([label], lambda _: self.place)[0])

    def lacking(self, label: Any) -> Array:
        return self._mask(~self.having(label)[self.position])

    def covers(self, label: Any, other: Any) -> bool:
        """Whether to have `other` is to have `label`."""
        return not (self.lacking(label) & self.having(other))[self.position].any()

    def label_in(self, states: Array) -> Any:
        return self._layer.by_state[states[self.position]]

    def probability(self, marginals: Array, label: Any) -> float:
        return float(marginals[self.position, : len(self._layer.label_of)] @ self.having(label)[self.position])


class OfSpan:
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
