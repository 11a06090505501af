"""Evidence from the rest of a document."""

import pickle
import random
from itertools import pairwise

import numpy as np
import pytest

import gmcrf
from gmcrf._kernels import name_mentions
from gmcrf.data.arrays import offsets_from
from gmcrf.features.attributes import Attributes
from gmcrf.templates import Chain, Nodes, in_document, word
from tests.features.documents import write_documents


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    return [write_documents(folder / f"{seed}.txt", seed) for seed in range(2)]


@pytest.fixture(scope="module")
def model(paths):
    return gmcrf.tagger().fit(*gmcrf.read(paths[0]))


def marginals(model, X):
    return np.concatenate(model.predict_marginals(X, as_arrays=True))


def slow_description(sentences, start):
    """What the kernel says of each token of one document, whose first token has the number `start`."""
    places = [(sentence, i) for sentence in sentences for i in range(len(sentence))]
    words = [sentence[i] or " " for sentence, i in places]
    is_mention = [text[0].isupper() for text in words]
    in_headline = [not any((text or " ")[0].islower() for text in sentence) for sentence, _ in places]

    def run(t):
        (sentence, i), first, last = places[t], t, t
        while first > t - i and is_mention[first - 1]:
            first -= 1
        while last + 1 < t - i + len(sentence) and is_mention[last + 1]:
            last += 1
        return first, last

    for t, (sentence, i) in enumerate(places):
        scope, case, code = [None] * 6, 0, 0
        is_document = sum(map(bool, sentences)) > 1
        if is_document and any(is_mention[t - (i > 0) : t + 1 + (i + 1 < len(sentence))]):
            scope[5] = t
        if is_document and is_mention[t]:
            others = [u for u in range(len(words)) if u != t and is_mention[u] and words[u].lower() == words[t].lower()]
            scope[:2] = max((u for u in others if u < t), default=None), min((u for u in others if u > t), default=None)
            doubts = {in_headline[u] or not places[u][1] for u in others}
            bits = words[t].lower() in words, True in doubts, False in doubts, not i, in_headline[t]
            scope[4], case = 0, 1 + sum(bit << n for n, bit in enumerate(bits))
            if clear := [u for u in others if not in_headline[u]]:
                u = max(clear, key=lambda u: (run(u)[1] - run(u)[0], places[u][1] > 0, -u))
                scope[2:4] = first, last = run(u)
                code = 1 + 12 * min(u - first, 2) + 4 * min(last - u, 2) + 2 * (run(t)[0] < t) + (run(t)[1] > t)
        yield [-1 if member is None else start + member for member in scope], case, code


@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_matches_its_twin(seed):
    rng, types = random.Random(seed), ["Ann", "ANN", "ann", "Éa", "éa", "Bo", "of", "7", "字", "", None]
    documents = [
        [rng.choices(types, k=rng.randrange(7)) for _ in range(rng.randrange(7))] for _ in range(rng.randrange(1, 30))
    ]
    sentences = [sentence for document in documents for sentence in document]
    codes = np.array([types.index(text) for sentence in sentences for text in sentence], np.int32)
    bounds = offsets_from(sum(map(len, document)) for document in documents)
    described = name_mentions.describe(types, codes, offsets_from(map(len, sentences)), bounds)
    expected = [row for document, start in zip(documents, bounds) for row in slow_description(document, start)]
    assert list(zip(*(array.tolist() for array in described))) == expected


def test_joined_attributes_are_each_cliques_lists_in_turn():
    first = Attributes(offsets_from([2, 0, 1]), np.array([1, 2, 3], np.int32), None)
    second = Attributes(offsets_from([1, 0, 2]), np.array([4, 5, 6], np.int32), np.array([0.5, -2, 3], np.float32))
    assert [part.tolist() for part in first.join(second)] == [[0, 3, 3, 6], [1, 2, 4, 3, 5, 6], [1, 1, 0.5, 1, -2, 3]]


