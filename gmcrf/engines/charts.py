"""What the engines of trees and of segments share. Their labellings have -1 for a span that is not used."""

from abc import abstractmethod
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from gmcrf._kernels.choices import Chooser
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Labelling
from gmcrf.engines.plan import Plan, check_possible
from gmcrf.engines.tables import Tables

if TYPE_CHECKING:
    from numpy.random import Generator


class ChartPlan(Plan):
    """A subclass gives sums, and walks through its chart (see the kernel `choices`)."""

    @abstractmethod
    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array: ...

    @abstractmethod
    def _walk(self, tables: Tables, chooser: Chooser) -> Array:
        """Returns each instance's best score, or its log Z when sampling."""

    def _assigned(self, walks: Array, rows: Array, states: Array) -> tuple[Array, Array, Array]:
        """The parts that walks found, as (walk, variable, state)."""
        return walks, rows, states

    def log_partition(self, tables: Tables) -> Array:
        return self._sum(tables, None, overwrite=False)

    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        return self._sum(tables, weights, overwrite=True)

    def _labellings(self, tables: Tables, chooser: Chooser, least: int) -> tuple[Array, Array, Offsets, Array]:
        """Row r has each instance's r-th labelling. Also the totals, each instance's walks, and their scores."""
        totals = self._walk(tables, chooser)
        counts, scores, walks, variables, states = chooser.found()
        walks, variables, states = self._assigned(walks, variables, states)
        bounds = offsets_from(counts)
        labellings = np.full((counts.max(initial=least), tables[0].count), -1, np.int32)
        labellings[walks - bounds[:-1].repeat(counts)[walks], variables] = states
        return labellings, totals, bounds, scores

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        labellings, totals, _, _ = self._labellings(tables, Chooser(1), 1)
        return [labellings[0]], totals

    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        labellings, _, bounds, scores = self._labellings(tables, Chooser(n), 0)
        variables = pairwise(self.graph.groups[0].offsets.tolist())
        return [
            ([np.ascontiguousarray(labellings[: end - begin, first:last])], scores[begin:end])
            for (begin, end), (first, last) in zip(pairwise(bounds.tolist()), variables)
        ]

    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        labellings, totals, _, _ = self._labellings(tables, Chooser(n, int(random.integers(1 << 63))), n)
        check_possible(totals)
        return [labellings]
