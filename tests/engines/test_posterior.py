"""Every question that `infer_chain` answers, against enumeration."""

import math
from functools import cache

import numpy as np
import pytest

import gmcrf
from tests.engines.chains import assert_close, random_scores
from tests.oracle import Enumeration, chain_factors, enumerate_chain

SIZES = [(0, 3), (1, 1), (1, 5), (4, 1), (2, 2), (7, 2), (5, 3), (2, 16), (2, 17), (2, 33), (2, 49), (2, 70)]


@cache
def problems():
    """(scores, transitions, start, end), allowed labels, and the enumeration, for possible inputs."""
    random, found = np.random.default_rng(0), []
    for length, states in SIZES:
        for per_link, forbidden in [(False, 0), (True, 0), (False, 0.25), (True, 0.25)]:
            shapes = [(length, states), (max(length - 1, 0),) * per_link + (states, states), states, states]
            while True:
                arrays = [random_scores(random, shape, forbidden=forbidden) for shape in shapes]
                factors, allowed = chain_factors(*arrays[:2]), None
                if length:
                    factors += [([0], arrays[2]), ([length - 1], arrays[3])]
                if forbidden and length > 1:
                    fixed, choice = int(random.integers(states)), {0, states - 1}
                    allowed = [fixed, *[None] * (length - 2), choice]
                    for t, labels in [(0, [fixed]), (length - 1, list(choice))]:
                        factors.append(([t], np.where(np.isin(np.arange(states), labels), 0, -np.inf)))
                if (oracle := Enumeration([states] * length, factors)).possible.any():
                    break
            found.append((arrays, allowed, oracle))
    return found


@pytest.fixture
def solved(dtype):
    return [
        (gmcrf.infer_chain(*(array.astype(dtype) for array in arrays), allowed=allowed), oracle)
        for arrays, allowed, oracle in problems()
    ]


def test_log_partition_and_entropy(solved, dtype):
    for posterior, oracle in solved:
        assert (posterior.engine, posterior.exact) == ("chain", True)
        assert_close(posterior.log_partition, oracle.log_partition, dtype)
        assert_close(posterior.entropy, oracle.entropy, dtype)


def test_marginals(solved, dtype):
    for posterior, oracle in solved:
        length, states = len(oracle.states), len(posterior.classes)
        assert posterior.marginals.shape == (length, states)
        assert posterior.pair_marginals.shape == (max(length - 1, 0), states, states)
        for t, row in enumerate(posterior.marginals):
            assert_close(row, oracle.marginal([t]), dtype)
        for t, table in enumerate(posterior.pair_marginals):
            assert_close(table, oracle.marginal([t, t + 1]), dtype)


def test_impossible_states_have_no_mass(solved):
    for posterior, oracle in solved:
        for t, row in enumerate(posterior.marginals):
            assert not row[~oracle.support([t])].any()


def test_impossible_pairs_have_no_mass(solved):
    for posterior, oracle in solved:
        for t, table in enumerate(posterior.pair_marginals):
            assert not table[~oracle.support([t, t + 1])].any()


def check_n_best(posterior, oracle, n, dtype):
    labellings, probabilities = zip(*posterior.n_best(n))
    assert [oracle.score(labelling) for labelling in labellings] == oracle.ranked_scores[:n].tolist()
    assert len(set(map(tuple, labellings))) == len(labellings)
    assert_close(probabilities, np.exp(oracle.ranked_scores[:n] - oracle.log_partition), dtype)
    assert labellings[0] == posterior.best()


@pytest.mark.parametrize("n", [1, 7, 300])
def test_n_best(solved, dtype, n):
    for posterior, oracle in solved:
        check_n_best(posterior, oracle, n, dtype)


def test_ties_go_to_the_lowest_label_from_the_end_backwards(dtype):
    random = np.random.default_rng(1)
    for _ in range(10):
        scores, transitions = random.integers(0, 2, (4, 3)).astype(dtype), random.integers(0, 2, (3, 3))
        posterior, oracle = gmcrf.infer_chain(scores, transitions), enumerate_chain(scores, transitions)
        assert posterior.best() == min(oracle.best, key=lambda labelling: labelling[::-1])
        for n in (2, 20, 10**9):
            check_n_best(posterior, oracle, n, dtype)


@pytest.mark.parametrize("states", [1, 3, 17])
def test_zero_scores_count_the_labellings(dtype, states):
    posterior = gmcrf.infer_chain(np.zeros((9, states), dtype), np.zeros((states, states)))
    assert_close([posterior.log_partition, posterior.entropy], [9 * math.log(states)] * 2, dtype)
    assert posterior.best() == [0] * 9


def test_probability_of_labellings(solved, dtype):
    random = np.random.default_rng(2)
    for posterior, oracle in solved:
        for labelling in [oracle.best[0], *random.choice(oracle.labellings, 2).tolist()]:
            assert_close(posterior.log_probability(labelling), oracle.score(labelling) - oracle.log_partition, dtype)


def test_probability_of_spans_and_partial_labellings(solved, dtype):
    random = np.random.default_rng(3)
    for posterior, oracle in solved:
        if length := len(oracle.states):
            start, end = sorted(random.choice(length + 1, 2, replace=False).tolist())
            single = oracle.best[0][start:end]
            several = [{label, int(random.integers(oracle.states[0]))} for label in single]
            for labels, sets in [(single, [{label} for label in single]), (several, several)]:
                expected = oracle.probability(dict(enumerate(sets, start)))
                assert_close(posterior.span_probability(start, labels), expected, dtype)
                assert_close(posterior.probability([None] * start + labels + [None] * (length - end)), expected, dtype)


def test_samples_are_possible(solved):
    for posterior, oracle in solved:
        samples = posterior.sample(20, seed=0)
        assert len(samples) == 20
        assert all(oracle.score(sample) > -np.inf for sample in samples)
        assert posterior.sample(0) == []


@pytest.mark.parametrize("shape", [(3, 3), (3, 3, 3)])
def test_samples_follow_the_distribution(dtype, shape):
    random, count = np.random.default_rng(4), 10_000
    scores, transitions = random_scores(random, (4, 3), 0.7), random_scores(random, shape, 0.7, forbidden=0.2)
    posterior, oracle = gmcrf.infer_chain(scores.astype(dtype), transitions), enumerate_chain(scores, transitions)
    drawn = np.bincount(np.ravel_multi_index(np.transpose(posterior.sample(count, seed=0)), oracle.states), None, 81)
    expected = count * oracle.probabilities
    assert (np.abs(drawn - expected) <= 4.5 * np.sqrt(expected) + oracle.possible).all()
    assert posterior.sample(30, seed=1) == posterior.sample(30, seed=1) != posterior.sample(30, seed=2)
