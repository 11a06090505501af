"""Explanations against enumeration, likelihoods and listed weights; the strongest weights against a plain sort."""

import itertools
import math
import warnings
from collections import Counter
from dataclasses import replace

import pytest

import gmcrf
from tests.model import corpora
from tests.model.explained import BUILDERS, model_of, parser


def labellings(model, length):
    if not isinstance(model.classes_, dict):
        return list(map(list, itertools.product(model.classes_, repeat=length)))
    layers = [map(list, itertools.product(classes, repeat=length)) for classes in model.classes_.values()]
    return [dict(zip(model.classes_, own)) for own in itertools.product(*layers)]


@pytest.mark.parametrize("name", [name for name in BUILDERS if name != "loopy"])
def test_contributions_sum_to_the_log_odds_against_the_best_rival(name):
    model, x = model_of(name)
    every = labellings(model, len(x))
    logs = model.log_likelihood([x] * len(every), every)
    for layer, position in itertools.product(model.classes_ if name == "layers" else [None], range(len(x))):
        why = model.explain(x, position, layer=layer)
        at = [(labels[layer] if layer else labels)[position] for labels in every]
        best, rival = max(logs), max(log for log, label in zip(logs, at) if label != why.label)
        assert (logs[every.index(why.labelling)], logs[every.index(why.rival)]) == pytest.approx(
            (best, rival), abs=1e-4
        )
        assert at[every.index(why.rival)] == why.instead_of != why.label == at[every.index(why.labelling)]
        assert math.fsum(one.value for one in why.contributions) == why.difference
        assert why.difference == pytest.approx(best - rival, abs=1e-4)
        assert sum(row[0] for row in why.rows(2)) == pytest.approx(why.difference)
        shares = [sum(math.exp(log) for log, one in zip(logs, at) if one == own) for own in (why.label, why.instead_of)]
        assert why.probabilities == pytest.approx(shares, abs=1e-4)


def test_each_contribution_is_a_value_times_a_difference_of_listed_weights():
    X, y = corpora.dicts(0)
    model, x = gmcrf.CRF(c2=0.1).fit(X, y), max(X, key=len)
    states, transitions = Counter(model.state_features_), Counter(model.transition_features_)
    for position in range(len(x)):
        why, expected = model.explain(x, position), {}
        own, rival = why.labelling, why.rival
        for t, token in enumerate(x):
            for feature, value in {f"w:{token['w']}": 1, "length": token["length"]}.items():
                expected[feature, (t,)] = value * (states[feature, own[t]] - states[feature, rival[t]])
            if t:
                expected["bias", (t - 1, t)] = transitions[own[t - 1], own[t]] - transitions[rival[t - 1], rival[t]]
        found = {(one.feature, one.positions): one.value for one in why.contributions}
        assert found == pytest.approx({key: value for key, value in expected.items() if value}, abs=1e-12)
        assert [abs(value) for value in found.values()] == sorted(map(abs, found.values()), reverse=True)


def test_the_sum_holds_under_approximate_inference():
    model, x = model_of("loopy")
    x = [*x, *x]
    why = model.explain(x, 2)
    network = model.fitted_
    model.fitted_ = replace(network, structure=replace(network.structure, inference=gmcrf.Inference("junction_tree")))
    own, rival = model.log_likelihood([x, x], [why.labelling, why.rival])
    assert not why.exact
    assert why.difference == pytest.approx(own - rival, abs=1e-4)


def test_a_label_that_lost_is_explained_by_a_negative_sum():
    model, x = model_of("dicts")
    won = model.explain(x, -1)
    lost = model.explain(x, len(x) - 1, label=won.instead_of, instead_of=won.label)
    assert lost.difference == -won.difference < 0


def test_a_word_vector_is_one_contribution():
    model, _ = model_of("word vectors")
    assert {one.feature for one in model.explain(["the", "cat"], 1).contributions} == {
        "word.vector",
        "word[-1].vector",
        "bias",
    }


