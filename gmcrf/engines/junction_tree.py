"""Exact inference on any graph whose cliques are small enough."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels import junction_plan
from gmcrf._kernels.domains import Domains
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.display.sizes import bytes_of
from gmcrf.engines.base import Engine, Query, Solver
from gmcrf.engines.noise import uniforms
from gmcrf.engines.options import MEMORY, check_options
from gmcrf.engines.tables import Tables
from gmcrf.errors import DataError

if TYPE_CHECKING:
    from numpy.random import Generator

OWN_TABLES = 3  # a junction tree this many times the size of a part's own tables is never too much work


@dataclass(frozen=True)
class JunctionTree(Engine):
    """The junction-tree algorithm, on the states that the evidence allows.

    Args:
        memory: It refuses a part whose tree takes more, in bytes or as "4GB". Parts are solved one at a time.
        work: It refuses a part whose tree has more cells per variable. None is no limit.
    """

    memory: float | str = MEMORY
    work: float | None = None

    name = "junction_tree"
    exact = True
    queries = Query.ALL
    reads_evidence = True

    def __post_init__(self) -> None:
        check_options(self)

    def compile(self, graph: Graph, parts: Array) -> tuple[junction_plan.Plan, Array, Array, Array]:
        """The steps for the parts that fit; and the others, with lower bounds on their cells and bytes."""
        _, variables, cells, _ = graph.topology.parts()
        most_cells = np.maximum((np.inf if self.work is None else self.work) * variables, OWN_TABLES * cells)
        return junction_plan.compile_parts(
            Domains(graph.topology, graph.allowed), parts, most_cells[parts], bytes_of(self.memory)
        )

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver | None, Array]:
        steps, refused, _, _ = self.compile(graph, parts)
        return JunctionTreeSolver(steps) if len(refused) < max(len(parts), 1) else None, refused

    def refusal(self, graph: Graph, parts: Array) -> str:
        return self._too_large(*self.compile(graph, parts)[2:])

    def _too_large(self, cells: Array, sizes: Array) -> str:
        worst = np.argmax(sizes)
        return (
            f"an exact answer needs a junction tree of at least {cells[worst]:.3g} cells and "
            f"{sizes[worst]:.3g} bytes, but the memory budget is {bytes_of(self.memory):.3g} bytes"
            + (f" and the work {self.work:g} cells a variable" if self.work is not None else "")
        )

    def solver_for_all(self, graph: Graph) -> Solver:
        """A solver for every part, or an error that gives the size."""
        steps, refused, cells, sizes = self.compile(graph, np.arange(graph.topology.part_count, dtype=np.int32))
        if len(refused):
            raise DataError(self._too_large(cells, sizes))
        return JunctionTreeSolver(steps)


class JunctionTreeSolver(Solver):
    def __init__(self, steps: junction_plan.Plan) -> None:
        self._steps = steps

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        _kernels.junction_passes.marginals(self._steps, tables, weights, overwrite, log_z)

    def best(self, tables: Tables, states: Array) -> None:
        _kernels.junction_passes.Passes(self._steps, tables).best(states)

    def entropy(self, tables: Tables) -> Array:
        return _kernels.junction_passes.entropy(self._steps, tables)

    def sample(self, tables: Tables, n: int, random: "Generator") -> Array:
        draws = uniforms(random, n, self._steps.graph.variable_count)
        return _kernels.junction_passes.Passes(self._steps, tables).sample(draws)

    def n_best(self, tables: Tables, n: int) -> list[tuple[Array, Array]]:
        return _kernels.junction_passes.Passes(self._steps, tables).n_best(n)
