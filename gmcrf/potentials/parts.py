"""Weights that all labels with the same part share, such as Case=Nom or a span's type."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.census import Tally
from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.data.arrays import Array, offsets_from, ranges
from gmcrf.labels.layer import Labels
from gmcrf.potentials.base import Potential, Shape
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match
from gmcrf.potentials.sparse import SparseWeights

SEPARATORS = re.compile(r"[+|;:.]")
MOST_PARTS = 256  # each costs a row of the table at every token
LEAST_COUNT = 2  # an attribute gets weights for parts if it occurs so often, and then for a label if the pair does

Pairs = tuple[Array, Array, Array]  # each one's attribute, cell and count


class Parts(NamedTuple):
    """`members[p, k]` is whether state k has the part `names[p]`."""

    names: list[str]
    members: Array

    @classmethod
    def of(cls, layer: Labels) -> "Parts":
        """The parts that some states of a layer share, but not all."""
        by_state = _parts_by_state(layer)
        counts = Counter(name for names in by_state for name in names)
        shared = [name for name, count in counts.most_common() if 1 < count < len(by_state)][:MOST_PARTS]
        members = np.array([[name in names for names in by_state] for name in shared], bool)
        return cls([f"any {name}" for name in shared], members)

    def cells_of(self, states: Array) -> tuple[Array, Array]:
        """How many parts each of these states has, and their cells end to end. Those follow the states' cells."""
        lengths, parts = self.members.sum(axis=0), np.nonzero(self.members.T)[1] + self.members.shape[1]
        return lengths[states], parts[ranges(offsets_from(lengths)[states], lengths[states])].astype(np.int32)

    def pairs(self, occurrences: Array, pairs: Pairs) -> Pairs:
        """The (attribute, cell) pairs that get a weight, from those of the gold's states."""
        owners, states, counts = pairs
        is_shared = occurrences[owners] >= LEAST_COUNT
        lengths, cells = self.cells_of(states[is_shared])
        tally, attributes = Tally(), np.arange(len(occurrences), dtype=np.int32)
        sharing = owners[is_shared].repeat(lengths), cells, counts[is_shared].repeat(lengths)
        tally.merge(attributes, occurrences, occurrences, *sharing, len(attributes))
        is_kept = ~is_shared | (counts >= LEAST_COUNT) | (self.members.sum(axis=0)[states] == 0)
        owners, cells, counts = (np.concatenate([old[is_kept], new]) for old, new in zip(pairs, tally.pairs()))
        return owners, cells, counts


def _parts_by_state(layer: Labels) -> list[dict[str, None]]:
    """A span's type is a part of its tags. Labels and types are also divided at the separators."""
    if (recoding := layer.recoding) is not None:
        wholes = [recoding.kinds[kind] if kind >= 0 else "" for kind in recoding.kind_of.tolist()]
    else:
        wholes = [label if isinstance(label, str) else "" for label in layer.classes]
    return [dict.fromkeys(filter(None, [whole, *SEPARATORS.split(whole)])) for whole in wholes]


@dataclass(eq=False)
class PartWeights(SparseWeights):
    """Sparse weights of nodes with K states, whose cell K + p scores every state that has the part p."""

    part_names: list[str]
    members: Array

    @property
    def row_shape(self) -> Shape:
        return (self.shape[0] + len(self.part_names),)

    @property
    def parts(self) -> Parts:
        return Parts(self.part_names, self.members)

    @cached_property
    def _matrices(self) -> tuple[Array, Array]:
        """The members and their transpose, with padded rows."""
        if self.members.shape != (len(self.part_names), *self.shape):
            raise ValueError("the parts do not fit the labels")
        return _padded(self.members), _padded(self.members.T)

    @cached_property
    def _wide_layout(self) -> tuple[Shape, int]:
        return self.row_shape, _kernels.padded(self.row_shape[0])

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        wide = Table(table.count, *self._wide_layout)
        design.add_scores(*prepared, wide)
        _kernels.part_sums.add_scores(wide, self._matrices[0], table)

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None:
        wide = Table(residuals.count, *self._wide_layout)
        _kernels.part_sums.widen_residuals(residuals, self._matrices[1], wide)
        design.add_gradient(*running, wide)

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        return super().recount(counts, match, max(least, LEAST_COUNT))

    def _counted_cells(self, match: Match) -> Array:
        """A part is counted as one of its states, for which the later model makes all that state's parts."""
        return match.cells(np.append(np.arange(self.shape[0]), self.members.argmax(axis=1))[self.cells])

    def _later_cells(self, later: Potential, match: Match) -> Array:
        names = later.part_names if isinstance(later, PartWeights) else []
        parts = [match.shape[0] + names.index(name) if name in names else -1 for name in self.part_names]
        return np.append(match.states[0], parts)[self.cells]


def _padded(matrix: Array) -> Array:
    padded = aligned_zeros(len(matrix), _kernels.padded(matrix.shape[1]))
    padded[:, : matrix.shape[1]] = matrix
    return padded
