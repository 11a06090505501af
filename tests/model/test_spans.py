"""Models that know a span scheme, against an enumeration of the well-formed labellings."""

import random

import numpy as np
import pytest

from gmcrf import CRF, Chain, DataError, Nodes
from gmcrf.templates import word
from tests.model.corpora import marginals

SCHEMES = ["IOB1", "IOB2", "IOE1", "IOE2", "IOBES", "BILOU", "BMES", "IO"]
KINDS = ["LOC", "ARG-M"]
LETTERS = {"IOB2": "BIIB", "IOE2": "IIEE", "IOBES": "BIES", "BILOU": "BILU", "BMES": "BMES"}


def written(segments, scheme):
    """The labels of (kind, length) segments, where the kind None is outside."""
    labels = []
    for i, (kind, length) in enumerate(segments):
        begin, inside, end, single = LETTERS.get(scheme, "IIII")
        letters = [single] if length == 1 else [begin, *inside * (length - 2), end]
        if scheme == "IOB1" and i and segments[i - 1][0] == kind:
            letters[0] = "B"
        if scheme == "IOE1" and segments[i + 1 :] and segments[i + 1][0] == kind:
            letters[-1] = "E"
        labels += [f"{letter}-{kind}" if kind else "O" for letter in letters]
    return labels


def segmentations(length):
    if not length:
        yield []
    for size in range(1, length + 1):
        for rest in segmentations(length - size):
            yield from ([(kind, size), *rest] for kind in [None, *KINDS])


def corpus(seed, scheme, count=40):
    """Each word gives away its kind and its place in the span."""
    rng = random.Random(seed)
    sentences = [
        [(rng.choice([None, *KINDS]), rng.randint(1, 3)) for _ in range(rng.randint(1, 4))] for _ in range(count)
    ]
    return [[label.lower() for label in written(s, "IOBES")] for s in sentences], [
        written(s, scheme) for s in sentences
    ]


def chain(**params):
    return CRF([Nodes(word), Chain()], c2=0.1, **{"scheme": "auto"} | params)


@pytest.fixture(scope="module", params=SCHEMES)
def fitted(request):
    return request.param, chain().fit(*corpus(0, request.param))


def test_answers_are_in_the_users_scheme(fitted):
    scheme, model = fitted
    X, y = corpus(1, scheme)
    assert set(model.classes_) == {label for labels in corpus(0, scheme)[1] for label in labels}
    assert model.predict(X) == y
    scores = model.evaluate(X, y, strict=True)
    assert (scores["scheme"], scores["f1"], set(scores["labels"]) - {"O"}) == (scheme, 1, set(KINDS))


def test_the_distribution_covers_exactly_the_well_formed_labellings(fitted):
    scheme, model = fitted
    x = ["i-loc", "e-arg-m", "b-loc", "new"]
    ranked = model.predict_n_best([x], 10_000)[0]
    assert sorted(tuple(labels) for labels, _ in ranked) == sorted(
        {tuple(written(s, scheme)) for s in segmentations(4)}
    )
    probabilities = [p for _, p in ranked]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1, abs=1e-4)
    assert ranked[0][0] == model.predict_single(x)
    likelihoods = model.log_likelihood([x] * len(ranked), [labels for labels, _ in ranked])
    np.testing.assert_allclose(np.exp(likelihoods), probabilities, atol=1e-5)
    expected = [[sum(p for labels, p in ranked if labels[t] == c) for c in model.classes_] for t in range(4)]
    np.testing.assert_allclose(marginals(model, [x]), expected, atol=1e-4)
    np.testing.assert_allclose(model.infer(x).pair_marginals.sum(axis=2), expected[:-1], atol=1e-4)


