"""Exact inference on a chain of span tags whose spans are also scored as wholes."""

from typing import Any

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.choices import Chooser
from gmcrf._kernels.scopes import is_chain
from gmcrf._kernels.segment_states import Folding
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Graph, Group, Labelling, Shape
from gmcrf.data.spans import all_ends, rows_by_token
from gmcrf.engines.charts import ChartPlan
from gmcrf.engines.tables import Tables, copies, fold_unary, unfold_unary
from gmcrf.errors import DataError
from gmcrf.labels.recoding import Recoding
from gmcrf.structures.segments.semi_markov import check_lengths


def segment_types(recoding: Recoding) -> Array:
    """The ways in which a scheme's states spell a segment, as the kernel `segment_states` reads them."""
    kind, opens, closes = recoding.kind_of, recoding.opens, recoding.closes
    types: list[tuple[Any, ...]] = [
        (state, -1, -1, kind[state]) for state in np.flatnonzero((opens & closes) | (kind < 0))
    ]
    for first in np.flatnonzero(opens & ~closes):
        is_of_kind = kind == kind[first]
        inner = next(iter(np.flatnonzero(is_of_kind & ~opens & ~closes)), -1)
        types += [(first, inner, last, kind[first]) for last in np.flatnonzero(is_of_kind & closes & ~opens)]
    return np.array(types, np.int32).T.copy()


class SpannedChain(Graph):
    """A chain of recoded states, and a group that scores each whole span of up to `longest` tokens by its kind."""

    def __init__(self, chain: Graph, longest: int, recoding: Recoding, types: Array, first: int = 0) -> None:
        offsets = chain.groups[0].offsets
        check_lengths(offsets, longest, types.shape[1], first)
        self.longest = min(longest, int(np.diff(offsets).max(initial=1)))
        self.offsets, self.recoding, self.types = offsets, recoding, types
        self.by_token = rows_by_token(offsets, longest)
        super().__init__(chain.states, [*chain.groups, Group((0,), all_ends(self.by_token), self.by_token[offsets])])
        self.clique_groups = len(chain.groups)
        self.shapes = [*chain.shapes, (len(recoding.kinds) + 1,)]  # the last kind counts for every kind

    def active_cells(self, number: int, labelling: Labelling, shape: Shape) -> tuple[Array, Array]:
        if number < self.clique_groups:
            return super().active_cells(number, labelling, shape)
        first, last = known_spans(self.recoding, labelling[0])
        kinds = self.recoding.kind_of[labelling[0][first]]
        rows = self.by_token[first] + last - first
        return np.tile(rows, 2), np.concatenate([kinds, np.full_like(kinds, len(self.recoding.kinds))])


def known_spans(recoding: Recoding, states: Array) -> tuple[Array, Array]:
    """The first and last tokens of the spans in which no state is unknown (-1)."""
    opens, closes = np.append(recoding.opens, False)[states], np.append(recoding.closes, False)[states]
    first, stops = np.flatnonzero(opens), np.append(np.flatnonzero(closes | (states < 0)), len(states))
    last = stops[stops.searchsorted(first)]
    is_whole = np.append(closes, False)[last]
    return first[is_whole], last[is_whole]


class SegmentedChain(ChartPlan):
    """Labellings, masks and marginals are those of the chain's tokens."""

    name = "semi_markov"

    def __init__(self, graph: SpannedChain) -> None:
        self.graph = self._chart = graph
        pairs = [number for number, group in enumerate(graph.groups) if len(group.layers) > 1]
        if len(pairs) != 1 or not is_chain(graph.groups[pairs[0]].scopes, graph.offsets):
            raise DataError("Segments go only with Nodes, Start, End and a Chain of the first order, over sentences")
        self._links = pairs[0]

    def _folded(self, tables: Tables) -> tuple[Folding, tuple[Table, Table, Offsets, int]]:
        chart, nodes, links = self._chart, tables[0], tables[self._links]
        types = chart.types.shape[1]
        segments = Table(nodes.count * chart.longest, (types,), _kernels.padded(types), nodes.is_double)
        joins = Table(links.count, (types, types), segments.width, nodes.is_double)
        fold_unary(self.graph, tables)
        folding = Folding(nodes, links, tables[-1], segments, joins, chart.offsets, chart.longest, chart.types)
        folding.fold()
        return folding, (segments, joins, chart.offsets, chart.longest)

    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array:
        folding, arguments = self._folded(tables)
        log_z = _kernels.semi_markov.marginals(*arguments, weights, overwrite)
        if overwrite:
            folding.unfold()
            unfold_unary(self.graph, tables)
        return log_z

    def _walk(self, tables: Tables, chooser: Chooser) -> Array:
        return _kernels.semi_markov.walk(*self._folded(tables)[1], chooser)

    def _assigned(self, walks: Array, rows: Array, states: Array) -> tuple[Array, Array, Array]:
        starts, extra = np.divmod(rows, self._chart.longest)
        bounds = offsets_from(extra + 1)
        first, inner, last, _ = self._chart.types[:, states]
        by_token = inner.repeat(extra + 1)
        by_token[bounds[1:] - 1] = last
        by_token[bounds[:-1]] = first
        return walks.repeat(extra + 1), np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(extra + 1), by_token

    def windows(self, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        """A window that spells one whole segment has that segment's marginal. Any other takes a masked sum."""
        chart, lengths = self._chart, np.diff(bounds)
        _, arguments = self._folded(copies(tables))
        log_z = _kernels.semi_markov.marginals(*arguments, None, True)
        is_whole = ~(allowed[bounds[:-1]] & ~chart.recoding.opens).any(axis=1) & (lengths <= chart.longest)
        is_whole &= ~(allowed[bounds[1:] - 1] & ~chart.recoding.closes).any(axis=1)
        may_close = offsets_from((allowed & chart.recoding.closes).sum(axis=1))
        is_whole &= may_close[bounds[1:] - 1] == may_close[bounds[:-1]]
        first, inner, last, _ = chart.types
        barred = np.pad(np.cumsum(~allowed[:, inner], axis=0), ((1, 0), (0, 0)))
        fits = allowed[bounds[:-1]][:, first] & (allowed[bounds[1:] - 1][:, last] | (last < 0))
        fits &= barred[np.maximum(bounds[1:] - 1, bounds[:-1] + 1)] == barred[bounds[:-1] + 1]
        rows = starts * chart.longest + np.where(is_whole, lengths - 1, 0)
        probabilities = (arguments[0].dense[rows, : len(first)] * fits).sum(axis=1, dtype=np.float64)
        for w in np.flatnonzero(~is_whole):
            masked, owner = copies(tables), chart.offsets.searchsorted(starts[w], side="right") - 1
            nodes = masked[0].own()[starts[w] : starts[w] + lengths[w], : allowed.shape[1]]
            nodes[~allowed[bounds[w] : bounds[w + 1]]] = -np.inf
            probabilities[w] = np.exp(self.log_partition(masked)[owner] - log_z[owner])
        return probabilities
