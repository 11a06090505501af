"""Losses that normalise small parts of a graph, and so need no inference. Every gold label must be known."""

import numpy as np

from gmcrf import _kernels
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, fold_unary, unfold_unary
from gmcrf.labels.evidence import Evidence


class LocalGold:
    """Stands in for FullGold, with the loss of one kernel."""

    kernel: str

    def __init__(self, graph: Graph, known: list[Evidence]) -> None:
        self._graph = graph
        self._topology = graph.topology
        self._gold = np.concatenate([layer.values for layer in known], dtype=np.int32)

    def residuals(self, plan: Plan, tables: Tables, weights: Array) -> Array:
        """Each instance's loss. The tables are left holding weight * its derivatives. The engine is not used."""
        fold_unary(self._graph, tables)
        losses = getattr(_kernels, self.kernel).residuals(self._topology, tables, self._gold, weights)
        unfold_unary(self._graph, tables)
        return losses


class Pseudolikelihood(LocalGold):
    """The sum over variables of -log p(its gold | all the other gold)."""

    kernel = "pseudolikelihood"


class Piecewise(LocalGold):
    """Each factor is normalised alone, with an even share of its members' node scores.

    The sum of those losses bounds the negative log-likelihood from above.
    """

    kernel = "piecewise"
