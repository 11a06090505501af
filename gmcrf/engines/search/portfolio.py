"""The engine that tries several ways to the best labelling, and keeps the best of each."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gmcrf._kernels import labellings
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.centring import centre
from gmcrf.engines.cuts import Expansion
from gmcrf.engines.junction_tree import JunctionTree
from gmcrf.engines.options import MEMORY, QUICK_WORK, TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Progress, Query
from gmcrf.engines.propagation import Loopy
from gmcrf.engines.reweighted import MAX_ITER, TOL, TreeReweighted
from gmcrf.engines.search.costs import costs_of
from gmcrf.engines.search.standing import CLOSED, Standing
from gmcrf.engines.search.tournament import Tournament
from gmcrf.engines.tables import Tables, cells, in_float32
from gmcrf.threads import thread_count

# The work that a step may take in one part, in the units of `costs`: if its gap is far from closed, and otherwise.
MESSAGES_WORK, MARGINALS_WORK, TOURNAMENT_WORK = (2.5e9, 3e8), (2.5e9, 3e8), (2.5e9, 6e8)
LOOSE = 0.1  # a gap of this share of the energy earns two entrants, whatever they cost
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
        time_limit: It first does a fixed amount of work, whose answer repeats. It then searches on until this many
            seconds have passed since it began, or the labelling is proved optimal.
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
        return Portfolio(self, centre(tables), states).run()


class Portfolio:
    """One search. Each step chooses its parts by their own standing, so that none depends on its batch."""

    def __init__(self, solver: SearchSolver, tables: Tables, states: Array) -> None:
        self._graph, self._parts, self._options, self._tables = solver.graph, solver.parts, solver.options, tables
        self._began, self._costs = time.monotonic(), costs_of(self._graph, self._parts, tables)
        self._iterations, self._entrants = min(FIRST_ITERATIONS, self._options.max_iter or MAX_ITER), 0
        self._messages = solver.messages.start(tables)
        self._messages.iterate(self._iterations)
        self._messages.decode(states)
        self._standing = Standing(self._graph, self._parts, tables, states)
        self._standing.tighten(self._messages.bounds)
        self._is_solved = np.zeros(len(self._parts), bool)  # by the junction tree

    def run(self) -> Progress | None:
        """Improve the labelling. Return None if it is exact."""
        standing, costs, work = self._standing, self._costs, self._options.work
        self._try_expansion()
        self._try_simple_labellings()
        self._pass_messages(lambda: np.minimum(self._budgets(MESSAGES_WORK) / costs.iteration, MAX_ITER))
        self._solve_pruned(None if work is None else max(work, QUICK_WORK))
        self._try_marginals()
        least = np.where(standing.shares > LOOSE, 2, 0)
        self._hold_tournament(np.clip(self._budgets(TOURNAMENT_WORK) / costs.entrant, least, MOST_ENTRANTS), math.inf)
        if self._options.time_limit is not None:
            self._search_on(self._began + self._options.time_limit)
        return None if self._is_solved.all() else standing.progress(self._messages.progress.iterations)

    def _search_on(self, deadline: float) -> None:
        """Give messages up to half of the time that is left, and the tournament the rest."""

        def affordable(costs: Array) -> Array:
            return np.full(len(costs), (deadline - time.monotonic()) * 1e9 / 2 / costs[self._standing.is_open].sum())

        if self._standing.is_open.any():
            iterations = affordable(self._costs.iteration)
            self._pass_messages(lambda: iterations, TOL)
        if self._standing.is_open.any():
            self._hold_tournament(np.where(affordable(self._costs.entrant) > 1, np.inf, 0), deadline)

    def _budgets(self, work: tuple[float, float]) -> Array:
        return np.where(self._standing.is_far, *work) * self._standing.is_open

    def _try_simple_labellings(self) -> None:
        everywhere, states = np.ones(len(self._parts), bool), self._standing.states.copy()
        for label in (labellings.best_constant, labellings.best_alone):
            label(self._graph.topology, self._parts, self._tables, states)
            self._standing.offer(states, everywhere)

    def _try_expansion(self) -> None:
        chosen, states = self._standing.is_open, self._standing.states.copy()
        solver = Expansion().plan(self._graph, self._parts[chosen])[0] if chosen.any() else None
        if solver is not None:
            solver.improve(self._tables, states, self._messages.beliefs())
            self._standing.offer(states, chosen)

    def _pass_messages(self, most: Callable[[], Array], tol: float | None = None) -> None:
        """Double the iterations while the bound falls, and some part may have that many."""
        has_stalled = False
        while not has_stalled and 2 * self._iterations <= (self._options.max_iter or math.inf):
            chosen = self._standing.is_open & (2 * self._iterations <= most())
            if not chosen.any():
                break
            has_stalled = self._messages.iterate(self._iterations, tol)
            self._iterations *= 2
            states = self._standing.states.copy()
            self._messages.decode(states)
            self._standing.tighten(self._messages.bounds, chosen)
            self._standing.offer(states, chosen)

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
        chosen = ~self._is_solved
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
        chosen = LOOPY_ITERATIONS * self._costs.iteration < self._budgets(MARGINALS_WORK)
        if not chosen.any():
            return
        options, parts, states = self._options, self._parts[chosen], self._standing.states.copy()
        solver = Loopy(options.max_iter, options.tol, options.damping, options.schedule).plan(self._graph, parts)[0]
        marginals = list(map(in_float32, self._tables))  # as they are when loopy answers the user
        solver.sum(marginals, None, True, np.zeros(self._graph.instances()))
        labellings.best_alone(self._graph.topology, parts, marginals, states)
        self._standing.offer(states, chosen)

    def _hold_tournament(self, most: Array, deadline: float) -> None:
        """Play rounds until each part has had its `most` entrants.

        A round has as many entrants as all before it, and its winner meets the best labelling so far.
        """
        standing, chosen = self._standing, self._standing.is_open & (most >= 2)
        if not chosen.any():
            return
        beliefs = [rows[:, :states] for rows, states in zip(self._messages.beliefs(), self._graph.states)]
        masks, seed = self._hopeful_states(), self._options.seed
        tournament = Tournament(self._graph, self._parts[chosen], self._tables, masks, beliefs, seed, deadline)
        threads = thread_count(None) if self._costs.entrant[chosen].sum() > THREADED_WORK else 1
        start = standing.states.copy()
        while chosen.any():
            parts, before, held = self._parts[chosen], standing.scores.copy(), self._entrants
            winner = tournament.winner(parts, start, held, max(held, 2), threads)
            if winner is None:
                break
            standing.offer(tournament.meet(parts, standing.states, winner, held), chosen)
            self._entrants += max(held, 2)
            if (standing.scores > before).any():
                self._solve_pruned(QUICK_WORK)
            if deadline == math.inf and self._entrants >= LEAST_ENTRANTS:
                # A score that both halves of the entrants reach alone is rarely beaten.
                is_matched = np.isclose(standing.scores_of(winner, chosen), before[chosen], CLOSED, 0)
                chosen[chosen] = ~is_matched | (before[chosen] == -np.inf)
            chosen &= standing.is_open & (2 * self._entrants <= most)
