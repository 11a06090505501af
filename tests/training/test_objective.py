"""The likelihood and its gradient at random weights."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gmcrf.data.sequences import TokenLists
from gmcrf.structures.base import Options
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.training.objectives.likelihood import Likelihood
from tests.training.compiled import compile_corpus
from tests.training.problems import Reference, random_problem

EVERYTHING = {"real": True, "vectors": True, "edges": True, "boundaries": True, "weighted": True, "constrained": True}
CASES = {
    "seen pairs": {},
    "all pairs": {"pairs": "all"},
    "real values": {"real": True},
    "real values, all pairs": {"real": True, "pairs": "all"},
    "one label": {"labels": 1},
    "17 labels": {"labels": 17, "longest": 2, "sequences": 45, "real": True, "vectors": True},
    "35 labels": {"labels": 35, "longest": 1, "sequences": 90, "pairs": "all"},
    "70 labels": {"labels": 70, "longest": 1, "sequences": 80, "pairs": "all", "real": True},
    "vectors": {"vectors": True},
    "sparse transitions": {"edges": True, "labels": 6, "longest": 3, "real": True},
    "dense transitions": {"edges": True, "pairs": "all", "real": True},
    "sparse and dense transitions": {"edges": True, "labels": 6, "longest": 3, "vectors": True},
    "boundaries": {"boundaries": True},
    "constraints": {"constrained": True},
    "partial labels": {"partial": True},
    "sample weights": {"weighted": True},
    "everything": EVERYTHING,
    "everything, partial": EVERYTHING | {"partial": True},
}


@cache
def case(name):
    problem = random_problem(**CASES[name])
    return problem, Reference(problem)


def compiled(problem, keys, threads=1):
    """The library's (loss, gradient) as a function of weights in the order of `keys`."""
    batch = TokenLists(problem.X)
    structure, gold = GraphStructure.build(problem.templates(), batch, problem.y, Options())
    corpus = compile_corpus(structure, batch, gold, problem.amounts(), problem.pairs == "all", 1, threads)
    objective = Likelihood(corpus.network.scorer, corpus.examples, threads)
    ones = replace(corpus.network, weights=np.ones(objective.size, np.float32))
    own = [weight[:3] for template in range(len(ones.potentials)) for weight in ones.listed(template)]
    assert sorted(own) == keys
    order = np.array(sorted(range(len(own)), key=own.__getitem__))

    def evaluate(weights):
        loss, parts = objective.evaluate(weights[np.argsort(order)].astype(np.float32))
        return loss, np.sum(parts, axis=0, dtype=np.float64)[order]

    return evaluate


def random_weights(reference, scale=0.5):
    return np.random.default_rng(1).normal(0, scale, len(reference.keys)).astype(np.float32).astype(np.float64)


def check(evaluate, reference, weights, tolerance=3e-5):
    loss, gradient = evaluate(weights)
    assert loss == pytest.approx(reference.loss(weights), rel=1e-6, abs=tolerance)
    np.testing.assert_allclose(gradient, reference.gradient(weights), rtol=1e-5, atol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_against_the_oracle_and_finite_differences(name):
    problem, reference = case(name)
    weights = random_weights(reference)
    loss, gradient = compiled(problem, reference.keys)(weights)
    assert loss == pytest.approx(problem.enumerated_loss(dict(zip(reference.keys, weights))), rel=1e-6, abs=3e-5)
    for direction in np.random.default_rng(2).normal(size=(5, len(weights))):
        slope = (reference.loss(weights + 1e-5 * direction) - reference.loss(weights - 1e-5 * direction)) / 2e-5
        assert gradient @ direction == pytest.approx(slope, abs=2e-4)


@pytest.mark.parametrize("name", CASES)
def test_every_weight_at_each_level(level, name):
    problem, reference = case(name)
    evaluate = compiled(problem, reference.keys)
    check(evaluate, reference, random_weights(reference))
    check(evaluate, reference, np.zeros(len(reference.keys)))  # nothing is left over from the last call


@pytest.mark.parametrize("name", ["seen pairs", "sparse transitions", "everything", "everything, partial"])
def test_weights_that_need_log_space(level, name):
    problem, reference = case(name)
    check(compiled(problem, reference.keys), reference, random_weights(reference, 60), tolerance=1e-3)


@pytest.mark.parametrize("name", ["all pairs", "sparse transitions", "everything", "everything, partial"])
@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_and_threads(monkeypatch, name, threads):
    monkeypatch.setattr("gmcrf.model.fitted.BLOCK_TOKENS", (4, 4))
    problem, reference = case(name)
    check(compiled(problem, reference.keys, threads), reference, random_weights(reference))
