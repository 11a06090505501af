"""Awkward but ordinary inputs to the estimator."""

import copy
import random

import numpy as np
import pandas as pd
import pytest

from gmcrf import CRF, DataError, DataWarning, Nodes, NotFittedError
from gmcrf.templates import word
from tests.model.corpora import dicts, marginals, words

X, y = dicts(0)


@pytest.fixture(scope="module")
def model():
    return CRF().fit(X, y)


def test_empty_sequences(model):
    padded = CRF().fit([[], *X[:5], [], *X[5:], []], [[], *y[:5], [], *y[5:], []])
    assert padded.objective_ == pytest.approx(model.objective_, rel=1e-5)
    assert model.predict([[], X[0], []]) == [[], model.predict_single(X[0]), []]
    assert model.predict_marginals([[]]) == [[]]
    assert model.predict_marginals([[]], as_arrays=True)[0].shape == (0, 3)
    assert model.predict_n_best([[]], 3) == [[([], 1.0)]]
    assert model.log_likelihood([[]], [[]]).tolist() == [0]
    assert model.infer([]).best() == model.predict_single([]) == []


def test_no_sequences(model):
    assert model.predict([]) == model.predict_marginals([]) == model.predict_n_best([], 2) == []
    assert model.predict_marginals([], as_arrays=True) == []
    assert model.log_likelihood([], []).shape == (0,)


@pytest.mark.parametrize("empty", [[], [[]], [[], []]])
def test_an_empty_training_set(empty):
    with pytest.raises(ValueError, match="no token"):
        CRF().fit(empty, empty)


def test_one_label_or_no_features():
    assert CRF().fit([[{"a": 1}, {"b": 1}]], [["P", "P"]]).predict([[{"c": 1}]]) == [["P"]]
    assert CRF().fit([[{}], [{}]], [["P"], ["Q"]]).predict([[{"c": 1}]]) == [["P"]]


def test_a_timestamp_does_not_stop_convergence(model):
    rng = random.Random(0)
    stamped = [[token | {"time": 1.7e9 + rng.randrange(10**6)} for token in x] for x in X]
    fitted = CRF().fit(stamped, y)
    assert fitted.converged_
    assert fitted.objective_ < 1.001 * model.objective_


@pytest.mark.parametrize("value", [2024, -1e6, 1e25])
def test_a_value_far_beyond_training(model, value):
    rows = marginals(model, [[token | {"length": value} for token in x] for x in X])
    np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-5)


def test_negative_values_are_kept():
    values = np.random.default_rng(0).uniform(-2, 0, 100)
    inputs, labels = [[{"x": v, "bias": 1}] for v in values], [["low" if v < -1 else "high"] for v in values]
    assert CRF(c2=0.01).fit(inputs, labels).score(inputs, labels) > 0.97


@pytest.mark.parametrize(
    "names",
    [
        (0, 1, 2),
        (-1, 10**12, 5),
        (0.5, 1.5, 2.5),
        ("é", "語:x", "a b\n"),
        ("", "\0", "None"),
        (("a", 1), ("a", 2), ()),
        (1, "1", b"1"),
    ],
)
def test_labels_come_back_as_they_were_given(model, names):
    renamed = dict(zip("DNV", names))
    gold = [[renamed[tag] for tag in tags] for tags in y]
    fitted = CRF().fit(X, gold)
    assert repr(fitted.predict(X)) == repr([[renamed[tag] for tag in tags] for tags in model.predict(X)])
    assert list(fitted.predict_marginals_single(X[0])[0]) == fitted.classes_
    assert fitted.evaluate(X, gold)["accuracy"] == model.score(X, y)


def test_numpy_labels_become_python_ones():
    fitted = CRF().fit(X, [np.array(["DNV".index(tag) for tag in tags]) for tags in y])
    assert {type(label) for labels in fitted.predict(X) for label in labels} == {int}


def test_classes_are_in_order_of_appearance():
    assert CRF().fit([[["a"], ["b"]], [["c"]]], [["Z", "A"], ["M"]]).classes_ == ["Z", "A", "M"]


def test_an_unseen_label_is_named(model):
    with pytest.raises(DataError, match=r"sequence 0, token 1: .*'ADJ'"):
        model.log_likelihood([[{}, {}]], [["D", "ADJ"]])
    with pytest.raises(DataError, match="'ADJ'"):
        model.infer([{}]).probability(["ADJ"])


def test_a_label_only_in_development_data():
    with pytest.warns(DataWarning, match="ADJ"):
        fitted = CRF().fit(X, y, [[{"w": "the"}, {"w": "red"}]], [["D", "ADJ"]])
    assert sorted(fitted.classes_) == ["D", "N", "V"]
    assert fitted.history_[-1]["dev"] == 0.5


def test_unseen_features_are_ignored(model):
    noisy = [[token | {"new": "x", "other": 9.0} for token in x] for x in X]
    np.testing.assert_allclose(marginals(model, noisy), marginals(model, X), atol=1e-6)
    np.testing.assert_array_equal(marginals(model, [[{"w": "zebra"}, []]]), marginals(model, [[{}, {}]]))


