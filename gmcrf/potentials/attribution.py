"""What one potential adds to single cliques, for explanations."""

import math

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table, aligned_zeros, pick, subtract
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Shape
from gmcrf.potentials.base import Potential, padded_cells, padded_shape

Counts = dict[int, int]  # how often each row-major cell of a clique counts


class Attribution:
    """A potential's scores for one block's cliques, taken apart."""

    def __init__(self, potential: Potential, design: object, prepared: object, shape: Shape, cliques: int) -> None:
        self._potential, self._design = potential, design
        self._table = Table(cliques, shape, _kernels.padded(shape[-1]))
        potential.add_scores(design, prepared, self._table)

    def _alone(self, clique: int, cell: int) -> tuple[Array, Array]:
        """The cells and offsets with which kernels see this clique as the second of three instances."""
        [padded], count = padded_cells(np.array([cell]), self._table.shape), self._table.count
        return np.full(count, padded, np.int32), np.array([0, clique, clique + 1, count])

    def shared_scores(self) -> Array:
        """The scores that all cliques share, in the table's shape."""
        shape, shared = padded_shape(self._table.shape), self._table.shared
        scores = np.zeros(math.prod(shape)) if shared is None else np.asarray(shared, np.float64)
        return scores.reshape(shape)[..., : self._table.states]

    def score(self, clique: int, counts: Counts) -> float:
        """The sum of these cells' scores."""
        total = 0.0
        for cell, count in counts.items():
            pick(self._table, *self._alone(clique, cell), scores := np.zeros(3))
            total += count * float(scores[1])
        return total

    def feature_values(self, clique: int, counts: Counts) -> Array:
        """The derivative of that sum by each weight. It overwrites the scores."""
        table, potential = self._table, self._potential
        for form in (table.dense, table.values):
            if form is not None:
                form.fill(0)
        if table.shared is not None:
            table.set_totals(np.zeros(table.size))
        for cell, count in counts.items():
            subtract(table, *self._alone(clique, cell), np.array([0.0, -count, 0.0]))
        values = aligned_zeros(1, potential.size)[0]
        running = potential.start_gradient(values)
        potential.add_gradient(self._design, running, table)
        potential.finish_gradient(running, values)
        return values
