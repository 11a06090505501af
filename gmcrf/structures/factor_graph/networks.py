"""Factor graphs to and from networkx."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from gmcrf.errors import DataError
from gmcrf.structures.factor_graph.variables import Variables, is_integer
from gmcrf.structures.given_scores import as_numbers

Factor = tuple[tuple[Any, ...], Any]  # a scope and its table


def bipartite(variables: Variables, factors: Iterable[Factor]) -> Any:
    import networkx

    network = networkx.Graph()
    for variable, count in enumerate(variables.states.tolist()):
        names = variables.state_names.get(variable)
        network.add_node(variables.name(variable), bipartite=0, states=list(names) if names else count)
    for number, (ids, table) in enumerate(factors):
        node, scope = ("factor", number), tuple(map(variables.name, ids))
        if node in network:
            raise DataError(f"a variable has the name {node}, which that factor's node needs")
        network.add_node(node, bipartite=1, scope=scope, table=table)
        network.add_edges_from((node, member) for member in scope)
    return network


def parts_of(network: Any, states: Any, table: Any) -> tuple[dict[Any, Any], Iterator[tuple[Any, Any]]]:
    """Each variable's states, and the arguments of some calls of `add_factors`.

    A node with a `scope` is a factor, and any other is a variable. An edge between two variables is a factor.
    """
    nodes = {node: data for node, data in network.nodes(data=True) if "scope" not in data}
    if all(map(is_integer, nodes)):
        nodes = dict(sorted(nodes.items()))
    for variable, node in enumerate(nodes):
        if is_integer(node) and node != variable:
            raise DataError(f"node {node}: integer nodes must run from 0; rename them with relabel_nodes(graph, str)")
    table = None if table is None else as_numbers("table", table)
    factors: list[Factor] = [
        (tuple(data.get("scope", [node])), _table(f"node {node!r}", data.get("table")))
        for node, data in network.nodes(data=True)
        if "scope" in data or "table" in data
    ]
    for first, second, data in network.edges(data=True):
        if first in nodes and second in nodes:
            factors.append(_edge_factor((first, second), data, table, network.is_directed()))
    implied = {member: count for scope, scores in reversed(factors) for member, count in zip(scope, scores.shape)}
    fallback = {node: implied.get(node) if states is None else states for node in nodes}
    variables = {node: data.get("states", fallback[node]) for node, data in nodes.items()}
    for node in (node for node, node_states in variables.items() if node_states is None):
        raise DataError(f"node {node!r} has no states and no table")
    return variables, _runs(factors)


def _table(place: str, table: Any) -> Any:
    if table is None:
        raise DataError(f"{place} has no table")
    return as_numbers(f"the table of {place}", table)


def _edge_factor(ends: tuple[Any, Any], data: dict[str, Any], default: Any, is_directed: bool) -> Factor:
    table = _table(f"edge {ends!r}", data.get("table", default))
    # networkx may give an undirected edge's ends in either order.
    if not (is_directed or "scope" in data or np.array_equal(table, table.T, equal_nan=True)):
        raise DataError(f"edge {ends!r}: its table is not symmetric; use a DiGraph, or give the edge a scope")
    return tuple(data.get("scope", ends)), table


def _runs(factors: list[Factor]) -> Iterator[tuple[Any, Any]]:
    """Neighbours in the list that hold one array go on sharing it, and others of one shape are stacked."""
    shared = [list(run) for _, run in groupby(factors, key=lambda factor: (len(factor[0]), id(factor[1])))]
    for _, alike in groupby(shared, key=lambda run: id(run) if len(run) > 1 else (len(run[0][0]), run[0][1].shape)):
        runs = list(alike)
        scopes = [scope for run in runs for scope, _ in run]
        yield scopes, runs[0][0][1] if len(runs) == 1 else [run[0][1] for run in runs]
