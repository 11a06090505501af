"""Engines as values: the built-in ones, lists of them, and users' own."""

from itertools import product

import numpy as np
import pytest

import gmcrf
from gmcrf import engines
from gmcrf.extend import ArrayEngine, Query
from gmcrf.templates import Chain, Nodes, Skip, word

X = [["Ada", "met", "Bo", "and", "Ada"], ["Bo", "ran"], [], ["see", "Bo", "see", "Bo"]]
y = [["N", "V", "N", "C", "N"], ["N", "V"], [], ["V", "N", "V", "N"]]


class Enumerate(ArrayEngine):
    queries = Query.SUM | Query.MAX
    exact = True

    def scores(self, component):
        rows = np.array(list(product(*map(range, [component.nodes.shape[1]] * len(component.nodes)))))
        totals = component.nodes[np.arange(rows.shape[1]), rows].sum(axis=1)
        rows, totals = rows[totals > -np.inf], totals[totals > -np.inf]
        for scopes, tables in component.factors:
            totals = totals + sum(table[tuple(rows[:, scope].T)] for scope, table in zip(scopes, tables))
        return rows, totals

    def best(self, component):
        rows, totals = self.scores(component)
        return rows[totals.argmax()]

    def marginals(self, component):
        rows, totals = self.scores(component)
        log_z = np.logaddexp.reduce(totals)
        chances, nodes = np.exp(totals - log_z), np.zeros(component.nodes.shape)
        np.add.at(nodes, (np.arange(rows.shape[1]), rows), chances[:, None])
        factors = [np.zeros(tables.shape) for _, tables in component.factors]
        for (scopes, _), marginals in zip(component.factors, factors):
            for scope, table in zip(scopes, marginals):
                np.add.at(table, tuple(rows[:, scope].T), chances)
        return log_z, nodes, factors


class OnlyMax(Enumerate):
    queries = Query.MAX


class OnlySmall(Enumerate):
    def accepts(self, states, scopes):
        return len(states) < 3


@pytest.fixture(scope="module")
def graph():
    random, graph = np.random.default_rng(0), gmcrf.FactorGraph()
    graph.add_variables(7, [2, 3, 2, 3, 2, 2, 4])
    for v, states in enumerate(graph.states):
        graph.add_factor(v, random.normal(size=states))
    for scope in ([0, 1], [1, 2], [2, 0], [1, 2, 3], [4, 5]):
        graph.add_factor(scope, random.normal(size=graph.states[scope]))
    return graph


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        (Enumerate(), "Enumerate"),
        ([OnlySmall(), "auto"], "OnlySmall+junction_tree"),
        ([OnlyMax(), engines.JunctionTree()], "OnlyMax"),
        ([engines.Forest(), Enumerate()], "forest+Enumerate"),
    ],
)
def test_a_users_engine_gives_every_answer(graph, engine, name):
    ours, usual = graph.infer({0: 1}, engine=engine), graph.infer({0: 1})
    assert (ours.best().tolist(), ours.engine) == (usual.best().tolist(), name)
    assert (ours.log_partition, ours.entropy) == pytest.approx((usual.log_partition, usual.entropy))
    for got, wanted in zip([*ours.marginals, *ours.factor_marginals], [*usual.marginals, *usual.factor_marginals]):
        assert got == pytest.approx(wanted)
    assert [p for _, p in ours.n_best(4)] == pytest.approx([p for _, p in usual.n_best(4)])


def test_what_no_engine_answers_is_an_error(graph):
    with pytest.raises(gmcrf.DataError, match="need an engine that sums, not OnlyMax"):
        _ = graph.infer(engine=OnlyMax()).marginals
    with pytest.raises(gmcrf.DataError, match="the OnlySmall engine refuses a component of 4 variables"):
        graph.infer(engine=OnlySmall())
    with pytest.raises(ValueError, match="engine must be one of"):
        graph.infer(engine=Enumerate)
    with pytest.raises(ValueError, match="damping must be"):
        engines.Loopy(damping=1)


def test_a_value_is_its_name_with_those_options(graph):
    by_value, by_name = graph.infer(engine=engines.Loopy(max_iter=2)), graph.infer(engine="loopy", max_iter=2)
    with pytest.warns(gmcrf.ConvergenceWarning, match="loopy did not converge"):
        assert (by_value.log_partition, by_value.iterations) == (by_name.log_partition, 2)


@pytest.mark.parametrize("links", [Chain(), Chain(word)], ids=["shared", "sparse"])
def test_training_with_a_users_sums_finds_the_same_optimum(links):
    ours, usual = (gmcrf.CRF([Nodes(word), links, Skip()], inference=e).fit(X, y) for e in (Enumerate(), None))
    assert ours.objective_ == pytest.approx(usual.objective_, rel=1e-4)


def test_an_engine_that_only_maximises_trains_predicts_and_is_saved_by_name():
    model = gmcrf.CRF([Nodes(word), Chain()], inference=OnlyMax(), trainer="perceptron").fit(X, y)
    assert (model.predict(X), model.infer(X[0]).best(), model.report_["engine"]) == (y, y[0], "OnlyMax")
    assert model.distribution(X, inference="auto").marginals[0].sum() == pytest.approx(5)
    with pytest.raises(gmcrf.ModelFileError, match="OnlyMax"):
        gmcrf.loads(model.to_bytes())
    assert gmcrf.loads(model.to_bytes(), {"OnlyMax": OnlyMax()}).predict(X) == y
    with pytest.raises(gmcrf.DataError, match="training by likelihood, need an engine that sums"):
        gmcrf.CRF(inference=OnlyMax()).fit(X, y)


def test_built_in_values_are_saved_whole():
    model = gmcrf.CRF([Nodes(word), Chain(), Skip()], inference=[engines.Forest(), engines.Loopy(damping=0.1)])
    loaded = gmcrf.loads(model.fit(X, y).to_bytes())
    assert loaded.inference.engine == (engines.Forest(), engines.Loopy(max_iter=30, tol=3e-3, damping=0.1))
    assert loaded.predict_marginals(X) == model.predict_marginals(X)


@pytest.mark.parametrize("trainer", ["sgd", "adagrad", "perceptron"])
def test_a_users_engine_trains_on_blocks_that_lack_a_group(trainer):
    def weights(**params):
        model = gmcrf.CRF([Nodes(word), Chain(), Skip(word)], trainer=trainer, max_iter=3, **params)
        return model.fit([*X, ["Bo"]], [*y, ["N"]]).fitted_.weights

    ours = weights(inference=Enumerate())
    assert ours.any() and (trainer == "perceptron" or ours == pytest.approx(weights(), abs=1e-4))  # ties differ


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log_z, nodes, factors: (log_z, nodes), "must give log Z and marginals of the shapes"),
        (lambda log_z, nodes, factors: (np.nan, nodes, factors), "gave NaN"),
        (lambda log_z, nodes, factors: (log_z, np.log(nodes), factors), "must give probabilities"),
    ],
)
def test_faulty_marginals_are_named(change, cause):
    class Faulty(Enumerate):
        def marginals(self, component):
            return change(*super().marginals(component))

    with pytest.raises(gmcrf.DataError, match=f"Faulty.marginals {cause}"):
        gmcrf.CRF([Nodes(word), Chain()], inference=Faulty()).fit(X, y)
