"""Building graphs, and reading their results."""

import copy
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmcrf import DataError, FactorGraph
from gmcrf.structures.factor_graph import packed_factors
from tests.oracle import Enumeration

WET = np.log([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])


@pytest.fixture
def garden():
    graph = FactorGraph()
    graph.add_variables(["sky", "grass"], [["clear", "cloudy", "rain"], ["dry", "wet"]])
    graph.add_factor("sky", np.log([0.5, 0.3, 0.2]))
    graph.add_factor(["sky", "grass"], WET)
    return graph


def test_variables_come_as_a_count_a_shape_or_names():
    graph = FactorGraph()
    assert graph.add_variables(2, states=3).tolist() == [0, 1]
    assert graph.add_variables((2, 2), np.array([[1, 2], [3, 4]])).tolist() == [[2, 3], [4, 5]]
    assert graph.add_variables([(0, 0), (0, 1)], ["a", "b"]).tolist() == [6, 7]
    assert graph.add_variables("flag", [True, False]) == 8
    assert graph.add_variables(0, 3).tolist() == []
    assert graph.states.tolist() == [3, 3, 1, 2, 3, 4, 2, 2, 2]
    assert graph.add_factor([(0, 1), (0, 0)], np.eye(2)) == 0
    best = graph.infer({(0, 0): "b", "flag": True}).best(names=True)
    assert (best[0, 1], best["flag"], best[2]) == ("b", True, 0)


def test_names_and_numbers_mean_the_same(garden):
    for evidence in ({"grass": "wet"}, {1: 1}, {"grass": {1}}, [None, "wet"], {1: [0, 1], "grass": "wet"}):
        posterior = garden.infer(evidence)
        assert posterior.log_partition == pytest.approx(np.log(0.36))
        assert_allclose(posterior.marginals["sky"], np.array([0.05, 0.15, 0.16]) / 0.36)
        assert posterior.best().tolist() == [2, 1]
    assert posterior.best(names=True) == {"sky": "rain", "grass": "wet"}
    assert posterior.n_best(2, names=True)[1] == ({"sky": "cloudy", "grass": "wet"}, pytest.approx(0.15 / 0.36))
    assert posterior.sample(1, seed=0, names=True)[0]["grass"] == "wet"
    assert posterior.probability({"sky": {"clear", "cloudy"}}) == pytest.approx(0.2 / 0.36)
    assert posterior.log_probability(["rain", "dry"]) == -np.inf
    for labelling in (np.array([2, 1]), [2, 1], ("rain", "wet"), {"grass": 1, "sky": "rain"}):
        assert garden.score(labelling) == pytest.approx(np.log(0.16))


def test_marginals_make_arrays_when_their_shapes_agree():
    random = np.random.default_rng(0)
    graph = FactorGraph()
    y = graph.add_variables((2, 3), 2)
    graph.add_factors(y[..., None], random.normal(size=(2, 3, 2)))
    across = graph.add_factors(np.stack([y[:, :-1], y[:, 1:]], -1), random.normal(size=(2, 2)))
    down = graph.add_factors(y.T, random.normal(size=(3, 2, 2)))
    posterior, factors = graph.infer(), list(graph.factors())
    oracle = Enumeration(graph.states, factors)
    assert_allclose(np.asarray(posterior.marginals), [oracle.marginal([v]) for v in range(6)])
    assert posterior.marginals[y].shape == (2, 3, 2)
    pairs = [*down, *across.ravel()]
    assert_allclose(posterior.factor_marginals[pairs], [oracle.marginal(factors[f][0]) for f in pairs])
    assert graph.score(posterior.best()[y]) == pytest.approx(oracle.scores.max())
    with pytest.raises(DataError, match=r"shapes \(2,\) and \(2, 2\)"):
        np.asarray(posterior.factor_marginals)
    for wrong in (-1, 6, "x", np.array([0, 6])):
        with pytest.raises(DataError, match="there is no variable"):
            posterior.marginals[wrong]
    with pytest.raises(DataError, match="there is no factor 13"):
        posterior.factor_marginals[13]


def test_a_factor_over_no_variables_is_a_constant(garden):
    garden.add_factor([], 1.5)
    garden.add_factors([[], []], [1, 2])
    posterior = garden.infer()
    assert posterior.log_partition == pytest.approx(4.5)
    assert posterior.n_best(1)[0][1] == pytest.approx(0.45) == posterior.probability([0, 0])
    assert posterior.probability({0: 0}) == pytest.approx(0.5)
    assert posterior.factor_marginals[3] == 1


