"""The structured SVM, against a quadratic program over every labelling."""

import pickle
import tracemalloc
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.base import clone

import gmcrf
from gmcrf import CRF, SVM, Chain, Cliques, DataError, DataWarning, Nodes
from gmcrf.templates import bias, given, grid, word
from tests.model.corpora import words
from tests.training.test_online_charts import Enumeration

LABELS, C2 = 3, 0.7
RANDOM = np.random.default_rng(0)
Y = [[0, 1, 2], [2, 2, 1], [1, 0], [0], [1, 1, 0], [2, 0]]
X = [np.eye(LABELS)[labels][:, :2] + RANDOM.normal(0, 0.7, (len(labels), 2)) for labels in Y]


def neighbours(x):
    return list(pairwise(range(len(x))))


def all_pairs(x):
    return list(combinations(range(len(x)), 2))


def features(x, labels, edges):
    nodes, pairs = np.zeros((2, LABELS)), np.zeros((LABELS, LABELS))
    for row, label in zip(x, labels):
        nodes[:, label] += row
    for a, b in edges(x):
        pairs[labels[a], labels[b]] += 1
    return np.concatenate([nodes, pairs], axis=None)


def optimum(edges, loss, amounts, anchor=0):
    """The least objective and its weights, with a slack for each input and a constraint for each labelling."""
    rows, costs, size = [], [], 2 * LABELS + LABELS**2
    for i, (x, gold) in enumerate(zip(X, Y)):
        for labels in product(range(LABELS), repeat=len(x)):
            rows.append([*features(x, gold, edges) - features(x, labels, edges), *np.eye(len(X))[i]])
            costs.append(sum(loss(a, b) for a, b in zip(gold, labels) if a != b))
    rows, costs = np.array(rows), np.array(costs)
    result = minimize(
        lambda v: C2 * np.square(v[:size] - anchor).sum() + amounts @ v[size:],
        np.append(np.zeros(size), np.full(len(X), 20)),
        jac=lambda v: np.append(2 * C2 * (v[:size] - anchor), amounts),
        constraints={"type": "ineq", "fun": lambda v: rows @ v - costs, "jac": lambda v: rows},
        method="SLSQP",
        options={"ftol": 1e-8},
    )
    assert result.success
    return result.fun, result.x[:size]


def weights_of(model):
    nodes, pairs = np.zeros((2, LABELS)), np.zeros((LABELS, LABELS))
    for weight in model.weights():
        if len(weight.labels) == 1:
            nodes[int(weight.feature[-1]), weight.labels[0]] = weight.value
        else:
            pairs[weight.labels] = weight.value
    return np.concatenate([nodes, pairs], axis=None)


def tiny(edges, settings, **params):
    trainer = SVM(gap=0.01, calibrate=False, **settings)
    return CRF([Nodes(given), Cliques("pairs", edges)], trainer=trainer, pairs="all", c2=C2, max_iter=2000, **params)


def assert_optimal(model, least, weights):
    assert model.converged_
    for entry in model.history_:  # the primal and the dual lie on either side of the optimum
        assert entry["objective"] - entry["gap"] - 1e-4 <= least <= entry["objective"] + 1e-4
    assert C2 * np.square(weights_of(model) - weights).sum() <= model.objective_ - least + 1e-4


def distance(gold, predicted):
    return abs(gold - predicted) + (gold > predicted)


@pytest.mark.parametrize(
    ("edges", "settings", "loss", "params"),
    [
        (neighbours, {}, lambda a, b: 1, {}),
        (neighbours, {"averaging": False, "block_tokens": 100}, lambda a, b: 1, {}),
        (all_pairs, {"loss": distance, "block_tokens": 5}, distance, {}),
        (all_pairs, {"loss": {(0, 1): 3, (2, 0): 0}}, lambda a, b: {(0, 1): 3, (2, 0): 0}.get((a, b), 1), {}),
        (neighbours, {"block_tokens": 100}, lambda a, b: 1 + np.log(5) * (a == 2), {"class_weight": {2: 5}}),
        (all_pairs, {"block_tokens": 100}, lambda a, b: 1, {"inference": Enumeration()}),
    ],
)
def test_it_finds_the_optimum_of_the_quadratic_program(edges, settings, loss, params):
    amounts = np.array([1, 2, 0.5, 0, 1, 3])
    model = tiny(edges, settings, **params).fit(X, Y, sample_weight=amounts)
    assert_optimal(model, *optimum(edges, loss, amounts))


def test_partial_fit_penalises_the_change():
    model = tiny(neighbours, {"block_tokens": 100}).fit(X[:2], Y[:2])
    anchor = weights_of(model)
    assert_optimal(model.partial_fit(X, Y), *optimum(neighbours, lambda a, b: 1, np.ones(len(X)), anchor))


def test_it_learns_each_structure_and_closes_the_gap(task):
    templates, settings, X, y, partial = task
    model = CRF(templates, trainer=SVM(gap=0.1, block_tokens=60), c2=0.5, max_iter=300, **settings).fit(X, y)
    assert model.score(X, y) == 1
    assert model.converged_
    duals = [entry["objective"] - entry["gap"] for entry in model.history_]
    assert max(duals) <= min(entry["objective"] for entry in model.history_) + 1e-4
    with pytest.raises(DataError, match="needs every label"):
        model.fit(X + X, partial + y)


