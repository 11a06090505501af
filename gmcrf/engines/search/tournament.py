"""Local search by a knock-out tournament, in which two labellings are fused rather than one dropped.

An entrant is a short run of annealing. Two entrants of a round meet by taking, exactly, the best mixture of their
states. The junction tree then solves a random neighbourhood of that mixture: as many variables and states as fit a
small treewidth. Entrants are independent, so each round combines good regions that no one run would find together.
"""

import time
from collections.abc import Callable

import numpy as np

from gmcrf._kernels import labellings
from gmcrf._kernels.annealing import Annealer
from gmcrf._kernels.junction_plan import compile_neighbourhoods
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.junction_tree import JunctionTreeSolver
from gmcrf.engines.search.constraints import soften
from gmcrf.engines.tables import Tables
from gmcrf.threads import together

SWEEPS = 100  # of an entrant's annealing
CELLS = 4096  # of a neighbourhood's largest message
REGION = 300  # variables for each of its centres
# Penalties for a broken constraint. Annealing must pass through some, and meetings mend them. Where constraints are
# many, as in a colouring, only entrants with the stiffer penalty come near enough.
ANNEALING_PENALTIES, FIRM = (1.0, 8.0), 1e4
# Entrants and neighbourhoods take these in turn. Heat is relative to a typical move's loss.
STARTS = ((0.5, False), (0.5, True), (1.0, True), (2.0, True))  # (heat, whether from random states)
CHOICES = (2, 4, 3, 8, 1 << 30)  # how many of a variable's likeliest states a neighbourhood has


class Tournament:
    """What the entrants and meetings of some parts need. Nothing here changes, so threads may share it.

    Args:
        masks: Per layer, the (variables, states) that are worth trying.
        beliefs: The same shapes, with higher numbers for likelier states.
        deadline: The `time.monotonic()` after which no more entrants start.
    """

    def __init__(
        self,
        graph: Graph,
        parts: Array,
        tables: Tables,
        masks: list[Array],
        beliefs: list[Array],
        seed: int,
        deadline: float,
    ) -> None:
        self._graph, self._topology = graph, graph.topology
        self._tables = soften(tables, len(graph.states), FIRM)
        penalties = ANNEALING_PENALTIES[: 1 if self._tables is tables else None]
        self._annealers = [
            Annealer(self._topology, parts, soften(tables, len(graph.states), penalty), masks) for penalty in penalties
        ]
        self._masks, self._ranks = masks, [np.argsort(np.argsort(-rows, kind="stable")) for rows in beliefs]
        self._seed, self._deadline = int(seed) * 1_000_003 % 2**62, deadline

    def winner(self, parts: Array, start: Array, first: int, count: int, threads: int) -> Array | None:
        """The labelling that comes of `count` entrants, numbered from `first`, which anneal from a local optimum.

        It is None if time is up before any starts.
        """
        if time.monotonic() > self._deadline:
            return None
        if count == 1:
            return self._entrant(parts, start, first)
        half = count // 2
        sides: list[Callable[[], Array | None]] = [
            lambda: self.winner(parts, start, first, half, threads // 2),
            lambda: self.winner(parts, start, first + half, count - half, threads - threads // 2),
        ]
        left, right = together(lambda side: sides[side](), 2) if threads > 1 else [side() for side in sides]
        if left is None or right is None:
            return right if left is None else left
        return self.meet(parts, left, right, first + half)

    def _entrant(self, parts: Array, start: Array, number: int) -> Array:
        states, (heat, scrambles) = start.copy(), STARTS[number % len(STARTS)]
        annealer = self._annealers[(number + number // len(STARTS)) % len(self._annealers)]
        annealer.run(parts, states, SWEEPS, heat, scrambles, self._seed + number)
        labellings.climb(self._topology, parts, self._tables, states)
        return states

    def meet(self, parts: Array, ours: Array, theirs: Array, number: int) -> Array:
        """A labelling at least as good as both. Each meeting has its own number."""
        states, mixture = ours.copy(), [mine | other for mine, other in zip(self._only(ours), self._only(theirs))]
        labellings.cross(self._topology, parts, self._tables, states, theirs)
        if time.monotonic() > self._deadline:
            return states
        self._solve_near(parts, states, mixture, 2 * number)
        choices = CHOICES[number % len(CHOICES)]
        likeliest = [mask & (ranks < choices) for mask, ranks in zip(self._masks, self._ranks)]
        self._solve_near(parts, states, likeliest, 2 * number + 1)
        return states

    def _only(self, states: Array) -> list[Array]:
        """The masks that allow just this labelling."""
        return [
            layer[:, None] == np.arange(size) for layer, size in zip(self._graph.by_layer(states), self._graph.states)
        ]

    def _solve_near(self, parts: Array, states: Array, masks: list[Array], number: int) -> None:
        steps = compile_neighbourhoods(self._topology, parts, masks, states, CELLS, REGION, self._seed + number)
        JunctionTreeSolver(steps).best(self._tables, states)
