"""Weights for (attribute, cell) pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.strings import Strings
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.features.fields import readable
from gmcrf.potentials.base import Keep, Potential, Shape, blank_table, padded_cells
from gmcrf.potentials.counts import HOT_COUNT, Counts
from gmcrf.potentials.matching import Match

if TYPE_CHECKING:
    from gmcrf._kernels.sparse_rows import Rows


@dataclass(eq=False)
class SparseWeights(Potential):
    """Attribute a of the vocabulary has `lengths[a]` weights, in order; weight k scores `cells[k]`.

    The first `hot` attributes are worth holding as dense rows. That changes speed only.
    """

    shape: Shape
    vocabulary: Strings
    lengths: Array
    cells: Array
    hot: int

    @property
    def size(self) -> int:
        return len(self.cells)

    @property
    def row_shape(self) -> Shape:
        """The shape of the table that `cells` lie in."""
        return self.shape

    @cached_property
    def rows(self) -> "Rows":
        cells = padded_cells(self.cells, self.row_shape)
        return _kernels.sparse_rows.Rows(offsets_from(self.lengths), cells, self.hot, blank_table(self.row_shape))

    def compile(self, observed: CliqueFeatures) -> Any:
        assert observed.attributes is not None
        return self.rows.design(*observed.attributes)

    def store(self, design: Any, keep: Keep) -> None:
        design.move(keep)

    def prepare(self, weights: Array) -> Any:
        return weights, self.rows.expand(weights)

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        design.add_scores(*prepared, table)

    def start_gradient(self, gradient: Array) -> Any:
        return gradient, self.rows.zeros()

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None:
        design.add_gradient(*running, residuals)

    def finish_gradient(self, running: Any, gradient: Array) -> None:
        self.rows.collect(running[1], gradient)

    def _owners(self) -> Array:
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    def kept(self, chosen: Array) -> Self:
        lengths = np.bincount(self._owners()[chosen], minlength=len(self.lengths))
        attributes = np.flatnonzero(lengths).astype(np.int32)
        return replace(
            self,
            vocabulary=self.vocabulary.take(attributes),
            lengths=lengths[attributes].astype(self.lengths.dtype),
            cells=self.cells[chosen],
            hot=int(np.count_nonzero(lengths[: self.hot])),
        )

    def describe(self, features: Sequence[Any]) -> tuple[list[str], Array, Array]:
        return [readable(attribute, features) for attribute in self.vocabulary], self._owners(), self.cells

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        vocabulary, places = match.vocabulary(self.vocabulary)
        owners, cells = np.repeat(places, self.lengths), self._counted_cells(match)
        occurrences = np.full(len(vocabulary), float(least))
        occurrences[: self.hot] = max(least, HOT_COUNT)
        is_kept = (owners >= 0) & (cells >= 0)
        owners, cells = owners[is_kept].astype(np.int32), cells[is_kept].astype(np.int32)
        counts = counts._replace(vocabulary=vocabulary, occurrences=occurrences, squares=occurrences)
        return counts._replace(owners=owners, cells=cells, pair_counts=np.full(len(cells), least))

    def carry(self, weights: Array, later: Potential, out: Array, match: Match) -> None:
        if isinstance(later, SparseWeights):
            vocabulary, places = match.vocabulary(self.vocabulary)
            numbers = np.append(later.vocabulary.numbers(vocabulary, False), np.int64(-1))[places]
            keys = numbers[self._owners()], self._later_cells(later, match)
            match._replace(shape=later.row_shape).copy(weights, keys, out, (later._owners(), later.cells))

    def _counted_cells(self, match: Match) -> Array:
        """For each weight, a cell of the later table whose count gives it a place there."""
        return match.cells(self.cells)

    def _later_cells(self, later: Potential, match: Match) -> Array:
        return match.cells(self.cells)
