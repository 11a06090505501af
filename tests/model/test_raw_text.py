"""Every method that takes tokens takes raw text, and gives what it gives for the text's tokens."""

import copy
from itertools import pairwise

import numpy as np
import pytest

import gmcrf
from gmcrf.model.scoring import layer_scores
from gmcrf.tasks import sequences
from gmcrf.templates import Between, Chain, Nodes, word

TEXTS = ["Ada Lind moved to Oslo . Bo Ek stayed", "the ferry took Bo to Lima", ""]
SPANS = [[(0, 8, "P"), (18, 22, "L"), (25, 30, "P")], [(15, 17, "P"), (21, 25, "L")], []]
X = [text.split() for text in ("Ada Lind moved to Oslo .", "Bo Ek stayed", "the ferry took Bo to Lima")] * 4
TAGS = {
    "IOB2": ["B-P I-P O O B-L O", "B-P I-P O", "O O O B-P O B-L"],
    "IOB1": ["I-P I-P O O I-L O", "I-P I-P O", "O O O I-P O I-L"],
    "BILOU": ["B-P L-P O O U-L O", "B-P L-P O", "O O O U-P O U-L"],
    "suffix": ["P-B P-I O O L-B O", "P-B P-I O", "O O O P-B O L-B"],
    "plain": ["P P O O L O", "P P O", "O O O P O L"],
}
Y = {scheme: [tags.split() for tags in rows] * 4 for scheme, rows in TAGS.items()}


def bilstm():
    pytest.importorskip("torch")
    return gmcrf.tagger(emitter="bilstm", max_iter=1).fit(X, Y["IOB2"])


