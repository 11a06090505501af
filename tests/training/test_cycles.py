"""Training on large cycles: on a convex bound, or through a fixed number of message passes."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gmcrf
from gmcrf import CRF, Chain, Edges, Inference, Network, Nodes, Skip
from gmcrf.engines import Unrolled
from gmcrf.templates import bias, equal, given, grid, word
from tests.engines.test_contract import LOOPY, TREES, possible_cases
from tests.training.graph_problems import NAMES, problem_named
from tests.training.test_graphs import Compiled, blurred

UNROLLED = Inference("unrolled")


def slow_marginals(states, factors, rounds):
    nodes = [np.zeros(count) for count in states]
    for (v,), scores in ((scope, scores) for scope, scores in factors if len(scope) == 1):
        nodes[v] += scores
    factors = [(tuple(scope), scores) for scope, scores in factors if len(scope) > 1]
    degree = np.bincount([v for scope, _ in factors for v in scope], minlength=len(states))
    rho = [np.clip((1 / degree[list(scope)]).sum() / (len(scope) - 1), 0.2, 1) for scope, _ in factors]
    messages = {(f, v): np.zeros(states[v]) for f, (scope, _) in enumerate(factors) for v in scope}
    cavities, totals = dict(messages), list(nodes)
    order = sorted(range(len(states)), key=lambda v: states[v])  # a factor graph groups its variables so
    for step in [1, -1] * rounds:
        for v in order[::step]:
            around = [(f, scope, scores) for f, (scope, scores) in enumerate(factors) if v in scope]
            for f, scope, scores in around:
                if v != sorted(scope, key=order.index)[::step][0]:
                    cells = scores / rho[f] + sum(np.ix_(*(cavities[f, u] * (u != v) for u in scope)))
                    fresh = np.logaddexp.reduce(np.moveaxis(cells, scope.index(v), 0).reshape(states[v], -1), axis=1)
                    messages[f, v] = fresh + (1 - rho[f]) / 2 * (messages[f, v] - fresh)
            totals[v] = nodes[v] + sum(rho[f] * messages[f, v] for f, _, _ in around)
            cavities |= {(f, v): totals[v] - messages[f, v] for f, _, _ in around}
    return [np.exp(total - np.logaddexp.reduce(total)) for total in totals]


@pytest.mark.parametrize("rounds", [1, 3])
@pytest.mark.parametrize("shape", TREES + LOOPY)
def test_marginals_equal_the_slow_twin(shape, rounds, level):
    for case in possible_cases(shape, ["plain"]):
        posterior = case.graph.infer(engine=Unrolled(rounds))
        expected = slow_marginals(case.oracle.states, case.factors, rounds)
        for marginal, wanted in zip(posterior.marginals, expected, strict=True):
            assert_allclose(marginal, wanted, atol=1e-4)
        assert posterior.best().tolist() == [wanted.argmax() for wanted in expected]
        assert not posterior.exact


def test_without_room_tables_are_made_again(monkeypatch):
    problem = problem_named("undirected edges")
    compiled = Compiled(problem, inference=UNROLLED)
    loss, gradient = compiled(compiled.random_weights())
    monkeypatch.setattr("gmcrf.engines.unrolled.PREPARED_CELLS", 0)
    assert compiled(compiled.random_weights())[0] == loss
    assert_allclose(compiled(compiled.random_weights())[1], gradient, atol=1e-6)


@pytest.mark.parametrize("is_partial", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_gradient_is_the_slope(name, is_partial, level):
    problem = problem_named(name)
    compiled = Compiled(problem, inference=UNROLLED, y=blurred(problem) if is_partial else None)
    weights = compiled.random_weights(0.3)
    loss, gradient = compiled(weights)
    assert loss > 0
    for direction in np.random.default_rng(3).normal(size=(3, len(weights))):
        direction /= np.linalg.norm(direction)
        slope = (compiled(weights + 0.02 * direction)[0] - compiled(weights - 0.02 * direction)[0]) / 0.04
        assert gradient @ direction == pytest.approx(slope, abs=2e-3)


def image_problem(random, noise, smoothing):
    """Blobs, which `smoothing` makes larger. With none, neighbours are independent."""
    fields = random.normal(size=(10, 20, 20))
    for _ in range(smoothing):
        fields = sum(np.roll(fields, step, axis) for step in (-1, 0, 1) for axis in (1, 2))
    y = (fields > 0).astype(int)
    X = y + noise * random.normal(size=y.shape)
    return list(X[:4]), list(y[:4]), list(X[4:]), y[4:]


def network_problem(random, noise, alike, degree, size=400):
    """Three classes, with a fifth of the labels known. An edge is within a class with the probability `alike`."""
    y, first = np.arange(size) % 3, random.integers(size - 1, size=size * degree // 2)
    shift = np.where(random.random(len(first)) < alike, 0, random.integers(1, 3, len(first)))
    second = 3 * random.integers(size // 3, size=len(first)) + (first + shift) % 3
    network = Network(np.eye(3)[y] + noise * random.normal(size=(size, 3)), np.c_[first, second])
    return [network], [np.ma.masked_array(y, random.random(size) > 0.2)], [network], [y]


def gain(edges, X, y, test_X, test_y):
    """The accuracy with the edges, minus that without."""
    models = [CRF([Nodes(given, bias), templates]).fit(X, y) for templates in (edges, [])]
    assert models[0].report_["engine"].endswith("unrolled" if np.ma.is_masked(y[0]) else "convex")
    assert models[0].converged_
    with_edges, without = (np.mean(np.array(list(model.predict(test_X))) == test_y) for model in models)
    return with_edges - without


@pytest.mark.parametrize("seed", range(24))
def test_edges_never_do_clearly_worse_than_none(seed):
    random = np.random.default_rng(seed)
    noise, is_potts = random.choice([0.3, 0.7, 1.5]), seed % 4 < 2
    if seed % 2:
        edges = grid(equal(), bias=False) if is_potts else grid()
        problem = image_problem(random, noise, random.choice([0, 2, 10]))
    else:
        edges = Edges(equal(), bias=False) if is_potts else Edges()
        problem = network_problem(random, noise, random.choice([0, 1 / 3, 0.6, 0.95]), random.choice([5, 10, 30]))
    assert gain(edges, *problem) > -0.04


def test_edges_pay_where_neighbours_tell():
    random = np.random.default_rng(0)
    assert gain(grid(), *image_problem(random, 1, 10)) > 0.12
    assert gain(Edges(), *network_problem(random, 1, 0.9, 6)) > 0.2
    assert gain(Edges(), *network_problem(random, 1, 0, 10)) > 0.1


def block_model(seed, classes, degree, labelled, is_sorted, size=300):
    """Nine edges in ten are within a class, and a node's own features are often wrong."""
    random, y = np.random.default_rng(seed), np.arange(size) % classes
    y = np.sort(y) if is_sorted else random.permutation(y)
    first = random.integers(size, size=size * degree // 2)
    shift = np.where(random.random(len(first)) < 0.9, 0, random.integers(1, classes, len(first)))
    members = np.argsort(y, kind="stable").reshape(classes, -1)
    second = members[(y[first] + shift) % classes, random.integers(size // classes, size=len(first))]
    network = Network(np.eye(classes)[y] + random.normal(size=(size, classes)), np.c_[first, second])
    return [network], [np.ma.masked_array(y, random.random(size) > labelled)], [y]


@pytest.mark.parametrize("case", [(0, 5, 30, 0.66, True, 600), (0, 3, 30, 0.2, False, 1500)])
def test_messages_do_not_flood_a_dense_network(case):
    X, y, full = block_model(*case)
    assert CRF([Nodes(given, bias), Edges()]).fit(X, y).score(X, full) > 0.97


def test_a_run_from_the_weights_of_nodes_resumes(tmp_path):
    X, y, _ = block_model(0, 3, 10, 0.3, False, size=150)
    whole = CRF([Nodes(given, bias), Edges()], tol=0.1).fit(X, y)
    model = CRF([Nodes(given, bias), Edges()], tol=0.1, checkpoint=tmp_path / "run")
    clone(model).fit(X, y, callback=lambda entry, _: entry["iteration"] == 3)
    assert model.fit(X, y).weights() == whole.weights()


def test_tuning_on_one_network_says_how_to_hold_labels_out():
    X, y, full = block_model(0, 3, 10, 0.3, False, size=150)
    with pytest.raises(gmcrf.DataError, match=r"1 network is too few.*the same networks as X_dev"):
        CRF().tune(X, y)
    model = CRF().tune(X, y, X, [np.ma.masked_array(full[0], ~y[0].mask)], c1=[1e4, 0], c2=[1])
    assert model.search_[1]["dev"] > 0.95


def test_the_objective_is_the_log_loss_of_the_predicted_marginals():
    X, y, _, _ = network_problem(np.random.default_rng(0), 1, 0.8, 6)
    model = CRF([Nodes(given, bias), Edges()], c2=0.5).fit(X, y)
    known = np.flatnonzero(~y[0].mask)
    loss = -np.log(model.predict_marginals(X)[0][known, y[0].data[known]]).sum()
    assert model.objective_ == pytest.approx(loss + 0.5 * sum(w.value**2 for w in model.weights()), rel=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_the_convex_loss_lies_above_the_true_loss_and_has_its_slope(name):
    problem = problem_named(name)
    convex = Compiled(problem, inference=Inference("convex"))
    weights = convex.random_weights(0.3)
    for _ in range(30):  # each pass goes on from the last one's messages
        loss, gradient = convex(weights)
    exact_loss, _ = Compiled(problem, inference=Inference("junction_tree"))(weights)
    assert loss > exact_loss - 1e-3
    step = 0.05 * gradient / np.linalg.norm(gradient)
    ahead, behind = ([convex(weights + sign * step)[0] for _ in range(30)][-1] for sign in (1, -1))
    assert gradient @ step == pytest.approx((ahead - behind) / 2, rel=0.05)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(("inference", "engine"), [(None, "unrolled"), ("convex", "convex")])
def test_going_on_with_partial_labels_leaves_the_default_convex_engine(inference, engine, is_loaded):
    X, y, _, full = network_problem(np.random.default_rng(0), 1, 0.9, 10, size=150)
    model = CRF([Nodes(given, bias), Edges()], inference=inference).fit(X, full)
    assert model.report_["engine"] == "convex"
    model = gmcrf.loads(model.to_bytes()) if is_loaded else model
    assert model.partial_fit(X, y).report_["engine"] == engine
    assert model.score(X, full) > 0.95


def test_cycles_along_a_sequence_keep_to_loopy_messages():
    X, y = [["Lee", "met"] * 5], [["NAME", "O"] * 5]
    for reach, engine in [(3, "loopy"), (None, "convex")]:
        model = CRF([Nodes(word), Chain(), Skip(reach=reach)], inference=Inference(memory=0)).fit(X * 2, y * 2)
        assert model.report_["engine"] == engine


@pytest.mark.parametrize("inference", [None, "unrolled"])
def test_a_saved_model_predicts_as_it_was_trained(inference, tmp_path):
    X, y, test_X, _ = image_problem(np.random.default_rng(0), 1, 2)
    model = CRF(inference=inference).fit(X, y)
    model.save(tmp_path / "model.crf")
    for one in (model, gmcrf.load(tmp_path / "model.crf")):
        assert (one.predict(test_X)[0] == model.predict_marginals(test_X)[0].argmax(axis=2)).all()
        assert not one.infer(test_X[0]).exact


@pytest.mark.parametrize("inference", ["convex", "unrolled"])
def test_predictions_obey_constraints(inference):
    random, graph = np.random.default_rng(0), nx.grid_2d_graph(14, 14)
    y = [(row + column) % 2 * random.integers(2) for row, column in graph]
    for node, label in zip(graph, y):
        graph.nodes[node]["x"] = label + random.normal()
    model = CRF([Nodes(given, bias), Edges(forbid=[(1, 1)])], inference=inference).fit([graph], [y])
    nx.set_node_attributes(graph, 30.0, "x")
    labels = dict(zip(graph, model.predict_single(graph)))
    assert any(labels.values()) and not any(labels[one] and labels[other] for one, other in graph.edges)
