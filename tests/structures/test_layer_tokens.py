"""Layers of different lengths, against an enumeration that reads only the model's listed weights."""

import json
import pickle
from collections import Counter
from itertools import combinations, pairwise, product

import numpy as np
import pytest

import gmcrf
from gmcrf.data import layer_tokens
from gmcrf.model.fit import streams
from gmcrf.structures.graph import structure
from gmcrf.templates import Between, Chain, Cliques, Nodes, Segments, bias, computed, equal, given, word
from tests.model.fixtures import make_extensions, make_layers

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")


def pairs(x):
    return [a + b for a, b in combinations(x, 2)]


def whole(x):
    return [{"length": str(len(x))}]


def arguments(x):
    return [(i, j, n) for n, (i, j) in enumerate(combinations(range(len(x)), 2))]


def members(x):
    return [(0, t) for t in range(len(x))]


TEMPLATES = [
    Nodes(word, layer="pair", tokens=pairs),
    Nodes(word, layer="tag"),
    Nodes(given, layer="topic", tokens=whole),
    Chain(layer="pair"),
    Cliques("arguments", arguments, word, layers=["tag", "tag", "pair"]),
    Cliques("members", members, word, layers=["topic", "tag"]),
]
FUNCTIONS = {function.__name__: function for function in (pairs, whole, arguments, members)}
INPUTS = [["a", "b", "b"], [], ["b"], ["b", "a"]]


def draw(count, seed=0):
    random = np.random.default_rng(seed)
    X = [random.choice(["a", "b"], random.integers(4)).tolist() for _ in range(count)]
    y = []
    for x in X:
        tags = [token.upper() if random.random() < 0.9 else "A" for token in x]
        related = ["same" if a == b else "other" for a, b in combinations(tags, 2)]
        y.append({"pair": related, "tag": tags, "topic": ["long" if len(x) > 1 else "short"]})
    return X, y


X, Y = draw(60)


def fit(X=X, y=Y, templates=TEMPLATES, **settings):
    return gmcrf.CRF(templates, **settings).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fit(tol=1e-9)


def counts(x, y):
    """How often each (template, feature, labels) fires."""
    pair, tag, [topic] = y["pair"], y["tag"], y["topic"]
    fired = [("nodes", f"length:{len(x)}", (topic,))]
    fired += [("nodes", f"word={token}", (label,)) for token, label in zip([*pairs(x), *x], [*pair, *tag])]
    fired += [("chain", "bias", labels) for labels in pairwise(pair)]
    for i, j, n in arguments(x):
        fired += [("arguments", name, (tag[i], tag[j], pair[n])) for name in ("bias", f"word={x[i]}{x[j]}")]
    fired += [("members", name, (topic, label)) for token, label in zip(x, tag) for name in ("bias", f"word={token}")]
    return Counter(fired)


def weights_of(model):
    return {weight[:3]: weight.value for weight in model.weights()}


def enumerate_answers(model, x):
    """Every answer, and its probability."""
    lengths, weights = {"pair": len(pairs(x)), "tag": len(x), "topic": 1}, weights_of(model)
    choices = [map(list, product(model.classes_[name], repeat=length)) for name, length in lengths.items()]
    answers = [dict(zip(lengths, labels)) for labels in product(*choices)]
    masses = np.exp([sum(weights.get(key, 0) * n for key, n in counts(x, y).items()) for y in answers])
    return answers, masses / masses.sum()


def agrees(answer, partial):
    return all(known in (None, label) for name in partial for known, label in zip(partial[name], answer[name]))


def hide(y):
    """Every other answer loses its pairs and its tags A."""
    partial = [{"tag": [None if tag == "A" else tag for tag in one["tag"]], "topic": one["topic"]} for one in y]
    return [partial[i] if i % 2 else y[i] for i in range(len(y))]


def test_every_question_agrees_with_enumeration(model):
    d = model.distribution(INPUTS)
    ranked, samples = d.n_best(3), d.sample(2000, seed=0)
    for i, x in enumerate(INPUTS):
        answers, p = enumerate_answers(model, x)
        assert d.best()[i] == model.predict_single(x) == answers[p.argmax()]
        assert d.entropy[i] == pytest.approx(-p @ np.log(p), abs=1e-4)
        assert [q for _, q in ranked[i]] == pytest.approx(sorted(p)[::-1][:3], abs=1e-5)
        assert all(p[answers.index(y)] == pytest.approx(q, abs=1e-5) for y, q in ranked[i])
        assert np.bincount(list(map(answers.index, samples[i])), minlength=len(p)) / 2000 == pytest.approx(p, abs=0.04)
        for name, classes in model.classes_.items():
            ones = np.array([y[name] for y in answers], object)[:, :, None] == np.array(classes, object)
            np.testing.assert_allclose(d.marginals[i][name], np.tensordot(p, ones, 1), atol=1e-5)


