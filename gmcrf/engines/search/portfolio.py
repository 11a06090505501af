"""The engine that tries several ways to the best labelling, and keeps the best of each."""

import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gmcrf._kernels import labellings
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.display.sizes import bytes_of
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.cuts import Expansion
from gmcrf.engines.junction_tree import JunctionTree
from gmcrf.engines.options import MEMORY, QUICK_WORK, TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Progress, Query
from gmcrf.engines.propagation import Loopy
from gmcrf.engines.reweighted import MAX_ITER, TreeReweighted
from gmcrf.engines.search.costs import costs_of
from gmcrf.engines.search.standing import Standing
from gmcrf.engines.search.tournament import Tournament
from gmcrf.engines.tables import Tables, cells, copies
from gmcrf.threads import thread_count

WORK = (
    2.5e9  # in the units of `costs`: for messages, and again for local search, in a part whose gap is far from closed
)
WORK_WHEN_CLOSE = 3e8  # and in any other
FIRST_ITERATIONS = 5
LOOPY_ITERATIONS = 100  # about what its marginals cost
LEAST_ENTRANTS, MOST_ENTRANTS = 16, 256
THREADED_WORK = 2e6  # of an entrant, from which threads pay


@dataclass(frozen=True)
class Search(Engine):
    """A portfolio for the best labelling of any graph, with a bound on the best score.

    TRW-S gives a labelling and the bound. While a gap remains, the labelling takes what is better in expansion moves,
    each variable's own best state, the best constant labelling, the argmax of loopy's marginals, and local search.
    The bound also rules states out, and a part that then fits a junction tree is solved exactly.

    Args:
        time_limit: Search on for this many seconds, unless the labelling is proved optimal. With None, a fixed amount
            of work is done, so the answer repeats.
        seed: For the local search.
        memory: With `work`, the limits of that `JunctionTree`.
        max_iter: With the next three, the settings of `Loopy` for those marginals. It limits TRW-S too.
    """

    time_limit: float | None = None
    seed: int = 0
    memory: float | str = MEMORY
    work: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    damping: float | None = None
    schedule: str = "sweep"

    name = "search"
    queries = Query.MAX
    accepts_all = True
    exact_where_trees_fit = True

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver, Array]:
        return SearchSolver(graph, parts, self), parts[:0]

    def for_training(self) -> Self:
        return with_defaults(self, **TRAINING)


class SearchSolver(Solver):
    def __init__(self, graph: Graph, parts: Array, options: Search) -> None:
        self.graph, self.parts, self.options = graph, parts, options
        self.messages = TreeReweighted().plan(graph, parts)[0]

    def best(self, tables: Tables, states: Array) -> Progress | None:
        return Portfolio(self, tables, states).run()


