"""Approximate inference by mean field, for any graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.labellings import climb, part_scores
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.gibbs import Gibbs
from gmcrf.engines.junction_tree import JunctionTree
from gmcrf.engines.options import TRAINING, check_options, with_defaults
from gmcrf.engines.plan import Progress
from gmcrf.engines.propagation import Loopy, schedule_of
from gmcrf.engines.tables import Tables

if TYPE_CHECKING:
    from gmcrf._kernels.mean_field import Ascent

MAX_ITER, TOL = 200, 1e-4
# Where there are hard constraints, these look in turn for a labelling to start from.
STARTERS = (Loopy(max_iter=50), JunctionTree("100MB"), Gibbs())


@dataclass(frozen=True)
class MeanField(Engine):
    """Mean field, which treats the variables as independent. Its log Z is a lower bound, converged or not.

    The best labelling is the marginals' argmax, improved one variable at a time. Under hard constraints the marginals
    stay near one possible labelling, and it is an error if none is found.

    Args:
        max_iter: The most sweeps over the variables; by default 200.
        tol: It stops once no probability moves by more; by default 1e-4.
    """

    max_iter: int | None = None
    tol: float | None = None

    name = "mean_field"
    accepts_all = True

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver, Array]:
        return MeanFieldSolver(graph, parts, self), parts[:0]

    def for_training(self) -> Self:
        return with_defaults(self, **TRAINING)


class MeanFieldSolver(Solver):
    def __init__(self, graph: Graph, parts: Array, options: MeanField) -> None:
        self._graph, self._parts, self._options = graph, parts, options
        self._schedule = schedule_of(graph, parts)

    def _possible_labelling(self, tables: Tables, parts: Array) -> Array:
        """States that obey the constraints in each of these parts, as far as any are found."""
        states = np.zeros(self._graph.topology.variable_count, np.int32)
        for engine in STARTERS:
            if len(parts) and (solver := engine.plan(self._graph, parts)[0]) is not None:
                solver.best(tables, states)
                parts = parts[part_scores(self._graph.topology, parts, tables, states) == -np.inf]
        return states

    def _run(self, tables: Tables, for_marginals: bool) -> tuple["Ascent", Progress]:
        most, tol = self._options.max_iter or MAX_ITER, TOL if self._options.tol is None else self._options.tol
        run = _kernels.mean_field.Ascent(self._schedule, tables, for_marginals)
        iterations, residual = run.iterate(self._possible_labelling(tables, self._parts[run.stiff]), most, tol)
        return run, Progress(iterations, residual, residual <= (tol or TOL))

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        run, progress = self._run(tables, overwrite)
        run.bound(weights, overwrite, log_z)
        return progress

    def best(self, tables: Tables, states: Array) -> Progress:
        run, progress = self._run(tables, False)
        run.decode(states)
        climb(self._graph.topology, self._parts, tables, states)
        return progress
