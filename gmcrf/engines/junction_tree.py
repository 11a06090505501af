"""Exact inference on any graph whose cliques are small enough."""

from typing import TYPE_CHECKING, NamedTuple

from gmcrf import _kernels
from gmcrf._kernels.junction_plan import Plan, compile_parts
from gmcrf.data.arrays import Array
from gmcrf.engines.noise import uniforms
from gmcrf.engines.plan import Tables

if TYPE_CHECKING:
    from numpy.random import Generator

    from gmcrf._kernels.junction_passes import Passes
    from gmcrf._kernels.topology import Topology


class Refused(NamedTuple):
    """Parts past the limits, and what each would take: lower bounds, where the search gave up early."""

    parts: Array  # int32
    cells: Array
    bytes: Array


class JunctionTrees:
    """A Solver. Entropy, samples and the n best need one that covers all the parts; they change no table."""

    name = "junction_tree"
    exact = True

    def __init__(self, steps: Plan) -> None:
        self._steps = steps

    def _passes(self, tables: Tables) -> "Passes":
        return _kernels.junction_passes.Passes(self._steps, tables)

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        _kernels.junction_passes.marginals(self._steps, tables, weights, overwrite, log_z)

    def best(self, tables: Tables, states: Array) -> None:
        self._passes(tables).best(states)

    def entropy(self, tables: Tables) -> Array:
        return _kernels.junction_passes.entropy(self._steps, tables)

    def sample(self, tables: Tables, n: int, random: "Generator") -> Array:
        """An (n, variables) array."""
        return self._passes(tables).sample(uniforms(random, n, self._steps.graph.variable_count))

    def n_best(self, tables: Tables, n: int) -> list[tuple[Array, Array]]:
        """Per instance, up to n possible labellings, as a (labellings, its variables) array, and their scores."""
        return self._passes(tables).n_best(n)


def plan(topology: "Topology", parts: Array, most_cells: Array, memory: float) -> tuple[JunctionTrees | None, Refused]:
    """A solver for those parts whose cliques have at most `most_cells` in all, and that take at most `memory` bytes.

    Parts are solved one at a time, so each may have all the memory. The solver is None if it accepts no part.
    """
    steps, left, cells, sizes = compile_parts(topology, parts, most_cells, memory)
    refused = Refused(left, cells, sizes)
    return JunctionTrees(steps) if len(refused.parts) < max(len(parts), 1) else None, refused