def test_one_clear_mention_labels_the_others(model, paths):
    X, y = gmcrf.read(paths[1])
    assert model.score(X, y) > 0.95
    lone = [list(sentence) for sentence in X]
    assert model.score(lone, y) < 0.8
    clear = [i for i, sentence in enumerate(lone) if sentence[-1] == "today"]
    assert model.predict([lone[i] for i in clear]) == [y[i] for i in clear]


def test_answers_do_not_depend_on_how_sentences_are_batched(model, paths):
    X, _ = gmcrf.read(paths[1])
    whole, order = marginals(model, X), np.random.default_rng(0).permutation(len(X))
    cuts = [0, 1, 4, 50, len(X)]
    shuffled = model.predict_marginals([["Abc", "today"], *(X[i] for i in order)], as_arrays=True)
    for pieces in (
        [marginals(model, X[begin:end]) for begin, end in pairwise(cuts)],
        [marginals(model, [sentence]) for sentence in X],
        [shuffled[1 + i] for i in np.argsort(order)],
    ):
        np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-5)
    np.testing.assert_allclose(shuffled[0], marginals(model, [["Abc", "today"]]), atol=1e-5)


def test_training_does_not_depend_on_the_order_of_sentences(paths):
    X, y = gmcrf.read(paths[0])
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = gmcrf.tagger(tol=1e-6).fit([X[i] for i in order], [y[i] for i in order])
    straight = gmcrf.tagger(tol=1e-6).fit(X, y)
    assert shuffled.report_["weights"] == straight.report_["weights"]
    assert shuffled.objective_ == pytest.approx(straight.objective_, rel=1e-3)


def test_a_raw_text_is_a_document(model):
    text = "Today we like Abcdef.\n\nnear Abcdef today\n\nwe like Fedcba.\n\ndear Fedcba today"
    kinds = [(span.text, span.label) for span in model.spans(text) if span.text != "Today"]
    assert kinds == [("Abcdef", "LOC")] * 2 + [("Fedcba", "PER")] * 2


def test_data_without_documents_gets_no_such_features():
    model = gmcrf.tagger().fit([["Ann", "left"]], [["B-PER", "O"]])
    assert in_document not in model.fitted_.structure.templates[0].features


@pytest.mark.parametrize(
    "train",
    [
        lambda paths: gmcrf.tagger(trainer="perceptron").fit(paths[0]),
        lambda paths: gmcrf.tagger(trainer="sgd", max_iter=10).fit(paths[0]),
        lambda paths: gmcrf.tagger().fit([paths[0], paths[0]]),
        lambda paths: gmcrf.tagger().tune(paths[0], c1=0, c2=[0.1, 1]),
        lambda paths: gmcrf.tagger().fit(paths[0]).partial_fit([["near", "Oslo"]], [["O", "B-LOC"]]),
        lambda paths: gmcrf.tagger().fit(*gmcrf.read(paths[0], documents=True)),
        lambda paths: gmcrf.tagger(structure="segments").fit(paths[0]),
        lambda paths: gmcrf.CRF([Nodes(word.window(-1, 1)), Chain(in_document)], c2=0.1).fit(paths[0]),
    ],
    ids=["perceptron", "sgd", "files", "tune", "partial_fit", "whole documents", "segments", "on pairs"],
)
def test_every_way_of_training_learns_from_documents(paths, train):
    assert train(paths).score(*gmcrf.read(paths[1])) > 0.9


def test_saved_and_pickled_models_answer_alike(model, paths):
    X, _ = gmcrf.read(paths[1])
    for copy in gmcrf.loads(model.to_bytes()), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(marginals(copy, X), marginals(model, X))


def test_explanations_and_edits_name_the_evidence(model, paths):
    X, y = gmcrf.read(paths[1])
    sentence = next(one for one, labels in zip(X, y) if one[1] == "like" and labels[2] == "B-LOC")
    features = [one.feature for one in model.explain(sentence, 2, instead_of="B-PER").contributions]
    assert "document.mention.lower[-1]=near" in features
    edited = gmcrf.loads(model.to_bytes())
    edited.set_weights(w._replace(value=0) for w in model.weights() if w.feature.startswith("document."))
    np.testing.assert_allclose(marginals(edited, X), marginals(model, list(map(list, X))), atol=1e-5)
