"""Scores that do not depend on the input: transitions, start and end weights, and hard constraints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.engines.tables import SparseScores
from gmcrf.potentials.base import Potential, Shape, padded_cells, padded_shape
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match


@dataclass(eq=False)
class SharedWeights(Potential):
    """One table for all cliques. Weight k belongs to the constant `owners[k]` and scores `cells[k]`.

    A constant that a template file lists twice counts twice. Node tables have no shared form, so
    `on_nodes` adds the constraints to each row; their constants are ordinary attributes.
    """

    shape: Shape
    names: list[str]
    repeats: Array  # per constant
    owners: Array
    cells: Array
    forbidden: Array  # cells
    on_nodes: bool
    symmetric: bool  # each weight also scores the cell across the diagonal

    scores_each_reading = False

    @property
    def size(self) -> int:
        return len(self.cells)

    @cached_property
    def entries(self) -> tuple[Array, Array, Array]:
        """(weights, places, values): each weight, times its value, scores that place of the padded table."""
        weights, cells = np.arange(self.size), self.cells.astype(np.int64)
        if self.symmetric:
            rows, columns = np.divmod(cells, self.shape[1])
            weights = np.concatenate([weights, weights[rows != columns]])
            cells = np.concatenate([cells, (columns * self.shape[1] + rows)[rows != columns]])
        return weights, padded_cells(cells, self.shape).astype(np.intp), self.repeats[self.owners[weights]]

    @cached_property
    def _banned(self) -> Array:
        return padded_cells(self.forbidden, self.shape).astype(np.intp)

    @cached_property
    def _table_size(self) -> int:
        return math.prod(padded_shape(self.shape))

    @cached_property
    def _listed(self) -> Array:
        # Not np.union1d, which imports numpy.ma and so delays every start.
        is_listed = np.zeros(self._table_size, bool)
        is_listed[self.entries[1]] = is_listed[self._banned] = True
        return np.flatnonzero(is_listed).astype(np.int32)

    def prepare(self, weights: Array) -> Any:
        numbers, places, values = self.entries
        scores = np.zeros(self._table_size, np.float32)
        np.add.at(scores, places, weights[numbers] * values)
        scores[self._banned] = -np.inf
        if self.symmetric or self.on_nodes:
            return scores
        sparse = scores.view(SparseScores)
        sparse.places = self._listed
        return sparse

    def add_scores(self, design: Any, prepared: Any, table: Table) -> None:
        if self.on_nodes:
            table.own()[:] += prepared
        else:
            table.add_shared(prepared)

    def start_gradient(self, gradient: Array) -> Any:
        return np.zeros(len(self.entries[0]))

    def add_gradient(self, design: Any, running: Any, residuals: Table) -> None:
        if self.size:
            running += residuals.totals[self.entries[1]]

    def finish_gradient(self, running: Any, gradient: Array) -> None:
        numbers, _, values = self.entries
        gradient += np.bincount(numbers, running * values, self.size)

    def kept(self, chosen: Array) -> Self:
        return replace(self, owners=self.owners[chosen], cells=self.cells[chosen])

    def describe(self, features: Sequence[Any]) -> tuple[list[str], Array, Array]:
        return self.names, self.owners, self.cells

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        cells = np.setdiff1d(match.cells(self.cells), [-1])
        return counts._replace(seen_cells=cells, cell_counts=np.full(len(cells), least))

    def carry(self, weights: Array, later: Potential, out: Array, match: Match) -> None:
        if not isinstance(later, SharedWeights):
            return
        owners = np.array([later.names.index(name) if name in later.names else -1 for name in self.names])[self.owners]
        cells = match.cells(self.cells)
        if self.symmetric:  # its weights lie on and above the diagonal
            rows, columns = np.divmod(cells, match.shape[1])
            cells = np.where(rows > columns, columns * match.shape[1] + rows, cells)
        match.copy(weights, (owners, cells), out, (later.owners, later.cells))