def test_nothing_is_shared_with_the_caller():
    scopes, table, states = np.array([[0, 1]], np.int32), np.eye(2), np.array([2, 2], np.int32)
    graph = FactorGraph()
    graph.add_variables(2, states)
    graph.add_factors(scopes, table)
    scopes[:], table[:], states[:] = 0, np.nan, 7
    posterior = graph.infer({0: 1})
    posterior.best()[:] = posterior.marginals[0][:] = np.asarray(posterior.marginals)[:] = 9
    graph.add_variables(["late"], 2)
    graph.add_factor([1], [5, 0])
    assert posterior.best().tolist() == [1, 1] and posterior.marginals[0].tolist() == pytest.approx([0, 1])
    assert len(posterior.marginals) == 2 and len(posterior.factor_marginals) == 1
    assert graph.infer({0: 1}).best().tolist() == [1, 0, 0]


def test_copies_grow_apart(garden):
    garden.infer()
    for twin in (copy.copy(garden), copy.deepcopy(garden), pickle.loads(pickle.dumps(garden))):
        twin.add_variables(["more"], 3)
        twin.add_factor("more", np.zeros(3))
        assert twin.infer().log_partition == pytest.approx(np.log(3))
    assert repr(garden) == "FactorGraph(2 variables, 2 factors)"


def test_plans_are_kept_and_groups_are_few(monkeypatch):
    planned, plan = [], packed_factors.plan_for
    monkeypatch.setattr(packed_factors, "plan_for", lambda *given: planned.append(given[0]) or plan(*given))
    graph = FactorGraph()
    graph.add_variables(31, 2)
    for v in range(0, 30, 3):
        graph.add_factor([v, v + 1], np.full((2, 2), v))
        graph.add_factors([[v + 1, v + 2], [v + 2, v + 3]], np.eye(2))
    graph.infer()
    graph.infer({0: 1})
    assert [[len(group.scopes) for group in packed.groups] for packed in planned] == [[31, 10, 20]]


def test_each_pass_is_made_only_when_needed(garden):
    posterior = garden.infer(engine="loopy")
    posterior.best()
    assert posterior.converged and "_summed" not in vars(posterior)
    posterior = garden.infer(engine="loopy")
    assert posterior.iterations > 0 and "_best" not in vars(posterior)


@pytest.mark.parametrize(
    ("scopes", "tables", "message"),
    [
        ([[0, 1], [0, 4]], WET, "factor 3 over ['sky', 4]: out of range in a graph of 4 variables"),
        (np.array([[0, -1]]), WET, "factor 2 over ['sky', -1]: out of range"),
        (np.array([[0, 2**32 + 1]]), WET, "out of range"),
        ([["sky", "soil"]], WET, "factor 2: there is no variable 'soil'"),
        ([[0.0, 1.0]], WET, "there is no variable 0.0"),
        ([[1, 2, 3], [2, 3, 2]], np.zeros((2, 2, 2)), "factor 3 over [2, 3, 2]: a variable is repeated"),
        ([[0, 1]], WET.T, "factor 2 over ['sky', 'grass']: the table must have the shape (3, 2), not (2, 3)"),
        ([[0, 1], [0, 2]], [WET] * 3, "or (2, 3, 2) for one each, not (3, 3, 2)"),
        ([[0, 1], [2, 3]], WET, "factor 3 over [2, 3]: the table must have the shape (2, 2), not (3, 2)"),
        ([[2], [3]], [[0, 0], [0, np.nan]], "factor 3 over [3]: the score at [1] is nan"),
        ([[2, 3]], [[0, np.inf], [0, 0]], "the score at [0, 1] is inf"),
        ([[2, 3]], [[0, 0], [0]], "rectangular array of numbers"),
        ([[2]], [1j, 0], "rectangular array of numbers"),
        ([[2, 3], [2]], np.eye(2), "factor 3: it has 1 variables"),
        (np.array([2, 3]), np.eye(2), "ids[:, None]"),
    ],
)
def test_bad_factors(garden, scopes, tables, message):
    garden.add_variables(2, 2)
    with pytest.raises(DataError, match=re.escape(message)):
        garden.add_factors(scopes, tables)
    assert garden.n_factors == 2


