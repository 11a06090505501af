"""The solvers that pass messages: exact on trees, and approximate around loops."""

from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.arrays import Array
from gmcrf.engines.base import Inference, Progress
from gmcrf.engines.plan import Tables

if TYPE_CHECKING:
    from gmcrf._kernels.propagation import Propagation
    from gmcrf._kernels.schedules import Schedule

MAX_ITER, TOL = 200, 1e-4
PATIENCE = 20  # undamped iterations, after which messages that still move are taken to oscillate


def cold_messages(schedule: "Schedule", tables: Tables) -> Array:
    return aligned_zeros(1, schedule.message_size, tables[0].is_double)


class Forest:
    name = "forest"
    exact = True

    def __init__(self, schedule: "Schedule") -> None:
        self._schedule = schedule

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        _kernels.forests.marginals(self._schedule, tables, weights, overwrite, log_z)

    def best(self, tables: Tables, states: Array) -> None:
        messages = cold_messages(self._schedule, tables)
        run = _kernels.propagation.Propagation(self._schedule, tables, messages, True, False)
        run.iterate("upward", 1, 0, 0)
        run.decode(states)


class Loopy:
    """With `warm`, each sum starts from the last one's messages, so the solver serves one thread."""

    name = "loopy"
    exact = False

    def __init__(self, schedule: "Schedule", parts: Array, options: Inference, warm: bool = False) -> None:
        self.parts = parts
        self._schedule, self._options, self._warm = schedule, options, warm
        self._messages: Array | None = None

    def fresh(self, warm: bool) -> "Loopy":
        return Loopy(self._schedule, self.parts, self._options, warm)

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
        found = None
        if options.schedule == "parallel" and not self._warm:
            found = _kernels.binary_propagation.iterate(
                self._schedule, tables, messages, is_max, most, tol, stages[0][1]
            )
        run = _kernels.propagation.Propagation(self._schedule, tables, messages, is_max, for_marginals)
        iterations, residual = found or (0, 0.0)
        for count, damping in [] if found else stages:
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
