"""Score tables, which go into a plan and come out as marginals. The kernel `tables` describes their four forms."""

from typing import Any, TypeAlias

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table, aligned_zeros, fold, unfold
from gmcrf.data.arrays import Array, ranges
from gmcrf.data.graph import Graph

Tables: TypeAlias = list[Table]  # one per group


class SparseScores(np.ndarray[Any, Any]):
    """A shared table that is 0 outside the distinct cells `places`, and whose marginals are read only there.

    Arrays that are computed from it make no such promise.
    """

    places: Array | None = None


def blank_tables(graph: Graph, is_double: bool, is_padded: bool = True) -> Tables:
    """A table of zeros for each group. Vectorised kernels need padding, which makes binary tables far larger."""
    return [
        Table(len(group.scopes), shape, _kernels.padded(shape[-1]) if is_padded else shape[-1], is_double)
        for group, shape in zip(graph.groups, graph.shapes)
    ]


def copies(tables: Tables) -> Tables:
    return [table.copy() for table in tables]


def cells(table: Table) -> Array:
    """A (cliques, *shape) view of a table's dense form."""
    return table.own().reshape(table.count, *table.shape[:-1], table.width)[..., : table.states]


def is_shared(table: Table) -> bool:
    """Whether all cliques have the same scores."""
    return table.dense is None and table.values is None and table.scales is None


def padded_table(table: Table, scores: Array) -> Array:
    """One clique's scores in the layout of a table's shared form."""
    shared = aligned_zeros(table.rows, table.width, table.is_double)
    shared[:, : table.states] = scores.reshape(table.rows, table.states)
    return shared.ravel()


def in_dense_form(table: Table) -> Table:
    """A float64 table with the sum of all this one's forms for each clique."""
    dense = Table(table.count, table.shape, table.width, True)
    dense.own()
    fold(table, np.arange(table.count, dtype=np.int32), dense)
    return dense


def restrict(tables: Tables, allowed: list[Array]) -> Tables:
    """Forbid, in the node tables, the states that each layer's mask leaves out."""
    for nodes, mask in zip(tables, allowed):
        np.copyto(nodes.own()[:, : nodes.states], -np.inf, where=~mask)
    return tables


def constraints_of(table: Table, is_double: bool) -> Table:
    """The table with 0 for every finite score. The scaled form is all finite, and so is dropped."""

    def zero_finite(scores: Array) -> Array:
        zeros = aligned_zeros(1, scores.size, is_double).reshape(scores.shape)
        zeros[scores == -np.inf] = -np.inf
        return zeros

    flat = Table(table.count, table.shape, table.width, is_double)
    if table.shared is not None:
        flat.set_shared(zero_finite(table.shared))
    if table.dense is not None:
        flat.own()[table.dense == -np.inf] = -np.inf
    if table.values is not None:
        flat.set_sparse(table.starts, table.cells, zero_finite(table.values))
    return flat


def fold_unary(graph: Graph, tables: Tables) -> None:
    """Add start, end and other one-variable scores to the node tables."""
    for number in range(len(graph.states), graph.clique_groups):
        layers, scopes, _ = graph.groups[number]
        if len(layers) == 1:
            fold(tables[number], scopes, tables[layers[0]])


def unfold_unary(graph: Graph, tables: Tables) -> None:
    """Give those cliques the marginals, or the residuals, of their nodes."""
    for number in range(len(graph.states), graph.clique_groups):
        layers, scopes, _ = graph.groups[number]
        if len(layers) == 1:
            unfold(tables[number], scopes, tables[layers[0]])


def write_marginals(table: Table, cliques: Array, marginals: Array) -> None:
    """Leave these cliques' marginals in each form that the table has."""
    padded = np.zeros((len(cliques), *table.shape[:-1], table.width))
    padded[..., : table.states] = marginals
    rows = padded.reshape(len(cliques), table.size)
    if table.dense is not None or len(table.shape) == 1:
        table.own()[cliques] = rows
    if table.shared is not None:
        if table.totals is None:
            table.set_totals(np.zeros(table.size))
        table.totals[:] += rows.sum(axis=0)
    if table.values is not None:
        counts = np.diff(table.starts)[cliques]
        entries = ranges(table.starts[cliques], counts)
        table.values[entries] = rows[np.arange(len(cliques)).repeat(counts), table.cells[entries]]
