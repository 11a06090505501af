"""`fit` reaches the minimum of the objective that it documents."""

import sys
import warnings
from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize

import gmcrf
from tests.training.problems import Problem, Reference, random_problem

CASES = {
    "plain": {},
    "rich": {"real": True, "vectors": True, "boundaries": True, "weighted": True, "constrained": True},
    "edges": {"edges": True, "pairs": "all"},
}


@cache
def case(name):
    problem = random_problem(**CASES[name])
    return problem, Reference(problem)


def fitted(problem, **settings):
    model = gmcrf.CRF(problem.templates(), pairs=problem.pairs, **settings)
    return model.fit(problem.X, problem.y, sample_weight=problem.sample_weight)


def minimum(reference, c1, c2, scales=1.0):
    """scipy's answer. Weights are split into positive and negative parts, which makes L1 smooth."""
    size = len(reference.keys)

    def objective(parts):
        weights = scales * (parts[:size] - parts[size:])
        gradient = reference.gradient(weights) + 2 * c2 * weights
        value = reference.penalised(weights, 0, c2) + c1 * (scales * (parts[:size] + parts[size:])).sum()
        return value, np.concatenate([scales * (c1 + gradient), scales * (c1 - gradient)])

    options = {"ftol": 1e-12, "gtol": 1e-7}
    parts = minimize(objective, np.zeros(2 * size), jac=True, bounds=[(0, None)] * 2 * size, options=options).x
    return scales * (parts[:size] - parts[size:])


@cache
def solution(name, c1, c2):
    return minimum(case(name)[1], c1, c2)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("c1", "c2"), [(0, 1), (0, 0.05), (0.5, 0), (0.3, 0.3)])
def test_the_optimum_of_an_independent_solver(level, name, c1, c2):
    (problem, reference), best = case(name), solution(name, c1, c2)
    model = fitted(problem, c1=c1, c2=c2)
    weights = reference.weights_of(model)
    assert model.converged_
    assert model.objective_ == pytest.approx(reference.penalised(weights, c1, c2), rel=2e-6)
    assert model.objective_ == pytest.approx(reference.penalised(best, c1, c2), rel=1e-4)
    if c2:  # the optimum is unique
        np.testing.assert_allclose(weights, best, atol=0.02)
    if c1:
        idle = np.abs(reference.gradient(best) + 2 * c2 * best) < 0.9 * c1
        assert idle.any()
        assert not weights[idle].any()
        assert model.report_["active"] == len(model.weights()) == np.count_nonzero(weights)


@pytest.mark.parametrize("c1", [0, 0.2])
def test_partial_labels_reach_a_stationary_point(c1):
    reference = Reference(problem := random_problem(partial=True, constrained=True, weighted=True))
    weights = reference.weights_of(fitted(problem, c1=c1, c2=0.2))
    gradient = reference.gradient(weights) + 0.4 * weights
    assert np.abs(gradient + c1 * np.sign(weights))[weights != 0].max() < 0.02
    assert (np.abs(gradient[weights == 0]) < c1 + 0.02).all()


def test_a_strong_l1_penalty_leaves_no_weight():
    problem, reference = case("plain")
    model = fitted(problem, c1=1000)
    assert model.converged_
    assert model.weights() == []
    assert model.objective_ == pytest.approx(reference.loss(np.zeros(len(reference.keys))))
    assert model.predict(problem.X) == [[0] * len(x) for x in problem.X]


@pytest.mark.parametrize("c1", [0, 0.1])
@pytest.mark.parametrize("spread", [1e6, 1e9])
def test_unscaled_values_converge(c1, spread):
    problem, random = random_problem(pairs="all"), np.random.default_rng(0)
    for token in (token for x in problem.X for token in x):
        token["time"] = float(np.float32(1.7e9 + spread * random.random()))
    reference, model = Reference(problem), fitted(problem, c1=c1)
    scales = np.array([1e-9 if name == "time" else 1 for _, name, _ in reference.keys])
    assert model.converged_
    best = reference.penalised(minimum(reference, c1, 1, scales), c1)
    assert reference.penalised(reference.weights_of(model), c1) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("c1", [0, 0.3])
def test_no_tolerance_stays_at_the_optimum(level, c1):
    problem, reference = case("plain")
    with warnings.catch_warnings(action="ignore", category=gmcrf.ConvergenceWarning):
        model = fitted(problem, c1=c1, tol=0, max_iter=150)
    assert model.n_iter_ >= fitted(problem, c1=c1).n_iter_
    np.testing.assert_allclose(reference.weights_of(model), solution("plain", c1, 1), atol=2e-3)


@pytest.mark.parametrize("tol", [1e-5, 0])
def test_separable_data_without_a_penalty(level, tol):
    y = [[0, 1, 2], [2, 2], [1, 0, 0, 1]]
    problem = Problem([[{f"is{label}": 1.0} for label in labels] for labels in y], y, 3, pairs="all")
    with warnings.catch_warnings(action="error" if tol else "ignore", category=gmcrf.ConvergenceWarning):
        model = fitted(problem, c2=0, tol=tol, max_iter=300)
    reference = Reference(problem)
    assert model.predict(problem.X) == y
    assert 0 <= reference.loss(reference.weights_of(model)) < 1e-3
    assert model.objective_ == pytest.approx(0, abs=1e-3)


def test_a_sample_weight_is_a_repeat():
    problem, _ = case("plain")
    weighted = gmcrf.CRF().fit(problem.X, problem.y, sample_weight=[3] * 10 + [1] * 20)
    repeated = gmcrf.CRF().fit(problem.X + problem.X[:10] * 2, problem.y + problem.y[:10] * 2)
    assert weighted.state_features_ == pytest.approx(repeated.state_features_, abs=5e-3)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_scaling_the_whole_objective_keeps_the_optimum(factor):
    problem, reference = case("plain")
    model = gmcrf.CRF(c2=factor).fit(problem.X, problem.y, sample_weight=[factor] * len(problem.X))
    np.testing.assert_allclose(reference.weights_of(model), solution("plain", 0, 1), atol=0.02)


def test_independent_layers_train_as_they_would_alone():
    problem, _ = case("plain")
    layers = {"a": problem.y, "b": [[label % 2 for label in labels] for labels in problem.y]}
    templates = [[gmcrf.Nodes(gmcrf.templates.given, layer=name), gmcrf.Chain(layer=name)] for name in layers]
    both = gmcrf.CRF(templates).fit(problem.X, [dict(zip(layers, pair)) for pair in zip(*layers.values())])
    alone = [gmcrf.CRF().fit(problem.X, y).objective_ for y in layers.values()]
    assert both.objective_ == pytest.approx(sum(alone), rel=1e-5)


@pytest.mark.parametrize("c1", [0, 0.1])
def test_threads_repeat_exactly_and_agree(monkeypatch, c1):
    monkeypatch.setattr("gmcrf.structures.graph.structure.BLOCK_TOKENS", (256, 256))
    monkeypatch.setattr("gmcrf.training.optimizers.lbfgs.CHUNKS_PER_THREAD", 1)
    problem = random_problem(labels=12, sequences=400, pairs="all")
    one, again, three, thrice = (fitted(problem, c1=c1, n_jobs=n_jobs) for n_jobs in (1, 1, 3, 3))
    assert one.weights() == again.weights()
    assert three.weights() == thrice.weights()
    assert three.objective_ == pytest.approx(one.objective_, rel=1e-5)
    assert sys.float_info.min / 4 * 4 == sys.float_info.min  # denormal numbers are no longer flushed
