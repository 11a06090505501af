"""Exact inference over the labelled segmentations of sequences."""

from functools import cached_property

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.choices import Chooser
from gmcrf._kernels.scopes import runs
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Group, Labelling, Shape
from gmcrf.engines.charts import ChartPlan
from gmcrf.engines.tables import Tables, blank_tables, cells, padded_table
from gmcrf.errors import DataError

MOST_CELLS = 1 << 28  # of one sequence's table of segments


def check_lengths(offsets: Offsets, longest: int, labels: int, first: int = 0) -> None:
    if offsets[-1] > (limit := MOST_CELLS // (longest * (labels + -labels % 16))):
        for i in np.flatnonzero((lengths := np.diff(offsets)) > limit):
            size = f"sequence {first + i} has {lengths[i]:,} tokens"
            raise DataError(f"{size}, past the limit of {limit:,} for {labels} kinds of segment of up to {longest}")


class SegmentChart(Graph):
    """Its variables are segments: row t * longest + d is the d + 1 tokens from t. Links join their labels."""

    def __init__(self, offsets: Offsets, longest: int, labels: int) -> None:
        check_lengths(offsets, longest, labels)
        self.offsets, self.longest, self.labels = offsets, longest, labels
        unread = np.empty((offsets[-1] * longest, 0), np.int32)
        super().__init__((labels,), [Group((0,), unread, offsets * longest), Group((0,), *runs(offsets, 2))])
        self.clique_groups, self.shapes = 0, [(labels,), (labels, labels)]

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """The rows of the segments that begin a sequence, and of those that end one."""
        offsets, longest = self.offsets, self.longest
        sequences, extra = (np.arange(longest) < (offsets[1:] - offsets[:-1])[:, None]).nonzero()
        return offsets[sequences] * longest + extra, (offsets[sequences + 1] - 1 - extra) * longest + extra

    def tables(self, scores: Array, transitions: Array, start: Array, end: Array) -> Tables:
        """From (tokens, longest, labels) in float32 or float64, and one table of transitions or one for each link."""
        labels = self.labels
        segments, links = blank_tables(self, is_double=scores.itemsize == 8)
        rows = cells(segments)
        rows[:] = scores.reshape(-1, labels)
        rows[self.edges[0]] += start
        rows[self.edges[1]] += end
        if transitions.ndim == 3:
            cells(links)[:] = transitions
        else:
            links.set_shared(padded_table(links, transitions))
        return [segments, links]

    def active_cells(self, number: int, labelling: Labelling, shape: Shape) -> tuple[Array, Array]:
        rows = np.flatnonzero(labelling[0] >= 0)
        labels, starts = labelling[0][rows], rows // self.longest
        if number == 0:
            return rows, labels
        owners = self.offsets.searchsorted(starts, side="right") - 1
        later = np.flatnonzero(starts > self.offsets[owners])
        links = starts[later] - np.cumsum(np.diff(self.offsets) > 0)[owners[later]]
        return links, labels[later - 1] * shape[-1] + labels[later]


class SemiMarkov(ChartPlan):
    name = "semi_markov"

    def __init__(self, chart: SegmentChart) -> None:
        self.graph, self._layout = chart, (chart.offsets, chart.longest)

    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array:
        return _kernels.semi_markov.marginals(tables[0], tables[1], *self._layout, weights, overwrite)

    def _walk(self, tables: Tables, chooser: Chooser) -> Array:
        return _kernels.semi_markov.walk(tables[0], tables[1], *self._layout, chooser)