@pytest.mark.parametrize(
    ("wanted", "states", "message"),
    [
        (-1, 2, "not -1"),
        ((2, -1), 2, "not (2, -1)"),
        (2.5, 2, "not 2.5"),
        (10**12, 2, "1,000,000,000,002 variables"),
        (["a", "sky"], 2, "two variables are named 'sky'"),
        ([7], 2, "7 cannot name variable 2"),
        (2, 0, "cannot have 0 states"),
        (2, 10**30, f"cannot have {10**30} states"),
        (2, 2.5, "not 2.5"),
        (2, [2, 3, 4], "2 variables but 3 state counts"),
        (2, ["a", "a"], "distinct"),
        (2, "ab", "not 'ab'"),
    ],
)
def test_bad_variables(garden, wanted, states, message):
    with pytest.raises(DataError, match=re.escape(message)):
        garden.add_variables(wanted, states)
    assert garden.n_variables == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"soil": 0}, "no variable 'soil'"),
        ({2: 0}, "no variable 2 in a graph of 2"),
        ({"sky": 3}, "variable 'sky' has no state 3; its states are ['clear', 'cloudy', 'rain']"),
        (np.array([0, -1]), "variable 'grass' has no state -1"),
        ({"sky": set()}, "variable 'sky' is allowed no state"),
        ([0], "2 variables but 1 states"),
    ],
)
def test_bad_evidence_and_labellings(garden, given, message):
    for call in (garden.infer, garden.score):
        with pytest.raises(DataError, match=re.escape(message)):
            call(given)


def test_each_spelling_of_evidence_allows_the_same_states():
    random, graph = np.random.default_rng(0), FactorGraph()
    states = random.integers(1, 5, 60)
    graph.add_variables(60, states)
    known = {v: int(random.integers(states[v])) for v in random.permutation(60)[:25].tolist()}
    listed = [known.get(v) for v in range(60)]
    expected = [np.eye(size)[known[v]] if v in known else np.full(size, 1 / size) for v, size in enumerate(states)]
    in_sets, in_numpy = {v: {s} for v, s in known.items()}, {np.uint8(v): np.int64(s) for v, s in known.items()}
    for evidence in (known, in_sets, in_numpy, listed, tuple(listed), np.array(listed).reshape(6, 10)):
        assert_allclose(np.concatenate(list(graph.infer(evidence).marginals)), np.concatenate(expected))
    for evidence in ({0: 2**70}, {2**70: 0}, {-1: 0}, {0: -1}, {True: 0}, {0: 0.0}, {0: states[0]}, {60: None}):
        with pytest.raises(DataError, match=r"no state|no variable"):
            graph.infer(evidence)


def test_impossible_evidence_names_the_factor(garden):
    garden.add_factor(["grass", "sky"], [[0, 0, -np.inf], [0, 0, 0]])
    with pytest.raises(DataError, match=re.escape("evidence is impossible: factor 2 over ['grass', 'sky']")):
        garden.infer({"sky": "rain", "grass": "dry"}).best()


def test_other_slips(garden):
    with pytest.raises(DataError, match="no variables"):
        FactorGraph().infer()
    with pytest.raises(DataError, match="'grass' one state"):
        garden.score({"sky": 0})
    with pytest.raises(ValueError, match="engine must be"):
        garden.infer(engine="fast")
    assert garden.add_factors([], WET).tolist() == []


def test_scores_beyond_float32(garden):
    garden.add_factor(["sky", "grass"], [[-1e300, -1e300], [0, 0], [0, 0]])
    assert_allclose(garden.infer(engine="loopy", tol=1e-6).marginals["sky"], [0, 0.6, 0.4], atol=1e-4)
    garden.add_factor("grass", [0, 1e308])
    assert garden.infer().best()[1] == 1
    with pytest.raises(DataError, match="factor 3: approximate engines take scores up to"):
        garden.infer(engine="loopy")
    garden.add_factor("grass", [0, 1e308])
    with pytest.raises(DataError, match="overflow"):
        garden.infer().best()


HMM = {
    "start": np.array([0.6, 0.4]),
    "transitions": np.array([[0.7, 0.3], [0, 1]]),
    "emissions": np.array([[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]),
}


@pytest.mark.parametrize("observations", [[2], [0, 1], [0, 0, 2, 1, 2]])
def test_an_hmm_has_the_forward_algorithms_answers(observations):
    alpha = HMM["start"] * HMM["emissions"][:, observations[0]]
    for symbol in observations[1:]:
        alpha = alpha @ HMM["transitions"] * HMM["emissions"][:, symbol]
    posterior = FactorGraph.from_hmm(**HMM, observations=observations).infer()
    assert posterior.log_partition == pytest.approx(np.log(alpha.sum()))
    assert_allclose(posterior.marginals[len(observations) - 1], alpha / alpha.sum())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": np.log([0.5, 0.5])}, "start must hold probabilities"),
        ({"transitions": HMM["transitions"].T}, "sum to 1 in each row"),
        ({"emissions": HMM["emissions"].T}, "emissions must have the shape (2, symbols), not (3, 2)"),
        ({"observations": [0, 3]}, "observation 1 is 3"),
        ({"observations": []}, "one or more integers"),
    ],
)
def test_bad_hmms(change, message):
    with pytest.raises(DataError, match=re.escape(message)):
        FactorGraph.from_hmm(**{**HMM, "observations": [0], **change})
