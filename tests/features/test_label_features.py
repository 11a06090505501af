"""Features of labels. Their objectives and gradients are tested with the other graphs', in tests/training."""

import numpy as np
import pytest

import gmcrf
from gmcrf import Chain, DataError, Nodes, Skip
from gmcrf.templates import bias, computed, equal, of_labels, same_type, word

X = [["Ada", "Lee", "met", "Lee"], ["Oslo", "met", "Oslo"]]
y = [["B-P", "I-P", "O", "B-P"], ["B-L", "O", "B-L"]]


def fit(*templates, **params):
    return gmcrf.CRF(templates, **params).fit(X, y)


def weights(model):
    return {weight.feature: weight.value for weight in model.weights()}


@pytest.mark.parametrize("scheme", ["plain", "IOB2"])
@pytest.mark.parametrize(
    ("built_in", "function"), [(equal, lambda a, b: a == b), (same_type, lambda a, b: a[2:] == b[2:])]
)
def test_three_spellings_of_one_feature(built_in, function, scheme):
    def tables(x, scopes, firsts, seconds):
        return [[[function(a, b) for b in seconds] for a in firsts]] * len(scopes)

    features = built_in(), of_labels(function), computed(tables)
    [first], *others = (fit(Skip(feature, bias=False), scheme=scheme).weights() for feature in features)
    assert (first.feature, first.labels) == (built_in.__name__, ())
    assert [weight.value for [weight] in others] == pytest.approx([first.value] * 2, abs=1e-3)


def test_one_weight_for_each_attribute_that_is_frequent_enough():
    feature = of_labels(lambda label: label == "O", [bias, word], name="outside")
    assert set(weights(fit(Nodes(feature), min_count=2))) == {
        "outside",
        *(f"outside * word={text}" for text in ("Lee", "met", "Oslo")),
    }


def test_a_pruned_table_still_forbids():
    def never_outside_first(x, scopes, labels):
        return [[-np.inf if (t, label) == (0, "O") else t for label in labels] for (t,) in scopes]

    model = fit(Nodes(computed(never_outside_first)), c1=100)
    assert not model.weights()
    assert [row["O"] for row in model.predict_marginals_single(["a", "b"])] == pytest.approx([0, 0.25])


def test_lambdas_are_saved_under_their_own_names(tmp_path):
    functions = {"lambda": lambda a, b: a == "O", "lambda_2": lambda a, b: b == "B-L"}
    model = fit(Chain(map(of_labels, functions.values()), bias=False))
    model.save(tmp_path / "model.crf")
    assert gmcrf.load(tmp_path / "model.crf", functions).predict_marginals(X) == model.predict_marginals(X)


def filled(value):
    return computed(lambda x, scopes, labels: np.full((len(scopes), len(labels)), value), "mine")


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (filled(np.nan), "sequence 0: mine gave nan"),
        (filled(np.inf), "sequence 0: mine gave inf"),
        (filled("high"), "sequence 0: mine must give numbers"),
        (filled(-np.inf), "sequence 0: no labelling fits"),
        (computed(lambda *_: np.zeros((4, 3)), "mine"), r"mine must give the shape \(4, 4\), not \(4, 3\)"),
        (of_labels(lambda label: np.nan, name="mine"), "mine gave nan"),
        (of_labels(lambda label: None, name="mine"), "mine gave nan"),
        (of_labels(lambda label: [1, 2], name="mine"), "mine must give one number"),
        (of_labels(lambda label: -np.inf, name="mine"), "mine gave -inf; use `forbid`"),
    ],
)
def test_bad_values_are_named(feature, message):
    with pytest.raises(DataError, match=message):
        fit(Nodes(feature))


@pytest.mark.parametrize("objective", ["likelihood", "piecewise", "pseudolikelihood"])
def test_gold_that_a_computed_table_forbids(objective):
    def no_places(x, scopes, firsts, seconds):
        return [[[-np.inf if b == "B-L" else 0 for b in seconds]] * len(firsts)] * len(scopes)

    with pytest.raises(DataError, match="sequence 1: no labelling fits"):
        fit(Skip(computed(no_places)), objective=objective)


def test_features_of_labels_do_not_nest():
    with pytest.raises(TypeError, match="times takes features of the input"):
        equal(times=[word, equal()])
