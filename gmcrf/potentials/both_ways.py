"""Scores of undirected pairs, which do not depend on the order of the two members.

The features of pair c are read twice: as clique 2c with the members (i, j), and as clique 2c + 1 with (j, i). If a
potential gives those the tables F and G, the pair's score for the labels (a, b) is (F[a, b] + G[b, a]) / 2.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmcrf._kernels.tables import Table, fold
from gmcrf.data.arrays import Array
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.potentials.base import Keep, Potential, Shape


@dataclass
class Design:
    inner: Any
    sparse: tuple[Array, Array] | None = None  # the starts and cells of the sparse form, if the potential uses one


@dataclass(eq=False)
class BothWays(Potential):
    """Stands in a `Scorer` for a potential whose features have been read in both directions."""

    inner: Potential
    shape: Shape

    @property
    def may_forbid(self) -> bool:  # type: ignore[override]
        return self.inner.may_forbid

    @property
    def size(self) -> int:
        return self.inner.size

    def compile(self, observed: CliqueFeatures) -> Design:
        return Design(self.inner.compile(observed))

    def store(self, design: Design, keep: Keep) -> None:
        self.inner.store(design.inner, keep)

    def prepare(self, weights: Array) -> Any:
        return self.inner.prepare(weights)

    def add_scores(self, design: Design, prepared: Any, table: Table) -> None:
        readings = _doubled(table)
        self.inner.add_scores(design.inner, prepared, readings)
        if readings.shared is not None:
            table.add_shared(_symmetric_part(readings.shared, table))
            return
        if readings.values is not None:
            design.sparse = readings.starts, readings.cells
        if readings.values is not None or readings.scales is not None:
            forms, readings = readings, _doubled(table)
            fold(forms, np.arange(forms.count, dtype=np.int32), readings)
        if readings.dense is not None:
            scores, cells = _cells(readings.dense, table), _cells(table.own(), table)
            cells += (scores[::2] + scores[1::2].swapaxes(1, 2)) / 2

    def start_gradient(self, gradient: Array) -> Any:
        return self.inner.start_gradient(gradient)

    def add_gradient(self, design: Design, running: Any, residuals: Table) -> None:
        self.inner.add_gradient(design.inner, running, residuals_of_readings(design, residuals))

    def finish_gradient(self, running: Any, gradient: Array) -> None:
        self.inner.finish_gradient(running, gradient)


def residuals_of_readings(design: Design, residuals: Table) -> Table:
    """The derivatives by the tables of each pair's two readings, from those by the pair's table."""
    readings = _doubled(residuals)
    if residuals.totals is not None:
        readings.set_totals(_symmetric_part(residuals.totals, residuals))
    if residuals.dense is not None:
        halves, cells = _cells(residuals.dense, residuals) / 2, _cells(readings.own(), residuals)
        cells[::2], cells[1::2] = halves, halves.swapaxes(1, 2)
        if design.sparse is not None:
            starts, listed = design.sparse
            cliques = np.repeat(np.arange(readings.count), np.diff(starts))
            readings.set_sparse(starts, listed, readings.dense[cliques, listed[: len(cliques)]])
    return readings


def _doubled(table: Table) -> Table:
    return Table(2 * table.count, table.shape, table.width)


def _cells(scores: Array, table: Table) -> Array:
    """A (cliques, states, states) view without the padding."""
    return scores.reshape(-1, table.states, table.width)[..., : table.states]


def _symmetric_part(scores: Array, table: Table) -> Array:
    mean = np.array(scores)
    cells = _cells(mean, table)
    cells[:] = (cells + cells.swapaxes(1, 2)) / 2
    return mean


def read_both_ways(potential: Potential, shape: Shape) -> Potential:
    """The potential for cliques that are read in both directions."""
    return BothWays(potential, shape) if potential.scores_each_reading else potential
