"""A model of undirected edges depends neither on how the nodes are numbered nor on which end of an edge is first."""

import networkx as nx
import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, Cliques, Edges, Network, Nodes
from gmcrf.templates import bias, column, computed, edge_attributes, equal, forbid_if, given, of_labels, similarity

KIND, SIZE = column("kind"), column("size")


def rises(first, second):
    return first < second


def pull(graph, scopes, firsts, seconds):
    sizes = np.array([size for _, size in graph.nodes(data="size")])
    return sizes[scopes[:, 0], None, None] * np.subtract.outer(firsts, np.square(seconds))


def links(graph):
    number = {node: n for n, node in enumerate(graph)}
    return [(number[source], number[target]) for source, target in graph.edges]


TEMPLATES = {
    "a table": Edges(),
    "equal": Edges(equal([bias, edge_attributes]), bias=False),
    "attributes of edges": Edges(edge_attributes),
    "one end": Edges(KIND, SIZE.number()),
    "whole tokens": Edges(given),
    "both ends": Edges(KIND.of(0) & KIND),
    "equal by one end": Edges(equal(KIND), bias=False),
    "functions of labels": Edges(of_labels(rises), of_labels(rises, KIND, "by kind"), computed(pull)),
    "a constraint": Edges(forbid_if(KIND, [(0, 2)], values="rare")),
    "listed pairs": Cliques("links", links, KIND, symmetric=True),
}


def draw(seed, labels=3):
    """A graph with cycles, and the labels of its nodes."""
    random = np.random.default_rng(seed)
    graph, y = nx.gnm_random_graph(9, 12, seed), random.integers(labels, size=9)
    for node in graph:
        kind = "rare" if y[node] == 1 and node % 2 else "ab"[random.integers(2)]
        graph.nodes[node].update(kind=kind, size=y[node] + random.normal())
    for edge in graph.edges:
        graph.edges[edge]["length"] = random.random()
    return graph, y


def renumber(graph, order):
    twin = nx.Graph()
    twin.add_nodes_from((node, graph.nodes[node]) for node in order.tolist())
    twin.add_edges_from(graph.edges(data=True))
    return twin


def marginals(model, x):
    return model.predict_marginals([x], as_arrays=True)[0][:, np.argsort(model.classes_)]


@pytest.mark.parametrize("pairs", ["seen", 2])
@pytest.mark.parametrize("name", TEMPLATES)
def test_renumbering_the_nodes_changes_nothing(name, pairs):
    graphs, y = zip(*map(draw, range(3)))
    order = np.random.default_rng(0).permutation(9)
    twins = [renumber(graph, order) for graph in graphs]
    settings = {"templates": [Nodes(given), TEMPLATES[name]], "pairs": pairs, "tol": 1e-8}
    model, other = CRF(**settings).fit(graphs, y), CRF(**settings).fit(twins, [labels[order] for labels in y])
    assert model.report_["weights"] == other.report_["weights"]
    assert model.objective_ == pytest.approx(other.objective_, rel=1e-5)
    wanted = marginals(model, graphs[0])[order]
    np.testing.assert_allclose(marginals(model, twins[0]), wanted, atol=1e-5)
    np.testing.assert_allclose(marginals(other, twins[0]), wanted, atol=3e-3)


@pytest.mark.parametrize("directed", [False, True])
def test_turning_edges_round_matters_only_if_they_are_directed(directed):
    random = np.random.default_rng(0)
    features, edges, y = random.normal(size=(9, 2)), np.array(draw(0)[0].edges), random.integers(3, size=9)
    lengths, turned = random.random((12, 1)), np.where(random.random((12, 1)) < 0.5, edges, edges[:, ::-1])
    templates = [Nodes(given), Edges(given, edge_attributes, similarity(1), directed=directed)]
    one, other = (
        marginals(CRF(templates, tol=1e-8).fit([x], [y]), x)
        for x in (Network(features, edges, lengths), Network(features, turned, lengths))
    )
    assert np.allclose(one, other, atol=2e-3) != directed


def test_sparse_tables_of_many_labels_reach_their_optimum():
    """There a weight equals its residual over 2 c2, and each direction of an edge has half of that."""
    X = [nx.path_graph(40)]
    y = [np.arange(40) % 20]
    nx.set_edge_attributes(X[0], {edge: {f"e{edge[0]}": 1.0} for edge in X[0].edges})
    model = CRF([Edges(edge_attributes, bias=False)], c2=0.1, tol=1e-8).fit(X, y)
    penalty = 0.1 * sum(weight.value**2 for weight in model.weights())
    assert model.objective_ == pytest.approx(penalty - model.log_likelihood(X, y)[0], rel=1e-4)
    pair = model.infer(X[0])
    residuals = [1 - pair.probability([label if t in (3, 4) else None for t, label in enumerate(y[0])])]
    residuals.append(-pair.probability([{3: 4, 4: 3}.get(t) for t in range(40)]))
    values = [weight.value for weight in model.weights() if weight.feature == "e3"]
    assert values == pytest.approx([sum(residuals) / 2 / 0.2] * 2, abs=0.01)


def test_explanations_add_up_and_a_saved_model_answers_the_same():
    graphs, y = zip(*map(draw, range(3)))
    model = CRF([Nodes(given), Edges(KIND, of_labels(rises))]).fit(graphs, y)
    explanation = model.explain(graphs[0], 2)
    log_odds = np.subtract(*model.log_likelihood([graphs[0]] * 2, [explanation.labelling, explanation.rival]))
    assert explanation.difference == pytest.approx(log_odds, abs=1e-4)
    loaded = gmcrf.loads(model.to_bytes(), {"rises": rises})
    np.testing.assert_array_equal(marginals(loaded, graphs[0]), marginals(model, graphs[0]))
