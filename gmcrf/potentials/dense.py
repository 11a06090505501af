"""Weights for the dimensions of a vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table, aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.features.extraction import CliqueFeatures, Name, Vectors
from gmcrf.potentials.base import Potential, Shape, padded_cells, padded_shape
from gmcrf.potentials.counts import Counts
from gmcrf.potentials.matching import Match


@dataclass(eq=False)
class DenseWeights(Potential):
    """Weight k scores `cells[k]` by dimension `owners[k]` of the vector called `name`."""

    shape: Shape
    name: Name
    dimensions: int
    owners: Array
    cells: Array

    @property
    def size(self) -> int:
        return len(self.cells)

    @cached_property
    def places(self) -> Array:
        """Where each weight lies in the flattened (dimensions, padded table) matrix."""
        rows = self.owners.astype(np.int64) * math.prod(padded_shape(self.shape))
        return rows + padded_cells(self.cells, self.shape)

    def _zeros(self) -> Array:
        return aligned_zeros(self.dimensions, math.prod(padded_shape(self.shape))).reshape(-1)

    def compile(self, observed: CliqueFeatures) -> Vectors | None:
        return observed.vectors.get(self.name)

    def prepare(self, weights: Array) -> Any:
        matrix = self._zeros()
        matrix[self.places] = weights
        return matrix

    def add_scores(self, design: Vectors | None, prepared: Any, table: Table) -> None:
        if design is not None:
            _kernels.dense_rows.add_scores(*design, prepared, table)

    def start_gradient(self, gradient: Array) -> Any:
        return self._zeros()

    def add_gradient(self, design: Vectors | None, running: Any, residuals: Table) -> None:
        if design is not None:
            _kernels.dense_rows.add_gradient(*design, running, residuals)

    def finish_gradient(self, running: Any, gradient: Array) -> None:
        gradient += running[self.places]

    def kept(self, chosen: Array) -> Self:
        return replace(self, owners=self.owners[chosen], cells=self.cells[chosen])

    def describe(self, features: Sequence[Any]) -> tuple[list[str], Array, Array]:
        name = self.name if isinstance(self.name, str) else repr(features[self.name])
        names = [f"{name}:{d}" for d in range(self.dimensions)] if self.dimensions > 1 else [name]
        return names, self.owners, self.cells

    def _later_name(self, match: Match) -> Name | None:
        return self.name if isinstance(self.name, str) else match.number(self.name)

    def recount(self, counts: Counts, match: Match, least: int) -> Counts:
        if (name := self._later_name(match)) is not None:
            counts.vector_squares[name] = np.ones(self.dimensions + 1)
        return counts

    def carry(self, weights: Array, later: Potential, out: Array, match: Match) -> None:
        if isinstance(later, DenseWeights) and self._later_name(match) == later.name:
            match.copy(weights, (self.owners, match.cells(self.cells)), out, (later.owners, later.cells))
