"""The joint probabilities of neighbouring tokens, on any graph."""

import numpy as np

from gmcrf._kernels.scopes import runs
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, cells


def neighbour_marginals(plan: Plan, tables: Tables) -> list[Array]:
    """For each layer, the (tokens - 1, states, states) probabilities of neighbours, joined by a clique or not."""
    graph, groups, links = plan.graph, list(plan.graph.groups), []
    for layer, states in enumerate(graph.states):
        chain = Group((layer, layer), *runs(groups[layer].offsets, 2))
        same = (n for n, g in enumerate(groups) if g.layers == chain.layers and np.array_equal(g.scopes, chain.scopes))
        links.append(next(same, len(groups)))
        if links[-1] == len(groups):  # cliques that score nothing, to collect marginals
            groups.append(chain)
            tables.append(Table(len(chain.scopes), (states, states), tables[layer].width, tables[0].is_double))
        tables[links[-1]].own()
    if len(groups) > len(graph.groups):
        plan = plan_for(Graph(graph.states, groups), Inference("auto" if plan.exact else "loopy"))
        plan = plan.given([cells(nodes) > -np.inf for nodes in tables[: len(graph.states)]])
    plan.fresh().marginals(tables)
    return [cells(tables[number]) for number in links]
