"""The engines that find the best labelling by minimum cuts: exactly for two states, and by moves for more."""

from dataclasses import dataclass

import numpy as np

from gmcrf._kernels.expansion_moves import Moves
from gmcrf._kernels.min_cut import Cut, Swaps
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Objection, Solver
from gmcrf.engines.options import check_options
from gmcrf.engines.plan import Progress, Query
from gmcrf.engines.tables import Tables

MAX_ITER = 50
MARGIN = 0.5  # a label is plausible if its belief falls short by at most this times the range of a factor's scores


@dataclass(frozen=True)
class MinCut(Engine):
    """The exact best labelling of binary variables under submodular pairwise factors, by maximum flow.

    A table is submodular if it prefers agreement: `t[0, 0] + t[1, 1] >= t[0, 1] + t[1, 0]`. Tables that prefer
    disagreement are taken too, if every cycle has an even number of them.
    """

    name = "min_cut"
    exact = True
    reads_scores = True
    queries = Query.MAX

    def objection(self, graph: Graph, parts: Array, tables: Tables) -> Objection | None:
        swaps = Swaps(graph.topology, parts, tables)
        if swaps.clique is None:
            return None
        group, clique = swaps.clique
        shape = graph.shapes[group]
        if len(shape) > 2:
            reason = f"it joins {len(shape)} variables, and a cut takes only pairs"
        elif max(shape) > 2:
            reason = f"it has a variable of {max(shape)} states, and a cut takes only two"
        else:
            reason = "it is not submodular, and no swapping of states makes all the factors so"
        return Objection(swaps.refused, group, clique, reason)

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver, Array]:
        return MinCutSolver(graph, parts), parts[:0]


@dataclass(frozen=True)
class Expansion(Engine):
    """Expansion moves, for a good labelling under pairwise factors.

    Each move lets any set of variables take one label, and a minimum cut finds the best set. It suits tables that
    are minus a metric, such as Potts or a truncated linear distance. Under others a move may not be the best, but
    none lowers the score.

    Args:
        max_iter: The most sweeps over the labels.
    """

    max_iter: int | None = None

    name = "expansion"
    queries = Query.MAX

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> "tuple[ExpansionSolver | None, Array]":
        is_refused = np.isin(parts, _parts_beyond_pairs(graph))
        accepts = not is_refused.all() or not len(parts)
        solver = ExpansionSolver(graph, parts[~is_refused], self.max_iter or MAX_ITER) if accepts else None
        return solver, parts[is_refused]

    def refusal(self, graph: Graph, parts: Array) -> str:
        return f"{super().refusal(graph, parts)}: it has a factor over more than two"


def _parts_beyond_pairs(graph: Graph) -> Array:
    """The part of each factor over three or more variables."""
    firsts = np.cumsum([0, *(len(group.scopes) for group in graph.nodes)])
    members = [firsts[layers[0]] + scopes[:, 0] for layers, scopes, _ in graph.groups if len(layers) > 2]
    return graph.topology.variable_parts()[np.concatenate(members)] if members else np.empty(0, np.int32)


class MinCutSolver(Solver):
    def __init__(self, graph: Graph, parts: Array) -> None:
        self._topology, self._parts = graph.topology, parts

    def best(self, tables: Tables, states: Array) -> None:
        problem = self._topology, self._parts, tables
        Cut(*problem).best(Swaps(*problem), states)


class ExpansionSolver(Solver):
    def __init__(self, graph: Graph, parts: Array, max_iter: int) -> None:
        self._topology, self._parts, self._max_iter = graph.topology, parts, max_iter
        self._labels = _spread_out(max(graph.states))

    def best(self, tables: Tables, states: Array) -> Progress:
        return self._search(tables, states, False, None)

    def improve(self, tables: Tables, states: Array, beliefs: list[Array] | None = None) -> Progress:
        """Raise the score of `states` by moves, in place.

        Args:
            tables: As for `best`.
            states: The labelling to start from, int32 over all variables.
            beliefs: Per layer, a float32 (variables, width) estimate of the max-marginals, with 0 for each row's
                best. A variable then moves only to labels that are plausible there, which is much quicker.
        """
        return self._search(tables, states, True, beliefs)

    def _search(self, tables: Tables, states: Array, from_states: bool, beliefs: list[Array] | None) -> Progress:
        moves = Moves(self._topology, self._parts, tables)
        moves.start(states, from_states, beliefs, MARGIN)
        sweeps, gain = 1, moves.sweep(self._labels)
        while gain and sweeps < self._max_iter:
            sweeps, gain = sweeps + 1, moves.sweep(self._labels)
        return Progress(sweeps, gain, not gain)


def _spread_out(count: int) -> Array:
    """The labels in the order of their reversed bits, so that where they lie on a scale the first few span it."""
    return np.array(sorted(range(count), key=lambda label: f"{label:032b}"[::-1]), np.int32)
