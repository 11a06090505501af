"""Exact inference over the binary trees of sentences."""

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels import log_charts
from gmcrf._kernels.choices import Chooser
from gmcrf._kernels.scopes import runs
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph, Group, Labelling, Shape
from gmcrf.data.spans import all_ends, ends_of, rows_by_token
from gmcrf.engines.charts import ChartPlan
from gmcrf.engines.tables import Tables
from gmcrf.errors import DataError
from gmcrf.structures.constituency.grammar import Productions

ROLES = ("spans", "rules", "opens", "closes")  # of a TreeChart's groups
MOST_CELLS = 1 << 28  # of one sentence's chart
LONGEST_FREE, LONGEST_PARSED = 2000, 500  # words, without and with a grammar


def longest_sentence(states: int, grammar: Productions | None) -> int:
    """Time grows with the cube of the length, and memory with its square."""
    cells = states if grammar is None else 2 * states + 2 * len(grammar.is_root) + 3 * len(grammar.parent)
    return min(int((2 * MOST_CELLS / cells) ** 0.5), LONGEST_FREE if grammar is None else LONGEST_PARSED)


def check_lengths(words: Offsets, states: int, grammar: Productions | None, first: int = 0) -> None:
    if words[-1] > (limit := longest_sentence(states, grammar)):
        for i in np.flatnonzero((lengths := words[1:] - words[:-1]) > limit):
            raise DataError(f"sequence {first + i} has {lengths[i]:,} words, past the chart's limit of {limit:,}")


class TreeChart(Graph):
    """The sentences of a batch, and what may be built over them. Its groups are, by role:

    spans           A variable for each span. With a grammar, a state is a chain of unary rules.
    rules           With a grammar: for each gap between words, the binary rule that splits there.
    opens, closes   If `with_ends`: for each word, the states of the spans that it begins and ends. These and `spans`
                    then have one more state, which stands for every state.
    """

    def __init__(
        self, words: Offsets, states: int, grammar: Productions | None, with_ends: bool = False, first: int = 0
    ) -> None:
        check_lengths(words, states, grammar, first)
        self.words, self.grammar, self.with_ends = words, grammar, with_ends
        self.by_token = rows_by_token(words)
        shape = (states + with_ends,)
        super().__init__(shape, [Group((0,), all_ends(self.by_token), self.by_token[words])])
        self.clique_groups, self.shapes = 0, [shape]
        if grammar is not None:
            self.groups.append(Group((0,), *runs(words, 2)))
            self.shapes.append((max(len(grammar.rules), 1),))
        if with_ends:
            self.groups += [Group((0,), runs(words, 1)[0].repeat(2, axis=1), words)] * 2
            self.shapes += [shape] * 2

    def active_cells(self, number: int, labelling: Labelling, shape: Shape) -> tuple[Array, Array]:
        role = ROLES[number]
        [state_of] = labelling
        rows = np.flatnonzero(state_of >= 0)
        first, last = ends_of(rows, self.by_token)
        states = state_of[rows]
        if role == "rules":
            assert self.grammar is not None
            wide = np.flatnonzero(first < last)
            split = last[wide - 1] + 1  # the span before is the left child
            right = state_of[self.by_token[split] + last[wide] - split]
            gaps = split - np.cumsum(np.diff(self.words) > 0)[self.words.searchsorted(split, side="right") - 1]
            return gaps, self.grammar.rules_of(states[wide], states[wide - 1], right)
        cliques = {"spans": rows, "opens": first, "closes": last}[role]
        if not self.with_ends:
            return cliques, states
        return np.tile(cliques, 2), np.concatenate([states, np.full_like(states, self.states[0] - 1)])


def _span_sums(spans: Table, words: Offsets, weights: Array | None, overwrite: bool) -> Array:
    """For trees whose spans are labelled independently."""
    arguments = spans.own(), spans.states, words, (log_z := np.empty(len(words) - 1))
    notes = _kernels.span_trees.sums(*arguments)
    if overwrite:
        _kernels.span_trees.marginals(*arguments, notes, weights, spans.dense)
    if np.isnan(log_z).any():
        log_charts.marginals(*_with_free_grammar(spans, words), weights, overwrite, log_z)
    return log_z


def _with_free_grammar(spans: Table, words: Offsets) -> tuple[Table, Table, Offsets, Productions]:
    gaps = int(words[-1] - np.count_nonzero(np.diff(words)))
    return spans, Table(gaps, (1,), _kernels.padded(1)), words, Productions.free(spans.states)


class CKY(ChartPlan):
    name = "cky"

    def __init__(self, chart: TreeChart) -> None:
        self.graph = self._chart = chart

    def _arguments(self, tables: Tables) -> tuple[Table, Table, Offsets, Productions]:
        chart = self._chart
        if chart.grammar is None:
            return _with_free_grammar(tables[0], chart.words)
        if chart.with_ends:
            _kernels.span_ends.ends(tables[0], tables[2], tables[3], chart.words, False)
        return tables[0], tables[1], chart.words, chart.grammar

    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array:
        chart = self._chart
        if chart.grammar is None:
            return _span_sums(tables[0], chart.words, weights, overwrite)
        arguments = *self._arguments(tables), weights, overwrite
        log_z = _kernels.inside_outside.marginals(*arguments)
        if np.isnan(log_z).any():
            log_charts.marginals(*arguments, log_z)
        if overwrite and chart.with_ends:
            _kernels.span_ends.ends(tables[0], tables[2], tables[3], chart.words, True)
        return log_z

    def _walk(self, tables: Tables, chooser: Chooser) -> Array:
        return log_charts.walk(*self._arguments(tables), chooser)
