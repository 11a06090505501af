"""The shape of a graph picks its engine."""

from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf.data.arrays import Array
from gmcrf.data.graph import ChartGroup, Graph
from gmcrf.display.sizes import bytes_of
from gmcrf.engines.base import Inference, Solver
from gmcrf.engines.chain import ChainPlan
from gmcrf.engines.plan import Plan
from gmcrf.errors import DataError

if TYPE_CHECKING:
    from gmcrf._kernels.topology import Topology

DEFAULT = Inference()
OWN_TABLES = 3  # a junction tree this many times the size of a part's own tables is never too much work


def plan_for(graph: Graph, options: Inference = DEFAULT) -> Plan:
    if isinstance(last := graph.groups[-1], ChartGroup):
        return last.chart.engine(graph)
    if options.engine in ("auto", "chain") and (chain := ChainPlan.of(graph)) is not None:
        return chain
    if options.engine == "chain":
        raise DataError("the chain engine needs each variable joined to the next, in order, and nothing else")
    from gmcrf._kernels.topology import Topology
    from gmcrf.engines.composite import CompositePlan

    topology = Topology(*graph)
    return CompositePlan(graph, topology, _solvers(graph, topology, options), options)


def _solvers(graph: Graph, topology: "Topology", options: Inference) -> list[Solver]:
    from gmcrf._kernels.schedules import Schedule
    from gmcrf.engines.composite import junction_trees
    from gmcrf.engines.propagation import Forest, Loopy
    from gmcrf.engines.triangles import Triangles, recognise

    def schedule(parts: Array) -> Schedule:
        return Schedule(topology, parts, [_kernels.padded(states) for states in graph.states])

    _, variables, cells, is_tree = topology.parts()
    parts = np.arange(topology.part_count, dtype=np.int32)
    if options.engine == "junction_tree" and len(parts):
        return [junction_trees(topology, parts, bytes_of(options.memory))]
    if options.engine == "loopy":
        return [Loopy(schedule(parts), parts, options)]
    if options.engine == "gibbs":
        from gmcrf.engines.gibbs import Gibbs

        return [Gibbs(topology, parts, options)]
    if options.engine in ("auto", "triangles") and (found := recognise(graph)) is not None:
        return [Triangles(*found, lambda: junction_trees(topology, parts, bytes_of(options.memory)))]
    if is_tree.all():
        return [Forest(schedule(parts))]
    if options.engine == "triangles":
        raise DataError(
            "the triangles engine needs ordered trees with one set of states, and at most one group each of "
            "(parent, child), (child, next child) and (parent, child, next child)"
        )
    if options.engine == "forest":
        raise DataError(
            f"the forest engine cannot solve a part of {variables[~is_tree][0]:,} variables that has a cycle"
        )

    from gmcrf.engines.junction_tree import plan

    work = np.inf if options.work is None else options.work
    most_cells = np.maximum(work * variables, OWN_TABLES * cells)[~is_tree]
    exact, refused = plan(topology, parts[~is_tree], most_cells, bytes_of(options.memory))
    solvers: list[Solver] = [Forest(schedule(parts[is_tree]))] if is_tree.any() else []
    if exact is not None:
        solvers.append(exact)
    if len(refused.parts):
        solvers.append(Loopy(schedule(refused.parts), refused.parts, options))
    return solvers
