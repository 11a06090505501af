"""Tree-reweighted message passing, which bounds the best score and log Z from above."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.monotonic_chains import Chains
from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.centring import centre
from gmcrf.engines.options import TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Progress
from gmcrf.engines.tables import Tables, fold_unary

MAX_ITER, TOL = 200, 1e-4
# On a large part an iteration costs more and gains less, so maxima stop sooner there.
TOL_PER_STATE, LOOSEST_TOL = 7e-10, 7e-3
PREPARED_CELLS = 1 << 26  # room for tables of pairs that differ from factor to factor
LARGEST_WARM_MESSAGE = 1e3  # larger ones stand for constraints, which the next scores may not have


@dataclass(frozen=True)
class TreeReweighted(Engine):
    """Sequential tree-reweighted message passing (TRW-S), on any graph. On a tree it is exact, to float32's rounding.

    Its best labelling comes with a bound on the best score. Its log Z is an upper bound after any number of
    iterations, and is convex in the scores once they converge.

    Args:
        max_iter: The most iterations, each a pass forwards and one backwards. None is 200.
        tol: Sums stop once no marginal moves by as much in a pass; None is 1e-4. Maxima stop once the labelling
            meets the bound, or an iteration adds less than this share to the bound's fall so far; None is 1e-4,
            and up to 7e-3 in a connected part with millions of states.
    """

    max_iter: int | None = None
    tol: float | None = None

    name = "trw"

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple["ReweightedSolver", Array]:
        return ReweightedSolver(graph, Chains(graph.topology, parts, _kernels.padded(1)), self), parts[:0]

    def for_training(self) -> Self:
        return with_defaults(self, **TRAINING)


def best_score_bounds(graph: Graph, tables: Tables) -> Array:
    """Per instance, a score that no labelling exceeds. It uses the tables up."""
    fold_unary(graph, tables)
    run = TreeReweighted().plan(graph, np.arange(graph.topology.part_count, dtype=np.int32))[0].start(tables)
    run.iterate(MAX_ITER)
    return np.bincount(graph.topology.parts()[0], run.bounds, graph.instances())


class ReweightedSolver(Solver):
    """With `warm`, each sum starts from the last one's messages, so the solver serves one thread."""

    def __init__(self, graph: Graph, chains: Chains, options: TreeReweighted, warm: bool = False) -> None:
        self._graph, self._chains, self._options, self._warm = graph, chains, options, warm
        self._messages: Array | None = None

    def fresh(self, warm: bool) -> "ReweightedSolver":
        return ReweightedSolver(self._graph, self._chains, self._options, warm)

    def start(self, tables: Tables) -> "MaxRun":
        """A search for the best labelling that has not iterated yet. The tables must not change while it is in use."""
        return MaxRun(self._graph, self._chains, tables, self._options.tol)

    def best(self, tables: Tables, states: Array) -> Progress:
        run = self.start(centre(tables))
        run.iterate(self._options.max_iter or MAX_ITER)
        run.decode(states)
        return run.progress

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        messages, self._messages = self._messages, None
        if messages is None:
            messages = aligned_zeros(1, self._chains.message_size)
        run = _kernels.reweighting.Reweighting(self._chains, tables, messages, False, overwrite, PREPARED_CELLS)
        tol = TOL if self._options.tol is None else self._options.tol
        run.sum(self._options.max_iter or MAX_ITER, tol, weights, self._warm, log_z)
        if self._warm:
            np.copyto(messages, 0, where=~(np.abs(messages) < LARGEST_WARM_MESSAGE))
            self._messages = messages
        iterations, residual, _ = run.progress()
        return Progress(iterations, residual, residual < (tol or TOL), np.zeros(len(log_z)))


class MaxRun:
    """A search for the best labelling that can be paused, questioned and resumed."""

    def __init__(self, graph: Graph, chains: Chains, tables: Tables, tol: float | None) -> None:
        self._graph, self._nodes, counts = graph, tables[: len(graph.states)], chains.state_counts()
        self._tols = (
            (counts * TOL_PER_STATE).clip(TOL, LOOSEST_TOL) if tol is None else np.full(len(counts), tol, float)
        )
        messages = aligned_zeros(1, chains.message_size)
        self._run = _kernels.reweighting.Reweighting(chains, tables, messages, True, False, PREPARED_CELLS)

    def iterate(self, count: int, tol: float | None = None) -> bool:
        """Run up to `count` more iterations. Return whether every part's gap has closed or its bound has stalled.

        A `tol` stands in for the engine's in this call, so a smaller one sets stalled parts going again.
        """
        self._run.maximise(count, self._tols if tol is None else np.full_like(self._tols, tol))
        return self._run.progress()[2]

    @property
    def bounds(self) -> Array:
        """Per part, a score that no labelling exceeds. It is -inf where none is possible."""
        return self._run.standing()[1]

    @property
    def scores(self) -> Array:
        """Per part, the score of the best labelling so far."""
        return self._run.standing()[2]

    @property
    def progress(self) -> Progress:
        instances, bounds, scores = self._run.standing()
        gaps = np.subtract(bounds, scores, out=np.zeros(len(bounds)), where=bounds > scores)
        iterations, residual, has_stopped = self._run.progress()
        converged = has_stopped or (iterations > 0 and residual < TOL)
        return Progress(iterations, residual, converged, np.bincount(instances, gaps, self._graph.instances()))

    def decode(self, states: Array) -> None:
        """Write the best labelling so far into `states`, int32 over all variables."""
        self._run.decode(states)

    def beliefs(self) -> list[Array]:
        """Per layer, float32 (variables, width) estimates of the max-marginals, less each row's largest.

        Padding and impossible states have -inf, and the variables of other parts zeros. This costs one iteration,
        which leaves `bounds` and `scores` as they are.
        """
        return self._record(as_bounds=False)

    def state_bounds(self) -> list[Array]:
        """Like `beliefs`, but certain: no labelling with a state scores above its part's bound plus its entry."""
        return self._record(as_bounds=True)

    def _record(self, as_bounds: bool) -> list[Array]:
        rows = [aligned_zeros(nodes.count, nodes.width) for nodes in self._nodes]
        self._run.record(rows, as_bounds)
        return rows
