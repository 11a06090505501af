"""What a model on a general graph answers, against enumeration."""

import pickle
from functools import cache

import numpy as np
import pytest

import gmcrf
from gmcrf import Chain, Cliques, DataError, Inference, Nodes
from gmcrf.templates import word
from tests.training.graph_problems import FUNCTIONS, NAMES, problem_named


@cache
def fitted(name):
    """A pruned model, and the enumeration of each input under its weights."""
    problem = problem_named(name)
    model = gmcrf.CRF(problem.templates, c1=0.05, c2=0.3, tol=1e-3).fit(problem.X, problem.y)
    return problem, model, problem.enumerations(problem.weights_of(model))


def states_of(problem, labels):
    return [own.index(label) for layer, own in problem.classes.items() for label in problem.by_layer(labels)[layer]]


@pytest.mark.parametrize("name", NAMES)
def test_predictions_and_marginals(name):
    problem, model, graphs = fitted(name)
    X = problem.X
    for graph, labels, marginals in zip(graphs, model.predict(X), model.predict_marginals(X), strict=True):
        assert graph.score(states_of(problem, labels)) == pytest.approx(graph.scores.max(), abs=1e-5)
        rows = [(own, row) for layer, own in problem.classes.items() for row in problem.by_layer(marginals)[layer]]
        assert len(rows) == len(graph.states)
        for v, (classes, row) in enumerate(rows):
            assert row == pytest.approx(dict(zip(classes, graph.marginal([v]))), abs=1e-5)
    expected = [graph.score(gold) - graph.log_partition for graph, gold in zip(graphs, problem.gold)]
    np.testing.assert_allclose(model.log_likelihood(X, problem.y), expected, atol=2e-5)
    assert model.predict(X, allowed=problem.y) == problem.y


