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

MAX_ITER, TOL, DAMPING = 200, 1e-4, 0.5
PATIENCE = 20  # undamped iterations, before messages that oscillate are damped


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

    def _run(self, tables: Tables, is_max: bool, for_marginals: bool) -> tuple["Propagation", Array, Progress]:
        options, schedule = self._options, self._options.schedule
        most, tol = options.max_iter or MAX_ITER, TOL if options.tol is None else options.tol
        damping = DAMPING if options.damping is None else options.damping
        is_cold = is_max or self._messages is None
        messages = cold_messages(self._schedule, tables) if is_max or self._messages is None else self._messages
        ending = None
        if schedule == "parallel" and not self._warm:
            ending = _kernels.binary_propagation.iterate(self._schedule, tables, messages, is_max, most, tol, damping)
        run = _kernels.propagation.Propagation(self._schedule, tables, messages, is_max, for_marginals)
        if ending is None:
            is_sequential = schedule != "parallel"
            patience = PATIENCE if is_sequential and options.damping is None else 0
            average = patience > 0 and not self._warm
            ending = run.iterate(schedule, most, tol, damping, patience, is_sequential and is_cold, average)
        iterations, residual = ending
        return run, messages, Progress(iterations, residual, residual <= (tol or TOL))

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        run, messages, progress = self._run(tables, False, overwrite)
        run.bethe(weights, overwrite, log_z)
        self._messages = messages if self._warm and np.isfinite(log_z).all() else None
        return progress

    def best(self, tables: Tables, states: Array) -> Progress:
        run, _, progress = self._run(tables, True, False)
        run.decode(states)
        return progress