def test_it_learns_a_grid_with_an_engine_that_maximises():
    random = np.random.default_rng(0)
    y = [np.kron(random.integers(2, size=(3, 3)), np.ones((6, 6), int)) for _ in range(12)]
    X = [np.eye(2)[labels] + random.normal(size=(*labels.shape, 2)) for labels in y]
    model = CRF([Nodes(given, bias), grid()], trainer="svm", max_iter=30).fit(X[:6], y[:6])
    assert model.report_["engine"] == "loopy"
    assert model.score(X[6:], y[6:]) > CRF([Nodes(given, bias)]).fit(X[:6], y[:6]).score(X[6:], y[6:]) + 0.1


@pytest.mark.parametrize(("centre", "scale"), [(0, 255), (100, 40)])
def test_it_learns_from_features_of_any_scale(centre, scale):
    random = np.random.default_rng(0)
    y = [np.kron(random.integers(2, size=(2, 2)), np.ones((6, 6), int)) for _ in range(12)]
    X = [centre + scale * (labels + random.normal(0, 0.7, labels.shape)) for labels in y]
    model = CRF([Nodes(given, bias), grid()], trainer="svm", max_iter=20).fit(X[:6], y[:6])
    assert model.score(X[6:], y[6:]) > 0.9
    objectives = [entry["objective"] for entry in model.history_]
    assert objectives == sorted(objectives, reverse=True) and objectives[-1] < objectives[0] / 2


@pytest.mark.parametrize("is_anchored", [False, True])
def test_large_features_come_near_the_optimum(is_anchored, monkeypatch):
    monkeypatch.setitem(globals(), "X", [100 + 50 * x for x in X])
    model, amounts, anchor = tiny(neighbours, {}).set_params(max_iter=40), np.array([1, 2, 0.5, 0, 1, 3]), 0
    if is_anchored:
        anchor = weights_of(model.fit(X[:2], Y[:2]))
    model.partial_fit(X, Y, sample_weight=amounts)
    least, _ = optimum(neighbours, lambda a, b: 1, amounts, anchor)
    assert least - 1e-3 <= model.objective_ < 1.2 * least


def test_the_loss_of_a_tree_counts_both_missing_and_spurious_phrases():
    X, y = [list("abc"), list("def")], [[(0, 3, "S"), (0, 2, "A")], [(0, 3, "S"), (1, 3, "A")]]

    def loss(gold, predicted):
        return {("A", None): 10, (None, "A"): 100}.get((gold, predicted), 0)

    model = CRF([gmcrf.Brackets(word), gmcrf.Rules()], trainer=SVM(loss=loss), max_iter=1).fit(X, y)
    assert model.history_[0]["objective"] == pytest.approx(2 * 110)  # at zero, the worst tree of each


def test_calibration_changes_the_probabilities_and_not_the_labels():
    (X, y), (X_new, y_new) = words(0, count=60), words(1, count=60)
    raw, calibrated = (CRF(trainer=SVM(calibrate=flag), max_iter=10).fit(X, y) for flag in (False, True))
    assert raw.predict(X_new) == calibrated.predict(X_new)
    best = CRF().fit(X, y).log_likelihood(X_new, y_new).sum()
    assert calibrated.log_likelihood(X_new, y_new).sum() > max(raw.log_likelihood(X_new, y_new).sum(), 1.5 * best)


def test_a_resumed_run_takes_the_same_steps(tmp_path):
    X, y = words(0, count=20)
    model = CRF(trainer=SVM(loss=lambda a, b: 2), max_iter=6)
    whole = clone(model).fit(X, y)
    clone(model).set_params(max_iter=3, checkpoint=tmp_path / "run").fit(X, y)
    with pytest.raises(DataError, match="another loss"):
        clone(model).set_params(checkpoint=tmp_path / "run", trainer__loss=lambda a, b: 3).fit(X, y)
    assert model.set_params(checkpoint=tmp_path / "run").fit(X, y).weights() == whole.weights()


def test_memory_is_not_inputs_times_weights():
    random = np.random.default_rng(0)
    X, y = list(random.normal(size=(1000, 1, 200))), random.integers(50, size=(1000, 1)).tolist()
    tracemalloc.start()
    try:
        model = CRF(trainer=SVM(calibrate=False), max_iter=2).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(X) * model.report_["weights"] / 4


@pytest.mark.parametrize("loss", ["hamming", {(0, 1): 2.0}, distance])
def test_it_saves_clones_and_pickles(loss):
    model = CRF(trainer=SVM(loss=loss), max_iter=3).fit(X, Y)
    loaded = gmcrf.loads(gmcrf.loads(model.to_bytes()).to_bytes())
    assert loaded.weights() == pickle.loads(pickle.dumps(model)).weights() == clone(model).fit(X, Y).weights()
    if callable(loss):
        with pytest.raises(ValueError, match="the loss distance was not saved"):
            loaded.fit(X, Y)
    else:
        assert loaded.trainer == model.trainer


def test_wrong_settings_are_refused():
    for loss in ("zero-one", {0: 1}, {(0, 1): -1}, np.ones((3, 3))):
        with pytest.raises(ValueError, match="loss must be"):
            SVM(loss=loss)
    with pytest.raises(ValueError, match=r"the loss of \(0, 1\) must be"):
        CRF(trainer=SVM(loss=lambda a, b: np.nan)).fit(X, Y)
    with pytest.raises(ValueError, match="c2 above 0"):
        CRF(trainer="svm", c2=0).fit(X, Y)
    with pytest.raises(ValueError, match="decodes whole graphs"):
        CRF([Nodes(given), Chain()], trainer="svm", objective="piecewise").fit(X, Y)
    with pytest.warns(DataWarning, match="the loss names labels that the data lacks"):
        CRF(trainer=SVM(loss={(0, 7): 2}), max_iter=1).fit(X, Y)
