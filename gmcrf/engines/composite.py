"""Inference on any graph: each connected part goes to the solver that suits it."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gmcrf._kernels.tables import pick
from gmcrf.data.arrays import Array, Offsets, offsets_from
from gmcrf.data.graph import Graph, Labelling, cells_of
from gmcrf.display.sizes import bytes_of
from gmcrf.engines import windows
from gmcrf.engines.base import Inference, Progress, Solver
from gmcrf.engines.plan import Tables, fold_unary, unfold_unary
from gmcrf.engines.propagation import Loopy
from gmcrf.errors import DataError
from gmcrf.labels.evidence import copies

if TYPE_CHECKING:
    from numpy.random import Generator

    from gmcrf._kernels.topology import Topology


def junction_trees(topology: "Topology", parts: Array, memory: float) -> Any:
    """A solver for all these parts, or an error that gives the size."""
    from gmcrf.engines.junction_tree import plan

    solver, refused = plan(topology, parts, np.full(len(parts), np.inf), memory)
    if len(refused.parts):
        worst = np.argmax(refused.bytes)
        raise DataError(
            f"an exact answer needs a junction tree of at least {refused.cells[worst]:.3g} cells and "
            f"{refused.bytes[worst]:.3g} bytes, but the memory budget is {memory:.3g} bytes"
        )
    return solver


class CompositePlan:
    def __init__(self, graph: Graph, topology: "Topology", solvers: list[Solver], options: Inference) -> None:
        self.graph, self._topology, self._solvers, self._options = graph, topology, solvers, options
        self.name = "+".join(solver.name for solver in solvers)
        self.exact = all(solver.exact for solver in solvers)
        self.progress: Progress | None = None

    def fresh(self, warm: bool = False) -> Self:
        twin = copy.copy(self)
        twin.progress = None
        twin._solvers = [solver.fresh(warm) if isinstance(solver, Loopy) else solver for solver in self._solvers]
        return twin

    def _note(self, reports: list[Progress | None]) -> None:
        self.progress = next((report for report in reports if report is not None), None)

    def _sum(self, tables: Tables, weights: Array | None, overwrite: bool) -> Array:
        log_z = np.zeros(self.graph.instances())
        fold_unary(self.graph, tables)
        self._note([solver.sum(tables, weights, overwrite, log_z) for solver in self._solvers])
        return log_z

    def log_partition(self, tables: Tables) -> Array:
        return self._sum(tables, None, overwrite=False)

    def marginals(self, tables: Tables, weights: Array | None = None) -> Array:
        log_z = self._sum(tables, weights, overwrite=True)
        unfold_unary(self.graph, tables)
        return log_z

    def _by_layer(self, states: Array, counts: Iterable[int] | None = None) -> Labelling:
        if len(self.graph.states) == 1:
            return [states]
        sizes = [len(group.scopes) for group in self.graph.groups[: len(self.graph.states)]]
        return np.split(states, np.cumsum(list(counts or sizes))[:-1], axis=-1)

    def _scores(self, tables: Tables, states: Array) -> Array:
        """Of tables whose unary cliques have been folded."""
        labelling, scores = self._by_layer(states), np.zeros(self.graph.instances())
        for number, (group, table) in enumerate(zip(self.graph.groups, tables)):
            if number < len(labelling) or len(group.layers) > 1:
                pick(table, cells_of(group, labelling, (*table.shape[:-1], table.width)), group.offsets, scores)
        return scores

    def best(self, tables: Tables) -> tuple[Labelling, Array]:
        states = np.zeros(self._topology.variable_count, np.int32)
        fold_unary(self.graph, tables)
        self._note([solver.best(tables, states) for solver in self._solvers])
        scores = self._scores(tables, states)
        if not self.exact and (scores == -np.inf).any():
            scores = self._rescue(tables, states, scores == -np.inf)
        return self._by_layer(states), scores

    def _rescue(self, tables: Tables, states: Array, broken: Array) -> Array:
        """Approximate decoding ran into a constraint. Try exactly where that fits, and else by annealing."""
        from gmcrf.engines.gibbs import Gibbs
        from gmcrf.engines.junction_tree import plan

        parts = np.flatnonzero(broken[self._topology.parts()[0]]).astype(np.int32)
        exact, refused = plan(self._topology, parts, np.full(len(parts), np.inf), bytes_of(self._options.memory))
        if exact is not None:
            exact.best(tables, states)
        if len(refused.parts):
            Gibbs(self._topology, refused.parts, Inference(seed=self._options.seed)).best(tables, states)
        return self._scores(tables, states)

    @cached_property
    def _junction_trees(self) -> Any:
        """Of every part. A forest is a junction tree too, so the rarer questions are answered in one place."""
        if [solver.name for solver in self._solvers] == ["junction_tree"]:
            return self._solvers[0]
        # A forest's is as large as its tables.
        memory = np.inf if self.name == "forest" else bytes_of(self._options.memory)
        return junction_trees(self._topology, np.arange(self._topology.part_count, dtype=np.int32), memory)

    def _exact(self, tables: Tables, question: str) -> Any:
        """These questions are worth a junction tree that would be too slow for training, if it fits."""
        if not self.exact and self._options.engine != "auto":
            raise DataError(f'{question} an exact engine, such as "junction_tree", not {self.name}')
        fold_unary(self.graph, tables)
        return self._junction_trees

    def n_best(self, tables: Tables, n: int) -> list[tuple[Labelling, Array]]:
        nodes = self.graph.groups[: len(self.graph.states)]
        counts = np.array([np.diff(group.offsets) for group in nodes]).T.tolist()
        found = self._exact(tables, "the n best labellings need").n_best(tables, n)
        return [(self._contiguous(states, own), scores) for (states, scores), own in zip(found, counts)]

    def _contiguous(self, states: Array, counts: Iterable[int] | None = None) -> Labelling:
        return [np.ascontiguousarray(layer) for layer in self._by_layer(states, counts)]

    def sample(self, tables: Tables, n: int, random: "Generator") -> Labelling:
        if self.name != "gibbs":
            return self._contiguous(self._exact(tables, "samples need Gibbs or").sample(tables, n, random))
        fold_unary(self.graph, tables)
        return self._contiguous(self._solvers[0].sample(tables, n, random))  # type: ignore[attr-defined]

    def entropy(self, tables: Tables) -> Array:
        return self._exact(tables, "entropy needs").entropy(tables)

    def windows(self, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
        links = windows.links_within(self.graph, layer, starts, bounds)
        if links is None:
            return windows.by_clamping(self.fresh(), tables, layer, starts, bounds, allowed)
        # Pair marginals settle a window of one or two variables, and any in a tree. Longer ones on cycles that were
        # solved exactly are clamped.
        probabilities = windows.along_links(self, copies(tables), layer, *links, starts, bounds, allowed)
        base = sum(len(group.scopes) for group in self.graph.groups[:layer])
        parts = self._topology.variable_parts()[base + starts]
        chosen = (np.diff(bounds) > 2) & np.isin(parts, self._exact_cycles)
        if chosen.any():
            own = starts[chosen], offsets_from(np.diff(bounds)[chosen]), allowed[np.repeat(chosen, np.diff(bounds))]
            probabilities[chosen] = windows.by_clamping(self.fresh(), tables, layer, *own)
        return probabilities

    @cached_property
    def _exact_cycles(self) -> Array:
        approximate = [solver.parts for solver in self._solvers if isinstance(solver, Loopy)]
        if self.name == "gibbs":
            return np.empty(0, int)
        return np.setdiff1d(
            np.flatnonzero(~self._topology.parts()[3]), np.concatenate([np.empty(0, int), *approximate])
        )
