"""The online trainers, as users call them."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf import AROW, CRF, SGD, AdaGrad, PassiveAggressive, Perceptron
from gmcrf.training.trainers import trainer_named
from tests.training.graph_problems import problem_named
from tests.training.problems import Reference, random_problem

SAMPLE = Path(__file__).parents[2] / "examples/sample/train.txt"
MARGINS = ["perceptron", "passive-aggressive", "arow"]
NAMES = ["sgd", "adagrad", *MARGINS]


def weights_of(model):
    return {weight[:3]: weight.value for weight in model.weights()}


@pytest.fixture(scope="module")
def chains():
    return random_problem(real=True, vectors=True)


@pytest.mark.parametrize("name", NAMES)
def test_defaults_learn_ten_sentences(name):
    X, y = gmcrf.read(SAMPLE)
    model = gmcrf.tagger(trainer=name).fit(X[:10], y[:10])
    assert model.predict(X[:10]) == list(y[:10])
    ours, usual = (one.evaluate(X[10:], y[10:])["accuracy"] for one in (model, gmcrf.tagger().fit(X[:10], y[:10])))
    assert ours > usual - 0.1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("as_vector", [False, True])
def test_defaults_learn_beside_unscaled_values(name, as_vector):
    random = np.random.default_rng(0)

    def token(label):
        values = {"time": 1.7e9 + random.uniform(0, 1e6), "price": 1e4 * (label // 2 - 0.5 + random.normal(0, 0.1))}
        return {"odd": str(label % 2)} | ({"v": np.array(list(values.values()))} if as_vector else values)

    y = random.integers(4, size=(120, 5)).tolist()
    X = [list(map(token, labels)) for labels in y]
    assert CRF(trainer=name, max_iter=15).fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.97


@pytest.mark.parametrize("name", ["sgd", "adagrad"])
@pytest.mark.parametrize(("c1", "c2"), [(0, 1), (1, 0.1)])
def test_gradient_trainers_near_the_optimum(name, c1, c2):
    problem = random_problem(real=True, vectors=True, weighted=True, edges=True)
    reference = Reference(problem)
    best, model = (
        CRF(problem.templates(), c1=c1, c2=c2, **own).fit(problem.X, problem.y, sample_weight=problem.sample_weight)
        for own in ({}, {"trainer": trainer_named(name, block_tokens=12), "max_iter": 200, "tol": 0})
    )
    assert reference.penalised(reference.weights_of(model), c1, c2) == pytest.approx(best.objective_, rel=0.02)
    assert model.objective_ == pytest.approx(best.objective_, rel=0.08)
    assert model.report_["active"] < 1.3 * best.report_["active"]


@pytest.mark.parametrize(
    ("algorithm", "settings", "trainer"),
    [
        ("ap", {}, Perceptron()),
        ("pa", {"pa_type": 0, "averaging": False}, PassiveAggressive(variant=0, averaging=False)),
        ("pa", {"c": 0.05}, PassiveAggressive(c=0.05)),
        ("pa", {"pa_type": 2, "error_sensitive": False}, PassiveAggressive(variant=2, error_sensitive=False)),
        ("arow", {"variance": 2.0, "gamma": 3.0}, AROW(variance=2, gamma=3, averaging=False)),
    ],
)
def test_one_sequence_gives_the_weights_of_crfsuite(algorithm, settings, trainer):
    peer = pytest.importorskip("sklearn_crfsuite")
    random = np.random.default_rng(0)
    X = [[{f"f{random.integers(8)}": float(np.float32(random.uniform(0.1, 1))) for _ in range(3)} for _ in range(30)]]
    y = [[str(label) for label in random.integers(3, size=30)]]
    theirs = peer.CRF(algorithm, max_iterations=4, **settings).fit(X, y)
    ours = CRF(trainer=replace(trainer, calibrate=False), max_iter=4).fit(X, y)
    found = {
        (feature, *labels): value for (name, feature, labels), value in weights_of(ours).items() if name == "nodes"
    }
    for key in found | theirs.state_features_:
        assert found.get(key, 0) == pytest.approx(theirs.state_features_.get(key, 0), abs=1e-4)
    losses = [entry["loss"] for entry in theirs.training_log_.iterations]
    assert [entry["objective"] for entry in ours.history_[1:]] == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize("name", MARGINS)
def test_calibration_finds_the_likeliest_scale(name, chains):
    reference = Reference(chains)
    plain, scaled = (
        reference.weights_of(
            CRF(trainer=trainer_named(name, calibrate=own), c1=0.2, max_iter=5).fit(chains.X, chains.y)
        )
        for own in (False, True)
    )
    np.testing.assert_allclose(scaled / np.abs(scaled).max(), plain / np.abs(plain).max(), atol=1e-5)
    assert np.argmin([reference.penalised(scaled * factor, 0.2) for factor in (0.85, 1, 1.15)]) == 1


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_repeats_exactly(name, chains):
    first, again, other = (
        weights_of(CRF(trainer=name, max_iter=3, random_state=seed, n_jobs=jobs).fit(chains.X, chains.y))
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    )
    assert first == again != other


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("inference", ["auto", "loopy"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(name, inference, tmp_path):
    problem = problem_named("ring")
    model = CRF(problem.templates, trainer=name, c1=0.1, max_iter=6, inference=inference)
    unbroken = weights_of(model.fit(problem.X, problem.y)), [entry["objective"] for entry in model.history_]
    model.set_params(checkpoint=tmp_path / "state", max_iter=2).fit(problem.X, problem.y)
    epochs = []
    model.set_params(max_iter=6).fit(problem.X, problem.y, callback=lambda entry, _: epochs.append(entry["iteration"]))
    assert epochs == [2, 3, 4, 5, 6]
    assert (weights_of(model), [entry["objective"] for entry in model.history_]) == unbroken


@pytest.mark.parametrize("name", NAMES)
def test_partial_fit_keeps_what_the_new_data_does_not_touch(name):
    old, new, y = [[["a"]], [["b"]]], [[["c"]], [["d"]]], [["x"], ["y"]]
    model = CRF(trainer=name, c1=0.01, c2=0.1).partial_fit(old, y)
    before = weights_of(model)
    assert before.items() <= weights_of(model.partial_fit(new, y)).items()
    assert model.predict(old + new) == y + y


@pytest.mark.parametrize("name", NAMES)
def test_a_sequence_of_weight_zero_teaches_nothing(name):
    model = CRF(trainer=name).fit(
        [[["a"]], [["b"]], [["a"]]] * 3, [["x"], ["y"], ["y"]] * 3, sample_weight=[1, 1, 0] * 3
    )
    assert model.predict([[["a"]], [["b"]]]) == [["x"], ["y"]]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("X", [[[{}], [], [{}, {}], []], [[["a"]], [], [["a"], ["a"]], []]], ids=["none", "same"])
def test_features_that_tell_nothing_apart(name, X):
    for templates in (None, gmcrf.Nodes(gmcrf.templates.given)):
        model = CRF(templates, trainer=name, max_iter=3).fit(X, [["x"], [], ["x", "y"], []])
        assert all(abs(value) < 10 for value in weights_of(model).values())


def test_a_corpus_sorted_by_label_trains_like_a_shuffled_one():
    random = np.random.default_rng(0)
    y = np.sort(random.integers(4, size=(4000, 1)), axis=0)
    X = [[["bias", *(f"w{k}" for k in label + random.integers(6, size=5))]] for [label] in y]
    found = CRF(trainer="adagrad", max_iter=5).fit(X, y.tolist()).objective_
    assert found < 1.1 * CRF().fit(X, y.tolist()).objective_


def test_stopping(chains):
    X, y = [[["a"], ["b"]], [["b"]]], [["x", "y"], ["y"]]
    assert CRF(trainer="perceptron").fit(X, y).report_["stop"] == "finished"
    assert CRF(trainer=Perceptron(averaging=False)).fit(X, y).n_iter_ < 5
    assert CRF(trainer=Perceptron(epsilon=1e-3)).fit(X, y).report_["stop"] == "converged"
    assert CRF(trainer=SGD(period=2), tol=0.1).fit(chains.X, chains.y).n_iter_ < 10


def test_a_rate_that_only_does_harm_is_warned_of(chains):
    with pytest.warns(gmcrf.ConvergenceWarning):
        assert not CRF(trainer=SGD(rate=1000), c2=0).fit(chains.X, chains.y).converged_


def test_calibrating_the_rate_recovers_from_a_wild_guess(chains):
    best = CRF().fit(chains.X, chains.y).objective_
    for guess in (1e-6, 1e6):
        trainer = SGD(calibration_rate=guess, calibration_factor=8)
        assert CRF(trainer=trainer, max_iter=20).fit(chains.X, chains.y).objective_ < 1.2 * best


@pytest.mark.parametrize("trainer", [AdaGrad(rate=0.2, block_tokens=5), PassiveAggressive(variant=2), "arow"])
def test_the_settings_are_saved(trainer, chains, tmp_path):
    model = CRF(trainer=trainer, max_iter=2).fit(chains.X, chains.y)
    model.save(tmp_path / "model")
    for copy in (gmcrf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.trainer == trainer
        assert copy.predict(chains.X) == model.predict(chains.X)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((SGD, "rate", value) for value in (0, float("nan"), "fast")),
        (AdaGrad, "calibration_factor", 1),
        (SGD, "period", 0),
        (Perceptron, "block_tokens", 2.5),
        (Perceptron, "averaging", "no"),
        (Perceptron, "epsilon", -1),
        (PassiveAggressive, "variant", 3),
        (PassiveAggressive, "c", 0),
        (AROW, "gamma", float("inf")),
    ],
)
def test_bad_settings_are_named(kind, name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        kind(**{name: value})


def test_margins_need_whole_graphs(chains):
    with pytest.raises(ValueError, match='must be "likelihood"'):
        CRF(trainer="arow", objective="piecewise").fit(chains.X, chains.y)
