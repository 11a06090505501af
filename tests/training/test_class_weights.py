"""Class weights, against an enumeration, and by what they do for rare labels."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.utils.class_weight import compute_class_weight

import gmcrf
from gmcrf import CRF, Chain, DataError, DataWarning, Nodes
from gmcrf.templates import bias, given, grid, word
from tests.training.test_svm import LABELS, X, Y, features, neighbours, weights_of

TEMPLATES = [Nodes(given), Chain()]


def rare_runs(seed, count):
    """Sequences of 0 with rare runs of 1, and a noisy number for each token."""
    random, y = np.random.default_rng(seed), np.zeros((count, 24), int)
    for labels, start in zip(y[::2], random.integers(21, size=count)):
        labels[start : start + 3] = 1
    return list((y + random.normal(size=y.shape))[..., None]), y.tolist()


def recall(model, X, y):
    return model.evaluate(X, y)["labels"]["1"]["recall"]


@pytest.mark.parametrize("y", [Y, [[0, {1, 2}, None], *Y[1:]]])
def test_the_objective_is_the_softmax_margin_loss(y):
    model = CRF(TEMPLATES, pairs="all", c2=0.5, class_weight={0: 0.5, 1: 2, 2: 8}, tol=1e-9).fit(X, y)
    margins = np.log([1, 4, 16])

    def objective(weights):
        total = 0.5 * weights @ weights
        for x, gold in zip(X, y):
            sets = [range(LABELS) if one is None else one if isinstance(one, set) else [one] for one in gold]

            def score(labels, x=x, sets=sets):
                costs = (min(margins[list(known)]) for label, known in zip(labels, sets) if label not in known)
                return features(x, labels, neighbours) @ weights + sum(costs)

            total += logsumexp(list(map(score, product(range(LABELS), repeat=len(x)))))
            total -= logsumexp(list(map(score, product(*sets))))
        return total

    weights = weights_of(model)
    assert model.objective_ == pytest.approx(objective(weights), rel=1e-5)
    for step in 1e-4 * np.eye(len(weights)):
        assert abs(objective(weights + step) - objective(weights - step)) / 2e-4 < 0.01


def test_equal_weights_change_nothing():
    assert CRF(class_weight=dict.fromkeys(range(3), 4)).fit(X, Y).weights() == CRF().fit(X, Y).weights()


def test_balanced_is_that_of_scikit_learn():
    amounts = [1, 5, 1, 2, 1, 1]
    by_token = np.concatenate([labels * amount for labels, amount in zip(Y, amounts)])
    weights = dict(enumerate(compute_class_weight("balanced", classes=np.arange(3), y=by_token)))
    ours, theirs = (CRF(class_weight=one).fit(X, Y, sample_weight=amounts) for one in ("balanced", weights))
    assert ours.objective_ == pytest.approx(theirs.objective_, rel=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"trainer": "sgd", "max_iter": 5},
        {"trainer": "adagrad", "max_iter": 5},
        {"templates": [Nodes(given, bias), grid(width=6)], "inference": "loopy", "tol": 1e-3},
        {"templates": [Nodes(given, bias), grid(width=6)], "tol": 1e-3},
    ],
    ids=repr,
)
def test_they_raise_the_recall_of_a_rare_label(params):
    train, test = rare_runs(0, 60), rare_runs(1, 100)
    model = CRF([Nodes(given, bias), Chain()]).set_params(**params)
    plain = recall(clone(model).fit(*train), *test)
    model.set_params(class_weight="balanced").fit(*train)
    assert recall(model, *test) > plain + 0.1
    assert model.evaluate(*test)["accuracy"] > 0.8


def test_they_raise_recall_a_little_under_the_piecewise_objective():
    train, test = rare_runs(0, 60), rare_runs(1, 100)
    plain, weighted = (
        CRF([Nodes(given, bias), Chain()], objective="piecewise", class_weight=one).fit(*train)
        for one in (None, "balanced")
    )
    assert recall(weighted, *test) > recall(plain, *test)


def test_they_move_the_boundary_of_an_svm_away_from_a_rare_label():
    """The classes are separable, since margins cannot move a hinge's boundary where they overlap."""
    X, y = [np.array([[-1.0]])] * 20 + [np.array([[1.0]])] * 2, [[0]] * 20 + [[1]] * 2
    model = CRF([Nodes(given, bias)], trainer="svm", c2=0.1, pairs="all")
    between = [np.array([[-0.25]])]
    assert model.fit(X, y).predict(between) == [[0]]
    assert model.set_params(class_weight="balanced").fit(X, y).predict(between) == [[1]]


def test_they_work_on_each_structure(task):
    templates, settings, X, y, _ = task
    model = CRF(templates, c2=0.1, tol=1e-2, **settings)
    plain = clone(model).fit(X, y)
    model.set_params(class_weight="balanced").fit(X, y)
    assert model.history_[0]["objective"] > plain.history_[0]["objective"]
    assert model.score(X, y) == 1


def test_a_span_type_names_all_its_tags():
    X, y = [["a", "b", "c"], ["c", "a"]], [["B-X", "I-X", "O"], ["O", "B-Y"]]
    by_type, by_tag, plain = (
        CRF([Nodes(word), Chain()], class_weight=one).fit(X, y) for one in ({"X": 3}, {"B-X": 3, "I-X": 3}, None)
    )
    assert by_type.weights() == by_tag.weights() != plain.weights()


def test_they_are_saved_and_identify_a_checkpoint(tmp_path):
    model = CRF(class_weight={np.int64(1): np.float32(2)}, checkpoint=tmp_path / "run").fit(X, Y)
    assert gmcrf.loads(model.to_bytes()).class_weight == {1: 2}
    with pytest.raises(DataError, match="other data or settings"):
        clone(model).set_params(class_weight={1: 3}).fit(X, Y)


def test_wrong_uses_are_refused():
    for weights in ("auto", {0: 0}, {0: np.nan}, [1, 2, 3], np.ones(3)):
        with pytest.raises(ValueError, match="class_weight must be"):
            CRF(class_weight=weights).fit(X, Y)
    for trainer in ("perceptron", "passive-aggressive", "arow"):
        with pytest.raises(ValueError, match="takes no class_weight"):
            CRF(class_weight="balanced", trainer=trainer).fit(X, Y)
    with pytest.raises(ValueError, match="does not go with pseudolikelihood"):
        CRF(class_weight="balanced", objective="pseudolikelihood").fit(X, Y)
    with pytest.raises(ValueError, match="nor with expectations"):
        CRF(class_weight="balanced").fit([["a", "b"]], expectations=gmcrf.Expect(word, {"a": "A", "b": "B"}))
    with pytest.warns(DataWarning, match=r"labels that the data lacks: \['1'\]"):
        CRF(class_weight={"1": 2}).fit(X, Y)