MODELS = {
    "texts": lambda: gmcrf.tagger().fit(TEXTS * 4, SPANS * 4),
    "tokens": lambda: gmcrf.tagger().fit(X, Y["IOB2"]),
    "BILOU": lambda: gmcrf.tagger().fit(X, Y["BILOU"]),
    "segments": lambda: gmcrf.tagger(structure="segments").fit(X, Y["IOB2"]),
    "bilstm": bilstm,
}
BEST = {
    "predict": lambda model: model.predict(TEXTS),
    "predict_single": lambda model: list(map(model.predict_single, TEXTS)),
    "predict_n_best": lambda model: [ranked[0][0] for ranked in model.predict_n_best(TEXTS, 2)],
    "allowed": lambda model: model.predict(TEXTS, allowed=[None] * 3),
    "distribution": lambda model: model.distribution(TEXTS).best(),
    "sample": lambda model: [one for [one] in model.distribution(TEXTS).given(model.spans(TEXTS)).sample()],
    "infer": lambda model: [model.infer(text).best() for text in TEXTS],
    "infer, n_best": lambda model: [model.infer(text).n_best(1)[0][0] for text in TEXTS],
}
MARGINALS = {
    "predict_marginals": lambda model: model.predict_marginals(TEXTS, as_arrays=True)[1],
    "single": lambda model: [list(row.values()) for row in model.predict_marginals_single(TEXTS[1])],
    "distribution": lambda model: model.distribution(TEXTS).marginals[1],
    "infer": lambda model: model.infer(TEXTS[1]).marginals,
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


def triples(answers):
    return [[span[:3] for span in spans] for spans in answers]


@pytest.mark.parametrize("method", BEST)
def test_the_best_answer_is_the_spans(model, method):
    assert triples(BEST[method](model)) == triples(model.spans(TEXTS))


@pytest.mark.parametrize("method", MARGINALS)
def test_marginals_are_those_of_the_tokens(model, method):
    assert np.allclose(MARGINALS[method](model), model.predict_marginals([X[2]], as_arrays=True)[0], atol=0.05)


def test_answers_are_scored_and_explained(model):
    scores, plain = model.evaluate(TEXTS, SPANS), gmcrf.evaluate(SPANS, model.predict(TEXTS))
    assert all(plain[key] == scores[key] for key in ("f1", "precision", "recall", "correct", "confusion"))
    assert model.score(TEXTS, SPANS) == scores["f1"]
    posterior = model.infer(TEXTS[0])
    assert posterior.log_probability(SPANS[0]) == pytest.approx(model.log_likelihood(TEXTS, SPANS)[0], abs=1e-4)
    assert triples([model.infer(TEXTS[0], allowed={(9, 14, "L")}).best()])[0].count((9, 14, "L")) == 1
    assert model.explain(TEXTS[1], "Lima").position == 5 and "Lima" in str(model.show(TEXTS[1]))


def test_the_posterior_of_a_text_joins_its_sentences():
    model = MODELS["tokens"]()
    whole, first, second = model.infer(TEXTS[0]), model.infer(X[0]), model.infer(X[1])
    assert whole.tokens == gmcrf.tokenize(TEXTS[0])
    assert whole.log_partition == pytest.approx(first.log_partition + second.log_partition)
    assert whole.log_partition_bound == pytest.approx(whole.log_partition)
    assert whole.span_probability(6, ["B-P", "I-P"]) == pytest.approx(second.span_probability(0, ["B-P", "I-P"]))
    across = np.outer(first.marginals[-1], second.marginals[0])
    assert np.allclose(whole.pair_marginals, [*first.pair_marginals, across, *second.pair_marginals], atol=1e-5)
    both = first.span_probability(5, ["O"]) * second.span_probability(0, ["B-P"])
    assert whole.span_probability(5, ["O", "B-P"]) == pytest.approx(both, rel=1e-4)


def test_words_are_not_taken_for_texts():
    model = MODELS["tokens"]()
    for words in (X[0], ["New York", "is", "big"], ["北京", "大学"]):
        with pytest.raises(gmcrf.DataError, match="predict_single for one sequence"):
            model.predict(words)
    assert model.predict([gmcrf.Text("Oslo")]) == [model.predict_single("Oslo")] == model.spans(["Oslo"])
    assert model.predict(["我们明天去北京大学"]) == model.spans(["我们明天去北京大学"])


@pytest.mark.parametrize("scheme", TAGS)
def test_a_model_of_tokens_goes_on_from_texts_in_its_own_tags(scheme):
    model = gmcrf.tagger().fit(X, Y[scheme])
    tags = [tag.replace("P", "Q") for tag in Y[scheme][1]]
    twin = copy.deepcopy(model).partial_fit([["Cy", "Ny", "stayed"], X[2], ["so", "on"]], [tags, Y[scheme][2], None])
    model.partial_fit(["Cy Ny stayed", TEXTS[1], "so on"], [[(0, 5, "Q")], SPANS[1], None])
    assert model.weights() == twin.weights()


def test_texts_serve_as_development_data_and_for_tuning():
    assert gmcrf.tagger().fit(X, Y["BILOU"], TEXTS, SPANS).history_[-1]["dev"] == 1
    assert triples(gmcrf.tagger().tune(TEXTS * 4, SPANS * 4, c1=[0], c2=[0.1]).predict(TEXTS)) == SPANS


def test_layers_give_a_dict_of_spans():
    templates = [Nodes(word, layer="a"), Chain(layer="a"), Nodes(word, layer="b"), Between(["a", "b"])]
    model = gmcrf.CRF(templates, c2=0.01).fit(X, [{"a": a, "b": b} for a, b in zip(Y["IOB2"], Y["plain"])])
    best, distribution = model.predict(TEXTS), model.distribution(TEXTS)
    ranked = distribution.n_best(3)
    for layer in "ab":
        assert triples(one[layer] for one in best) == triples(one[0][0][layer] for one in ranked) == SPANS
    assert all(p >= q for (_, p), (_, q) in pairwise(ranked[0]))
    assert np.exp(distribution.log_probability(best)) == pytest.approx([one[0][1] for one in ranked], rel=1e-3)
    assert [one["b"].shape for one in distribution.marginals] == [(9, 3), (6, 3), (0, 3)]
    assert triples(one["a"] for [one] in distribution.given(best).sample()) == SPANS
    gold = [{"a": spans} for spans in SPANS]
    assert model.score(TEXTS, gold) == gmcrf.evaluate(gold, best)["a"]["f1"] == 1


def test_whole_texts_are_classified():
    model = sequences.train(["a b", "b a"], ["up", "down"], c2=0.01)
    assert sequences.probabilities(model, ["a b"]) == sequences.probabilities(model, [["a", "b"]])


def test_evaluate_takes_spans_in_any_form():
    gold = [[], [(0, 3, "P"), [5, 8, "L"]], {"entities": [(0, 2, "P")]}, None]
    predicted = [[], [{"start": 0, "end": 3, "label": "P"}, (5, 8, "P"), (9, 11, "L")], [], [(0, 1, "P")]]
    scores = gmcrf.evaluate(gold, iter(predicted))
    assert [scores[key] for key in ("gold", "predicted", "correct", "sequences")] == [3, 3, 1, 3]
    assert scores["f1"] == scores["sequence_accuracy"] == pytest.approx(1 / 3)
    assert scores["labels"]["P"]["precision"] == 0.5 and scores["confusion"]["L"]["P"] == 1
    assert gmcrf.evaluate([[]], [[(0, 1, "P")]])["predicted"] == 1
    for y_true, cause in [([["O"]], "the tag 'O'"), ([[], []], "2 texts"), ([gmcrf.PartialSpans()], "partly")]:
        with pytest.raises(gmcrf.DataError, match=cause):
            gmcrf.evaluate(y_true, [[(0, 1, "P")]])


def test_weights_count_in_the_accuracy_of_raw_texts():
    model = gmcrf.tagger().fit(["Ann left", "so it goes"], [[(0, 3, "P")], []])
    texts, gold = ["Ann left", "so it goes"], [[], []]
    [scores] = layer_scores(model, texts, gold, sample_weight=[3, 1])
    assert scores["accuracy"] == pytest.approx((3 * 1 + 3) / (3 * 2 + 3))
