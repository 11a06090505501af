"""The recipe that classifies whole sequences."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import gmcrf
from gmcrf.tasks import sequences
from gmcrf.templates import word
from tests.training.test_hidden_states import CLASSES, X

WORDS, ORDERS = [list("abc"), list("cba")] * 5, ["up", "down"] * 5


@pytest.fixture(scope="module")
def model():
    return sequences.train(X[:200], CLASSES[:200])


def accuracy(model):
    return np.mean(sequences.classify(model, X[200:]) == CLASSES[200:])


def test_hidden_states_see_an_order_that_one_state_cannot(model):
    assert accuracy(model) >= 0.98
    assert accuracy(sequences.train(X[:200], CLASSES[:200], states=1)) < 0.7


def test_probabilities_are_the_likelihoods_of_the_classes(model):
    inputs = [x[:length] for length, x in enumerate(X[200:204], 1)]
    by_class = sequences.probabilities(model, inputs)
    for name in (0, 1):
        expected = np.exp(model.log_likelihood(inputs, sequences.token_labels(inputs, [name] * 4)))
        assert [one[name] for one in by_class] == pytest.approx(expected, abs=1e-5)
    assert sequences.classify(model, []) == []


@pytest.mark.parametrize("chosen", [slice(None), CLASSES[200:] == 1], ids=["both classes", "one class"])
def test_the_score_is_the_accuracy_of_classify(model, chosen):
    inputs = [x[: 1 + i % 4] for i, x in enumerate(X[200:])]  # so short that many are close calls
    inputs, classes = [inputs[i] for i in np.arange(100)[chosen]], CLASSES[200:][chosen]
    is_right, weights = sequences.classify(model, inputs) == classes, np.arange(len(inputs))
    y = sequences.token_labels(inputs, classes)
    assert 0.5 < model.score(inputs, y) == pytest.approx(is_right.mean()) != 1
    assert model.score(inputs, y, weights) == pytest.approx(np.average(is_right, weights=weights))
    assert set(model.evaluate(inputs, y)["labels"]) == {"0", "1"}


@pytest.mark.parametrize("states", [1, 3])
def test_an_unknown_class_is_wrong_and_no_class_is_not_scored(states):
    model = sequences.train([["a"], ["b"]], ["up", "down"], states=states)
    inputs = [["a"] * 5, ["b"], ["a"], []]
    y = [*sequences.token_labels(inputs[:2], ["up", "flat"], states), None, []]
    assert model.score(inputs, y) == 0.5


def test_searches_and_cross_validation_go_by_accuracy():
    model, y = sequences.train(WORDS, ORDERS, c2=0.01), sequences.token_labels(WORDS, ORDERS)
    assert cross_val_score(model, WORDS, y, cv=2).tolist() == [1, 1]
    assert model.fit(WORDS, y, WORDS, y).history_[-1]["dev"] == 1
    assert [row["dev"] for row in model.tune(WORDS, y, WORDS, y, c1=[1e4, 0], c2=[0.01]).search_] == [0.5, 1]


def test_it_saves_pickles_clones_and_goes_on(model):
    y, expected = sequences.token_labels(X[:200], CLASSES[:200]), sequences.probabilities(model, X[200:])
    for twin in (gmcrf.loads(model.to_bytes()), pickle.loads(pickle.dumps(model)), clone(model).fit(X[:200], y)):
        assert sequences.probabilities(twin, X[200:]) == expected
        assert accuracy(twin.set_params(warm_start=True).fit(X[:200], y)) >= 0.98
        assert accuracy(twin.partial_fit(X[:50], y[:50])) >= 0.98


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_new_class_keeps_to_its_own_states(is_loaded):
    model = sequences.train(WORDS, ORDERS, c2=0.01)
    if is_loaded:
        model = gmcrf.loads(model.to_bytes())
    inputs, classes = [*WORDS, *[list("bbb")] * 5], [*ORDERS, *["flat"] * 5]
    sequences.update(model, inputs, classes)
    assert sequences.classify(model, inputs) == classes
    assert model.log_likelihood([list("ab")], [[("up", 0), ("flat", 0)]]) == -np.inf


@pytest.mark.parametrize(
    ("inputs", "features"),
    [(WORDS, None), (WORDS, word.lower()), ([[{"letter": letter} for letter in x] for x in WORDS], None)],
)
def test_tokens_may_be_words_or_dicts(inputs, features):
    model = sequences.train(iter(inputs), iter(ORDERS), features=features, c2=0.01)
    assert sequences.classify(model, inputs) == ORDERS


@pytest.mark.parametrize(
    ("x", "name", "message"),
    [
        ([], "up", "sequence 1 is empty"),
        ("a b", "up", "sequence 1 must be a list of tokens"),
        (gmcrf.Document([["a"], ["b"]]), "up", "sequence 1 is a Document"),
        (["a"], None, "sequence 1 needs one class"),
        (["a"], np.nan, "sequence 1 needs one class"),
        (["a"], ["up"], "sequence 1 needs one class"),
    ],
)
def test_wrong_examples_are_refused(x, name, message):
    with pytest.raises(gmcrf.DataError, match=message):
        sequences.train([["a"], x], ["down", name])


def test_sample_weights_settle_a_tie():
    model = sequences.train([["a"], ["a"]], ["common", "rare"], sample_weight=[1, 5])
    assert sequences.classify(model, [["a"]]) == ["rare"]


def test_wrong_calls_are_refused():
    with pytest.raises(gmcrf.DataError, match="10 sequences but 1 classes"):
        sequences.train(WORDS, ["up"])
    with pytest.raises(ValueError, match="states must be"):
        sequences.train(WORDS, ORDERS, states=0)
    with pytest.raises(ValueError, match="not pairs"):
        sequences.classify(gmcrf.CRF().fit([["a"]], [["A"]]), WORDS)
