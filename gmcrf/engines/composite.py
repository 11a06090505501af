"""Inference on any graph: each connected part goes to the first engine that accepts it."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Self

import numpy as np

from gmcrf._kernels.labellings import climb, part_scores
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Graph, Labelling
from gmcrf.engines import windows
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.plan import Plan, Progress, Query
from gmcrf.engines.planner import NEEDS, Assignment, Planner
from gmcrf.engines.tables import Tables, copies, fold_unary, unfold_unary
from gmcrf.errors import DataError

if TYPE_CHECKING:
    from numpy.random import Generator


class CompositePlan(Plan):
    """Sums and maxima each have their own assignment of parts to engines.

    `memory` and `seed` are for the junction tree and the annealing that it may fall back on.
    """

    def __init__(self, graph: Graph, engines: Sequence[Engine], memory: float | str, seed: int) -> None:
        self.graph, self._planner, self._memory, self._seed = graph, Planner(graph, engines), memory, seed
        self._by_shape: dict[Query, list[Assignment] | None] = {}  # which `fresh` plans share
        self._summing: list[Assignment] | None = None  # solvers of this plan's own, which keep messages
        self.best_keeps_tables = all(len(group.layers) > 1 for group in graph.groups[len(graph.states) :])
        if not any(engine.accepts_all or engine.reads_scores for engine in engines) and not self.can_sum:
            self._planner.assign(Query.MAX)  # a refusal comes before any table is made

    def _assigned(self, query: Query) -> list[Assignment] | None:
        """The engines that may run, whatever the scores; None if they cannot answer."""
        if query not in self._by_shape:
            try:
                self._by_shape[query] = self._planner.assign(query)
            except DataError:
                self._by_shape[query] = None
        return self._by_shape[query]

    def _assignments(self, query: Query, tables: Tables) -> list[Assignment]:
        if any(engine.reads_scores for engine in self._planner.engines_for(query)):
            return self._planner.assign(query, tables)
        return self._assigned(query) or self._planner.assign(query)

    @property
    def can_sum(self) -> bool:  # type: ignore[override]
        accepts_all = any(engine.accepts_all for engine in self._planner.engines_for(Query.SUM))
        return accepts_all or self._assigned(Query.SUM) is not None

    @property
    def name(self) -> str:  # type: ignore[override]
        return _names(self._assigned(Query.SUM) or self._assigned(Query.MAX) or [])

    @cached_property
    def exact(self) -> bool:  # type: ignore[override]
        summing = self._assigned(Query.SUM) or []
        if not all(one.engine.exact for one in summing):
            return False
        maximising = [one.engine for one in self._assigned(Query.MAX) or []]
        return all(engine.exact or (summing and engine.exact_where_trees_fit) for engine in maximising)

    @property
    def fits_marginals(self) -> bool:  # type: ignore[override]
        return any(one.engine.fits_marginals for one in self._assigned(Query.SUM) or [])

    def fitting(self, gold: Labelling | None = None, allowed: list[Array] | None = None) -> Self:
        twin, states = self.fresh(), None if gold is None else np.concatenate(gold)
        twin._summing = [
            one._replace(solver=Fitting(one.solver, states, allowed) if one.engine.fits_marginals else one.solver)
            for one in self._assigned(Query.SUM) or []
        ]
        return twin

    @property
    def follows_marginals(self) -> bool:  # type: ignore[override]
        return any(one.engine.follows_marginals for one in self._assigned(Query.MAX) or [])

    def maximising(self) -> Self:
        if not any(engine.follows_marginals for engine in self._planner.engines):
            return self
        engines = [engine.maximising() for engine in self._planner.engines]
        return type(self)(self._planner.graph, engines, self._memory, self._seed)

    def best_may_be_exact(self) -> bool:
        return any(engine.exact or engine.exact_where_trees_fit for engine in self._planner.engines_for(Query.MAX))

    def fresh(self, warm: bool = False) -> Self:
        twin = copy.copy(self)
        twin.progress = twin._summing = None
        if warm and not self.exact:
            twin._summing = [one._replace(solver=one.solver.fresh(True)) for one in self._assigned(Query.SUM) or []]
        return twin

    def given(self, masks: Sequence[Array]) -> Self:
        if not any(engine.reads_evidence for engine in self._planner.engines):
            return self
        twin = copy.copy(self)
        twin._planner, twin._by_shape, twin._summing = self._planner.given(masks), {}, None
        for name in ("exact", "_junction_tree", "_is_exact_cycle"):
            vars(twin).pop(name, None)
        return twin

    def _note(self, assignments: list[Assignment], reports: list[Progress | None]) -> None:
        self.ran, self.progress = _names(assignments), Progress.worst([one for one in reports if one is not None])

    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array:
        log_z = np.zeros(self.graph.instances())
        fold_unary(self.graph, tables)
        assignments = self._assignments(Query.SUM, tables)
        if assignments is self._by_shape.get(Query.SUM) and self._summing:
            solvers = [one.solver for one in self._summing]
        else:
            solvers = [one.solver.fresh(False) for one in assignments]
        self._note(assignments, [solver.sum(tables, weights, overwrite, log_z) for solver in solvers])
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
        topology = self.graph.topology
        scores = part_scores(topology, np.arange(topology.part_count, dtype=np.int32), tables, states)
        return np.bincount(topology.parts()[0], scores, self.graph.instances()).astype(np.float64, copy=False)

    def _engine_for_whole(self, tables: Tables) -> Engine | None:
        exact = takewhile(lambda engine: engine.exact, self._planner.engines_for(Query.MAX))
        return next((engine for engine in exact if engine.takes_whole(self.graph, tables)), None)

    def best_needs_padding(self, tables: Tables) -> bool:
        return self._engine_for_whole(tables) is None

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        fold_unary(self.graph, tables)
        if (engine := self._engine_for_whole(tables)) is not None:
            self.ran, self.progress = engine.name, None
            states, scores = engine.best_of_whole(self.graph, tables)
            return self._by_layer(states), scores
        states = np.zeros(self.graph.topology.variable_count, np.int32)
        assignments = self._assignments(Query.MAX, tables)
        self._note(assignments, [one.solver.best(tables, states) for one in assignments])
        scores = self._scores(tables, states)
        if not all(one.engine.exact for one in assignments) and (scores == -np.inf).any():
            scores = self._rescue(tables, states)
        return self._by_layer(states), scores

    def _rescue(self, tables: Tables, states: Array) -> Array:
        """Decode again the parts that broke a constraint: exactly where that fits, and else by annealing."""
        from gmcrf.engines.gibbs import Gibbs
        from gmcrf.engines.junction_tree import JunctionTree

        topology = self.graph.topology
        parts = np.arange(topology.part_count, dtype=np.int32)
        parts = parts[part_scores(topology, parts, tables, states) == -np.inf]
        for engine in (JunctionTree(self._memory), Gibbs(seed=self._seed)):
            if len(parts):
                solver, refused = engine.plan(self._planner.graph, parts)
                if solver is not None:
                    solver.best(tables, states)
                    climb(topology, parts, tables, states)
                parts = refused
        return self._scores(tables, states)

    @cached_property
    def _junction_tree(self) -> Solver:
        from gmcrf.engines.junction_tree import JunctionTree

        trees = [engine for engine in self._planner.engines if isinstance(engine, JunctionTree)]
        memory = trees[0].memory if trees else self._memory
        is_forest = self.graph.topology.parts()[3].all()  # then the tree is only as large as the tables
        return JunctionTree(np.inf if is_forest else memory).solver_for_all(self._planner.graph)

    def _solver_for(self, query: Query, tables: Tables) -> Solver:
        """One solver for the whole graph, for a rarer question than a sum or a maximum.

        Those are worth a junction tree that would be too slow for training, and so are written only once.
        """
        fold_unary(self.graph, tables)
        for assignments in (self._assigned(Query.SUM) or [], self._assigned(Query.MAX) or []):
            if len(assignments) == 1 and query in assignments[0].engine.queries:
                return assignments[0].solver
        if self.exact or any(engine.exact for engine in self._planner.engines):
            return self._junction_tree
        raise DataError(f"{NEEDS[query]}, not {self.name}")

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
        for engine, _, parts in self._planner.assign(Query.SUM):
            flags[parts] &= engine.exact
        return flags


class Fitting(Solver):
    """A solver's `fit` to some labels, in the form of a sum."""

    def __init__(self, solver: Solver, gold: Array | None, allowed: list[Array] | None) -> None:
        self._solver, self._gold, self._allowed = solver, gold, allowed

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        self._solver.fit(tables, self._gold, self._allowed, np.ones(len(log_z)) if weights is None else weights, log_z)


def _names(assignments: list[Assignment]) -> str:
    return "+".join(dict.fromkeys(one.engine.name for one in assignments))
