"""The answers of a user's structure as the states of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Graph, Group, Labelling, Shape
from gmcrf.data.sequences import Extents
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER, Labels
from gmcrf.structures.custom.definition import ArrayStructure, are_states, best_states


@dataclass(eq=False)
class CustomLabels(Labels):
    """A variable is a part."""

    definition: ArrayStructure = field(kw_only=True)

    on_tokens: ClassVar[bool] = False

    @classmethod
    def of(cls, definition: ArrayStructure) -> Self:
        return cls(DEFAULT_LAYER, list(definition.classes), definition=definition)

    @cached_property
    def _parts_by_length(self) -> dict[int, Array]:
        return {0: np.empty((0, self.definition.arity), np.int32)}

    def parts(self, length: int) -> Array:
        """The checked (parts, arity) positions for an input of this length."""
        if length not in self._parts_by_length:
            name, arity = self.definition.name, self.definition.arity
            parts = np.asarray(self.definition.parts(length), np.int32)
            parts = parts.reshape(-1, arity) if parts.ndim == 1 and (arity == 1 or not parts.size) else parts
            if parts.shape[1:] != (arity,) or ((parts < 0) | (parts >= length)).any():
                raise DataError(f"{name}.parts({length}) must give rows of {arity} positions below {length}")
            self._parts_by_length[length] = parts
        return self._parts_by_length[length]

    def rows(self, offsets: Offsets) -> Offsets:
        """The offsets of each input's parts, from those of its tokens."""
        return offsets_from(len(self.parts(length)) for length in np.diff(offsets).tolist())

    def graph(self, offsets: Offsets) -> "CustomGraph":
        scopes = [self.parts(end - begin) + begin for begin, end in pairwise(offsets.tolist())]
        group = Group((0,), np.concatenate([self.parts(0), *scopes], dtype=np.int32), self.rows(offsets))
        return CustomGraph(len(self.classes), group, np.diff(offsets).tolist())

    def encode(self, y: Sequence[Any], inputs: Extents) -> Evidence:
        """The state of each part of each input. An answer of None leaves its input open."""
        encoded = [np.empty(0, np.int32)]
        for number, (answer, length) in enumerate(zip(y, np.diff(inputs.offsets).tolist()), inputs.first):
            count = len(self.parts(length))
            is_open = answer is None or not count
            try:
                states = np.full(count, -1) if is_open else np.asarray(self.definition.encode(answer, length))
            except Exception as error:
                error.add_note(f"This is the answer for sequence {number}: {answer!r:.80}")
                raise
            if not are_states(states, count, -1, len(self.classes)):
                wanted = f"a class number, or -1, for each of {count} parts"
                raise DataError(f"sequence {number}: {self.definition.name}.encode must give {wanted}")
            encoded.append(states.astype(np.int32))
        values = np.concatenate(encoded)
        is_full = (values >= 0).all()
        return Evidence(values, None if is_full else (values[:, None] == self.label_of) | (values[:, None] < 0))

    def check_possible(self, gold: Evidence, offsets: Offsets) -> None:
        """Refuse gold that is no answer of the structure. If only its states score, the best answer must have them."""
        by_input = np.split(gold.values, self.rows(offsets)[1:])
        for number, (states, length) in enumerate(zip(by_input, np.diff(offsets).tolist())):
            scores, is_given = (states[:, None] == self.label_of).astype(np.float64), states >= 0
            if is_given.any() and (best_states(self.definition, scores, length) != states)[is_given].any():
                raise DataError(f"sequence {number}: the gold is not a possible answer of {self.definition.name}")

    def decode(self, states: Array, offsets: Offsets) -> list[Any]:
        by_input = np.split(states, self.rows(offsets)[1:])
        return [self.definition.decode(*pair) for pair in zip(by_input, np.diff(offsets).tolist())]

    def probabilities(self, marginals: Array, offsets: Offsets, as_arrays: bool) -> list[Any]:
        """(parts, classes), or a dict for each part."""
        return super().probabilities(marginals, self.rows(offsets), as_arrays)

    def masks(self, layers: list[Labels], y: Sequence[Any], inputs: Extents) -> list[Array]:
        return [self.encode(y, inputs).allowed(len(self.classes))]


class CustomGraph(Graph):
    """One group of parts, over inputs of these lengths."""

    def __init__(self, states: int, parts: Group, lengths: list[int]) -> None:
        super().__init__((states,), [parts])
        self.clique_groups, self.lengths = 0, lengths

    def active_cells(self, number: int, labelling: Labelling, shape: Shape) -> tuple[Array, Array]:
        return np.arange(len(labelling[0])), labelling[0]
