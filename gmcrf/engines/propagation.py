"""The engines that pass messages: exact on trees, and approximate around loops."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.schedules import Schedule
from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.options import TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Progress
from gmcrf.engines.tables import Tables

if TYPE_CHECKING:
    from gmcrf._kernels.propagation import Propagation

MAX_ITER, TOL = 200, 1e-4
PATIENCE = 20  # undamped iterations, after which messages that still move are taken to oscillate


@dataclass(frozen=True)
class Forest(Engine):
    """Belief propagation on the parts that have no cycle, where one pass each way is exact."""

    name = "forest"
    exact = True

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver | None, Array]:
        is_tree = graph.topology.parts()[3][parts]
        accepts = is_tree.any() or not len(parts)
        return ForestSolver(schedule_of(graph, parts[is_tree])) if accepts else None, parts[~is_tree]

    def refusal(self, graph: Graph, parts: Array) -> str:
        variables = graph.topology.parts()[1][parts[0]]
        return f"the forest engine cannot solve a component of {variables:,} variables that has a cycle"


@dataclass(frozen=True)
class Loopy(Engine):
    """Loopy belief propagation, on any graph. Its settings are those of `gmcrf.Inference`."""

    max_iter: int | None = None
    tol: float | None = None
    damping: float | None = None
    schedule: str = "sweep"

    name = "loopy"
    accepts_all = True

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver, Array]:
        return LoopySolver(schedule_of(graph, parts), self), parts[:0]

    def for_training(self) -> Self:
        return with_defaults(self, **TRAINING)


def schedule_of(graph: Graph, parts: Array) -> Schedule:
    return Schedule(graph.topology, parts, [_kernels.padded(states) for states in graph.states])


def cold_messages(schedule: Schedule, tables: Tables) -> Array:
    return aligned_zeros(1, schedule.message_size, tables[0].is_double)


class ForestSolver(Solver):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        _kernels.forests.marginals(self._schedule, tables, weights, overwrite, log_z)

    def best(self, tables: Tables, states: Array) -> None:
        messages = cold_messages(self._schedule, tables)
        run = _kernels.propagation.Propagation(self._schedule, tables, messages, True, False)
        run.iterate("upward", 1, 0, 0)
        run.decode(states)


class LoopySolver(Solver):
    """With `warm`, each sum starts from the last one's messages, so the solver serves one thread."""

    def __init__(self, schedule: Schedule, options: Loopy, warm: bool = False) -> None:
        self._schedule, self._options, self._warm = schedule, options, warm
        self._messages: Array | None = None

    def fresh(self, warm: bool) -> "LoopySolver":
        return LoopySolver(self._schedule, self._options, warm)

    def _run(
        self, tables: Tables, messages: Array, is_max: bool, for_marginals: bool
    ) -> tuple["Propagation", Progress]:
        options = self._options
        most, tol = options.max_iter or MAX_ITER, TOL if options.tol is None else options.tol
        if options.damping is not None:
            stages = [(most, options.damping)]
        else:
            stages = (
                [(most, 0.5)] if options.schedule == "parallel" else [(min(most, PATIENCE), 0), (most - PATIENCE, 0.5)]
            )
        binary_run = None
        if options.schedule == "parallel" and not self._warm:
            binary_run = _kernels.binary_propagation.iterate(
                self._schedule, tables, messages, is_max, most, tol, stages[0][1]
            )
        run = _kernels.propagation.Propagation(self._schedule, tables, messages, is_max, for_marginals)
        iterations, residual = binary_run or (0, 0.0)
        for count, damping in [] if binary_run else stages:
            if count > 0 and (not iterations or residual > tol or not tol):
                more, residual = run.iterate(options.schedule, count, tol, damping)
                iterations += more
        return run, Progress(iterations, residual, residual <= (tol or TOL))

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        messages = cold_messages(self._schedule, tables) if self._messages is None else self._messages
        run, progress = self._run(tables, messages, False, overwrite)
        run.bethe(weights, overwrite, log_z)
        self._messages = messages if self._warm and np.isfinite(log_z).all() else None
        return progress

    def best(self, tables: Tables, states: Array) -> Progress:
        run, progress = self._run(tables, cold_messages(self._schedule, tables), True, False)
        run.decode(states)
        return progress