def test_raw_text_is_explained_by_word():
    texts, spans = ["Ada met Bob.", "Bob saw Rome."], [[(0, 3, "PER"), (8, 11, "PER")], [(0, 3, "PER"), (8, 12, "LOC")]]
    model = gmcrf.CRF(c2=0.01).fit(texts, spans)
    why = model.explain("Ada saw Rome.", "Rome", instead_of="B-PER")
    assert (why.position, why.label, why.instead_of) == (2, "B-LOC", "B-PER")
    assert "word=Rome" in [one.feature for one in why.contributions if one.value > 0]
    assert str(why).startswith("Rome [2] is B-LOC")
    assert str(model.show("Ada saw Rome.")) == "[PER Ada] saw [LOC Rome]."


@pytest.mark.parametrize(
    ("x", "at", "options", "message"),
    [
        ([], 0, {}, "no position 0 among 0 tokens"),
        (["a", "cat"], 2, {}, "no position 2 among 2"),
        (["a", "cat"], "dog", {}, "no token is 'dog'"),
        (["a", "a"], "a", {}, r"tokens \[0, 1\] are all 'a'"),
        (["a", "cat"], 1, {"instead_of": "Z"}, "token 1: the model has no label 'Z'"),
        (["a", "cat"], 1, {"instead_of": "N"}, "must be another label"),
        (["a", "cat"], 1, {"instead_of": "V"}, "constraints forbid 'V' here"),
        (["a", "cat"], 1, {"layer": "tag"}, "layer must be one of"),
    ],
)
def test_a_question_without_an_answer_says_why(x, at, options, message):
    with pytest.raises(ValueError, match=message):
        model_of("forbidden")[0].explain(x, at, **options)


def test_an_unfitted_model_says_so():
    with pytest.raises(gmcrf.NotFittedError):
        gmcrf.CRF().explain(["a"], 0)
    assert "not fitted" in gmcrf.CRF()._repr_html_()


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_strongest_weights_are_the_top_of_all_weights(name, sign):
    model, _ = model_of(name)
    for template, layers in {(weight.template, weight.layers) for weight in model.weights()}:
        expected = {}
        for weight in sorted(model.weights(), key=lambda weight: -sign * weight.value):
            if (weight.template, weight.layers) == (template, layers) and sign * weight.value > 0:
                labels = tuple(
                    label.partition(" (")[0] if name in ("spans", "segments") else label for label in weight.labels
                )
                keys = ["B-NP", "I-NP"] if labels == ("any NP",) else [labels[0] if len(labels) == 1 else labels]
                for key in keys:
                    expected.setdefault(key, []).append(weight)
        found = model.strongest(2, against=sign < 0, template=template, layer=layers)
        assert {key: [w.value for w in own] for key, own in found.items()} == {
            key: [w.value for w in own[:2]] for key, own in expected.items()
        }
        assert all(set(own) <= set(expected[key]) for key, own in found.items())
        assert str(found)


def test_the_strongest_of_one_label():
    model, _ = model_of("spans")
    assert model.strongest(3, label="B-NP") == {"B-NP": model.strongest(3)["B-NP"]}
    assert {w.labels for w in model.strongest(label="B-NP (single)")["B-NP"]} == {("B-NP (single)",), ("any NP",)}
    with pytest.raises(ValueError, match="nodes scores no label 'PP'"):
        model.strongest(label="PP")
    with pytest.raises(ValueError, match="choose with template='nodes', layer='tag' or"):
        model_of("layers")[0].strongest()