def test_evidence_and_partial_answers_agree_with_enumeration(model):
    evidence = [{"pair": [None, "same", None]}, {"topic": ["long"]}, {"tag": ["A"], "pair": []}, {"pair": ["same"]}]
    best, log_p = model.predict(INPUTS, allowed=evidence), model.log_likelihood(INPUTS, evidence)
    for i, x in enumerate(INPUTS):
        answers, p = enumerate_answers(model, x)
        p *= [agrees(y, evidence[i]) for y in answers]
        assert best[i] == answers[p.argmax()]
        assert log_p[i] == pytest.approx(np.log(p.sum()), abs=1e-4)
    posterior = model.infer(["a", "b", "a", "b"])
    wanted = posterior.probability({"pair": [None] * 4 + ["same", "other"]})
    assert posterior.span_probability(4, ["same", "other"], "pair") == pytest.approx(wanted, abs=1e-5)
    assert posterior.pair_marginals["pair"].shape == (5, 2, 2)


@pytest.mark.parametrize("y", [Y[:24], hide(Y[:24])], ids=["full", "partial"])
def test_training_ends_where_the_enumerated_gradient_is_zero(y):
    model = fit(X[:24], y, tol=1e-9)
    gradient = {key: 2 * value for key, value in weights_of(model).items()}
    for x, gold in zip(X, y):
        answers, p = enumerate_answers(model, x)
        q = p * [agrees(answer, gold) for answer in answers]
        for answer, residual in zip(answers, p - q / q.sum()):
            for key, n in counts(x, answer).items():
                if key in gradient:
                    gradient[key] += residual * n
    assert max(map(abs, gradient.values())) < 0.02


def test_blocks_and_streams_change_nothing(model, monkeypatch):
    monkeypatch.setattr(structure, "BLOCK_TOKENS", (8, 8))
    monkeypatch.setattr(layer_tokens, "BLOCK_TOKENS", 5)
    monkeypatch.setattr(streams, "LISTED_TOKENS", 20)
    monkeypatch.setattr(streams, "PIECE_TOKENS", 20)
    streamed = fit(iter(X), iter(Y), tol=1e-9)
    assert weights_of(streamed) == pytest.approx(weights_of(model), abs=0.02)
    assert streamed.predict(X) == model.predict(X)
    assert streamed.log_likelihood(X, Y) == pytest.approx(model.log_likelihood(X, Y), abs=0.02)
    assert streamed.evaluate(X, Y) == model.evaluate(X, Y)


def test_scores_count_each_layers_own_tokens(model):
    weights, predicted = np.arange(len(X)) % 3, model.predict(X)
    for name, scores in model.evaluate(X, Y).items():
        right = [a == b for gold, guess in zip(Y, predicted) for a, b in zip(gold[name], guess[name], strict=True)]
        assert scores["accuracy"] == pytest.approx(np.mean(right))
    repeated = np.repeat(np.arange(len(X)), weights)
    assert model.score(X, Y, weights) == pytest.approx(model.score([X[i] for i in repeated], [Y[i] for i in repeated]))


@pytest.mark.parametrize(
    "settings",
    [{"trainer": name, "max_iter": 5} for name in ("sgd", "adagrad", "perceptron", "passive-aggressive", "arow")]
    + [{"objective": "piecewise"}, {"objective": "pseudolikelihood"}, {"inference": "loopy"}],
    ids=str,
)
def test_every_way_of_training_learns(settings):
    assert fit(**settings).score(X, Y) > 0.85


def test_tuning_and_further_training():
    model = gmcrf.CRF(TEMPLATES).tune(X, Y, c1=[0], c2=[1, 0.1])
    assert model.score(X, Y) > 0.85
    new = {"pair": ["new"], "tag": ["C", "C"], "topic": ["long"]}
    assert model.partial_fit([["c", "c"]] * 20, [new] * 20).predict_single(["c", "c"]) == new


def test_a_model_is_saved_pickled_and_fitted_again(model):
    for twin in (gmcrf.loads(model.to_bytes(), FUNCTIONS), pickle.loads(pickle.dumps(model))):
        assert twin.predict_marginals(INPUTS) == model.predict_marginals(INPUTS)
        again = gmcrf.CRF(**twin.get_params(deep=False)).fit(X, Y)
        assert weights_of(again) == pytest.approx(weights_of(model), abs=0.02)


