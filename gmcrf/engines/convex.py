"""Tree-reweighted sums as a model's whole inference: it is trained on their bound, and predicts by their marginals."""

from dataclasses import dataclass

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.monotonic_chains import Chains
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.likeliest import decode_marginals
from gmcrf.engines.options import TRAINING
from gmcrf.engines.plan import Progress
from gmcrf.engines.reweighted import ReweightedSolver, TreeReweighted
from gmcrf.engines.tables import Tables, copies

COLD_ITERATIONS = 500


@dataclass(frozen=True)
class Convex(Engine):
    """The sums of `TreeReweighted`, with each variable's most probable state as the best labelling.

    Their log Z is a convex upper bound, so a likelihood that uses it has one optimum, and is never below the true loss.
    The weights that it learns make up for the approximation, provided that the same sums predict (Wainwright 2006).
    """

    name = "convex"
    accepts_all = True
    follows_marginals = True

    def plan(self, graph: Graph, parts: Array) -> tuple["ConvexSolver", Array]:
        return ConvexSolver(graph, parts, Chains(graph.topology, parts, _kernels.padded(1))), parts[:0]

    def maximising(self) -> Engine:
        return TreeReweighted()


class ConvexSolver(Solver):
    """In training each sum goes on from the last one's messages, and so needs fewer iterations than a prediction."""

    def __init__(self, graph: Graph, parts: Array, chains: Chains, warm: bool = False) -> None:
        self._graph, self._parts, self._chains = graph, parts, chains
        options = TreeReweighted().for_training() if warm else TreeReweighted(COLD_ITERATIONS, TRAINING["tol"])
        self._sums = ReweightedSolver(graph, chains, options, warm)

    def fresh(self, warm: bool) -> "ConvexSolver":
        return ConvexSolver(self._graph, self._parts, self._chains, warm)

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        return self._sums.sum(tables, weights, overwrite, log_z)

    def best(self, tables: Tables, states: Array) -> Progress:
        marginals = copies(tables)
        progress = self._sums.sum(marginals, None, True, np.zeros(self._graph.instances()))
        decode_marginals(self._graph, self._parts, tables, marginals[: len(self._graph.states)], states)
        return progress._replace(gaps=None)
