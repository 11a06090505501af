"""Approximate inference by Gibbs sampling and simulated annealing, for any graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Query, Solver
from gmcrf.engines.options import check_options
from gmcrf.engines.plan import Progress
from gmcrf.engines.tables import Tables
from gmcrf.errors import DataError

if TYPE_CHECKING:
    from numpy.random import Generator

    from gmcrf._kernels.topology import Topology

SWEEPS = 1000
TOLERANCE = 0.05


@dataclass(frozen=True)
class Gibbs(Engine):
    """Gibbs sampling for sums and samples, and annealing for the best. Its settings are those of `gmcrf.Inference`."""

    max_iter: int | None = None
    tol: float | None = None
    seed: int = 0

    name = "gibbs"
    queries = Query.SUM | Query.MAX | Query.SAMPLE
    accepts_all = True

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver, Array]:
        return GibbsSolver(graph.topology, parts, self), parts[:0]


class GibbsSolver(Solver):
    """Makes eight independent runs of `max_iter` sweeps in each part.

    The residual says how far the runs disagree. For `sum` it is the largest standard error of a variable's
    marginal, and for `best` the lead of the best run's score over the next. It is inf unless two runs found a
    possible labelling. Each part starts from the seed, so its result does not depend on the rest of the batch.
    """

    def __init__(self, topology: "Topology", parts: Array, options: Gibbs) -> None:
        self._topology = topology
        self._parts = np.ascontiguousarray(parts, np.int32)
        self._sweeps = SWEEPS if options.max_iter is None else int(options.max_iter)
        self._tolerance = TOLERANCE if options.tol is None else options.tol
        self._seed = int(options.seed) % 2**64

    def _progress(self, residual: float) -> Progress:
        return Progress(self._sweeps, residual, bool(residual <= self._tolerance))

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> Progress:
        residual = _kernels.gibbs.marginals(
            self._topology, self._parts, tables, weights, overwrite, log_z, self._sweeps, self._seed
        )
        return self._progress(residual)

    def best(self, tables: Tables, states: Array) -> Progress:
        residual = _kernels.gibbs.best(self._topology, self._parts, tables, states, self._sweeps, self._seed)
        return self._progress(residual)

    def sample(self, tables: Tables, n: int, random: "Generator") -> Array:
        """An int32 (n, variables) array over all parts. Samples of one run are at least ten sweeps apart."""
        samples = _kernels.gibbs.sample(self._topology, tables, n, self._sweeps, int(random.integers(2**63)))
        if samples is None:
            raise DataError(
                f"Gibbs sampling found no possible labelling in {self._sweeps} sweeps: either there is none, as when "
                "the evidence is impossible, or it needs a larger max_iter or an exact engine"
            )
        return samples
