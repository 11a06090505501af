"""Semi-Markov models: a chain over span tags, with Segments."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, Chain, DataError, Nodes, Segments, Skip
from gmcrf.features.spans import span_count, span_in, span_length, span_text
from gmcrf.labels.schemes import tag_for
from gmcrf.model.inputs import packed
from gmcrf.templates import bias, word
from tests.structures.test_parsing import slope_at_optimum


def corpus(seed, count, scheme="IOB2"):
    """Runs of x are an A if their length is odd, and otherwise a B."""
    random, X, y = np.random.default_rng(seed), [], []
    for _ in range(count):
        words, labels = [], []
        for length in random.integers(1, 5, random.integers(1, 4)).tolist():
            roles = [3] if length == 1 else [1, *[0] * (length - 2), 2]
            words += [*"x" * length, "."]
            labels += [*(tag_for(scheme, role, "BA"[length % 2]) for role in roles), "O"]
        X.append(words)
        y.append(labels)
    return X, y


X, Y = corpus(0, 30)


def segmenter(*more, max_length=None, **params):
    whole = Segments(span_length(), word.of(0)[-1] & word[1], max_length=max_length)
    return CRF([Nodes(bias, word), *(more or [Chain()]), whole], **{"c2": 0.1} | params)


def test_it_learns_lengths_better_than_a_chain():
    test = corpus(1, 20)
    model = segmenter().fit(X, Y)
    assert model.report_["engine"] == "semi_markov"
    assert model.predict(test[0]) == test[1]
    chain = CRF([Nodes(bias, word), Chain()], c2=0.1, scheme="auto").fit(X, Y)
    assert chain.log_likelihood(*test).sum() < 3 * model.log_likelihood(*test).sum()


def enumerated(model, words):
    """The probability of each labelling, from the tables cell by cell."""
    structure, block = model.fitted_.structure, model.fitted_.score(packed([words]))
    engine, tables = block._plan, block._tables
    [layer], found = structure.layers, {}
    recoding, whole = layer.recoding, tables[-1].dense
    row = {tuple(scope): number for number, scope in enumerate(engine.graph.groups[-1].scopes.tolist())}

    def cell(table, clique, states):
        place = states[0] * table.width + states[1] if len(states) == 2 else states[0]
        own = slice(*table.starts[clique : clique + 2]) if table.values is not None else None
        total = 0.0 if own is None else table.values[own][table.cells[own] == place].sum()
        return total + sum(float(form[place]) for form in (table.shared, table.own()[clique]) if form is not None)

    paths = [(s,) for s in np.flatnonzero(recoding.allowed_start)]
    for _ in words[1:]:
        paths = [(*path, s) for path in paths for s in np.flatnonzero(recoding.allowed_pairs[path[-1]])]
    for path in (np.array(path) for path in paths if recoding.allowed_end[path[-1]]):
        spans = list(zip(np.flatnonzero(recoding.opens[path]), np.flatnonzero(recoding.closes[path])))
        if all(span in row for span in spans):
            score = sum(
                whole[row[span], [recoding.kind_of[path[span[0]]], len(recoding.kinds)]].sum() for span in spans
            )
            for table, group in zip(tables, engine.graph.groups[:-1]):
                score += sum(cell(table, c, path[scope]) for c, scope in enumerate(group.scopes))
            found[tuple(layer.by_state[s] for s in path)] = np.exp(score)
    return {labels: weight / sum(found.values()) for labels, weight in found.items()}


@pytest.mark.parametrize(("scheme", "chain"), [("IOB1", Chain()), ("IOB2", Chain(word)), ("IOBES", Chain(word))])
def test_inference_agrees_with_enumeration(scheme, chain):
    model = segmenter(chain, c2=3, boundaries=True, scheme=scheme).fit(*corpus(0, 15, scheme))
    words = list("xxxx.")
    truth, posterior = enumerated(model, words), model.infer(words)
    assert posterior.entropy == pytest.approx(-sum(p * np.log(p) for p in truth.values()), abs=1e-4)
    marginals, pairs = Counter(), Counter()
    for labels, p in truth.items():
        marginals.update(dict.fromkeys(enumerate(labels), p))
        pairs[labels[1:3]] += p
    classes = model.classes_
    np.testing.assert_allclose(posterior.marginals, [[marginals[t, c] for c in classes] for t in range(5)], atol=1e-5)
    np.testing.assert_allclose(
        posterior.pair_marginals[1].ravel(), [pairs[p] for p in product(classes, classes)], atol=1e-5
    )
    ranked = posterior.n_best(10_000)
    assert {tuple(labels): p for labels, p in ranked} == pytest.approx(truth, abs=1e-5)
    assert ranked[0][0] == model.predict_single(words)
    for (start, end), labels in product([(0, 1), (0, 4), (1, 3), (2, 5)], [labels for labels, _ in ranked[:12]]):
        expected = sum(p for own, p in truth.items() if list(own[start:end]) == labels[start:end])
        assert posterior.span_probability(start, labels[start:end]) == pytest.approx(expected, abs=1e-5)
    assert set(map(tuple, posterior.sample(50, seed=0))) <= truth.keys()


@pytest.mark.parametrize("chain", [Chain(), Chain(word)], ids=["shared", "per link"])
def test_training_finds_the_optimum(level, chain):
    inputs, weights = [*X[:9], []], np.linspace(0.5, 2, 10)
    for gold in ([*Y[:9], []], [*Y[:7], None, [None, *Y[8][1:]], []]):
        model = segmenter(chain, tol=1e-6, boundaries=True).fit(inputs, gold, sample_weight=weights)
        assert slope_at_optimum(model, inputs, gold, weights) < 1e-3


@pytest.mark.parametrize(
    "params", [{"c1": 0.1}, *({"trainer": t, "max_iter": 8} for t in ("sgd", "adagrad", "passive-aggressive"))]
)
def test_other_trainers(params):
    assert segmenter(**params).fit(X, Y).evaluate(X, Y)["f1"] > 0.95


def test_features_of_whole_spans():
    words, labels = ["New", "York", "City", ",", "ok"], ["B-X", "I-X", "O", "B-Y", "I-Y"]
    features = [span_length(), span_length(1, 3) & word.of(0), span_text(word.lower()), span_count(word.matches(","))]
    model = CRF([Segments(features, span_in(["New York", "New York City", "ok"], "places"))]).fit([words], [labels])
    found = {(w.feature, *w.labels) for w in model.weights() if w.labels != ("*",)}
    assert found == {
        ("span_length()=2", "X"), ("span_length()=2", "Y"), ("span_in(places)=True", "X"),
        ("span_length(1, 3) & word.of(0)=<=3|New", "X"), ("span_length(1, 3) & word.of(0)=<=3|,", "Y"),
        ("span_text(word.lower, 5)=new york", "X"), ("span_text(word.lower, 5)=, ok", "Y"),
        ("span_count(word.matches(,), 1)=0", "X"), ("span_count(word.matches(,), 1)=1", "Y"),
    }  # fmt: skip


def test_raw_texts_give_spans_with_probabilities():
    texts = ["Ann Lee met Bob .", "We met Ann Lee .", "Bob left ."]
    spans = [[(0, 7, "PER"), (12, 15, "PER")], [(7, 14, "PER")], [(0, 3, "PER")]]
    model = gmcrf.tagger(structure="segments").fit(texts, spans)
    first, second = model.spans("Ann Lee met Bob .")
    assert (first.text, second.text) == ("Ann Lee", "Bob")
    assert 0.5 < first.probability < 1 and 0.5 < second.probability < 1


def test_going_on_keeps_the_longest_length(tmp_path):
    segmenter().fit(X, Y).save(tmp_path / "m.crf")
    model = gmcrf.load(tmp_path / "m.crf").partial_fit([["y", "."]] * 2, [["B-C", "O"]] * 2)
    assert model.predict([list("xxxx."), list("y.")]) == [["B-B", "I-B", "I-B", "I-B", "O"], ["B-C", "O"]]


def test_a_long_gold_segment_is_named():
    message = "sequence 1, token 1: the B segment 'a b c d' has 4 tokens, more than the maximum length of 3"
    for last in ("O", None):
        with pytest.raises(DataError, match=message):
            segmenter(max_length=3).fit(
                [["x"], list(".abcd..")], [["B-A"], ["O", "B-B", "I-B", "I-B", "I-B", "O", last]]
            )
    with pytest.raises(DataError, match="sequence 1"):
        segmenter(max_length=3).fit([["x"], list("abcde")], [["B-A"], ["B-B", "I-B", "I-B", "I-B", None]])


def test_bad_uses_are_refused():
    with pytest.raises(DataError, match="span tags"):
        segmenter().fit([["a", "b"]], [["NOUN", "VERB"]])
    for other in (Skip(key=word), Chain(order=2)):
        with pytest.raises(DataError, match="Segments go only with"):
            segmenter(other).fit(X, Y)
    with pytest.raises(DataError, match="a feature of Segments or Brackets"):
        CRF([Nodes(span_length())]).fit(X, Y)
    with pytest.raises(ValueError, match="max_length must be a positive integer"):
        Segments(max_length=0)
