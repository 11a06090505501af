"""The exact engine for ordered trees, whose factors join a parent, a child and the next child."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels import tree_arrays
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph
from gmcrf.engines.base import Engine, Solver
from gmcrf.engines.options import MEMORY, check_options
from gmcrf.engines.tables import SparseScores, Tables, is_shared

FEW_TRIPLES = 4096  # past this many, and past a quarter of all, the junction tree's whole tables are faster


@dataclass(frozen=True)
class OrderedTrees(Engine):
    """Inside-outside over the children of each node, for trees with factors between siblings.

    Args:
        memory: For the junction tree that takes over where the tables of triples are dense.
    """

    memory: float | str = MEMORY

    name = "triangles"
    exact = True

    def __post_init__(self) -> None:
        check_options(self)

    def plan(self, graph: Graph, parts: Array) -> tuple[Solver | None, Array]:
        if len(parts) < graph.topology.part_count or (trees := recognise(graph)) is None:
            return None, parts

        def general() -> Solver:
            from gmcrf.engines.junction_tree import JunctionTree

            return JunctionTree(self.memory).solver_for_all(graph)

        return TriangleSolver(*trees, general), parts[:0]

    def refusal(self, graph: Graph, parts: Array) -> str:
        return (
            "the triangles engine needs ordered trees with one set of states, and at most one group each of "
            "(parent, child), (child, next child) and (parent, child, next child)"
        )


class Roles(NamedTuple):
    """Which group, if any, holds each kind of factor."""

    triples: int | None  # parent, child, next child
    pairs: int | None  # parent, child
    siblings: int | None  # child, next child


class Families(NamedTuple):
    """Family f is `parents[f]` and `children[starts[f]:starts[f + 1]]`. It comes before its children's families."""

    parents: Array
    starts: Offsets
    children: Array
    cliques: Array  # beside `children`: each one's pair with its parent
    roots: Array
    instances: Array  # per node
    instance_count: int


def recognise(graph: Graph) -> tuple[Roles, Families] | None:
    """How the graph is a forest of ordered trees, if it is one."""
    joining = [number for number, group in enumerate(graph.groups) if len(group.layers) > 1 and len(group.scopes)]
    pairs, triples = ([n for n in joining if len(graph.groups[n].layers) == arity] for arity in (2, 3))
    joins_siblings = len(triples) == 1 or (not triples and len(pairs) == 2)
    if not joins_siblings or len(graph.states) > 1 or len(pairs) > 2 or len(pairs) + len(triples) < len(joining):
        return None
    for order in dict.fromkeys(permutations([*pairs, None, None][:2])):
        roles = Roles(triples[0] if triples else None, *order)
        if (families := _families(graph, roles)) is not None:
            return roles, families
    return None


def _families(graph: Graph, roles: Roles) -> Families | None:
    triples, pairs, siblings = (None if number is None else graph.groups[number].scopes for number in roles)
    size = len(graph.groups[0].scopes)
    parents, left = np.full((2, size), -1, np.int32)
    cliques = np.zeros(size, np.int32)
    if triples is not None:
        parents[triples[:, 1:]], left[triples[:, 2]] = triples[:, :1], triples[:, 1]
    elif siblings is not None:
        left[siblings[:, 1]] = siblings[:, 0]
    if pairs is not None:
        parents[pairs[:, 1]], cliques[pairs[:, 1]] = pairs[:, 0], np.arange(len(pairs))

    def lists(scopes: Array | None, *members: Array) -> bool:
        """Whether there is just one clique for each node that has these relatives."""
        if scopes is None:
            return True
        return np.array_equal(np.bincount(scopes[:, -1], minlength=size), members[-1] >= 0) and all(
            np.array_equal(member[scopes[:, -1]], column) for member, column in zip(members, scopes.T)
        )

    later = np.flatnonzero(left >= 0)
    if not (lists(triples, parents, left) and lists(pairs, parents) and lists(siblings, left)):
        return None
    if ((parents[later] != parents[left[later]]) | (parents[later] < 0)).any() or np.bincount(left[later]).max() > 1:
        return None
    depths, places = (tree_arrays.above(links, np.ones(size, bool))[0] for links in (parents, left))
    if min(depths.min(), places.min()) < 0:  # a cycle
        return None
    eldest = np.where(left < 0, np.arange(size), tree_arrays.above(left, left < 0)[1])
    children = np.lexsort((places, eldest, depths)).astype(np.int32)
    roots, children = np.split(children, [np.count_nonzero(parents < 0)])
    firsts = np.flatnonzero(left[children] < 0)
    count = graph.instances()
    instances = np.repeat(np.arange(count, dtype=np.int32), np.diff(graph.groups[0].offsets))
    starts = np.append(firsts, len(children)).astype(np.int64)
    return Families(parents[children[firsts]], starts, children, cliques[children], roots, instances, count)


