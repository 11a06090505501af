"""Loopy belief propagation: no label floods a graph, sums that oscillate are averaged, and forms change nothing."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmcrf import FactorGraph, _kernels
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.propagation import cold_messages, schedule_of
from gmcrf.engines.tables import cells
from tests.engines.regions import PICTURES, grid_edges, picture
from tests.engines.table_forms import one_instance, tables_of, written_out
from tests.oracle import Enumeration

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")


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


def distances(states):
    return abs(np.subtract.outer(np.arange(states), np.arange(states)))


PATTERNS = {
    "potts": lambda random, states: np.eye(states),
    "diagonal": lambda random, states: np.diag(random.normal(size=states)),
    "linear": lambda random, states: -np.minimum(distances(states), 12) / 6,
    "quadratic": lambda random, states: -np.minimum(distances(states) ** 2, 20) / 10,
    "hard band": lambda random, states: np.where(distances(states) < 3, 0, -np.inf),
    "plain": lambda random, states: random.normal(size=(states, states)) / 2,
}


def max_messages(graph, tables):
    """After a few sweeps, each with its top at 0. Labellings would differ, since rounding breaks their ties."""
    schedule = schedule_of(graph, np.zeros(1, np.int32))
    messages = cold_messages(schedule, tables)
    _kernels.propagation.Propagation(schedule, tables, messages, True, False).iterate("sweep", 4, 0, 0)
    rows = messages.reshape(-1, tables[0].width)[:, : tables[0].states]
    return rows - rows.max(axis=1, keepdims=True)


@pytest.mark.parametrize("states", [2, 21, 70])
@pytest.mark.parametrize("name", PATTERNS)
def test_messages_by_form_equal_those_of_separate_tables(name, states, dtype):
    random, edges = np.random.default_rng(states), grid_edges(3)
    graph = one_instance([states], [9], [((0, 0), edges)])
    unary, pattern = 2 * random.normal(size=(9, states)), PATTERNS[name](random, states)
    unary[4, ::2] = -np.inf
    scales = random.choice([-0.5, 0, 0.3, 1.2], len(edges))
    plan = plan_for(graph, Inference("loopy", tol=0, max_iter=8))
    for forms in [{"shared": pattern}, *([] if name == "hard band" else [{"scaled": (pattern, scales)}])]:
        scores = [{"dense": unary}, forms]
        separate = [{"dense": array} for array in written_out(graph, scores)]
        ours, twin = (partial(tables_of, graph, each, dtype == np.float64) for each in (scores, separate))
        tables, expected = ours(), twin()
        log_z = plan.marginals(expected)
        assert_allclose([plan.marginals(tables), plan.log_partition(ours())], [log_z] * 2, atol=1e-4)
        assert_allclose(cells(tables[0]), cells(expected[0]), atol=1e-5)
        assert tables[1].dense is None
        if "shared" in forms:
            assert_allclose(tables[1].totals, expected[1].dense.sum(axis=0), atol=1e-4)
        assert_allclose(max_messages(graph, ours()), max_messages(graph, twin()), atol=1e-4)


@pytest.mark.parametrize("scale", [1, 300])
def test_a_scaled_table_between_layers_is_exact_on_a_tree(scale, dtype):
    random, scopes = np.random.default_rng(0), [(0, 0), (1, 0), (1, 1)]
    graph = one_instance([3, 18], [2, 2], [((0, 1), scopes)])
    scores = [{"dense": scale * random.normal(size=(2, states))} for states in graph.states]
    scores.append({"scaled": (random.normal(size=(3, 18)), scale * random.normal(size=3))})
    first, second, pairs = written_out(graph, scores)
    factors = zip([(0,), (1,), (2,), (3,), *((a, 2 + b) for a, b in scopes)], [*first, *second, *pairs])
    oracle, plan = Enumeration([3, 3, 18, 18], factors), plan_for(graph, Inference("loopy"))
    tables = partial(tables_of, graph, scores, dtype == np.float64)
    assert plan.log_partition(tables())[0] == pytest.approx(oracle.log_partition, rel=1e-5)
    assert plan.best(tables())[1][0] == pytest.approx(oracle.scores.max(), rel=1e-5)
