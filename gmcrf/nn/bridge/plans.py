"""Any plan as a differentiable function of score tensors.

Plans run on the CPU. Scores from another device are copied there, and the results are copied back.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Lengths
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import LARGEST_FLOAT32_SCORE, Tables, blank_tables, cells, copies, padded_table, restrict
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.nn.autograd import Inputs, differentiable
from gmcrf.nn.tensors import array_of, precision_of, row_weights, tensor_like
from gmcrf.structures.packed import Fault, PackedDistribution
from gmcrf.structures.segments.semi_markov import SegmentChart, SemiMarkov
from gmcrf.training.objectives.likelihood import FullGold, PartialGold

Conditions: TypeAlias = Sequence[list[Evidence]]  # all must hold; each has an item for every layer


def losses(plan: Plan, gold: list[Evidence] | None, tables: Tables, weights: Array | None) -> Array:
    """Each instance's log Z, less that of any gold. With weights, the tables are left holding the gradient."""
    if gold is None:
        return plan.fresh().log_partition(tables) if weights is None else plan.fresh().marginals(tables, weights)
    weights = np.ones(plan.graph.instances()) if weights is None else weights
    is_full = all(layer.mask is None for layer in gold)
    target = FullGold(plan.graph, gold) if is_full else PartialGold(plan, gold)
    with np.errstate(invalid="ignore"):  # the caller reports an instance with no possible labelling
        return target.residuals(plan.fresh(), tables, weights)


def packed_distribution(plan: Plan, tables: Tables, layers: list[Labels], fault: Fault) -> PackedDistribution:
    """The distribution of these tables, for one question."""
    return PackedDistribution(plan, tables, layers, Lengths(plan.graph.groups[0].offsets), True, fault)


class Bridge:
    """A plan whose tables are sums of tensors, none of which holds NaN or +inf.

    Args:
        scores: For each table, the tensors that add up to it. A tensor has the shape of one clique's table, which
            all then share, or a leading axis over cliques.
        base: Constant tables to add them to.
    """

    def __init__(self, plan: Plan, scores: Sequence[Sequence[Tensor]], base: Tables | None = None) -> None:
        self.plan, self._base = plan, base
        self.tensors = [tensor for tensors in scores for tensor in tensors]
        self._groups = [group for group, tensors in enumerate(scores) for _ in tensors]

    def distribution(self, layers: list[Labels], conditions: Conditions, fault: Fault) -> PackedDistribution:
        return packed_distribution(self.plan, self.tables(conditions), layers, fault)

    def losses(self, gold: list[Evidence] | None, conditions: Conditions) -> Tensor:
        """Each instance's log Z, less that of any gold. They are subtracted in float64, and may not be finite."""

        def solve(tensors: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
            tables = self.tables(conditions, tensors)
            values = losses(self.plan, gold, tables, row_weights(weights, self.plan.graph.instances()))
            gradients = [] if weights is None else self._gradients(tables)
            return tensor_like(values, tensors), [tensor_like(array, tensors, n) for n, array in enumerate(gradients)]

        return differentiable(solve, self.tensors)

    def tables(self, conditions: Conditions = (), tensors: Inputs | None = None) -> Tables:
        """Fresh tables, for one call of the plan."""
        dtype = precision_of(self.tensors)
        tables = self._fill([array_of(tensor, dtype) for tensor in tensors or self.tensors])
        for evidence in conditions:
            restrict(tables, [layer.allowed(states) for layer, states in zip(evidence, self.plan.graph.states)])
        return tables

    def forbidding_clique(self, gold: Array) -> Array | None:
        """The variables of a clique that forbids their states in one layer's gold, in which -1 is open."""
        for group, table in zip(self.plan.graph.groups, self.tables()):
            states = gold[group.scopes]
            places = np.ravel_multi_index(tuple(states.T), (*table.shape[:-1], table.width), mode="clip")
            scores = 0 if table.shared is None else table.shared[places]
            scores = scores + (0 if table.dense is None else table.dense[np.arange(len(places)), places])
            if len(cliques := np.flatnonzero((scores == -np.inf) & (states >= 0).all(axis=1))):
                return group.scopes[cliques[0]]
        return None

    def _fill(self, arrays: list[Array]) -> Tables:
        is_double = self.plan.exact and precision_of(self.tensors) is torch.float64
        tables = blank_tables(self.plan.graph, is_double) if self._base is None else copies(self._base)
        for group, scores in zip(self._groups, arrays):
            table = tables[group]
            if scores.dtype == np.float64 and not table.is_double:  # a huge penalty stays finite
                scores = np.where(scores > -np.inf, np.maximum(scores, -LARGEST_FLOAT32_SCORE), scores)
            if scores.ndim > len(table.shape) or group < len(self.plan.graph.states):
                cells(table)[...] += scores
            else:
                table.add_shared(padded_table(table, scores))
        return tables

    def _gradients(self, tables: Tables) -> list[Array]:
        """What the plan has left in the tables, in the shapes of the tensors."""
        return [
            cells(tables[group]) if tensor.dim() > len(tables[group].shape) else _totals(tables[group])
            for group, tensor in zip(self._groups, self.tensors)
        ]


class SegmentBridge(Bridge):
    """Padded segment scores, then the transitions, start and end. Packing them in torch would take twice as long.

    `tokens` selects the positions of all rows that are not padding.
    """

    def __init__(self, chart: SegmentChart, tokens: slice | Array, tensors: list[Tensor]) -> None:
        super().__init__(SemiMarkov(chart), [tensors])
        self._chart, self._tokens = chart, tokens

    def _fill(self, arrays: list[Array]) -> Tables:
        scores, *weights = arrays
        return self._chart.tables(scores.reshape(-1, *scores.shape[2:])[self._tokens], *weights)

    def _gradients(self, tables: Tables) -> list[Array]:
        segments, shape = cells(tables[0]), self.tensors[0].shape
        padded = np.zeros(shape, segments.dtype)
        padded.reshape(-1, *shape[2:])[self._tokens] = segments.reshape(-1, *shape[2:])
        ends = [segments[edge].sum(axis=0, dtype=np.float64) for edge in self._chart.edges]
        return [padded, _totals(tables[1]), *ends]


def _totals(table: Table) -> Array:
    """The marginals, summed over the cliques."""
    if table.totals is None:
        return np.zeros(table.shape) if table.dense is None else cells(table).sum(axis=0, dtype=np.float64)
    return table.totals.reshape(*table.shape[:-1], table.width)[..., : table.states]
