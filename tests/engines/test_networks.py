import re
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from gmcrf import DataError, FactorGraph

UNEVEN = np.array([[0, 1], [2, 3]])


def listed(graph):
    return graph.states.tolist(), [(scope, table.tolist()) for scope, table in graph.factors()]


def test_a_round_trip_keeps_order_names_and_sharing():
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_variables(["colour"], ["red", "green", "blue"])
    graph.add_factors([[1, 0], [1, 2]], UNEVEN)
    graph.add_factors([[2, 1], [0, 2]], [UNEVEN, -UNEVEN])
    graph.add_factor([2, "colour", 0], np.arange(12).reshape(2, 3, 2))
    graph.add_factor([], 1)
    network = graph.to_networkx()
    assert nx.is_bipartite(network) and set(network["factor", 4]) == {0, 2, "colour"}
    twin = FactorGraph.from_networkx(network)
    assert listed(twin) == listed(graph)
    assert twin.infer().best(names=True)["colour"] == "blue"
    first, second, *_ = twin.factors()
    assert first[1] is second[1]


def test_a_plain_graph_is_a_pairwise_model():
    network = nx.grid_2d_graph(2, 2)
    network.nodes[1, 1]["table"] = [0, 5]
    network.edges[(0, 0), (0, 1)]["table"] = [[0, -1], [-1, 0]]
    graph = FactorGraph.from_networkx(network, states=["off", "on"], table=np.eye(2))
    assert graph.score(dict.fromkeys(network, "on")) == 8
    assert graph.infer().best(names=True) == dict.fromkeys(network, "on")


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiDiGraph, nx.Graph])
def test_an_edges_table_follows_its_direction_or_its_scope(kind):
    network = kind()
    network.add_nodes_from([2, 0, 1])
    network.add_edge(1, 0, table=np.ones((3, 2)), **({"scope": (1, 0)} if kind is nx.Graph else {}))
    network.nodes[2]["states"] = 4
    assert listed(FactorGraph.from_networkx(network)) == ([2, 3, 4], [((1, 0), [[1, 1]] * 3)])


@pytest.mark.parametrize(
    ("network", "table", "message"),
    [
        (nx.Graph(["ab"]), UNEVEN, "edge ('a', 'b'): its table is not symmetric"),
        (nx.Graph(["ab"]), None, "edge ('a', 'b') has no table"),
        (nx.Graph(["aa"]), np.eye(2), "over ['a', 'a']: a variable is repeated"),
        (nx.empty_graph(["a"]), None, "node 'a' has no states"),
        (nx.Graph([(1, 2)]), np.eye(2), "relabel_nodes"),
    ],
)
def test_bad_networks(network, table, message):
    with pytest.raises(DataError, match=re.escape(message)):
        FactorGraph.from_networkx(network, table=table)


def test_networkx_is_imported_only_when_used():
    code = "import sys, gmcrf; gmcrf.FactorGraph(); sys.exit('networkx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