def test_raw_words_get_the_built_in_features():
    fitted = CRF().fit(
        [["walking", "cats"], ["dogs", "talking"], ["singing"], ["hats"]], [["V", "N"], ["N", "V"], ["V"], ["N"]]
    )
    assert fitted.predict([["jumping"], ["rats"]]) == [["V"], ["N"]]


@pytest.mark.parametrize(
    "x",
    [[{"w": "a"}, {"w": "b"}], [["a", "b"], ["c"]], ["the", "cat"], np.eye(2)],
    ids=["dicts", "lists", "words", "vectors"],
)
@pytest.mark.parametrize("method", ["predict", "predict_marginals"])
def test_one_sequence_points_to_predict_single(x, method):
    with pytest.raises(DataError, match="predict_single"):
        getattr(CRF().fit([x], [["P", "Q"]]), method)(x)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([["P"], ["P"]], "sequence 1 has 2 tokens but 1 label"),
        ([["P"]], "2 sequences but 1"),
        ([["P"], ["P", "Q"], []], "2 sequences but 3"),
        (["P", "PQ"], "sequence 0"),
        ([["P"], 3], "sequence 1"),
        ([["P"], ["P", {"a": 1}]], "sequence 1, token 1"),
    ],
)
def test_labels_that_do_not_fit(labels, message):
    inputs = [[["a"]], [["a"], ["b"]]]
    with pytest.raises(ValueError, match=message):
        CRF().fit(inputs, labels)
    with pytest.raises(ValueError, match=message):
        CRF().fit(inputs, [["P"], ["P", "Q"]]).score(inputs, labels)


def test_predictions_are_lists_whatever_their_lengths(model):
    found = model.predict([[{}, {}], [{}, {}]])
    assert all(isinstance(items, list) for items in (found, *found))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda lists: (iter(items) for items in lists),
        lambda lists: tuple(map(tuple, lists)),
        lambda lists: pd.Series(lists, index=range(len(lists), 0, -1)),
        lambda lists: [pd.Series(items, index=range(len(items), 0, -1)) for items in lists],
        lambda lists: np.array(lists, object),
    ],
    ids=["generators", "tuples", "series", "inner series", "object array"],
)
def test_other_containers(model, wrap):
    assert CRF().fit(wrap(X), wrap(y), wrap(X), wrap(y)).weights() == model.weights()
    assert model.predict(wrap(X)) == model.predict(X)
    assert model.score(wrap(X), wrap(y)) == model.score(X, y)


def test_data_frames_as_sequences(model):
    assert CRF().fit(map(pd.DataFrame, X), y).weights() == model.weights()


def test_inputs_are_left_alone():
    inputs, labels = copy.deepcopy((X, y))
    CRF().fit(inputs, labels).predict(inputs, allowed=labels)
    assert (inputs, labels) == (X, y)


def test_a_hundred_thousand_tokens():
    fitted = CRF([Nodes(word)], boundaries=True).fit(*words(0))
    x = ["the", "cat", "sees", "dogs"] * 25_000
    best = fitted.predict_single(x)
    assert best == ["D", "N", "V", "N"] * 25_000
    rows = marginals(fitted, [x])
    np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-5)
    assert fitted.log_likelihood([x], [best])[0] == pytest.approx(np.log(rows.max(axis=1)).sum(), rel=1e-4)


@pytest.mark.parametrize(
    "use",
    [
        lambda crf, _: crf.predict(X),
        lambda crf, _: crf.predict_single(X[0]),
        lambda crf, _: crf.predict_marginals(X),
        lambda crf, _: crf.predict_n_best(X, 2),
        lambda crf, _: crf.log_likelihood(X, y),
        lambda crf, _: crf.infer(X[0]),
        lambda crf, _: crf.score(X, y),
        lambda crf, _: crf.classes_,
        lambda crf, _: crf.state_features_,
        lambda crf, _: crf.weights(),
        lambda crf, folder: crf.save(folder / "m.crf"),
    ],
)
def test_use_before_fit(use, tmp_path):
    with pytest.raises(NotFittedError, match="not fitted"):
        use(CRF(), tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("c1", -1),
        ("c2", -0.1),
        ("c2", np.nan),
        ("c1", "0.1"),
        ("tol", -1),
        ("pairs", "sen"),
        ("min_count", 0),
        ("max_iter", 2.5),
        ("patience", 0),
        ("n_jobs", 0),
        ("boundaries", "no"),
        ("scheme", "IOB3"),
        ("templates", []),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name.removesuffix("s")):
        CRF(**{name: value}).fit(X, y)


@pytest.mark.parametrize("templates", ["chunk.tpl", word, [word]])
def test_things_that_are_not_templates(templates):
    with pytest.raises(TypeError, match="Nodes"):
        CRF(templates).fit(*words(0))
