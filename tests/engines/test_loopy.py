"""Loopy belief propagation: no label floods a graph, and sums that oscillate are averaged."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmcrf import FactorGraph
from tests.engines.regions import PICTURES, grid_edges, picture


@pytest.mark.parametrize("name", PICTURES)
def test_no_label_floods_a_picture(name):
    problem = picture(**PICTURES[name])
    posterior = problem.graph.infer(engine="loopy")
    assert problem.accuracy(np.argmax(posterior.marginals, axis=1)) > 0.95
    assert problem.accuracy(posterior.best()) > 0.95
    assert problem.graph.score(posterior.best()) >= problem.graph.score(problem.gold[np.argsort(problem.ids)])


@pytest.mark.parametrize("options", [{"schedule": "residual"}, {"damping": 0.2}, {"max_iter": 12, "tol": 0}])
def test_other_settings_do_not_flood(options, level):
    problem = picture()
    posterior = problem.graph.infer(engine="loopy", **options)
    assert problem.accuracy(np.argmax(posterior.marginals, axis=1)) > 0.95
    assert problem.accuracy(posterior.best()) > 0.95
    assert posterior.iterations <= options.get("max_iter", 200)


def test_marginals_hardly_depend_on_the_order_of_variables():
    problems = [picture(shuffle=shuffle) for shuffle in (False, True)]
    ordered, shuffled = (p.graph.infer(engine="loopy").marginals[p.ids] for p in problems)
    assert abs(ordered - shuffled).mean() < 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_a_small_stiff_grid_follows_the_evidence_and_not_its_corner(seed):
    unary = np.random.default_rng(seed).normal([0, 0.4], 0.3, (36, 2))
    unary[0] = 2, 0
    graph = FactorGraph()
    graph.add_factors(graph.add_variables(36, 2)[:, None], unary)
    graph.add_factors(grid_edges(6), 3 * np.eye(2))
    loopy, exact = graph.infer(engine="loopy"), graph.infer(engine="junction_tree")
    assert_allclose(loopy.marginals, exact.marginals, atol=0.02)
    assert loopy.best().tolist() == exact.best().tolist()


def test_huge_penalties_act_as_constraints(level):
    random = np.random.default_rng(0)
    unary, answers = random.normal(size=(36, 4)), []
    for penalty in (-np.inf, -1e30, -1e9):
        graph = FactorGraph()
        graph.add_factors(graph.add_variables(36, 4)[:, None], unary)
        graph.add_factors([[0], [20]], [0, penalty, penalty, penalty])
        graph.add_factors(grid_edges(6), np.where(np.eye(4), penalty, 0))
        answers.append(np.asarray(graph.infer(engine="loopy").marginals))
    assert_allclose(answers[1:], [answers[0]] * 2, atol=1e-3)


def add_spin_glass(graph, seed, side=8):
    random, edges = np.random.default_rng(seed), grid_edges(side, diagonals=True)
    y = graph.add_variables(side * side, 2)
    graph.add_factors(y[:, None], random.normal(size=(len(y), 2)))
    graph.add_factors(y[edges], 3 * random.normal(size=(len(edges), 1, 1)) * np.eye(2))
    return y


def test_averaging_lowers_the_errors_of_sums_that_oscillate():
    errors = []
    for seed in range(12):
        graph = FactorGraph()
        add_spin_glass(graph, seed)
        exact = graph.infer(engine="junction_tree")
        default, last_sweep = (graph.infer(engine="loopy", damping=damping) for damping in (None, 0.5))
        if not default.converged:
            errors.append([abs(np.subtract(p.marginals, exact.marginals)).mean() for p in (default, last_sweep)])
            assert default.log_partition == pytest.approx(exact.log_partition, rel=0.15)
    averaged, plain = np.mean(errors, axis=0)
    assert len(errors) >= 6 and averaged < 0.8 * plain


@pytest.mark.parametrize("schedule", ["sweep", "residual"])
def test_a_part_does_not_depend_on_the_others(schedule):
    """They anneal for different times, and some settle while others are averaged."""
    together, log_z = FactorGraph(), 0
    parts = [(seed, side, add_spin_glass(together, seed, side)) for seed, side in enumerate([2, 8, 3, 9, 5])]
    posterior = together.infer(engine="loopy", schedule=schedule)
    for seed, side, y in parts:
        graph = FactorGraph()
        add_spin_glass(graph, seed, side)
        alone = graph.infer(engine="loopy", schedule=schedule)
        assert_allclose(posterior.marginals[y], alone.marginals, atol=1e-6)
        assert posterior.best()[y].tolist() == alone.best().tolist()
        log_z += alone.log_partition
    assert posterior.log_partition == pytest.approx(log_z)
