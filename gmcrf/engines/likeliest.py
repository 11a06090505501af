"""Decoding by marginals, for the engines whose marginals are what training has fitted."""

import numpy as np

from gmcrf._kernels.labellings import part_scores
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.propagation import Loopy
from gmcrf.engines.tables import Tables, cells, constraints_of


def decode_marginals(graph: Graph, parts: Array, tables: Tables, marginals: Tables, states: Array) -> None:
    """Give each variable of these parts its most probable state. `marginals` has a table for each layer.

    A part that would break a constraint of `tables` seeks the most right labels among the labellings that do not.
    """
    topology = graph.topology
    is_chosen = np.zeros(topology.part_count, bool)
    is_chosen[parts] = True
    likeliest = np.concatenate([cells(nodes).argmax(axis=1) for nodes in marginals], dtype=np.int32)
    np.copyto(states, likeliest, where=is_chosen[topology.variable_parts()])

    broken = parts[part_scores(topology, parts, tables, states) == -np.inf]
    if len(broken):
        gains = [constraints_of(table, table.is_double) for table in tables]
        for nodes, probabilities in zip(gains, marginals):
            cells(nodes)[:] += cells(probabilities)
        Loopy().plan(graph, broken)[0].best(gains, states)
