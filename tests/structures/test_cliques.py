"""Clique templates: constraints, boundaries, layers and users' own scopes."""

import itertools

import numpy as np
import pytest

from gmcrf import CRF, Chain, Cliques, DataError, DataWarning, End, Nodes, Start
from gmcrf.templates import word
from tests.model.corpora import marginals, words

X, y = words(0)
UNSEEN = [*words(1)[0], [], ["new"]]


def neighbours(x):
    return [(t, t + 1) for t in range(len(x) - 1)]


def possible(model, length):
    return {"".join(labels) for labels, _ in model.predict_n_best([["a"] * length], 1000)[0]}


def assert_alike(model, other):
    assert model.report_["weights"] == other.report_["weights"]
    assert model.objective_ == pytest.approx(other.objective_, rel=1e-4)
    np.testing.assert_allclose(marginals(model, UNSEEN), marginals(other, UNSEEN), atol=2e-3)


@pytest.mark.parametrize(
    "scopes",
    [
        neighbours,
        lambda x: zip(range(len(x)), range(1, len(x))),
        lambda x: np.column_stack([np.arange(len(x))[:-1], np.arange(len(x))[1:]]).astype(np.uint8),
        lambda x: neighbours(x)[::-1],
    ],
    ids=["list", "iterator", "array", "listed backwards"],
)
def test_own_cliques_that_form_a_chain(scopes):
    own = CRF([Nodes(word), Cliques("mine", scopes, word.suffix(1))]).fit(X, y)
    assert own.report_["engine"] == "chain"
    assert_alike(own, CRF([Nodes(word), Chain(word.suffix(1))]).fit(X, y))


def test_own_chain_under_a_span_scheme():
    chunks = [[{"D": "B-X", "N": "B-Y", "V": "O"}[tag] for tag in tags] for tags in y]
    own = CRF([Nodes(word), Cliques("mine", neighbours)], scheme="auto").fit(X, chunks)
    assert_alike(own, CRF([Nodes(word), Chain()], scheme="auto").fit(X, chunks))


def test_own_cliques_of_one_member():
    own = CRF([Nodes(word), Chain(), Cliques("last", lambda x: [len(x) - 1][: len(x)], word, arity=1)])
    assert_alike(own.fit(X, y), CRF([Nodes(word), Chain(), End(word)]).fit(X, y))


def test_boundaries_are_start_and_end():
    assert_alike(
        CRF([Nodes(word), Chain()], boundaries=True).fit(X, y), CRF([Nodes(word), Chain(), Start(), End()]).fit(X, y)
    )


def test_templates_on_the_same_cliques_merge():
    apart = CRF([Chain(word), Nodes(word), [Nodes(word[-1], word), Chain()]])
    assert_alike(apart.fit(X, y), CRF([Nodes(word, word[-1]), Chain(word)]).fit(X, y))


@pytest.mark.parametrize("rows", [[(0, 9)], [(-1, 0)], [(0, 1, 0)], [(0.0, 1.0)], [(0, 1), (0,)], None, "ab"])
def test_bad_scopes_name_the_sequence_and_function(rows):
    def mine(x):
        return rows if len(x) == 2 else []

    with pytest.raises(DataError, match="sequence 1: mine "):
        CRF([Nodes(word), Cliques("pairs", mine)]).fit([["a"], ["a", "b"]], [["P"], ["P", "Q"]])


@pytest.mark.parametrize(
    "forbid",
    [[("D", "D")], {("D", "D")}, [["D", "D"]], lambda a, b: a == b == "D"],
    ids=["list", "set", "lists", "function"],
)
@pytest.mark.parametrize("features", [(), word], ids=["shared", "input-dependent"])
def test_forbidden_transitions(forbid, features):
    model = CRF([Nodes(word), Chain(features, forbid=forbid)]).fit(X, y)
    assert possible(model, 3) == {s for s in map("".join, itertools.product("DNV", repeat=3)) if "DD" not in s}
    assert model.predict_single(["the", "the"]) != ["D", "D"]
    assert model.log_likelihood([["a", "a"]], [["D", "D"]])[0] == -np.inf
    assert sum(p for _, p in model.infer(["a"] * 3).n_best(27)) == pytest.approx(1, abs=1e-5)


