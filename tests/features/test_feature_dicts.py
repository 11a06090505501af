"""Feature dicts and lists mean what they mean to CRFsuite."""

import itertools
import random
from collections import Counter, OrderedDict, defaultdict
from types import MappingProxyType

import numpy as np
import pycrfsuite
import pytest

from gmcrf import CRF, Chain, DataError, Nodes
from gmcrf.templates import given
from tests.features.twins import features_of, marginals


def attributes(token, prefix=""):
    """The (name, value) pairs of a token."""
    if not isinstance(token, dict):
        return [(prefix + name, 1.0) for name in token]
    found = []
    for key, value in token.items():
        if isinstance(value, str | bytes):
            found.append((f"{prefix}{key}:{value.decode() if isinstance(value, bytes) else value}", 1.0))
        elif isinstance(value, dict | list | set):
            found += attributes(value, f"{prefix}{key}:")
        else:
            found.append((prefix + key, float(value)))
    return found


def random_token(rng, depth=0):
    """Its values are never negative, since CRFsuite drops features whose sum is."""
    names = ["a", "b", "a:b", "b:2", "é", "語", "x y"]
    if not depth and rng.random() < 0.2:
        return rng.choices(names, k=rng.randint(0, 4))
    kinds = [
        lambda: rng.choice([*names, ""]),
        lambda: rng.choice(names).encode(),
        lambda: rng.uniform(0, 2),
        lambda: rng.randint(0, 3),
        lambda: rng.random() < 0.5,
        lambda: rng.choice([np.float32, np.float64, np.int64])(rng.uniform(0, 3)),
        lambda: rng.choices(names, k=rng.randint(0, 3)),
        lambda: set(rng.choices(names, k=2)),
        lambda: random_token(rng, depth + 1) if depth < 2 else 1.0,
    ]
    return {key: rng.choice(kinds)() for key in rng.sample(names, rng.randint(0, 4))}


def random_corpus(seed, count=30, longest=6):
    rng = random.Random(seed)
    X = [[random_token(rng) for _ in range(rng.randint(1, longest))] for _ in range(count)]
    return X, [rng.choices("PQR", k=len(x)) for x in X]


def enumerated_marginals(model, x):
    states, transitions, classes = model.state_features_, model.transition_features_, model.classes_
    scores = [{c: sum(v * states.get((a, c), 0) for a, v in attributes(token)) for c in classes} for token in x]
    found = np.zeros((len(x), len(classes)))
    for labels in itertools.product(classes, repeat=len(x)):
        score = sum(own[label] for own, label in zip(scores, labels))
        score += sum(transitions.get(pair, 0) for pair in itertools.pairwise(labels))
        found[range(len(x)), [classes.index(label) for label in labels]] += np.exp(score)
    return found / found.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_seen_pairs_are_those_of_the_twin(seed):
    X, y = random_corpus(seed)
    model = CRF().fit(X, y)
    found = [(a, v, label) for x, ls in zip(X, y) for token, label in zip(x, ls) for a, v in attributes(token)]
    pairs = {(a, label) for a, _, label in found}
    transitions = {pair for labels in y for pair in itertools.pairwise(labels)}
    assert model.report_["weights"] == len(pairs) + len(transitions)
    moving = {a for a, value, _ in found if value}
    assert set(model.state_features_) == {pair for pair in pairs if pair[0] in moving}
    assert set(model.transition_features_) == transitions


def test_marginals_follow_from_the_twin_and_the_weights(level):
    model = CRF().fit(*random_corpus(3))
    for x in random_corpus(4, count=8, longest=4)[0]:
        np.testing.assert_allclose(marginals(model, [x]), enumerated_marginals(model, x), atol=1e-5)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("c1", "c2", "pairs"), [(0, 1, "seen"), (0, 0.3, "all"), (0.3, 0.2, "seen"), (0.5, 0.1, "all")]
)
def test_agrees_with_crfsuite(tmp_path, seed, c1, c2, pairs):
    X, y = random_corpus(10 + seed)
    params = {"c1": c1, "c2": c2, "epsilon": 1e-7, "delta": 1e-9}
    params |= dict.fromkeys(["feature.possible_states", "feature.possible_transitions"], pairs == "all")
    trainer = pycrfsuite.Trainer(params=params, verbose=False)
    for x, labels in zip(X, y):
        trainer.append(x, labels)
    trainer.train(str(tmp_path / "theirs"))
    theirs = pycrfsuite.Tagger()
    theirs.open(str(tmp_path / "theirs"))

    ours = CRF(c1=c1, c2=c2, pairs=pairs).fit(X, y)
    assert ours.classes_ == theirs.labels()
    assert ours.report_["weights"] == trainer.logparser.featgen_num_features
    assert ours.objective_ == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-4)
    info = theirs.info()
    for mine, other in [(ours.state_features_, info.state_features), (ours.transition_features_, info.transitions)]:
        assert max(abs(mine.get(key, 0) - other.get(key, 0)) for key in {*mine, *other}) < 0.02
    for x in random_corpus(20 + seed, count=10)[0]:
        best = theirs.tag(x)
        expected = [[theirs.marginal(label, t) for label in ours.classes_] for t in range(len(x))]
        np.testing.assert_allclose(marginals(ours, [x]), expected, atol=0.01)
        found = ours.predict_single(x)
        assert found == best or theirs.probability(found) == pytest.approx(theirs.probability(best), rel=0.01)