@pytest.mark.parametrize("name", NAMES)
def test_n_best(name):
    problem, model, graphs = fitted(name)
    for graph, ranked in zip(graphs, model.predict_n_best(problem.X, 7), strict=True):
        places = [graph.index(states_of(problem, labels)) for labels, _ in ranked]
        assert len(set(places)) == len(places)
        np.testing.assert_allclose(graph.scores[places], graph.ranked_scores[:7], atol=1e-5)
        np.testing.assert_allclose([probability for _, probability in ranked], graph.probabilities[places], atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_the_posterior(name):
    problem, model, graphs = fitted(name)
    for x, graph, gold in [case for case in zip(problem.X, graphs, problem.gold) if len(case[0])][:3]:
        p = model.infer(x)
        assert (p.exact, p.converged) == (True, True)
        assert (p.log_partition, p.entropy) == pytest.approx((graph.log_partition, graph.entropy), abs=2e-5)
        assert p.probability(problem.named(gold)) == pytest.approx(graph.probabilities[graph.index(gold)], abs=1e-5)
        assert p.best() == model.predict_single(x)
        assert all(graph.score(states_of(problem, labels)) > -np.inf for labels in p.sample(20, seed=0))
        for number, (layer, classes) in enumerate(problem.classes.items()):
            first, order = number * len(x), list(map(classes.index, problem.by_layer(p.classes)[layer]))
            for t in range(len(x) - 1):
                expected = graph.marginal([first + t, first + t + 1])[np.ix_(order, order)]
                np.testing.assert_allclose(problem.by_layer(p.pair_marginals)[layer][t], expected, atol=1e-5)
                span = range(first + t, first + min(t + 3, len(x)))
                found = p.span_probability(t, [classes[gold[v]] for v in span], layer)
                assert found == pytest.approx(graph.probability({v: [gold[v]] for v in span}), abs=1e-5)


@pytest.mark.parametrize("name", ["second order", "factorial"])
def test_the_posterior_of_an_empty_input(name):
    problem, model, _ = fitted(name)
    p, nothing = model.infer([]), problem.named([])
    assert (p.log_partition, p.entropy, p.n_best(2), p.sample()) == (0, 0, [(nothing, 1)], [nothing])


@pytest.mark.parametrize("name", NAMES)
def test_saving_and_pickling(name, tmp_path):
    problem, model, _ = fitted(name)
    model.save(tmp_path / "model.crf")
    loaded = gmcrf.load(tmp_path / "model.crf", FUNCTIONS)
    for twin in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert twin.weights() == model.weights()
        assert twin.predict_marginals(problem.X) == model.predict_marginals(problem.X)
    assert loaded.fit(problem.X, problem.y).objective_ == pytest.approx(model.objective_, rel=1e-5)


@pytest.mark.parametrize("engine", ["auto", "loopy"])
@pytest.mark.parametrize("name", ["ring", "triples across layers", "computed", "undirected edges", "skip"])
def test_answers_do_not_depend_on_the_batch_or_threads(name, engine, monkeypatch):
    monkeypatch.setattr("gmcrf.structures.graph.structure.BLOCK_TOKENS", (12, 12))
    problem = problem_named(name)
    model = gmcrf.CRF(problem.templates, inference=engine, objective="piecewise", n_jobs=3).fit(problem.X, problem.y)
    X = problem.X * 2
    assert model.predict(X) == [model.predict_single(x) for x in X]
    for x, together in zip(X, model.predict_marginals(X, as_arrays=True)):
        [alone] = model.predict_marginals([x], as_arrays=True)
        for layer in problem.classes:
            np.testing.assert_allclose(problem.by_layer(together)[layer], problem.by_layer(alone)[layer], atol=1e-6)


def all_pairs(x):
    return [(s, t) for t in range(len(x)) for s in range(t)]


@pytest.mark.parametrize("engine", ["auto", "loopy"])
def test_decoding_never_breaks_a_constraint(engine):
    different = Cliques("different", all_pairs, forbid=lambda one, other: one == other)
    model = gmcrf.CRF([Nodes(word), different], inference=engine, objective="pseudolikelihood")
    model.fit([list("abc")], [[0, 1, 2]])
    assert sorted(model.predict_single(list("aaa"))) == [0, 1, 2]
    with pytest.raises(DataError, match="sequence 1: no labelling obeys the constraints"):
        model.predict([list("ab"), list("abca")])
    with pytest.raises(DataError, match="no labelling obeys the constraints"):
        model.infer(list("abca")).best()


def test_an_approximate_posterior_says_so():
    problem = problem_named("grid")
    inference = Inference("loopy", max_iter=1)
    model = gmcrf.CRF(problem.templates, inference=inference, objective="piecewise").fit(problem.X, problem.y)
    with pytest.warns(gmcrf.ConvergenceWarning, match="loopy did not converge"):
        p = model.infer(problem.X[2])
    assert (p.engine, p.exact, p.iterations, p.converged) == ("loopy", False, 1, False)
    assert p.residual > 0
    with pytest.raises(DataError, match="need an exact engine"):
        p.n_best(2)


def repeated(x):
    return [(s, t) for s, t in all_pairs(x) if x[s] == x[t]]


@pytest.mark.parametrize("scheme", ["plain", "IOB2"])
@pytest.mark.parametrize(
    ("templates", "engine"),
    [([Chain(), Cliques("same", repeated)], "junction_tree"), ([Chain()], "forest"), ([Chain()], "loopy")],
)
def test_the_probabilities_of_spans(templates, engine, scheme):
    X = [text.split() for text in ("Ada Lee met Ada", "Oslo met Bo Lee", "Bo met Bo", "Lee Lee")]
    y = [labels.split() for labels in ("B-P I-P O B-P", "B-L O B-P I-P", "B-P O B-P", "B-P B-L")]
    model = gmcrf.CRF([Nodes(word), *templates], scheme=scheme, inference=engine, c2=0.2).fit(X, y)
    exact = gmcrf.CRF([Nodes(word), *templates], scheme=scheme, c2=0.2).fit(X, y)
    texts = ["Ada Lee met Ada Lee", "", "Oslo met Oslo"]
    found = model.spans(texts)
    assert len(found[0]) == len(found[2]) == 2
    for text, spans in zip(texts, found):
        ranked = exact.infer(text.split()).n_best(10_000)
        for span in spans:
            start, kind = len(text[: span.start].split()), span.label
            end = start + len(span.text.split())
            total = sum(
                probability
                for labels, probability in ranked
                if labels[start][2:] == kind
                and (labels[start][0] == "B" or not start or labels[start - 1][2:] != kind)
                and labels[start + 1 : end] == [f"I-{kind}"] * (end - start - 1)
                and labels[end : end + 1] != [f"I-{kind}"]
            )
            assert span.probability == pytest.approx(total, abs=2e-3)
