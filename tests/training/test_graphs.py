"""Objectives on general graphs, and training with them."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import gmcrf
from gmcrf import Edges, Inference, Nodes
from gmcrf.data.sequences import TokenLists
from gmcrf.structures.base import Options
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.templates import given
from gmcrf.training.objectives.likelihood import OBJECTIVES, Likelihood
from tests.training.compiled import compile_corpus
from tests.training.graph_problems import NAMES, problem_named

AUTO, SETTLED = Inference(), Inference("loopy", max_iter=500, tol=1e-6)
ONE_SWEEP, UNDAMPED = Inference("loopy", max_iter=1), Inference("loopy", schedule="parallel", damping=0, max_iter=5)


class Compiled:
    """The library's loss and gradient, as a function of a vector in the order of `keys`."""

    def __init__(self, problem, objective="likelihood", inference=AUTO, y=None, threads=1, amounts=(1, 0.5, 2, 1, 0)):
        batch = TokenLists(problem.X)
        self.amounts = np.resize(np.array(amounts, float), len(batch))
        structure, gold = GraphStructure.build(problem.templates, batch, y or problem.y, Options(inference=inference))
        corpus = compile_corpus(structure, batch, gold, self.amounts, True, 1, threads, objective)
        self._objective = Likelihood(corpus.network.scorer, corpus.examples, threads)
        ones = replace(corpus.network, weights=np.ones(self._objective.size, np.float32))
        self.keys = [
            problem.key_of(weight) for number in range(len(ones.potentials)) for weight in ones.list_weights(number)
        ]
        self.engines = [example.block.plan for example in corpus.examples]

    def __call__(self, weights):
        loss, parts = self._objective.evaluate(weights.astype(np.float32))
        return loss, np.sum(parts, axis=0, dtype=np.float64)

    def random_weights(self, scale=0.5):
        drawn = np.random.default_rng(2).normal(0, scale, len(self.keys)).astype(np.float32)
        by_key = dict(zip(sorted(self.keys, key=repr), drawn.tolist()))
        return np.array([by_key[key] for key in self.keys])


def check(compiled, losses):
    """Against a twin's losses, and their slope in a random direction."""

    def twin(weights):
        return compiled.amounts @ losses(dict(zip(compiled.keys, weights)))

    weights = compiled.random_weights()
    loss, gradient = compiled(weights)
    assert loss == pytest.approx(twin(weights), abs=5e-5)
    direction = np.random.default_rng(3).normal(size=len(weights))
    slope = (twin(weights + 1e-5 * direction) - twin(weights - 1e-5 * direction)) / 2e-5
    assert gradient @ direction == pytest.approx(slope, abs=1e-4)


def blurred(problem):
    """The labels, with some of the later inputs' unknown and some widened to sets."""

    def blur(labels, classes):
        return [[None, label, {label, classes[0]}][t % 3] for t, label in enumerate(labels)]

    layers = [{name: blur(own, problem.classes[name]) for name, own in problem.by_layer(y).items()} for y in problem.y]
    return problem.y[:3] + [y if len(y) > 1 else y["label"] for y in layers[3:]]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("name", NAMES)
def test_objectives_against_their_twins(name, objective):
    problem = problem_named(name)
    compiled = Compiled(problem, objective)
    assert problem.keys() <= set(compiled.keys)
    assert len(set(compiled.keys)) == len(compiled.keys)
    assert compiled.engines[0].name.split("+")[-1] == problem.engine
    check(compiled, getattr(problem, objective))


@pytest.mark.parametrize("name", NAMES)
def test_partial_labels(name):
    problem = problem_named(name)
    y = blurred(problem)
    check(Compiled(problem, y=y), lambda weights: problem.likelihood(weights, y))


@pytest.mark.parametrize("name", ["triples across layers", "features of labels", "computed", "undirected edges"])
def test_at_each_level(level, name):
    problem = problem_named(name)
    check(Compiled(problem), problem.likelihood)


@pytest.mark.parametrize("name", ["tree", "tree of triples", "comb"])
@pytest.mark.parametrize("inference", [SETTLED, Inference("junction_tree")], ids=["loopy", "junction tree"])
def test_other_engines_are_exact_on_trees(name, inference):
    problem = problem_named(name)
    check(Compiled(problem, inference=inference), problem.likelihood)


