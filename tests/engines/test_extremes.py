"""Scores and lengths that rescaled probabilities cannot hold."""

from functools import cache

import numpy as np
import pytest

import gmcrf
from tests.engines.chains import assert_close, random_scores
from tests.oracle import Recursion


def check(scores, transitions, dtype):
    posterior, oracle = gmcrf.infer_chain(scores.astype(dtype), transitions), Recursion(scores, transitions)
    assert_close(posterior.log_partition, oracle.log_partition, dtype)
    assert_close(posterior.marginals, oracle.marginals, dtype)
    assert_close(posterior.pair_marginals, oracle.pair_marginals, dtype)
    assert_close(posterior.entropy, oracle.entropy, dtype, slack=10)
    assert oracle.score(posterior.best()) == oracle.best_score
    assert not posterior.marginals[~oracle.support].any()
    return posterior


@pytest.mark.parametrize("shape", [(5, 5), (11, 5, 5)])
def test_every_spread_of_scores(dtype, shape):
    """Somewhere in this range each float width gives way to log space."""
    random = np.random.default_rng(0)
    for scale in np.geomspace(3, 1e4, 24):
        scores, transitions = random_scores(random, (12, 5), scale), random_scores(random, shape, scale, 0.2)
        check(scores, transitions, dtype)


def test_small_differences_between_large_scores(dtype):
    random = np.random.default_rng(1)
    for _ in range(10):
        scores, transitions = (random.choice([-1e4, 0, 1e4], s) + random_scores(random, s) for s in [(6, 4), (4, 4)])
        check(scores, transitions, dtype)


@pytest.mark.parametrize("shift", [-1e4, 1e4])
def test_a_constant_changes_only_log_z(dtype, shift):
    random = np.random.default_rng(2)
    scores, transitions = random_scores(random, (6, 4)), random_scores(random, (4, 4))
    plain, shifted = check(scores, transitions, dtype), check(scores + shift, transitions + shift, dtype)
    assert_close(shifted.log_partition - 11 * shift, plain.log_partition, dtype)


@pytest.mark.parametrize("depth", [20, 70, 80, 110, 660, 700, 760, 1e4])
@pytest.mark.parametrize("steps", [1, 8])
@pytest.mark.parametrize("per_link", [False, True])
def test_a_path_that_is_poor_at_both_ends_and_best_in_between(dtype, depth, steps, per_link):
    """Label 1 underflows in both passes, and yet carries nearly all the mass."""
    scores = np.zeros((4 * steps + 1, 2))
    scores[:steps, 1] = scores[-steps:, 1] = -depth / steps
    scores[steps:-steps, 1] = depth / steps
    stay = np.where(np.eye(2), 0, -np.inf)
    posterior = check(scores, np.tile(stay, (len(scores) - 1, 1, 1)) if per_link else stay, dtype)
    assert posterior.best() == [1] * len(scores)
    assert posterior.marginals[:, 1].min() > 0.9


def test_a_forced_path_through_poor_scores(dtype):
    cycle = np.where(np.roll(np.eye(3), 1, axis=1), -1e4, -np.inf)
    scores = np.full((7, 3), 1e4)
    scores[0, 1:], scores[np.arange(7), np.arange(7) % 3] = -np.inf, -1e4
    posterior, path = check(scores, cycle, dtype), [0, 1, 2, 0, 1, 2, 0]
    assert posterior.n_best(3) == [(path, pytest.approx(1))]
    assert posterior.sample(2, seed=0) == [path, path]
    assert posterior.span_probability(2, [2, 0]) == pytest.approx(1)


def test_one_token_needs_no_transition(dtype):
    posterior = check(np.array([[0.0, 1.0]]), np.full((2, 2), -np.inf), dtype)
    assert posterior.best() == [1]


@pytest.mark.parametrize("mask", [-1e9, -1e30, float(np.finfo(np.float32).min)])
def test_a_huge_penalty_acts_as_a_ban(dtype, mask):
    random = np.random.default_rng(3)
    scores, transitions = (random_scores(random, shape, forbidden=0.3) for shape in [(6, 5), (5, 5)])
    posterior = gmcrf.infer_chain(np.maximum(scores, mask).astype(dtype), np.maximum(transitions, mask))
    oracle = Recursion(scores, transitions)
    assert_close(posterior.marginals, oracle.marginals, dtype)
    assert_close(posterior.entropy, oracle.entropy, dtype)
    assert oracle.score(posterior.best()) == oracle.best_score


@pytest.mark.parametrize("penalty", [-1e4, -1e30])
def test_marginals_sum_to_one_when_a_huge_penalty_must_be_paid(dtype, penalty):
    posterior = gmcrf.infer_chain(np.zeros((2, 2), dtype), [[0, penalty], [0, penalty]], allowed=[None, 1])
    assert_close(posterior.marginals, [[0.5, 0.5], [0, 1]], dtype)


@cache
def long_chain():
    random = np.random.default_rng(4)
    scores, transitions = random_scores(random, (100_000, 3)), random_scores(random, (3, 3))
    transitions[0, 1] = -np.inf
    return scores, transitions, Recursion(scores, transitions)


def test_a_hundred_thousand_tokens(dtype):
    scores, transitions, oracle = long_chain()
    posterior = gmcrf.infer_chain(scores.astype(dtype), transitions)
    assert posterior.log_partition == pytest.approx(oracle.log_partition, rel=1e-7 if dtype == np.float32 else 1e-11)
    assert_close(posterior.marginals, oracle.marginals, dtype, slack=10)
    assert_close(posterior.entropy, oracle.entropy, dtype, slack=10)
    assert oracle.score(posterior.best()) == oracle.best_score
    assert oracle.score(posterior.sample(1, seed=0)[0]) > -np.inf
