"""Inference on any graph: each connected part goes to the first engine that accepts it."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from gmcrf._kernels.tables import pick
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Graph, Labelling, cells_of
from gmcrf.engines import windows
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.plan import Plan, Progress, Query
from gmcrf.engines.tables import Tables, copies, fold_unary, unfold_unary
from gmcrf.errors import DataError

if TYPE_CHECKING:
    from numpy.random import Generator

_NEEDS = {
    Query.SUM: "probabilities, and training by likelihood, need an engine that sums",
    Query.MAX: "the best labelling needs an engine that maximises",
    Query.SAMPLE: 'samples need Gibbs or an exact engine, such as "junction_tree"',
    Query.N_BEST: 'the n best labellings need an exact engine, such as "junction_tree"',
    Query.ENTROPY: 'entropy needs an exact engine, such as "junction_tree"',
}


class Assignment(NamedTuple):
    """The parts that an engine has accepted, and its solver for them."""

    engine: Engine
    solver: Solver
    parts: Array


def assign(graph: Graph, engines: Sequence[Engine]) -> tuple[list[Assignment], Array]:
    """Offer the connected parts to each engine in turn. Also return the parts that all refuse."""
    assignments, left = [], np.arange(graph.topology.part_count, dtype=np.int32)
    for engine in engines:
        solver, refused = engine.plan(graph, left)
        if solver is not None:
            assignments.append(Assignment(engine, solver, np.setdiff1d(left, refused) if len(refused) else left))
            if not len(left := refused):
                break
    return assignments, left


class CompositePlan(Plan):
    """Sums and maxima each have their own assignment, unless the same engines answer both.

    `memory` and `seed` are for the junction tree and the annealing that it may fall back on.
    """

    def __init__(self, graph: Graph, engines: Sequence[Engine], memory: float | str, seed: int) -> None:
        self.graph, self._engines, self._memory, self._seed = graph, engines, memory, seed
        self._assigned: dict[Query, list[Assignment]] = {}
        self._refusals: dict[Query, str] = {}
        able = {query: [e for e in engines if query in e.queries] for query in (Query.SUM, Query.MAX)}
        for queries in [list(able)] if able[Query.SUM] == able[Query.MAX] else [[Query.SUM], [Query.MAX]]:
            candidates = able[queries[0]]
            assignments, left = assign(graph, candidates)
            if not candidates:
                self._refusals |= dict.fromkeys(queries, f"{_NEEDS[queries[0]]}, not {engines[0].name}")
            elif len(left):
                self._refusals |= dict.fromkeys(queries, "; ".join(e.refusal(graph, left) for e in candidates))
            else:
                self._assigned |= dict.fromkeys(queries, assignments)
        if not self._assigned:
            raise DataError(self._refusals[Query.MAX])
        used = [assignment.engine for assignments in self._assigned.values() for assignment in assignments]
        self.name = "+".join(dict.fromkeys(engine.name for engine in used))
        self.exact, self.can_sum = all(engine.exact for engine in used), Query.SUM in self._assigned

    def fresh(self, warm: bool = False) -> Self:
        twin = copy.copy(self)
        twin.progress = None
        if self.can_sum and not self.exact:
            summing = [one._replace(solver=one.solver.fresh(warm)) for one in self._assigned[Query.SUM]]
            twin._assigned = self._assigned | {Query.SUM: summing}
        return twin

    def _assignments(self, query: Query) -> list[Assignment]:
        if query not in self._assigned:
            raise DataError(self._refusals[query])
        return self._assigned[query]

    def _note(self, reports: list[Progress | None]) -> None:
        self.progress = next((report for report in reports if report is not None), None)

    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array:
        log_z = np.zeros(self.graph.instances())
        fold_unary(self.graph, tables)
        self._note([one.solver.sum(tables, weights, overwrite, log_z) for one in self._assignments(Query.SUM)])
        return log_z

    def log_partition(self, tables: Tables) -> Array:
        return self._sum(tables, None, overwrite=False)

    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        log_z = self._sum(tables, weights, overwrite=True)
        unfold_unary(self.graph, tables)
        return log_z

    def _by_layer(self, states: Array, counts: Iterable[int] | None = None) -> Labelling:
        if len(self.graph.states) == 1:
            return [states]
        sizes = counts or [len(group.scopes) for group in self.graph.nodes]
        return list(map(np.ascontiguousarray, np.split(states, np.cumsum(list(sizes))[:-1], axis=-1)))

    def _scores(self, tables: Tables, states: Array) -> Array:
        """Each instance's score under tables whose unary cliques have been folded."""
        labelling, scores = self._by_layer(states), np.zeros(self.graph.instances())
        for number, (group, table) in enumerate(zip(self.graph.groups, tables)):
            if number < len(labelling) or len(group.layers) > 1:
                pick(table, cells_of(group, labelling, (*table.shape[:-1], table.width)), group.offsets, scores)
        return scores

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        states = np.zeros(self.graph.topology.variable_count, np.int32)
        fold_unary(self.graph, tables)
        self._note([one.solver.best(tables, states) for one in self._assignments(Query.MAX)])
        scores = self._scores(tables, states)
        if not self.exact and (scores == -np.inf).any():
            scores = self._rescue(tables, states, scores == -np.inf)
        return self._by_layer(states), scores

    def _rescue(self, tables: Tables, states: Array, broken: Array) -> Array:
        """Decode again the instances that broke a constraint: exactly where that fits, and else by annealing."""
        from gmcrf.engines.gibbs import Gibbs
        from gmcrf.engines.junction_tree import JunctionTree

        parts = np.flatnonzero(broken[self.graph.topology.parts()[0]]).astype(np.int32)
        for engine in (JunctionTree(self._memory), Gibbs(seed=self._seed)):
            if len(parts):
                solver, parts = engine.plan(self.graph, parts)
                if solver is not None:
                    solver.best(tables, states)
        return self._scores(tables, states)

    @cached_property
    def _junction_tree(self) -> Solver:
        from gmcrf.engines.junction_tree import JunctionTree

        memory = next((engine.memory for engine in self._engines if isinstance(engine, JunctionTree)), self._memory)
        is_forest = self.graph.topology.parts()[3].all()  # then the tree is only as large as the tables
        return JunctionTree(np.inf if is_forest else memory).solver_for_all(self.graph)

    def _solver_for(self, query: Query, tables: Tables) -> Solver:
        """One solver for the whole graph, for a rarer question than a sum or a maximum.

        Those are worth a junction tree that would be too slow for training, and so are written only once.
        """
        fold_unary(self.graph, tables)
        for assignments in self._assigned.values():
            if len(assignments) == 1 and query in assignments[0].engine.queries:
                return assignments[0].solver
        if self.exact or any(engine.exact for engine in self._engines):
            return self._junction_tree
        raise DataError(f"{_NEEDS[query]}, not {self.name}")

    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        counts = np.array([np.diff(group.offsets) for group in self.graph.nodes]).T.tolist()
        ranked = self._solver_for(Query.N_BEST, tables).n_best(tables, n)
        return [(self._by_layer(states, sizes), scores) for (states, scores), sizes in zip(ranked, counts)]

    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        return self._by_layer(self._solver_for(Query.SAMPLE, tables).sample(tables, n, random))

    def entropy(self, tables: Tables) -> Array:
        return self._solver_for(Query.ENTROPY, tables).entropy(tables)

    def windows(self, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        links = windows.links_within(self.graph, layer, starts, bounds)
        if links is None:
            return windows.by_clamping(self.fresh(), tables, layer, starts, bounds, allowed)
        # Pair marginals settle a window of one or two variables, and any in a tree. Longer ones on cycles that were
        # solved exactly are clamped.
        probabilities = windows.along_links(self, copies(tables), layer, *links, starts, bounds, allowed)
        base = sum(len(group.scopes) for group in self.graph.groups[:layer])
        parts = self.graph.topology.variable_parts()[base + starts]
        chosen = (np.diff(bounds) > 2) & self._is_exact_cycle[parts]
        if chosen.any():
            lengths = np.diff(bounds)
            clamped = starts[chosen], offsets_from(lengths[chosen]), allowed[np.repeat(chosen, lengths)]
            probabilities[chosen] = windows.by_clamping(self.fresh(), tables, layer, *clamped)
        return probabilities

    @cached_property
    def _is_exact_cycle(self) -> Array:
        """Per part, whether it has a cycle and its sums are exact."""
        flags = ~self.graph.topology.parts()[3]
        for engine, _, parts in self._assignments(Query.SUM):
            flags[parts] &= engine.exact
        return flags
