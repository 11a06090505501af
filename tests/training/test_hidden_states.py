"""Hidden states come to differ, whether they are sets of labels or a layer that is never labelled."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import gmcrf
from gmcrf import CRF, Between, Chain, DataError, Nodes
from gmcrf.templates import bias, given, word

# Two classes of sequence, which pass three points in opposite orders.
RANDOM, MEANS = np.random.default_rng(0), np.array([[2, 0], [-1, 1.7], [-1, -1.7]])
CLASSES = RANDOM.integers(2, size=300)
X = [MEANS[(RANDOM.integers(3) + np.arange(12) * (2 * c - 1)) % 3] + RANDOM.normal(0, 0.7, (12, 2)) for c in CLASSES]


def classifier(states=3, **params):
    y = [[{(c, state) for state in range(states)}] * 12 for c in CLASSES[:200].tolist()]
    return CRF([Nodes(given, bias), Chain(forbid=lambda a, b: a[0] != b[0])], c2=0.1, **params), y


def accuracy(model):
    firsts = [marginals[0] for marginals in model.predict_marginals(X[200:])]
    return np.mean([sum(p for (c, _), p in first.items() if c == 1) > 0.5 for first in firsts] == CLASSES[200:])


@pytest.mark.parametrize(
    ("states", "params"),
    [
        *((3, {"random_state": seed}) for seed in range(3)),
        (4, {}),
        (6, {}),
        *((3, {"trainer": name, "max_iter": 15}) for name in ("sgd", "adagrad", "perceptron", "passive-aggressive")),
    ],
    ids=repr,
)
def test_sets_of_labels_classify_whole_sequences(states, params):
    model, y = classifier(states, **params)
    assert accuracy(model.fit(X[:200], y)) >= 0.98


def test_the_seed_decides_the_start():
    model, y = classifier(tol=0.1)
    first, again, other = (clone(model).set_params(random_state=seed).fit(X[:200], y).weights() for seed in (0, 0, 1))
    assert first == again != other


def test_a_search_recovers_from_a_penalty_that_makes_the_states_alike():
    model, y = classifier()
    dev = [[(c, 0)] * 12 for c in CLASSES[200:].tolist()]
    model.tune(X[:200], y, X[200:], dev, c1=[1e4, 0], c2=[0.1])
    assert model.search_[0]["active"] == 0 < model.search_[1]["active"]


@pytest.mark.parametrize(
    "labels", [["B-X", "I-X", "O"], ["B-X", None, "O"], [{"B-X", "B-Y"}, None, "B-X"], [None, None, "B-Y"]]
)
@pytest.mark.parametrize("scheme", ["plain", "auto"])
def test_labels_that_the_gold_tells_apart_start_at_zero(labels, scheme):
    starts = []
    model = CRF([Nodes(word), Chain()], scheme=scheme)
    model.fit([list("abc"), list("cd")], [labels, ["O", "B-X"]], callback=lambda _, now: starts.append(now()) or True)
    assert starts[0].weights() == []


def exclusive_or(seed):
    """No weights of the two words alone can give the label."""
    bits = np.random.default_rng(seed).integers(2, size=(40, 3, 2))
    X = [[{f"a{a}": 1.0, f"b{b}": 1.0} for a, b in rows] for rows in bits]
    return X, [{"label": ["B-X" if a != b else "O" for a, b in rows]} for rows in bits]


@pytest.mark.parametrize("scheme", [None, "IOB2"])
def test_a_hidden_layer_learns_what_no_linear_model_can(scheme):
    templates = [Nodes(given, layer="unit"), Between(["unit", "label"])]
    model = CRF(templates, hidden_states={"unit": 4}, c2=0.01, scheme=scheme).fit(*exclusive_or(0))
    assert model.classes_["unit"] == [0, 1, 2, 3]
    assert model.score(*exclusive_or(1)) == 1
    loaded = gmcrf.loads(model.to_bytes())
    assert loaded.hidden_states == {"unit": 4}
    assert pickle.loads(pickle.dumps(model)).weights() == clone(model).fit(*exclusive_or(0)).weights()
    assert loaded.partial_fit(*exclusive_or(2)).score(*exclusive_or(1)) == 1


def with_hidden_layer(**params):
    return CRF([Nodes(given, layer="unit"), Between(["unit", "label"])], hidden_states={"unit": 8}, **params)


@pytest.mark.parametrize("seed", range(4))
def test_a_hidden_layer_learns_under_the_default_penalty(seed):
    model = with_hidden_layer(random_state=seed).fit(*exclusive_or(0))
    assert (model.score(*exclusive_or(1)), model.report_["params"]["c2"]) == (1, 1)


def test_on_too_little_data_for_the_default_penalty_a_weaker_one_is_used():
    inputs, y = (part[:14] for part in exclusive_or(0))
    with pytest.warns(gmcrf.ConvergenceWarning, match="'unit' all end alike; using c2=0.1"):
        assert with_hidden_layer().fit(inputs, y).score(*exclusive_or(1)) == 1
    with pytest.warns(gmcrf.ConvergenceWarning, match="with c2=30, .* lower the penalties"):
        assert with_hidden_layer(c2=30).fit(inputs, y).report_["params"]["c2"] == 30


def test_a_set_of_hidden_states_is_scored_as_one_label():
    other, words = {"other 1", "other 2"}, [["Dr", "Lee", "left"]]
    model = CRF([Nodes(word), Chain()], c2=0.1).fit(words, [[other, "NAME", other]])
    scores = model.evaluate(words, [[other, other, other]])
    assert (scores["tokens"], scores["accuracy"]) == (3, pytest.approx(2 / 3))
    assert model.evaluate(words, [[{"other 1", "NAME"}, "NAME", None]])["tokens"] == 1  # a doubt is not scored


def test_wrong_hidden_layers_are_refused():
    model = CRF([Nodes(given, layer="unit"), Between(["unit", "label"])])
    with pytest.raises(DataError, match="give its size in hidden_states"):
        model.fit(*exclusive_or(0))
    for setting, cause in [
        (3, "hidden_states must be"),
        ({"unit": 0}, "hidden_states must be"),
        ({"units": 2}, "the templates have only"),
        ({"unit": 2, "label": 2}, "needs a labelled layer"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.set_params(hidden_states=setting).fit(*exclusive_or(0))
