"""Generalized expectation, against enumeration."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import gmcrf
from gmcrf import Chain, DataError, Expect, Nodes, Skip
from gmcrf.model.fit.arguments import Arguments, read_arguments
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.training import Training
from gmcrf.templates import given, word
from tests.model.corpora import dicts, words

TARGETS = {"w:the": "D", "w:run": {"N", "V"}, "w:cat": {"N": 0.7, "V": 0.2}}
SPELT = {"the": {"D": 0.9, "NV": 0.1}, "run": {"NV": 0.9, "D": 0.1}, "cat": {"N": 0.7, "V": 0.2, "D": 0.1}}


def twin(weights, X, y, strength):
    """The loss from every labelling of every sequence."""
    at, loss = {value: [] for value in SPELT}, 0.0
    for x, gold in zip(X, y):
        mass = {}
        for labels in itertools.product("DNV", repeat=len(x)):
            score = sum(weights["bias", pair] for pair in itertools.pairwise(labels))
            for token, label in zip(x, labels):
                score += weights[f"w:{token['w']}", (label,)] + token["length"] * weights["length", (label,)]
            mass[labels] = math.exp(score)
        total = sum(mass.values())
        loss -= math.log(mass[tuple(gold)] / total) if gold else 0
        for t, token in enumerate(x):
            if token["w"] in at:
                at[token["w"]].append({k: sum(m for own, m in mass.items() if own[t] == k) / total for k in "DNV"})
    for value, shares in SPELT.items():
        for labels, share in shares.items():
            loss += strength * share * math.log(share / np.mean([sum(p[k] for k in labels) for p in at[value]]))
    return loss


def compiled(model, X, y, expectations):
    settings = Settings(**model.get_params())
    with read_arguments(settings, None, Arguments(X, y, expectations=expectations)) as (training_data, _, _):
        training = Training(settings, training_data)
    return training.problem.objective, training.model


@pytest.mark.parametrize("labelled", [0, 3])
@pytest.mark.parametrize("threads", [1, 2])
def test_loss_and_gradient_match_enumeration(level, labelled, threads):
    X, y = dicts(0, 12, 4)
    y[labelled:] = [None] * (12 - labelled)
    objective, network = compiled(gmcrf.CRF(n_jobs=threads), X, y, Expect(given, TARGETS, confidence=0.9, strength=3))
    ones = replace(network, weights=np.ones(objective.size, np.float32))
    keys = [(w.feature, w.labels) for template in range(2) for w in ones.list_weights(template)]
    weights, direction = np.random.default_rng(0).normal(size=(2, objective.size)).astype(np.float32).astype(float)
    loss, parts = objective.evaluate(weights.astype(np.float32))
    behind, here, ahead = (twin(dict(zip(keys, weights + h * direction)), X, y, 3) for h in (-1e-5, 0, 1e-5))
    assert loss == pytest.approx(here, rel=1e-5)
    assert np.sum(parts, axis=0) @ direction == pytest.approx((ahead - behind) / 2e-5, rel=1e-4)


@pytest.mark.parametrize(
    ("templates", "scheme"),
    [([Nodes(word), Chain(word)], "plain"), ([Nodes(word), Chain(), Skip()], "plain"), ([Nodes(word)], "IOB2")],
)
def test_the_gradient_is_the_slope_on_other_structures(templates, scheme):
    X = [*words(0, 10)[0], ["Rome", "sees", "the", "Rome"]]
    expect = Expect(word, {"the": "O", "cat": "B-N", "Rome": {"B-N", "I-N"}})
    objective, _ = compiled(gmcrf.CRF(templates, scheme=scheme), X, None, expect)
    weights, direction = np.random.default_rng(0).normal(size=(2, objective.size)).astype(np.float32)
    slope = np.sum(objective.evaluate(weights)[1], axis=0) @ direction
    behind, ahead = (objective.evaluate(weights + h * direction)[0] for h in (-3e-3, 3e-3))
    assert slope == pytest.approx((ahead - behind) / 6e-3, rel=3e-3)


def test_labelled_words_teach_the_words_beside_them():
    X = [[title, name, "ran"] for title in ("mr", "dr") for name in ("ada", "bo", "cy")] * 3
    expect = Expect(word, {"ada": "NAME", "mr": "O", "dr": "O", "ran": "O"})
    model = gmcrf.CRF([Nodes(word, word[-1], word[1]), Chain()]).fit(X, expectations=expect)
    assert model.predict([["dr", "cy", "ran"]]) == [["O", "NAME", "O"]]


def test_raw_texts_need_no_spans():
    texts = [f"we saw {name} there" for name in ("Oslo", "Rome", "Bern")] * 3
    known = {"Oslo": "LOC"} | dict.fromkeys(["we", "saw", "there"], "O")
    model = gmcrf.CRF().fit(texts, expectations=Expect(word, known))
    assert [span.text for span in model.spans("we saw Bern there")] == ["Bern"]
    model.fit(texts, [[(7, 11, "LOC")]] + [None] * 8, expectations=Expect(word, known))
    assert [span.text for span in model.spans("we saw Rome there")] == ["Rome"]


def test_conjunctions_take_tuples_and_absent_values_are_reported():
    X, _ = words(0)
    with pytest.warns(gmcrf.DataWarning, match=r"1 of .* \['the\|zebra'\]"):
        gmcrf.CRF().fit(X, expectations=Expect(word[-1] & word, {("the", "cat"): "N", ("the", "zebra"): "V"}))
    with pytest.raises(DataError, match="none of the expectations' values"):
        gmcrf.CRF().fit(X, expectations=Expect(word, {"zebra": "N", "yak": "V"}))


@pytest.mark.parametrize("target", [{"N": 0.8, "V": 0.8}, {"N": -1}, set(), {}, None, {"N": float("nan")}])
def test_a_wrong_target_is_refused(target):
    with pytest.raises(ValueError, match="'cat'"):
        Expect(word, {"cat": target})


def test_files_and_pairs_are_not_taken_for_unlabelled_text(tmp_path):
    (path := tmp_path / "a.txt").write_text("Ada NAME\nran O\n\nBo ?\n")
    for source in ([str(path)], zip([["Ada", "ran"], ["Bo"]], [["NAME", "O"], None])):
        model = gmcrf.CRF().fit(source, expectations=Expect(word, {"ran": "O"}))
        assert model.predict([["Ada", "ran"]]) == [["NAME", "O"]]


def test_labels_are_completed_and_checked():
    X = [["Ada", "ran"], ["Oslo"]]
    assert "O" in gmcrf.CRF().fit(X, expectations=Expect(word, {"Ada": "B-PER", "Oslo": "B-LOC"})).classes_
    with pytest.raises(DataError, match="the only label is 'NAME'"):
        gmcrf.CRF().fit(X, expectations=Expect(word, {"Ada": "NAME"}))
    with pytest.warns(gmcrf.DataWarning, match=r"labelled data lacks: \['Name'\]"):
        gmcrf.CRF().fit(X, [["NAME", "O"], None], expectations=Expect(word, {"Oslo": "Name"}))
