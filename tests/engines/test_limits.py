"""Requests that could never be met are refused at once."""

import numpy as np
import pytest
import torch

import gmcrf
from gmcrf import DataError
from gmcrf.nn import ChainCRF, GraphCRF, SpanCRF, TreeCRF
from gmcrf.templates import word

HUGE = 10**30


def scores(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def ring(size):
    graph = gmcrf.FactorGraph()
    variables = graph.add_variables(size, 3)
    graph.add_factors(np.c_[variables, np.roll(variables, 1)], np.where(np.eye(3), -np.inf, scores(3, 3)))
    return graph.infer()


def tagger(*templates):
    model = gmcrf.CRF([gmcrf.Nodes(word), *templates], scheme="auto")
    return model.fit([list("abac")], [["B-X", "I-X", "O", "B-X"]])


POSTERIORS = {
    "chain": lambda n: gmcrf.infer_chain(scores(n, 3), scores(3, 3)),
    "tree": lambda n: gmcrf.infer_tree(scores(n, n, 2)),
    "segments": lambda n: gmcrf.infer_segments(scores(n, 2, 2)),
    "graph": ring,
    "model with a scheme": lambda n: tagger(gmcrf.Chain(word)).infer(["a"] * n),
    "skip chain": lambda n: tagger(gmcrf.Cliques("far", lambda x: [(0, len(x) - 1)])).infer(["a"] * n),
}


@pytest.mark.parametrize("kind", POSTERIORS)
def test_too_many_labellings_are_refused(kind):
    posterior = POSTERIORS[kind](40)
    with pytest.raises(DataError, match="best labellings are past the limit of"):
        posterior.n_best(HUGE)
    with pytest.raises(DataError, match="samples are past the limit of"):
        posterior.sample(10**9)


@pytest.mark.parametrize("kind", POSTERIORS)
def test_any_n_lists_all_of_few_labellings(kind):
    assert sum(p for _, p in POSTERIORS[kind](4).n_best(HUGE)) == pytest.approx(1, abs=1e-4)


def test_only_possible_labellings_count():
    posterior = gmcrf.infer_chain(scores(500, 3), np.where(np.eye(3), 0, -np.inf))
    assert len(posterior.n_best(HUGE)) == 3


def test_a_long_input_has_a_lower_limit():
    with pytest.raises(DataError, match="limit of 2,684 for this input"):
        gmcrf.infer_chain(scores(100_000, 2), scores(2, 2)).n_best(3000)


def test_the_limit_is_for_each_input_of_a_batch():
    model = tagger(gmcrf.Chain())
    assert [len(ranked) for ranked in model.predict_n_best([["a"], [], ["a", "b"]], HUGE)] == [2, 1, 5]
    with pytest.raises(DataError, match="past the limit"):
        model.predict_n_best([["a"], ["a"] * 40], HUGE)


def test_the_n_best_of_two_layers_need_no_table_of_all_pairs():
    model = gmcrf.CRF([gmcrf.Nodes(word, layer=name) for name in "pq"])
    model.fit([list("abc")], [{"p": list("xyz"), "q": list("uvw")}])
    probabilities = [p for _, p in model.predict_n_best([list("abcabcabcab")], 100_000)[0]]
    assert len(probabilities) == 100_000 and probabilities == sorted(probabilities, reverse=True)


def test_torch_layers_have_the_same_limits():
    emissions, parents = torch.zeros(1, 40, 3), torch.arange(-1, 39)[None]
    calls = [
        lambda: ChainCRF(3).n_best(emissions, HUGE),
        lambda: ChainCRF(3).sample(emissions, HUGE),
        lambda: ChainCRF(3, backend="torch").n_best(emissions, HUGE),
        lambda: ChainCRF(3, backend="torch").sample(emissions, HUGE),
        lambda: SpanCRF(3).n_best(torch.zeros(1, 40, 40, 3), HUGE),
        lambda: SpanCRF(3).sample(torch.zeros(1, 40, 40, 3), HUGE),
        lambda: TreeCRF(3).sample(emissions, parents, HUGE),
        lambda: GraphCRF(9, {"wide": 12}),
    ]
    for call in calls:
        with pytest.raises(DataError, match="past the limit"):
            call()


def test_a_clique_has_a_limit_on_its_members():
    with pytest.raises(ValueError, match="past the limit of 60"):
        gmcrf.Chain(order=10**12)


@pytest.mark.parametrize("forbid", [(), lambda *labels: pytest.fail("the tuples were listed")])
def test_a_table_is_measured_before_its_tuples_are_listed(forbid):
    template = gmcrf.Cliques("wide", lambda x: [range(12)], arity=12, forbid=forbid)
    with pytest.raises(DataError, match="tuples of labels is past the limit of 134,217,728"):
        gmcrf.CRF([gmcrf.Nodes(word), template]).fit([["a"] * 12], [list(range(12))])