class Portfolio:
    """One search. Each step chooses its parts by their own standing, so that none depends on its batch."""

    def __init__(self, solver: SearchSolver, tables: Tables, states: Array) -> None:
        self._graph, self._parts, self._options, self._tables = solver.graph, solver.parts, solver.options, tables
        limit = self._options.time_limit
        self._deadline = math.inf if limit is None else time.monotonic() + limit
        self._costs = costs_of(self._graph, self._parts, tables)
        self._most_iterations = self._options.max_iter or MAX_ITER
        self._messages = solver.messages.start(tables)
        self._iterations = min(FIRST_ITERATIONS, self._most_iterations)
        self._has_stalled = self._messages.iterate(self._iterations)
        self._messages.decode(states)
        self._standing = Standing(self._graph, self._parts, tables, states)
        self._standing.tighten(self._messages.bounds)
        self._is_solved = np.zeros(len(self._parts), bool)  # by the junction tree

    def run(self) -> Progress | None:
        """Improve the labelling. Return None if it is exact."""
        self._try_simple_labellings()
        self._try_expansion()
        self._pass_messages()
        self._solve_pruned(None if self._options.work is None else max(self._options.work, QUICK_WORK))
        self._try_marginals()
        self._hold_tournament()
        return None if self._is_solved.all() else self._standing.progress(self._iterations)

    def _budgets(self) -> Array:
        """The work that a step may take in each part."""
        return np.where(self._standing.is_far, WORK, WORK_WHEN_CLOSE) * self._standing.is_open

    def _offer_argmax(self, nodes: Tables, chosen: Array) -> None:
        states = np.concatenate([cells(table).argmax(axis=1) for table in nodes]).astype(np.int32)
        self._standing.offer(states, chosen)

    def _try_simple_labellings(self) -> None:
        everywhere, states = np.ones(len(self._parts), bool), self._standing.states.copy()
        labellings.best_constant(self._graph.topology, self._parts, self._tables, states)
        self._standing.offer(states, everywhere, climbs=False)
        self._offer_argmax(self._tables[: len(self._graph.states)], everywhere)

    def _try_expansion(self) -> None:
        chosen, states = self._standing.is_open, self._standing.states.copy()
        solver = Expansion().plan(self._graph, self._parts[chosen])[0] if chosen.any() else None
        if solver is not None:
            solver.improve(self._tables, states, self._messages.beliefs())
            self._standing.offer(states, chosen)

    def _pass_messages(self) -> None:
        """Double the iterations for as long as the bound falls and some part can afford it."""
        while not self._has_stalled and self._iterations < self._most_iterations:
            count = min(self._iterations, self._most_iterations - self._iterations)
            chosen = self._costs.iteration * (self._iterations + count) < self._budgets()
            if self._options.time_limit is not None:
                chosen |= self._standing.is_open & (4 * count * self._costs.iteration.sum() < self._work_left())
            if not chosen.any():
                break
            self._has_stalled, self._iterations = self._messages.iterate(count), self._iterations + count
            states = self._standing.states.copy()
            self._messages.decode(states)
            self._standing.tighten(self._messages.bounds, chosen)
            self._standing.offer(states, chosen)

    def _work_left(self) -> float:
        return (self._deadline - time.monotonic()) * 1e9

    @cached_property
    def _state_bounds(self) -> list[Array]:
        """Per layer, (variables, states) scores that no labelling with that state exceeds."""
        bounds = np.full(self._graph.topology.part_count, np.inf)
        bounds[self._parts] = self._messages.bounds
        rows = zip(self._messages.state_bounds(), self._graph.states, self._by_variable(bounds))
        with np.errstate(invalid="ignore"):
            return [below[:, :states] + bound[:, None] for below, states, bound in rows]

    def _by_variable(self, by_part: Array) -> list[Array]:
        return self._graph.by_layer(by_part[self._graph.topology.variable_parts()])

    def _hopeful_states(self) -> list[Array]:
        """Per layer, a mask that keeps every labelling which is as good as the best so far."""
        least = np.full(self._graph.topology.part_count, -np.inf)
        least[self._parts] = self._standing.scores - self._standing.rounding
        return [
            ~(bounds < floor[:, None]) & (cells(nodes) > -np.inf)
            for bounds, floor, nodes in zip(self._state_bounds, self._by_variable(least), self._tables)
        ]

    def _solve_pruned(self, work: float | None) -> None:
        """Solve exactly the parts that fit a junction tree once their hopeless states are left out."""
        tree = JunctionTree(self._options.memory, work)
        sizes = self._graph.topology.parts()[1][self._parts]
        chosen = ~self._is_solved & (sizes * QUICK_WORK * 4 <= bytes_of(tree.memory))  # others take too long to try
        if not chosen.any():
            return
        solver, refused = tree.plan(self._graph.given(self._hopeful_states()), self._parts[chosen])
        if solver is not None:
            chosen &= ~np.isin(self._parts, refused)
            states = self._standing.states.copy()
            solver.best(self._tables, states)
            self._standing.offer(states, chosen)
            self._standing.tighten(self._standing.scores, chosen)
            self._is_solved |= chosen

    def _try_marginals(self) -> None:
        chosen = self._standing.is_far | (LOOPY_ITERATIONS * self._costs.iteration < self._budgets())
        if chosen.any():
            options, marginals = self._options, copies(self._tables)
            loopy = Loopy(options.max_iter, options.tol, options.damping, options.schedule)
            loopy.plan(self._graph, self._parts[chosen])[0].sum(
                marginals, None, True, np.zeros(self._graph.instances())
            )
            self._offer_argmax(marginals[: len(self._graph.states)], chosen)

    def _hold_tournament(self) -> None:
        """Each round has as many entrants as all before it, and its winner meets the best labelling so far."""
        standing, limit = self._standing, self._options.time_limit
        if limit is None:
            most = np.minimum(self._budgets() // self._costs.entrant, MOST_ENTRANTS)
        else:
            most = np.where(2 * self._costs.entrant < self._work_left(), np.inf, 0)
        chosen, held = standing.is_open & (most > 0), 0
        if not chosen.any():
            return
        beliefs = [rows[:, :states] for rows, states in zip(self._messages.beliefs(), self._graph.states)]
        masks, seed = self._hopeful_states(), self._options.seed
        tournament = Tournament(self._graph, self._parts[chosen], self._tables, masks, beliefs, seed, self._deadline)
        threads = thread_count(None) if self._costs.entrant[chosen].sum() > THREADED_WORK else 1
        start = standing.states.copy()
        while chosen.any():
            count, parts, before = max(held, 2), self._parts[chosen], standing.scores.copy()
            winner = tournament.winner(parts, start, held, count, threads)
            if winner is None:
                break
            standing.offer(tournament.meet(parts, standing.states, winner, held), chosen)
            held += count
            if (standing.scores > before).any():
                self._solve_pruned(QUICK_WORK)
            if limit is None and held >= LEAST_ENTRANTS:  # a score that both halves reach alone is rarely beaten
                chosen[chosen] = np.abs(standing.scores_of(winner, chosen) - before[chosen]) > standing.rounding[chosen]
            chosen &= standing.is_open & (2 * held <= most)
