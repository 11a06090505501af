"""The token whose label is to be explained."""

from typing import Any

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.labels.layer import Labels


class TokenQuestion:
    """`at` is a position, or a word that occurs once."""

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
        self._variable = int(at) % len(tokens)
        self.position: Any = self._variable
        self.place = f"token {self.position}"

    def _mask(self, states: Array) -> Array:
        mask = np.ones((self._count, len(states)), bool)
        mask[self._variable] = states
        return mask

    def having(self, label: Any) -> Array:
        """None stands for any label, and a span type for any of its tags."""
        if states := self._layer.states_of(label):
            return self._mask(np.isin(np.arange(len(self._layer.label_of)), states))
        return self._mask(self._layer.allowed([label], lambda _: self.place)[0])

    def lacking(self, label: Any) -> Array:
        return self._mask(~self.having(label)[self._variable])

    def covers(self, label: Any, other: Any) -> bool:
        """Whether to have `other` is to have `label`."""
        return not (self.lacking(label) & self.having(other))[self._variable].any()

    def label_in(self, states: Array) -> Any:
        return self._layer.by_state[states[self._variable]]

    def probability(self, marginals: Array, label: Any) -> float:
        return float(marginals[self._variable, : len(self._layer.label_of)] @ self.having(label)[self._variable])
