"""Planted mistakes come first, each with its correction."""

import itertools
import math
import random

import pytest

import gmcrf
from gmcrf.improve import find_suspects

PEOPLE = ["Ann Lee", "Bob Ray", "Cy Dunn", "Di Moss", "Ed Wu"]
CITIES = ["Oslo", "Lima", "Turin", "Kyoto"]


def corpus():
    """Texts with their spans."""
    rows = list(itertools.product(PEOPLE, ["flew to", "lives in", "left"], CITIES))
    texts = [f"{person} {verb} {city} today" for person, verb, city in rows]
    return texts, [
        [(0, len(person), "PER"), (text.index(city), text.index(city) + len(city), "LOC")]
        for text, (person, _, city) in zip(texts, rows)
    ]


def as_tokens(texts, spans):
    y = []
    for text, marks in zip(texts, spans):
        starts = [token.start for token in gmcrf.tokenize(text)]
        y.append([next((f"{'BI'[at > a]}-{kind}" for a, b, kind in marks if a <= at < b), "O") for at in starts])
    return [text.split() for text in texts], y


@pytest.mark.parametrize("form", [as_tokens, lambda *pair: pair], ids=["tokens", "texts"])
def test_each_kind_of_mistake_is_found_and_put_right(form):
    texts, spans = corpus()
    spans[3][1] = (*spans[3][1][:2], "PER")
    del spans[17][1]
    spans[30].append((len(texts[30]) - 5, len(texts[30]), "LOC"))
    spans[44][0] = (0, 2, "PER")
    spans[50][1] = (*spans[50][1][:2], "LCO")
    suspects = find_suspects(*form(texts, spans))
    assert {(one.input, one.kind, *((span.text, span.label) for span in one.predicted)) for one in suspects[:5]} == {
        (3, "wrong type", ("Kyoto", "LOC")),
        (17, "missed", ("Lima", "LOC")),
        (30, "extra"),
        (44, "wrong edge", ("Di Moss", "PER")),
        (50, "wrong type", ("Turin", "LOC")),
    }
    scores = [suspect.score for suspect in suspects]
    assert scores == sorted(scores, reverse=True) and suspects[0].input == 50


def test_plain_tags_and_unknown_labels():
    X, y = as_tokens(*corpus())
    y = [[{"O": 0, "P": 1, "L": 2}[tag[2:3] or tag] for tag in tags] for tags in y]
    y[7][0], y[8][0], y[9][0] = 2, None, {0, 2}
    [suspect] = [one for one in find_suspects(X, y) if one.input != 9 and one.score > 1]
    assert (suspect.input, suspect.gold[0].label, suspect.predicted[0].label) == (7, "2", "1")


def test_a_rejected_span_is_suspect_if_the_model_is_sure_of_it():
    texts, spans = corpus()
    spans[5] = gmcrf.PartialSpans([spans[5][0]], rejected=[spans[5][1]])
    suspect = find_suspects([*texts, ""], [*spans, []])[0]
    assert (suspect.input, suspect.kind, suspect.text) == (5, "missed", "Lima") and suspect.score > 2


def test_the_score_is_the_documented_sum():
    X, y = as_tokens(*corpus())
    y[0][4] = "B-PER"
    groups = [random.Random(n).choice("ab") for n in range(len(X))]
    X, y, groups = X[:13], y[:13], groups[:13]
    [suspect] = [one for one in find_suspects(X, y, folds=13, groups=groups) if one.input == 0]
    marginals = gmcrf.tagger().fit(X[1:], y[1:]).predict_marginals_single(X[0])[4]
    others = sum("Oslo" in words and group == groups[0] for words, group in zip(X[1:], groups[1:]))
    assert others
    expected = math.log(marginals["B-LOC"] / marginals["B-PER"]) + math.log((others + 0.5) / 0.5)
    assert suspect.score == pytest.approx(expected, abs=1e-3)


def test_a_tag_that_only_iob1_makes_rare_is_no_strong_suspect():
    X, y = as_tokens(*corpus())
    y = [[tag.replace("B-", "I-") for tag in tags] for tags in y]
    X[0], y[0] = [*X[0][:5], "Lima", "today"], [*y[0][:5], "B-LOC", "O"]
    y[20][0] = "I-LOC"
    assert [suspect.input for suspect in find_suspects(X, y)] == [20, 0]
