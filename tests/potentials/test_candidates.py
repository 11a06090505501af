"""Candidate labels, against the same limits given token by token."""

import json
from collections import Counter, defaultdict

import numpy as np
import pytest
from click.testing import CliRunner

import gmcrf
from gmcrf import CRF, DataError
from gmcrf.cli import commands
from gmcrf.templates import Chain, Nodes, bias, candidates, column, given, word
from tests.oracle import Recursion

FEATURES = [Nodes(bias, word, word[-1], word.suffix(1)), Chain()]


def corpus(seed, labels=60, size=150):
    """Words of very different frequencies, each with up to three labels."""
    random = np.random.default_rng(seed)
    numbers = [random.zipf(1.2, random.integers(1, 12)) % 500 for _ in range(size)]
    y = [[f"L{(7 * n + random.integers(1 + n % 3)) % labels}" for n in own] for own in numbers]
    return [[f"w{n}" for n in own] for own in numbers], y


def lists_of(X, y, least):
    pairs = [pair for x, labels in zip(X, y) for pair in zip(x, labels) if pair[1] is not None]
    counts, seen = Counter(text for text, _ in pairs), defaultdict(set)
    for text, label in pairs:
        seen[text].add(label)
    return {text: labels for text, labels in seen.items() if counts[text] >= least}


def possible(model, x):
    return [{label for label, p in row.items() if p > 0} for row in model.predict_marginals_single(x)]


def recursion(model, x, lists):
    """From the listed weights alone."""
    states, links, classes = model.state_features_, model.transition_features_, model.classes_
    nodes = [
        [
            sum(states.get((name, label), 0) for name in ("bias", f"word={text}"))
            if label in lists.get(text, classes)
            else -np.inf
            for label in classes
        ]
        for text in x
    ]
    return Recursion(nodes, [[links.get((a, b), 0) for b in classes] for a in classes])


@pytest.mark.parametrize("labels", [5, 60])
def test_the_model_is_the_restricted_one(labels):
    (X, y), (X_test, _) = corpus(0, labels), corpus(1, labels, 20)
    model = CRF([Nodes(bias, word, candidates(min_count=3)), Chain()], c2=0.1).fit(X, y)
    lists = lists_of(X, y, 3)
    assert {len(own) for own in lists.values()} == {1, 2, 3}
    for x, marginals, best in zip(X_test, model.predict_marginals(X_test, as_arrays=True), model.predict(X_test)):
        oracle = recursion(model, x, lists)
        np.testing.assert_allclose(marginals, oracle.marginals, atol=1e-5)
        assert oracle.score(list(map(model.classes_.index, best))) == pytest.approx(oracle.best_score, abs=1e-4)
    oracles = [recursion(model, x, lists) for x in X]
    loss = sum(o.log_partition - o.score(list(map(model.classes_.index, gold))) for o, gold in zip(oracles, y))
    assert model.objective_ == pytest.approx(loss + 0.1 * sum(w.value**2 for w in model.weights()), rel=1e-5)


def test_they_are_saved(tmp_path):
    X, y = corpus(0)
    model = CRF([FEATURES, Nodes(candidates(min_count=3, lexicon={"new": ["L7"]}))], tol=1e-2).fit(X, y)
    model.save(tmp_path / "model")
    x = [*X[0], "new", "unknown"]
    assert gmcrf.load(tmp_path / "model").predict_marginals_single(x) == model.predict_marginals_single(x)


def test_a_lexicon_limits_words_however_rare():
    X, y = [["a", "b", "c", "c"]], [["A", "B", "C", "C"]]
    lexicon = {"a": ["B"], "d": {"A", "no such label"}, "e": "C", "f": ["no such label"]}
    model = CRF(Nodes(word, candidates(min_count=None, lexicon=lexicon))).fit(X, y)
    assert possible(model, list("acdef")) == [set("AB"), set("ABC"), {"A"}, {"C"}, set("ABC")]


def test_a_lexicon_may_give_a_lone_number():
    model = CRF(Nodes(word, candidates(lexicon={"d": 2}))).fit([list("abc")], [[1, 2, 3]])
    assert possible(model, ["d"]) == [{2}]


def test_a_lowered_key_lowers_the_lexicon():
    limits = candidates(word.lower(), lexicon={"May": ["A"], "may": ["B"], "Paris": ["C"]})
    model = CRF(Nodes(word, limits)).fit([list("abc")], [list("ABC")])
    assert possible(model, ["MAY", "Paris"]) == [set("AB"), {"C"}]