@pytest.mark.parametrize(
    ("token", "same"),
    [
        ({"k": "v"}, ["k:v"]),
        ({"k": ""}, ["k:"]),
        ({b"k": b"v"}, ["k:v"]),
        ({"a:b": "c"}, {"a": "b:c"}),
        (["b:2"], {"b:2": 1}),
        (["a", "a", "a"], {"a": 3}),
        ({"k": {"j": {"i": 2.5}}}, {"k:j:i": 2.5}),
        ({"k": ("a", "b")}, ["k:a", "k:b"]),
        ({"k": frozenset("ab")}, ["k:a", "k:b"]),
        ({"k": np.array(["a", "b"])}, ["k:a", "k:b"]),
        ({"k": np.str_("v"), "b": np.True_, "n": np.int8(2)}, {"k": "v", "b": 1, "n": 2}),
        ({"k": np.array(2.0)}, {"k": 2}),
        ({"k": None, "j": True, "e": [], "d": {}}, ["j"]),
        ({7: "v"}, ["7:v"]),
        (("a", "b"), ["a", "b"]),
        ({"a", "b"}, ["a", "b"]),
        (Counter("aab"), {"a": 2, "b": 1}),
        (OrderedDict(k=defaultdict(int, j=2)), {"k:j": 2}),
        (MappingProxyType({"k": MappingProxyType({"j": "v"})}), ["k:j:v"]),
    ],
)
def test_spellings_of_one_token(token, same):
    first, second = (CRF().fit([[one], [["other"]]], [["P"], ["Q"]]) for one in (token, same))
    assert first.state_features_ == pytest.approx(second.state_features_, abs=1e-4)
    np.testing.assert_allclose(marginals(first, [[same]]), marginals(first, [[token]]), atol=1e-6)


def test_odd_characters_keep_attributes_apart():
    values = ["a\0b", "a\0c", "a", "a\0", "\n", "\t", "é", "e\u0301", "😀", "\udc80", "\udc81", "x" * 70_000]
    X, y = [[{"w": value}] for value in values], [[i] for i in range(len(values))]
    model = CRF(c2=0.01).fit(X, y)
    assert model.predict(X) == y
    assert len(model.state_features_) == len(values)
    assert model.state_features_["w:\n", 4] > 0


def test_min_count_counts_occurrences_whatever_their_sign_or_label():
    X = [[{"thrice": -1, "twice": 5}], [{"thrice": -1, "twice": 5}], [{"thrice": 0.5}]]
    assert features_of(CRF(min_count=3).fit(X, [["P"], ["P"], ["Q"]])) == {"thrice"}


def test_dicts_on_the_chain_make_transitions_depend_on_the_input():
    rng = random.Random(0)
    X = [[{"start": rng.choice("01")}, *({"flip": rng.choice("ny")} for _ in range(5))] for _ in range(40)]
    y = [list(itertools.accumulate(x[1:], lambda b, t: b ^ (t["flip"] == "y"), initial=int(x[0]["start"]))) for x in X]
    assert CRF([Nodes(given), Chain(given)], c2=0.1).fit(X, y).predict(X) == y


def nested_in_itself():
    value = {}
    value["again"] = value
    return value


@pytest.mark.parametrize(
    "value",
    [np.nan, np.inf, -np.inf, np.float32("nan"), 1e300, 10**400, object(), 1j, ["a", 1], [["a"]], {"inner": np.nan}],
    ids=lambda value: type(value).__name__,
)
def test_bad_values_name_sequence_token_and_key(value):
    X, y = [[{"a": 1}], [{"a": 1}, {"b": 1}, {"culprit": value}]], [["P"], ["P", "Q", "P"]]
    with pytest.raises(DataError, match=r"sequence 1, token 2: .*culprit"):
        CRF().fit(X, y)
    with pytest.raises(DataError, match=r"sequence 1, token 2: .*culprit"):
        CRF().fit([X[1][:2]], [y[1][:2]]).predict(X)


@pytest.mark.parametrize("token", [None, 3, "word", {None: 1}, {("a", "b"): 1}, nested_in_itself()])
def test_bad_tokens_name_their_place(token):
    with pytest.raises(DataError, match="sequence 0, token 1: "):
        CRF().fit([[{"a": 1}, token]], [["P", "Q"]])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_first_fault_is_named_in_a_late_block(n_jobs):
    X = [[{"a": 1}, {"b": 1}] for _ in range(6000)]
    model = CRF(n_jobs=n_jobs).fit(X[:1], [["P", "Q"]])
    X[3500][1]["x"] = X[5900][0]["x"] = np.nan
    with pytest.raises(DataError, match="sequence 3500, token 1: "):
        model.predict(X)
    with pytest.raises(DataError, match="sequence 3500, token 1: "):
        model.fit(X, [["P", "Q"]] * len(X))
