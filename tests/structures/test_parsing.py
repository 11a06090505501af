"""Parsers: a CRF of Brackets and Rules."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, Brackets, Chain, DataError, Rules
from gmcrf.features.spans import span_count, span_in, span_length, span_text
from gmcrf.model.inputs import packed
from gmcrf.templates import column, given, word
from tests.engines.charts import Enumerated
from tests.structures.treebanks import examples

X, Y = examples(0, 40)
X_TEST, Y_TEST = examples(1, 20)
tag = column(1)


def parser(**params):
    ends = [tag, tag.of(0), tag[1], word[1], word.of(0)[-1]]
    return CRF(
        [Brackets(ends, tag.of(0) & tag, span_length(1, 2, 4)), Rules(word, tag, tag[-1])], **{"c2": 0.1} | params
    )


@pytest.fixture(scope="module")
def model():
    return parser(n_jobs=1).fit(X, Y)


def derivations(model, sentence):
    """Every (tree, score), read from the four tables cell by cell."""
    layer, n = model.fitted_.structure.layers[0], len(sentence)
    spans, rules, opens, closes = model.fitted_.score(packed([sentence]))._tables
    row = {span: number for number, span in enumerate(zip(*np.triu_indices(n)))}

    def under(symbol, i, j):
        own = spans.dense[row[i, j - 1]].astype(float) + opens.dense[i] + closes.dense[j - 1]
        for state, chain in enumerate(layer.chains):
            if chain[0] != symbol:
                continue
            shown = tuple((i, j, layer.classes[s]) for s in chain if s < len(layer.classes))
            if j == i + 1 and chain[-1] == layer.word:
                yield shown, own[state] + own[len(layer.chains)]
            for rule, (parent, left, right) in enumerate(layer.rules.tolist()):
                for k in range(i + 1, j) if parent == chain[-1] else ():
                    total = own[state] + own[len(layer.chains)] + rules.shared[rule] + rules.dense[k - 1, rule]
                    lefts = list(under(left, i, k))
                    for second, b in under(right, k, j) if lefts else ():
                        yield from ((shown + first + second, total + a + b) for first, a in lefts)

    return [found for root in (*range(len(layer.classes)), layer.word) for found in under(root, 0, n)]


def test_it_learns_attachment(model):
    assert model.report_["engine"] == "cky" and model.converged_
    assert sorted(model.classes_) == ["NP", "PP", "S", "VP"]
    assert model.predict(X_TEST) == Y_TEST
    assert model.score(X_TEST, Y_TEST) == model.evaluate(X_TEST, Y_TEST)["f1"] == 1


def test_inference_agrees_with_enumeration(model):
    sentence = [("it", "PRP"), ("saw", "VBD"), ("the", "DT"), ("red", "JJ"), ("it", "PRP")]
    found = derivations(model, sentence)
    truth, posterior = Enumerated(found), model.infer(sentence)
    assert len(truth.scores) == len(found) > 20  # no tree has two derivations
    assert posterior.log_partition == pytest.approx(truth.log_z, abs=1e-5)
    assert posterior.entropy == pytest.approx(truth.entropy, abs=1e-5)
    expected = truth.marginals((5, 5, 4), lambda i, j, label: (i, j - 1, model.classes_.index(label)))
    np.testing.assert_allclose(posterior.marginals, expected, atol=1e-5)
    listed = model.predict_marginals_single(sentence)
    assert listed[0, 5, "S"] == pytest.approx(expected[0, 4, model.classes_.index("S")], abs=1e-5)
    ranked = model.predict_n_best([sentence], 10)[0]
    assert [p for _, p in ranked] == pytest.approx(sorted(truth.probabilities.values())[:-11:-1], abs=1e-5)
    for tree, probability in ranked:
        assert truth.probabilities[tuple(tree)] == pytest.approx(probability, abs=1e-5)
        assert np.exp(model.log_likelihood([sentence], [tree])[0]) == pytest.approx(probability, abs=1e-5)
    for wanted in ({(0, 2)}, {(2, 4, "NP"), (1, 4, "VP")}):
        narrowed = truth.having(wanted)
        assert posterior.log_probability(wanted) == pytest.approx(narrowed.log_z - truth.log_z, abs=1e-4)
        assert tuple(model.predict_single(sentence, allowed=wanted)) == max(narrowed.scores, key=narrowed.scores.get)


def slope_at_optimum(model, X, y, weights=1):
    """Of the objective, in a random direction, by central differences of log Z alone."""
    network, step = model.fitted_, np.random.default_rng(0).normal(0, 0.01, len(model.fitted_.weights))

    def objective(w):
        model.fitted_ = replace(network, weights=w.astype(np.float32))
        return model.c2 * w @ w - (model.log_likelihood(X, y) * weights).sum()

    assert objective(network.weights) == pytest.approx(model.objective_, rel=1e-4)
    slope = objective(network.weights + step) - objective(network.weights - step)
    model.fitted_ = network
    return abs(slope)


def test_training_finds_the_optimum(level):
    y, weights = [*Y[:8], {(0, len(X[8]), "S")}, None, set(Y[10][1:]), []], np.linspace(0.5, 2, 12)
    for gold in ([*Y[:11], []], y):
        model = parser(tol=1e-6).fit([*X[:11], []], gold, sample_weight=weights)
        assert slope_at_optimum(model, [*X[:11], []], gold, weights) < 1e-3


@pytest.mark.parametrize(
    "params", [{"c1": 0.1}, *({"trainer": name, "max_iter": 5} for name in ("sgd", "adagrad", "perceptron"))], ids=str
)
def test_other_trainers(params):
    model = parser(**params).fit(X, Y, X_TEST, Y_TEST)
    assert model.history_[-1]["dev"] > 0.9
    assert "c1" not in params or model.report_["active"] < model.report_["weights"] / 2


def test_every_sentence_gets_a_tree():
    model = parser().fit([[("a", "A"), ("b", "B")]], [[(0, 2, "S"), (0, 1, "NP")]])
    trees = model.predict([[("?", "?")] * length for length in range(7)])
    assert trees[0] == [] and all(tree[0] == (0, length, "S") for length, tree in enumerate(trees[2:], 2))


def test_threads_files_and_pickles_change_nothing(model, tmp_path):
    model.save(tmp_path / "m.crf")
    many = X_TEST * 4
    expected = model.set_params(n_jobs=1).predict_marginals(many)
    for twin in (gmcrf.load(tmp_path / "m.crf"), pickle.loads(pickle.dumps(model))):
        assert twin.set_params(n_jobs=2).predict_marginals(many) == expected
    assert gmcrf.load(tmp_path / "m.crf").fit(X, Y).objective_ == pytest.approx(model.objective_, rel=1e-5)
    assert {weight.template for weight in model.weights()} == {"spans", "rules", "opens", "closes"}


def test_partial_fit_adds_labels_and_keeps_the_grammar():
    sentence, tree = [("oh", "UH"), ("no", "UH")], [(0, 2, "INTJ")]
    model = parser().fit(X, Y).partial_fit([sentence] * 3, [tree] * 3)
    assert model.predict([sentence, *X_TEST]) == [tree, *Y_TEST]


def test_tokens_may_be_dicts_and_features_whole_spans():
    dicts = [[{"word": word, "tag": tag} for word, tag in sentence] for sentence in X]
    whole = [
        span_text(column("tag"), 3),
        span_count(column("tag").matches("V")),
        span_in(["the cat"], field=column("word")),
    ]
    model = CRF([Brackets(given, whole), Rules(given)], c2=0.1).fit(dicts, Y)
    assert model.score(dicts, Y) > 0.95


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ([(0, 3, "S"), (0, 2, "A"), (1, 3, "B")], r"sequence 1: the spans \(0, 2\) and \(1, 3\) cross"),
        ([(0, 2, "S")], "sequence 1: no span covers all 3 words"),
        ([(0, 4, "S")], "not within its 3 tokens"),
        ([(0, 3)], "has no label"),
        (["B-NP", "I-NP", "O"], "'B-NP' is not a span"),
        ("(S a b c)", "must be a list of"),
        ({(0, 2), (1, 3)}, "sequence 1: no labelling fits"),
    ],
)
def test_bad_trees_are_refused(tree, message):
    with pytest.raises(DataError, match=message):
        parser().fit([X[0], X[0][:1] * 3], [Y[0], tree])


def test_bad_uses_are_refused(model):
    long = [("it", "PRP")] * 100_000
    with pytest.raises(DataError, match="sequence 1 has 100,000 words, past the chart's limit of 500"):
        model.predict([X[0], long])
    with pytest.raises(DataError, match="sequence 1 has 100,000 words"):
        parser().fit([X[0], long], [Y[0], None])
    with pytest.raises(ValueError, match="no other template"):
        CRF([Brackets(word), Chain()]).fit(X, Y)
    with pytest.raises(ValueError, match="is a feature of Brackets"):
        Rules(span_length())
    with pytest.raises(DataError, match="trained by likelihood"):
        parser(objective="piecewise").fit(X, Y)
    with pytest.raises(DataError, match="not raw text"):
        model.spans("it saw it")