@pytest.mark.parametrize("is_partial", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_bethes_gradient_is_its_slope_once_messages_converge(name, is_partial):
    problem = problem_named(name)
    compiled = Compiled(problem, inference=SETTLED, y=blurred(problem) if is_partial else None)
    weights = compiled.random_weights(0.3)
    loss, gradient = compiled(weights)
    assert all(engine.progress.converged for engine in compiled.engines)
    for direction in np.random.default_rng(3).normal(size=(3, len(weights))):
        direction /= np.linalg.norm(direction)
        slope = (compiled(weights + 0.02 * direction)[0] - compiled(weights - 0.02 * direction)[0]) / 0.04
        assert gradient @ direction == pytest.approx(slope, abs=1e-3)
    assert compiled(weights)[0] == pytest.approx(loss, abs=1e-4)  # wherever the messages started


@pytest.mark.parametrize("inference", [AUTO, SETTLED], ids=["exact", "loopy"])
@pytest.mark.parametrize("name", NAMES)
def test_blocks_and_threads_do_not_matter(name, inference, monkeypatch):
    problem = problem_named(name)
    whole = Compiled(problem, inference=inference)
    monkeypatch.setattr("gmcrf.structures.graph.structure.BLOCK_TOKENS", (4, 4))
    divided = Compiled(problem, inference=inference, threads=3)
    assert len(divided.engines) > 2 > len(whole.engines)
    (loss, gradient), (other_loss, other_gradient) = (one(one.random_weights(0.3)) for one in (whole, divided))
    assert other_loss == pytest.approx(loss, abs=5e-5)
    assert dict(zip(divided.keys, other_gradient)) == pytest.approx(dict(zip(whole.keys, gradient)), abs=5e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("name", ["triples across layers", "features of labels", "computed", "undirected edges"])
def test_l1_reaches_the_optimum_and_prunes(name, objective):
    problem, c1, c2 = problem_named(name), 0.4, 0.1
    model = gmcrf.CRF(problem.templates, c1=c1, c2=c2, pairs="all", objective=objective, tol=1e-7)
    found = problem.weights_of(model.fit(problem.X, problem.y))
    assert 0 < len(found) == model.report_["active"] < model.report_["weights"]

    compiled = Compiled(problem, objective, amounts=[1])
    weights = np.array([found.get(key, 0.0) for key in compiled.keys])
    penalty = c1 * np.abs(weights).sum() + c2 * weights @ weights
    assert model.objective_ == pytest.approx(getattr(problem, objective)(found).sum() + penalty, abs=1e-4)
    gradient = compiled(weights)[1] + 2 * c2 * weights
    assert np.where(weights, np.abs(gradient + c1 * np.sign(weights)), np.abs(gradient) - c1).max() < 1e-2


def communities(seed, alike, count=6, size=30):
    """Dense graphs whose edges mostly join nodes with the same label, or else with different ones."""
    random, X, y = np.random.default_rng(seed), [], []
    for _ in range(count):
        labels, graph = random.integers(3, size=size).tolist(), nx.Graph()
        for node, label in enumerate(labels):
            graph.add_node(node, hint=str(label if random.random() < 0.7 else random.integers(3)))
        for one, other in zip(*np.triu_indices(size, 1)):
            if random.random() < (0.4 if (labels[one] == labels[other]) == alike else 0.05):
                graph.add_edge(int(one), int(other))
        X.append(graph)
        y.append(labels)
    return X, y


@pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")
@pytest.mark.parametrize(
    ("inference", "alike"),
    [
        pytest.param(None, True, id="default, attractive"),
        pytest.param(None, False, id="default, frustrated"),
        pytest.param(ONE_SWEEP, True, id="one sweep, attractive"),
        pytest.param(ONE_SWEEP, False, id="one sweep, frustrated"),
        pytest.param(UNDAMPED, True, id="undamped, attractive"),
        pytest.param(UNDAMPED, False, id="undamped, frustrated"),
    ],
)
def test_training_survives_messages_that_do_not_converge(inference, alike):
    (X, y), held_out = communities(0, alike), communities(1, alike)
    model = gmcrf.CRF([Nodes(given), Edges()], inference=inference, max_iter=40).fit(X, y)
    assert model.report_["engine"].endswith("loopy" if inference else "convex")
    assert not model.report_["exact"]
    assert model.score(*held_out) >= gmcrf.CRF([Nodes(given)]).fit(X, y).score(*held_out)


def test_the_work_budget_picks_the_engine():
    X, y = communities(0, alike=True, count=2, size=22)
    for work, engine in [(0, "loopy"), (1e6, "junction_tree")]:
        model = gmcrf.CRF([Nodes(given), Edges()], inference=Inference(work=work), objective="piecewise").fit(X, y)
        assert model.report_["engine"].endswith(engine)
        assert all(model.infer(x).exact for x in X) == model.report_["exact"] == bool(work)