def test_forbidden_first_and_last_labels():
    model = CRF([Nodes(word), Start(forbid=["N", "V"]), End(forbid="D")])
    model.fit([["a", "b"], ["a", "c"]], [["D", "N"], ["D", "V"]])
    assert possible(model, 2) == {"DN", "DV"}
    for method in (model.predict, model.predict_marginals, lambda X: model.predict_n_best(X, 2)):
        with pytest.raises(DataError, match="sequence 1: no labelling"):
            method([["a", "b"], ["a"]])


def test_a_label_forbidden_everywhere():
    model = CRF([Nodes(word, forbid="X"), Chain()]).fit([["a", "b", "c"]], [["P", {"Q", "X"}, "Q"]])
    assert possible(model, 1) == {"P", "Q"}


@pytest.mark.parametrize(("first", "message"), [(["P"], "sequence 1, token 1"), ([None], "sequence 1")])
def test_gold_that_breaks_a_constraint(first, message):
    with pytest.raises(DataError, match=message):
        CRF([Nodes(word), Chain(forbid=[("P", "Q")])]).fit([["a"], ["a", "b"]], [first, ["P", "Q"]])


def test_allowed_labels_that_break_a_constraint():
    model = CRF([Nodes(word), Chain(forbid=[("D", "D")])]).fit(X, y)
    with pytest.raises(DataError, match="sequence 1: no labelling"):
        model.predict([["a"], ["a", "a"]], allowed=[None, ["D", "D"]])


def test_misspelt_constraints():
    with pytest.warns(DataWarning, match="no such label"):
        CRF([Nodes(word), Chain(forbid=[("D", "NOUN")])]).fit(X, y)
    with pytest.raises(ValueError, match="tuples of 2"):
        Chain(forbid=("D", "N"))


LAYERED = [{"pos": tags, "long": [len(w) > 3 for w in x]} for x, tags in zip(X, y)]


def layered():
    return CRF([Nodes(word, layer="pos"), Chain(layer="pos"), Nodes(word.suffix(1), layer="long")])


def test_unlinked_layers_are_separate_models():
    both = layered().fit(X, LAYERED)
    alone = {
        "pos": CRF([Nodes(word), Chain()]).fit(X, y),
        "long": CRF(Nodes(word.suffix(1))).fit(X, [labels["long"] for labels in LAYERED]),
    }
    assert both.objective_ == pytest.approx(sum(model.objective_ for model in alone.values()), rel=1e-4)
    assert both.classes_ == {name: model.classes_ for name, model in alone.items()}
    for name, model in alone.items():
        found = np.concatenate([rows[name] for rows in both.predict_marginals(UNSEEN, as_arrays=True)])
        np.testing.assert_allclose(found, marginals(model, UNSEEN), atol=2e-3)
        assert [labels[name] for labels in both.predict(X)] == model.predict(X)
    scores = [model.score(X, [labels[name] for labels in LAYERED]) for name, model in alone.items()]
    assert both.score(X, LAYERED) == pytest.approx(np.mean(scores))


def test_n_best_and_allowed_labels_over_layers():
    model, x = layered().fit(X, LAYERED), ["that", "run"]
    ranked = model.predict_n_best([x], 100)[0]
    assert len({repr(labels) for labels, _ in ranked}) == len(ranked) == 9 * 4
    expected = np.exp(model.log_likelihood([x] * 36, [labels for labels, _ in ranked]))
    np.testing.assert_allclose([p for _, p in ranked], expected, atol=1e-5)
    assert model.predict_single(x, allowed={"pos": ["V", "D"]}) == ranked[0][0] | {"pos": ["V", "D"]}


def test_a_layer_may_be_unlabelled_in_some_sequences():
    halves = [{name: labels[name]} for labels, name in zip(LAYERED, itertools.cycle(["pos", "long"]))]
    assert layered().fit(X, halves).score(X, LAYERED) > 0.8


@pytest.mark.parametrize("labels", [y, [{"pos": tags, "size": tags} for tags in y]], ids=["lists", "unknown layer"])
def test_layers_need_their_names(labels):
    with pytest.raises(DataError, match=r"sequence 0: .*'pos', 'long'"):
        layered().fit(X, labels)
