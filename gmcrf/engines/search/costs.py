"""What the steps of a search cost in each part, in units of about a nanosecond.

Work is counted and not timed, so that the default answer is the same on any machine.
"""

from typing import NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph
from gmcrf.engines.tables import Tables


class Costs(NamedTuple):
    iteration: Array  # of message passing
    entrant: Array  # of the tournament, with its meeting


def costs_of(graph: Graph, parts: Array, tables: Tables) -> Costs:
    part_of, count = graph.topology.variable_parts(), graph.topology.part_count
    firsts = np.cumsum([0, *(len(group.scopes) for group in graph.nodes)])
    iteration, entrant = np.zeros(count), np.zeros(count)
    for number, ((layers, scopes, _), table) in enumerate(zip(graph.groups, tables)):
        cliques = len(scopes) if count == 1 else np.bincount(part_of[firsts[layers[0]] + scopes[:, 0]], minlength=count)
        if number < len(graph.states):
            entrant += cliques * (4000 + 200 * table.states)
        elif len(layers) > 1:
            is_tied_pair = len(layers) == 2 and table.dense is None and table.values is None
            iteration += cliques * (40 + (2 * table.width if is_tied_pair else table.size * (len(layers) - 1) ** 2))
            entrant += cliques * (2000 * (len(layers) - 1) + 200 * sum(table.shape))
    return Costs(iteration[parts], entrant[parts])
