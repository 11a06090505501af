"""The two oracles against closed forms and each other."""

import numpy as np
import pytest

from tests.engines.chains import random_scores
from tests.oracle import Enumeration, Recursion, enumerate_chain


def test_one_factor_is_its_own_distribution():
    joint = np.random.default_rng(0).dirichlet(np.ones(24)).reshape(4, 2, 3)
    graph = Enumeration([2, 3, 4, 5], [((2, 0, 1), np.log(joint))])
    assert graph.log_partition == pytest.approx(np.log(5))
    assert graph.marginal((2, 0, 1)) == pytest.approx(joint)
    assert graph.marginal((1, 2)) == pytest.approx(joint.sum(axis=1).T)
    assert graph.probability({2: [0, 3], 3: [1]}) == pytest.approx(joint[[0, 3]].sum() / 5)
    assert graph.entropy == pytest.approx(np.log(5) - (joint * np.log(joint)).sum())
    assert graph.score([1, 2, 3, 0]) == np.log(joint)[3, 1, 2]
    assert len(graph.best) == 5


@pytest.mark.parametrize(("colours", "colourings"), [(2, 0), (3, 30), (4, 240)])
def test_colourings_of_a_pentagon(colours, colourings):
    differ = np.where(np.eye(colours), -np.inf, 0)
    graph = Enumeration([colours] * 5, [((v, (v + 1) % 5), differ) for v in range(5)])
    assert np.exp(graph.log_partition) == pytest.approx(colourings)
    assert len(graph.ranked_scores) == colourings
    assert not graph.support((0, 1)).diagonal().any()


@pytest.mark.parametrize("length", range(6))
def test_recursion_agrees_with_enumeration(length):
    random = np.random.default_rng(length)
    nodes, links = (random_scores(random, s, forbidden=0.1) for s in [(length, 3), (max(length - 1, 0), 3, 3)])
    chain, listed = Recursion(nodes, links), enumerate_chain(nodes, links)
    assert chain.log_partition == pytest.approx(listed.log_partition)
    assert chain.entropy == pytest.approx(listed.entropy)
    assert chain.best_score == chain.score(listed.best[0]) == listed.ranked_scores[0]
    for t in range(length):
        assert chain.marginals[t] == pytest.approx(listed.marginal([t]))
        assert (chain.support[t] == listed.support([t])).all()
    for t in range(length - 1):
        assert chain.pair_marginals[t] == pytest.approx(listed.marginal([t, t + 1]))