def test_a_lexicon_of_other_labels_is_refused():
    with pytest.raises(ValueError, match=r"names none of the model's labels, such as .*B-LOC"):
        CRF(Nodes(word, candidates(lexicon={"Paris": "LOC"}))).fit([["in", "Rome"]], [["O", "B-LOC"]])


def test_dict_tokens_and_transformed_keys():
    X = [[{"w": "The"}, {"w": "the"}, {"w": "cat"}]]
    model = CRF([Nodes(given, candidates(column("w").lower(), 2)), Chain()]).fit(X, [["D", "D", "N"]])
    assert possible(model, [{"w": "THE"}, {"w": "cat"}]) == [{"D"}, {"D", "N"}]


def test_only_labelled_occurrences_count():
    X, y = [list("aaabbbcc")], [["A", None, None, "B", {"B", "C"}, None, "C", "C"]]
    model = CRF([Nodes(word, candidates(min_count=2)), Chain()]).fit(X, y)
    assert possible(model, list("abc")) == [set("ABC"), set("BC"), {"C"}]


@pytest.mark.parametrize(
    ("scheme", "labels"),
    [
        ("IOB2", ["O", "B-X", "I-X", "B-Y"]),
        ("IOB1", ["O", "I-X", "I-X", "I-Y"]),
        ("IOBES", ["O", "B-X", "E-X", "S-Y"]),
        ("IOBES", ["S-Z", "B-X", "E-X", "S-Y"]),
    ],
)
def test_every_sentence_has_a_labelling_under_a_scheme(scheme, labels):
    model = CRF(Nodes(word, candidates(min_count=1)), scheme=scheme).fit([list("abcd")], [labels])
    X = [list(np.random.default_rng(seed).choice(list("abcd"), 1 + seed % 5)) for seed in range(60)]
    for x, predicted in zip(X, model.predict(X)):
        assert all(label == labels[0] for text, label in zip(x, predicted) if text == "a")
        assert all(label.endswith("Y") for text, label in zip(x, predicted) if text == "d")


def test_more_training_adds_to_the_lists_and_counts():
    (X, y), (X_more, y_more) = corpus(0, 20, 60), corpus(1, 30, 60)
    model = CRF([FEATURES, Nodes(candidates(min_count=3))], tol=1e-2).fit(X, y).partial_fit(X_more, y_more)
    lists, words = lists_of(X + X_more, y + y_more, 3), [f"w{n}" for n in range(500)]
    assert possible(model, words) == [lists.get(text, set(model.classes_)) for text in words]


@pytest.mark.parametrize("trainer", ["sgd", "perceptron"])
def test_online_trainers(trainer):
    X, y = corpus(0)
    model, lists = CRF([FEATURES, Nodes(candidates(min_count=3))], trainer=trainer).fit(X, y), lists_of(X, y, 3)
    assert model.score(X, y) > 0.6
    assert all(label in lists.get(text, [label]) for pair in zip(X, model.predict(X)) for text, label in zip(*pair))


def test_a_fixed_label_outside_the_candidates_is_refused():
    model = CRF(Nodes(word, candidates(min_count=1))).fit([["a", "b"]], [["A", "B"]])
    with pytest.raises(DataError, match="no labelling obeys the constraints"):
        model.predict([["a"]], allowed=[["B"]])


def test_bad_arguments():
    with pytest.raises(ValueError, match="a feature of Nodes"):
        CRF(Chain(candidates())).fit([["a", "b"]], [["A", "B"]])
    with pytest.raises(ValueError, match="min_count must be a positive integer"):
        candidates(min_count=0)
    with pytest.raises(TypeError, match="must be one field"):
        candidates(5)
    with pytest.raises(TypeError, match="a dict from words"):
        candidates(lexicon=["a"])


def test_the_command(tmp_path):
    X, y = corpus(0)
    data, path = tmp_path / "train.txt", str(tmp_path / "model")
    data.write_text("".join("".join(map("{} {}\n".format, *pair)) + "\n" for pair in zip(X, y)))
    result = CliRunner().invoke(commands, ["train", str(data), "-o", path, "--candidates", "4", "-q", "--json"])
    assert json.loads(result.stdout)["engine"] == "chain"
    lists = lists_of(X, y, 4)
    assert possible(gmcrf.load(path), list(lists)) == list(lists.values())