def test_the_saved_model_keeps_its_answers():
    expected = json.loads((make_layers.HERE / "layer_tokens.json").read_text())
    answers = make_extensions.answers(gmcrf.load(make_layers.HERE / "layer_tokens.crf", make_layers.FUNCTIONS))
    assert answers == expected | {"log_partition": pytest.approx(expected["log_partition"], abs=1e-4)}


@pytest.mark.parametrize(("layer", "at", "token"), [("pair", 5, "ab"), ("tag", 3, "b"), ("topic", 0, "4")])
def test_explanations_and_pictures_name_each_layers_tokens(model, layer, at, token):
    x = ["a", "a", "a", "b"]
    why = model.explain(x, at, layer=layer)
    chosen, rival = model.log_likelihood([x, x], [why.labelling, why.rival])
    assert why.difference == pytest.approx(chosen - rival, abs=1e-4)
    assert repr(why).startswith(f"{token} [{at}] is")
    assert why.rows(1000)
    assert model.show(x, layer=layer).tokens[at] == token


def test_features_of_labels_see_the_input_and_each_layers_positions():
    seen = []

    def table(x, scopes, *classes):
        seen.append(scopes.tolist() == list(map(list, arguments(x))))
        return np.ones((len(scopes), *map(len, classes)))

    joined = Cliques("arguments", arguments, [computed(table), equal(word)], layers=["tag", "tag", "pair"])
    fit(templates=[*TEMPLATES[:3], joined], max_iter=2)
    assert seen and all(seen)


def test_a_lone_layer_of_documents_has_a_span_scheme():
    def halves(x):
        return gmcrf.Document([x, x[:1]])

    x, y = ["a", "b"], ["B-X", "I-X", "B-X"]
    model = fit([x], [y], [Nodes(word, tokens=halves), Nodes(bias), Chain()], scheme="auto")
    assert model.predict([x]) == [y] == [model.predict_n_best([x], 2)[0][0][0]]
    assert model.score([x], [y], [2]) == 1
    with pytest.raises(gmcrf.DataError, match="raw text cannot take the layer 'label'"):
        model.spans("a b")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"pair": ["same"] * 2}, "sequence 1 has 1 tokens but 2 labels in the layer 'pair'"),
        ({"topic": "long"}, "sequence 1: the labels of 'topic' must be a list"),
        ({"pair": [set()]}, "sequence 1, token 0 of pairs: the set"),
    ],
)
def test_wrong_labels_are_refused(model, labels, message):
    for call in (fit, model.log_likelihood, model.evaluate):
        with pytest.raises(gmcrf.DataError, match=message):
            call([X[0], ["a", "b"]], [Y[0], labels])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (Between(["tag", "pair"]), "have different tokens"),
        (Nodes(layer="pair", tokens=whole), "two different functions"),
        (Cliques("c", members, word.of(0), layers=["topic", "tag"]), "reads the layer 'topic'"),
        (Cliques("c", members, layers=["tag", "topic"]), r"its members' layers have \[\d, 1\] tokens"),
        (Nodes(layer="size", tokens=len), "len must give a list of tokens"),
        (Segments(), "only in a graph of cliques"),
    ],
)
def test_templates_that_do_not_suit_are_refused(template, message):
    with pytest.raises(ValueError, match=message):
        fit(templates=[*TEMPLATES, template])


@pytest.mark.parametrize("trainer", ["lbfgs", "sgd"])
def test_forbidden_gold_is_placed_in_its_layer(trainer):
    y = [*Y, {"pair": ["same", "same", "odd"], "tag": ["A"] * 3, "topic": ["long"]}]
    with pytest.raises(gmcrf.DataError, match="sequence 60, token 2 of pairs: nodes forbids"):
        fit([*X, ["a"] * 3], y, [*TEMPLATES, Nodes(layer="pair", forbid="odd")], trainer=trainer)


def test_what_needs_the_inputs_tokens_refuses_them():
    with pytest.raises(gmcrf.DataError, match="not raw texts"):
        fit(["a b"], [[(0, 1, "X")]], [Nodes(word, tokens=pairs)])
    with pytest.raises(gmcrf.DataError, match="expectations cannot take the layer 'pair'"):
        gmcrf.CRF(TEMPLATES).fit(X, Y, expectations=gmcrf.Expect(word, {"a": "A"}, layer="tag"))
    with pytest.raises(gmcrf.DataError, match="tokens of its own"):
        fit([["a"]], [["A"]], [Nodes(given, tokens=whole)]).to_bytes("crfsuite")