def test_misleading_words_give_no_ill_formed_span(fitted):
    scheme, model = fitted
    rng = random.Random(0)
    vocabulary = sorted({w for x in corpus(0, scheme)[0] for w in x})
    X = [rng.choices(vocabulary, k=rng.randint(0, 4)) for _ in range(200)]
    legal = {tuple(written(s, scheme)) for length in range(5) for s in segmentations(length)}
    assert set(map(tuple, model.predict(X))) <= legal
    assert set(map(tuple, model.infer(vocabulary[:4]).sample(200, seed=0))) <= legal
    np.testing.assert_allclose(marginals(model, X).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_partial_labels(scheme):
    rng = random.Random(0)
    X, y = corpus(0, scheme, count=80)
    partial = [[rng.choice([label] * 6 + [None, {label, "O"}]) for label in labels] for labels in y]
    assert chain(scheme=scheme).fit(X, partial).score(X, y) > 0.95


def test_an_inner_label_may_open_a_span_in_the_gold():
    X, y = corpus(0, "IOB2")
    model = chain().fit([*X, ["o", "b-loc", "e-loc"]], [*y, ["O", "I-LOC", "I-LOC"]])
    assert model.predict_single(["o", "b-loc", "e-loc"]) == ["O", "B-LOC", "I-LOC"]


def test_allowed_labels_pull_their_neighbours_along():
    model = chain().fit(*corpus(0, "IOB2"))
    assert model.predict_single(["o", "o"], allowed=[None, "I-LOC"]) == ["B-LOC", "I-LOC"]
    assert model.log_likelihood([["o", "o"]], [["O", "I-LOC"]])[0] == -np.inf
    with pytest.raises(DataError, match="no labelling"):
        model.predict_single(["o"], allowed=["I-LOC"])


def test_forbid_speaks_the_users_labels():
    model = CRF([Nodes(word), Chain(forbid=[("B-LOC", "B-LOC")])], scheme="IOB2")
    model.fit([["a", "b", "c", "d"]], [["B-LOC", "I-LOC", "O", "B-LOC"]])
    found = {" ".join(labels) for labels, _ in model.predict_n_best([["a", "a"]], 20)[0]}
    assert found == {"O O", "O B-LOC", "B-LOC O", "B-LOC I-LOC"}


def test_spans_are_on_by_default_only_with_the_built_in_features():
    X, y = corpus(0, "IOB2", count=15)

    def allows_a_stray(model, inputs):
        return model.fit(inputs, y).log_likelihood([inputs[0][:1]], [["I-LOC"]])[0] > -np.inf

    assert not allows_a_stray(CRF(), X)
    assert allows_a_stray(CRF(scheme="plain"), X)
    assert allows_a_stray(CRF([Nodes(word), Chain()]), X)
    assert allows_a_stray(CRF(), [[{"w": w} for w in x] for x in X])


def test_plain_tags_are_left_alone():
    X, y = [["a", "b"], ["b", "a"]], [["DET", "I"], ["I", "DET"]]
    assert chain().fit(X, y).weights() == chain(scheme="plain").fit(X, y).weights()


def test_labels_that_do_not_fit_a_named_scheme():
    with pytest.raises(DataError, match="IOB2"):
        chain(scheme="IOB2").fit(*corpus(0, "IOBES"))


def test_a_stray_label_among_span_tags_is_named():
    X, y = [["a", "b", "c"]] * 40, [["B-X", "I-X", "O"]] * 39 + [["B-X", "I-X", "o"]]
    with pytest.raises(ValueError, match=r"sequence 39, token 2.*'o'"):
        CRF().fit(X, y)
    with pytest.warns(UserWarning, match="count as O"):
        assert CRF().fit(X[:39], y[:39]).evaluate(X, y)["gold"] == 40


def test_gold_is_read_in_its_own_scheme():
    X = [["a", "b", "c"]] * 3
    model = CRF().fit(X, [["B-X", "I-X", "O"]] * 3)
    assert model.evaluate(X, [["B-X", "E-X", "O"]] * 3, strict=True)["f1"] == 1
    sparing = CRF().fit(X, [["I-X", "I-X", "O"]] * 3)
    assert sparing.evaluate(X, [["I-X", "I-X", "O"], ["I-X", "B-X", "O"], ["I-X", "I-X", "O"]])["correct"] == 2
