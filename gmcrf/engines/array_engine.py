"""Engines that users write in numpy, one connected component at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Query, Solver
from gmcrf.engines.tables import Tables, cells, in_dense_form, is_shared, write_marginals
from gmcrf.errors import DataError


class Component(NamedTuple):
    """A connected part of a graph. Its variables are numbered from 0, and -inf forbids.

    Attributes:
        nodes: (variables, states) scores. A variable with fewer states than the others has -inf for the rest.
        factors: For each kind of factor a pair: (factors, arity) variables, and (factors, *shape) read-only scores.
    """

    nodes: Array
    factors: list[tuple[Array, Array]]


class ArrayEngine(Engine):
    """The base of an engine of your own. Set `queries` and `exact`, and write the methods for those queries."""

    queries = Query.MAX

    def accepts(self, states: Array, scopes: list[Array]) -> bool:
        """Whether to take a component. One that is refused goes to the next engine in the list.

        Args:
            states: Each variable's number of states.
            scopes: For each kind of factor, its (factors, arity) variables.
        """
        return True

    def best(self, component: Component) -> Sequence[int] | Array:
        """For `Query.MAX`: each variable's state in the best labelling."""
        raise NotImplementedError(f"{self.name} declares Query.MAX, but has no method `best`")

    def marginals(self, component: Component) -> tuple[float, Array, Sequence[Array]]:
        """For `Query.SUM`: log Z, and marginals in the shapes of the nodes' scores and of each kind of factor's."""
        raise NotImplementedError(f"{self.name} declares Query.SUM, but has no method `marginals`")

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver | None, Array]:
        layouts = list(_layouts(graph, parts))
        is_taken = np.array([self.accepts(layout.states, layout.scopes) for layout in layouts], bool)
        taken = [layout for layout, flag in zip(layouts, is_taken) if flag]
        return _ArraySolver(self, graph, taken) if taken or not len(parts) else None, parts[~is_taken]


class _Layout(NamedTuple):
    """Where a component lies in its graph."""

    instance: int
    variables: Array  # numbered across the layers
    states: Array
    groups: list[int]
    cliques: list[Array]  # of each of those groups
    scopes: list[Array]  # of those cliques, in the component's own numbering


def _layouts(graph: Graph, parts: Array) -> Iterator[_Layout]:
    part_of, instances = graph.topology.variable_parts(), graph.topology.parts()[0]
    counts = [len(group.scopes) for group in graph.nodes]
    bases, states = np.cumsum([0, *counts]), np.repeat(graph.states, counts)

    def by_part(owners: Array) -> list[Array]:
        return np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(instances)).cumsum())

    joining = [number for number, group in enumerate(graph.groups) if len(group.layers) > 1]
    scopes = {number: graph.groups[number].scopes + bases[list(graph.groups[number].layers)] for number in joining}
    variables, cliques = by_part(part_of), {number: by_part(part_of[scopes[number][:, 0]]) for number in joining}
    for part in parts.tolist():
        groups = [number for number in joining if len(cliques[number][part])]
        rows = [cliques[number][part] for number in groups]
        local = [variables[part].searchsorted(scopes[number][chosen]) for number, chosen in zip(groups, rows)]
        yield _Layout(instances[part], variables[part], states[variables[part]], groups, rows, local)


class _ArraySolver(Solver):
    def __init__(self, engine: ArrayEngine, graph: Graph, layouts: list[_Layout]) -> None:
        self._engine, self._layers, self._layouts = engine, len(graph.states), layouts
        self._bases = np.cumsum([0, *(len(group.scopes) for group in graph.nodes)])

    def _components(self, tables: Tables) -> Iterator[tuple[_Layout, Component]]:
        nodes = np.full((self._bases[-1], max(table.states for table in tables[: self._layers])), -np.inf)
        for base, table in zip(self._bases, tables[: self._layers]):
            nodes[base : base + table.count, : table.states] = cells(in_dense_form(table))
        scores = {number: _scores(tables[number]) for number in {n for layout in self._layouts for n in layout.groups}}
        for layout in self._layouts:
            factors = []
            for number, cliques, scopes in zip(layout.groups, layout.cliques, layout.scopes):
                rows = scores[number] if len(scores[number]) == 1 else scores[number][cliques]
                factors.append((scopes, np.broadcast_to(rows, (len(cliques), *rows.shape[1:]))))
            yield layout, Component(nodes[layout.variables, : layout.states.max()], factors)

    def best(self, tables: Tables, states: Array) -> None:
        for layout, component in self._components(tables):
            chosen = np.asarray(self._engine.best(component))
            fits = chosen.shape == layout.states.shape and chosen.dtype.kind in "iub"
            if not fits or ((chosen < 0) | (chosen >= layout.states)).any():
                raise DataError(
                    f"{self._engine.name}.best must give a state for each of {len(layout.states)} variables"
                )
            states[layout.variables] = chosen

    def _marginals(self, component: Component) -> tuple[float, Array, Sequence[Array]]:
        """Ask the user's engine, and check its answer."""
        name, result = self._engine.name, self._engine.marginals(component)
        scores = [component.nodes, *(scores for _, scores in component.factors)]
        wanted = [array.shape for array in scores]
        if not is_tuple(result, 3) or list(map(np.shape, [result[1], *result[2]])) != wanted:
            raise DataError(f"{name}.marginals must give log Z and marginals of the shapes {wanted}")
        check_marginals(name, result[0], result[1], scores)
        return result

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        for table in tables[self._layers :] if overwrite else ():  # a group without cliques has totals too
            write_marginals(table, np.empty(0, np.intp), np.empty((0, *table.shape)))
        for layout, component in self._components(tables):
            total, nodes, factors = self._marginals(component)
            log_z[layout.instance] += total
            if not overwrite:
                continue
            weight = 1.0 if weights is None else weights[layout.instance]
            nodes, *factors = (np.where(total > -np.inf, weight * np.asarray(array), 0) for array in (nodes, *factors))
            for base, table in zip(self._bases, tables[: self._layers]):
                inside = (base <= layout.variables) & (layout.variables < base + table.count)
                if inside.any():
                    write_marginals(table, layout.variables[inside] - base, nodes[inside, : table.states])
            for number, cliques, marginals in zip(layout.groups, layout.cliques, factors):
                write_marginals(tables[number], cliques, marginals)


def is_tuple(result: object, length: int) -> bool:
    return isinstance(result, tuple | list) and len(result) == length


def check_marginals(name: str, log_z: float, marginals: ArrayLike, scores: Sequence[Array]) -> None:
    """Refuse what a user's method gave for these scores, unless it is a number and a distribution in each row."""
    if np.isnan(log_z) and all(np.isfinite(array).all() for array in scores):
        raise DataError(f"{name}.marginals gave NaN for log Z")
    if np.isfinite(log_z) and not (np.abs(np.sum(marginals, axis=1) - 1) < 1e-2).all():
        raise DataError(f"{name}.marginals must give probabilities, which sum to 1 in each row")


def _scores(table: Table) -> Array:
    """The (cliques, *shape) scores, or one row if all cliques share them."""
    if is_shared(table) and table.shared is not None:
        return np.asarray(table.shared, np.float64).reshape(1, *table.shape[:-1], table.width)[..., : table.states]
    return cells(in_dense_form(table))