def _list_cells(table: Table, for_marginals: bool) -> Array:
    """The cells of a shared table, without padding, that have a score or need a marginal."""
    if table.shared is None:
        return np.empty(0, np.int64)
    places = table.shared.places if isinstance(table.shared, SparseScores) else None
    if places is None:
        cells = table.shared.reshape(table.rows, table.width)[:, : table.states]
        return np.arange(cells.size) if for_marginals else np.flatnonzero(cells)
    rows, columns = np.divmod(places if for_marginals else places[table.shared[places] != 0], table.width)
    return rows.astype(np.int64) * table.states + columns


class TriangleSolver(Solver):
    """Its cost follows the listed triples. A pair of siblings that is listed counts once under each parent label.

    `general` makes the solver for other tables: those that are mostly listed, and triples or siblings whose
    scores differ from clique to clique.
    """

    def __init__(self, roles: Roles, families: Families, general: Callable[[], Solver]) -> None:
        self._roles, self._families, self._general = roles, families, cache(general)

    def _links(self, tables: Tables, for_marginals: bool) -> tuple[Array, list[tuple[Table, Array]]] | None:
        """The triples, int32 (3, count), and each table that scores them with their places in it."""
        states, width = tables[0].states, tables[0].width
        linking = [tables[number] for number in (self._roles.triples, self._roles.siblings) if number is not None]
        if not all(map(is_shared, linking)):
            return None
        listed = [
            (_list_cells(table, for_marginals), np.arange(0, states**3, table.rows * states)) for table in linking
        ]
        if sum(len(cells) * len(bases) for cells, bases in listed) > max(FEW_TRIPLES, states**3 // 4):
            return None
        each = [np.add.outer(bases, cells).ravel() for cells, bases in listed]
        rows, last = np.divmod(each[0] if len(each) == 1 else np.union1d(*each), states)
        triples = np.array([*np.divmod(rows, states), last], np.int32)
        return triples, [(table, rows % table.rows * width + last) for table in linking if table.shared is not None]

    def _arguments(
        self, tables: Tables, triples: Array, scoring: list[tuple[Table, Array]]
    ) -> tuple[Families, Table, Table, Array, Array]:
        nodes, number = tables[0], self._roles.pairs
        nodes.own()
        pairs = Table(1, nodes.shape * 2, nodes.width) if number is None else tables[number]
        scores = np.zeros(triples.shape[1])
        for table, places in scoring:
            scores += table.shared[places]
        return self._families, nodes, pairs, triples, scores

    def sum(self, tables: Tables, weights: Array | None, overwrite: bool, log_z: Array) -> None:
        if (links := self._links(tables, overwrite)) is None:
            self._general().sum(tables, weights, overwrite, log_z)
            return
        triples, scoring = links
        marginals = np.zeros(triples.shape[1]) if overwrite else None
        _kernels.triangles.marginals(*self._arguments(tables, *links), weights, log_z, marginals)
        if marginals is None:
            return
        for table in tables[1:]:
            if table.shared is not None and table.totals is None:
                table.set_totals(np.zeros(table.size))
        for table, places in scoring:
            np.add.at(table.totals, places, marginals)

    def best(self, tables: Tables, states: Array) -> None:
        if (links := self._links(tables, False)) is None:
            self._general().best(tables, states)
        else:
            _kernels.triangles.best(*self._arguments(tables, *links), states)
