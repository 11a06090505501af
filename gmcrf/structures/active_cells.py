"""The cells of the score tables that one labelling uses."""

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import pick, subtract
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group, Labelling
from gmcrf.engines.tables import Tables


class ActiveCells:
    """A clique uses one cell. A chart's part uses any number, and most use none."""

    def __init__(self, graph: Graph, labelling: Labelling) -> None:
        self._instances = graph.instances()
        self._one_each: list[tuple[int, Array, Group]] = []
        self._listed: list[tuple[int, Array, Array, Array]] = []  # (group, instances, cliques, cells)
        for number, (group, (*leading, states)) in enumerate(zip(graph.groups, graph.shapes)):
            cliques, cells = graph.active_cells(number, labelling, (*leading, _kernels.padded(states)))
            if number < graph.clique_groups:
                self._one_each.append((number, cells, group))
            else:
                self._listed.append((number, group.offsets.searchsorted(cliques, side="right") - 1, cliques, cells))

    def scores(self, tables: Tables) -> Array:
        """The labelling's score in each instance."""
        scores = np.zeros(self._instances)
        for number, cells, group in self._one_each:
            pick(tables[number], cells, group.offsets, scores)
        for number, owners, cliques, cells in self._listed:
            table = tables[number]
            if table.dense is not None:
                scores += np.bincount(owners, table.dense[cliques, cells], self._instances)
            if table.shared is not None:
                scores += np.bincount(owners, table.shared[cells], self._instances)
        return scores

    def subtract(self, tables: Tables, weights: Array) -> None:
        """Take each instance's weight from the marginals of its cells."""
        for number, cells, group in self._one_each:
            subtract(tables[number], cells, group.offsets, weights)
        for number, owners, cliques, cells in self._listed:
            table, amounts = tables[number], weights[owners]
            if table.dense is not None:
                np.subtract.at(table.dense.reshape(-1), cliques * table.size + cells, amounts.astype(table.dense.dtype))
            if table.totals is not None:
                np.subtract.at(table.totals, cells, amounts)