def test_a_neural_potential_is_one_contribution_at_each_token():
    nn = pytest.importorskip("gmcrf.nn")
    X, y = corpora.words(0)
    templates = [gmcrf.Nodes(nn.BiLSTM(hidden=4), gmcrf.templates.word), gmcrf.Chain()]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
        model = gmcrf.CRF(templates, max_iter=2, n_jobs=1).fit(X, y)
    x = max(X, key=len)
    why = model.explain(x, 1)
    own, rival = model.log_likelihood([x, x], [why.labelling, why.rival])
    assert why.difference == pytest.approx(own - rival, abs=1e-4)
    neural = [one.positions for one in why.contributions if one.feature.startswith("BiLSTM")]
    assert sorted(neural) == [(t,) for t, pair in enumerate(zip(why.labelling, why.rival)) if len(set(pair)) > 1]
    old = model.weight(f"word={x[1]}", why.instead_of)
    model.set_weights({(f"word={x[1]}", why.instead_of): old + 7})
    uses = [list(zip(x, labels)).count((x[1], why.instead_of)) for labels in (why.labelling, why.rival)]
    own, rival = model.log_likelihood([x, x], [why.labelling, why.rival])
    assert own - rival == pytest.approx(why.difference + 7 * (uses[0] - uses[1]), abs=1e-4)
    assert model.strongest(1)[why.instead_of][0].feature == f"word={x[1]}"


def test_a_parsers_span_is_explained_against_the_best_tree_that_differs_there():
    model, x = parser()
    [trees] = model.predict_n_best([x], 10_000)
    assert sum(p for _, p in trees) == pytest.approx(1, abs=1e-3)

    def has(tree, span, label):
        return (*span, label) in tree if label != "(none)" else all(one[:2] != span for one in tree)

    for span, options in [((2, 5), {}), ((2, 5), {"label": "NP"}), ((3, 5), {}), ((1, 3), {}), ((4, 5), {})]:
        why = model.explain(x, span, **options)
        best, rival = (max(p for tree, p in trees if has(tree, span, why.label) == wanted) for wanted in (True, False))
        assert why.difference == pytest.approx(math.log(best / rival), abs=1e-3)
        assert has(why.labelling, span, why.label) and has(why.rival, span, why.instead_of)
        shares = [sum(p for tree, p in trees if has(tree, span, own)) for own in (why.label, why.instead_of)]
        assert why.probabilities == pytest.approx(shares, abs=2e-3)
    assert str(model.explain(x, (2, 5))).startswith("rice with forks [2:5] is (none)")
    assert str(model.show(x)) == "(S (NP we) (VP eat (NP rice) (PP with (NP forks))))"
    with pytest.raises(ValueError, match="a parser labels spans"):
        model.explain(x, 2)


def test_a_parsers_weights_are_listed_and_edited():
    model, x = parser()
    assert "word & word.of(0)=beans|rice" in [weight.feature for weight in model.strongest(3)["NP"]]
    model.set_weights({("word & word.of(0)=forks|rice", "NP"): 20})
    assert (2, 5, "NP") in model.predict_single(x)


def test_a_token_with_one_candidate_is_explained_by_that():
    t = gmcrf.templates
    model = gmcrf.CRF([t.Nodes(t.word, t.candidates(min_count=1)), t.Chain()]).fit([["a", "cat"]], [["D", "N"]])
    why = model.explain(["a", "cat"], "a")
    assert (why.label, why.instead_of, why.rival, why.contributions) == ("D", None, None, [])
    assert (why.labelling, why.probabilities, why.difference) == (["D", "N"], (1, 0), math.inf)
    assert repr(why) == "a [0] is D: the model's constraints forbid every other label"
    assert "every other label" in why._repr_html_()


def test_a_span_type_stands_for_its_tags():
    text = "Ada Lee saw New York"
    model = gmcrf.CRF(c2=0.1).fit([text], [[(0, 7, "PER"), (12, 20, "LOC")]])
    why = model.explain(text, "York", label="LOC", instead_of="PER")
    assert why.labelling[4] == "I-LOC" and why.rival[4].endswith("-PER")
    tags = [model.explain(text, "York", instead_of=tag).probabilities[1] for tag in ("B-PER", "I-PER")]
    assert why.probabilities[1] == pytest.approx(sum(tags))
    with pytest.raises(ValueError, match="must be another label"):
        model.explain(text, "York", label="LOC", instead_of="I-LOC")
    assert set(model.strongest(label="PER")) == {"B-PER", "I-PER"}
    model.set_weights({("word=York", "PER"): 50})
    assert model.weight("word=York", "PER") == 50 and model.spans(text)[-1].label == "PER"
