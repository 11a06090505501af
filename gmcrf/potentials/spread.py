"""Potentials whose weights are laid out as the kernels read them, so that a sparse update needs no other work.

A spread vector has a place for each weight, and spare places that must stay 0. It is cut into cache lines.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.potentials.base import Potential, padded_shape
from gmcrf.potentials.both_ways import BothWays
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.parts import PartWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import ComputedWeight, TiedWeights

LINE = 16  # floats

# For clique j: values[k] times place places[k], for k in starts[j]:starts[j + 1]; or, without starts, row j of both.
Firing = tuple[Array | None, Array, Array]


class Spread(Potential):
    """A potential over a spread vector. It takes the spread gradient itself as its running sum.

    This form keeps the potential's own layout, and so suits those with few weights.
    """

    size = 0

    def __init__(self, potential: Any, places: Array | None = None, room: int = 0) -> None:
        self._potential = potential
        self.places = np.arange(potential.size, dtype=np.int32) if places is None else places  # of each weight
        self.size = -(-max(room, len(self.places)) // LINE) * LINE
        self.add_scores = potential.add_scores  # type: ignore[method-assign]

    @cached_property
    def _all_lines(self) -> Array:
        return np.arange(self.size // LINE, dtype=np.int32)

    def prepare(self, spread: Array) -> Any:
        return self._potential.prepare(spread[: len(self.places)])

    def add_gradient(self, design: Any, gradient: Array, residuals: Table) -> None:
        share = gradient[: len(self.places)]
        running = self._potential.start_gradient(share)
        self._potential.add_gradient(design, running, residuals)
        self._potential.finish_gradient(running, share)

    def lines(self, design: Any) -> Array:
        """The lines that a block uses. They may repeat."""
        return self._all_lines

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        """What scores one padded cell of each of these cliques."""
        raise TypeError(f"{type(self._potential).__name__} needs a trainer that uses gradients")


class SpreadSparse(Spread):
    def __init__(self, potential: SparseWeights) -> None:
        super().__init__(potential, potential.rows.spread(), potential.rows.spread_size)

    def prepare(self, spread: Array) -> Any:
        return spread, None

    def add_gradient(self, design: Any, gradient: Array, residuals: Table) -> None:
        design.add_gradient(gradient, None, residuals)

    def lines(self, design: Any) -> Array:
        return design.lines()

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        return design.firing(cliques, cells)


class SpreadParts(SpreadSparse):
    def add_gradient(self, design: Any, gradient: Array, residuals: Table) -> None:
        self._potential.add_gradient(design, (gradient, None), residuals)

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        lengths, parts = self._potential.parts.cells_of(cells)
        with_parts = np.insert(parts, offsets_from(lengths)[:-1], cells)
        starts, places, values = design.firing(cliques.repeat(lengths + 1), with_parts)
        return starts[offsets_from(lengths + 1)], places, values


class SpreadDense(Spread):
    """The (dimensions, padded table) matrix."""

    def __init__(self, potential: DenseWeights) -> None:
        size = math.prod(padded_shape(potential.shape))
        super().__init__(potential, potential.places, potential.dimensions * size)
        self._rows = np.arange(potential.dimensions, dtype=np.int32) * size

    def prepare(self, spread: Array) -> Any:
        return spread

    def add_gradient(self, design: Any, gradient: Array, residuals: Table) -> None:
        self._potential.add_gradient(design, gradient, residuals)

    def lines(self, design: Any) -> Array:
        return self._all_lines[: 0 if design is None else None]

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        places = cells[:, None] + self._rows
        if design is None or not len(design.rows):
            return None, places, np.zeros(places.shape, np.float32)
        rows = design.row_of[cliques]
        values = design.rows.take(rows, axis=0)
        values[rows < 0] = 0
        return None, places, values


class SpreadShared(Spread):
    @cached_property
    def _by_cell(self) -> tuple[Array, Array]:
        """Each cell's weight and value for each constant."""
        potential = self._potential
        weights, cells, values = potential.entries
        shape = math.prod(padded_shape(potential.shape)), len(potential.names)
        places, factors = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        places[cells, potential.owners[weights]], factors[cells, potential.owners[weights]] = weights, values
        return places, factors

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        places, values = self._by_cell
        return None, places.take(cells, axis=0), values.take(cells, axis=0)


class SpreadTied(Spread):
    def __init__(self, potential: TiedWeights) -> None:
        self._inner = spread(potential.inner)
        super().__init__(replace(potential, inner=self._inner), self._inner.places, self._inner.size)

    def prepare(self, spread: Array) -> Any:
        return self._inner.prepare(spread)

    def add_gradient(self, design: Any, gradient: Array, residuals: Table) -> None:
        self._potential.add_gradient(design, gradient, residuals)

    def lines(self, design: Any) -> Array:
        return self._inner.lines(design)

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        starts, places, values = self._inner.firing(design, cliques, np.zeros_like(cells))
        factors = self._potential.padded[cells]
        return starts, places, values * (factors[:, None] if starts is None else factors.repeat(np.diff(starts)))


class SpreadComputed(Spread):
    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        return None, np.zeros(len(cells), np.int32), design[0][cliques, cells]


class SpreadBothWays(Spread):
    def __init__(self, potential: BothWays) -> None:
        self._inner, self._shape = spread(potential.inner), potential.shape
        super().__init__(replace(potential, inner=self._inner), self._inner.places, self._inner.size)

    def prepare(self, spread: Array) -> Any:
        return self._inner.prepare(spread)

    def add_gradient(self, design: Any, gradient: Array, residuals: Table) -> None:
        self._potential.add_gradient(design, gradient, residuals)

    def lines(self, design: Any) -> Array:
        return self._inner.lines(design.inner)

    def firing(self, design: Any, cliques: Array, cells: Array) -> Firing:
        width = padded_shape(self._shape)[1]
        readings = np.column_stack([2 * cliques, 2 * cliques + 1]).ravel()
        both_cells = np.column_stack([cells, cells % width * width + cells // width]).ravel()
        starts, places, values = self._inner.firing(design.inner, readings, both_cells)
        if starts is None:
            shape = len(cliques), 2 * math.prod(places.shape[1:])
            return None, places.reshape(shape), values.reshape(shape) / 2
        return starts[::2].copy(), places, values / 2


_FORMS: dict[type, type[Spread]] = {
    SparseWeights: SpreadSparse,
    PartWeights: SpreadParts,
    DenseWeights: SpreadDense,
    SharedWeights: SpreadShared,
    TiedWeights: SpreadTied,
    ComputedWeight: SpreadComputed,
    BothWays: SpreadBothWays,
}


def spread(potential: Potential) -> Spread:
    return _FORMS.get(type(potential), Spread)(potential)
