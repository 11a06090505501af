"""Errors against the counts of `gmcrf eval`, and against a slow grouping."""

import itertools
import json
import random
import warnings
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf.data.sequences import Column
from gmcrf.improve import find_errors
from gmcrf.improve.mistakes.errors import differences, kind_of
from gmcrf.metrics.scored_spans import scored_spans
from gmcrf.metrics.tags import score
from gmcrf.tasks import tagging

SAMPLE = Path(__file__).parents[2] / "examples/sample"
WORDS = ["Ann", "met", "New", "York", "Times", "staff", "in", "Oslo", "today"]
LEARNT = ["B-PER", "O", "B-ORG", "I-ORG", "I-ORG", "O", "O", "B-LOC", "O"]


def assert_agrees(errors, scores):
    assert (errors.gold, errors.predicted, errors.correct) == (scores["gold"], scores["predicted"], scores["correct"])
    assert sum(len(error.gold) for error in errors) == scores["gold"] - scores["correct"]
    assert sum(len(error.predicted) for error in errors) == scores["predicted"] - scores["correct"]


@pytest.fixture(scope="module")
def model():
    return gmcrf.tagger().fit([WORDS] * 3, [LEARNT] * 3)


def test_each_kind_has_its_words_and_line(model, tmp_path):
    gold = ["B-ORG", "O", "B-LOC", "I-LOC", "O", "O", "O", "O", "B-DAY"]
    path = tmp_path / "gold.txt"
    sentences = ("".join(map("{} {}\n".format, WORDS, labels)) for labels in (LEARNT, gold))
    path.write_text("-DOCSTART- O\n\n" + "\n".join(sentences))
    errors = find_errors(model, path)
    assert [(error.kind, error.place, error.input, error.text) for error in errors] == [
        ("wrong type", f"{path}, line 13", 1, "Ann"),
        ("wrong edge", f"{path}, line 15", 1, "New York Times"),
        ("extra", f"{path}, line 20", 1, "Oslo"),
        ("missed", f"{path}, line 21", 1, "today"),
    ]
    edge = errors[1]
    assert (edge.gold, edge.predicted) == ([(2, 4, "LOC", "New York")], [(2, 5, "ORG", "New York Times")])
    assert (edge.before, edge.after) == ("Ann met ", " staff in Oslo today")
    assert errors.counts == {"missed": 1, "extra": 1, "wrong type": 1, "wrong edge": 1}


def test_plain_tags_leave_out_the_background():
    model = gmcrf.tagger().fit([["a", "b", "c", "d"]] * 3, [["other", "x", "y", "other"]] * 3)
    X, y = [["a", "b", "c", "d"]], [["x", "other", "x", "other"]]
    assert [error.kind for error in find_errors(model, X, y)] == ["missed", "extra", "wrong type"]
    assert [error.kind for error in find_errors(model, X, y, background="x")] == ["extra", "missed", "extra"]


@pytest.mark.parametrize(
    "labels",
    [
        ["O", "B-A", "I-A", "B-B", "I-B"],
        ["O", "B-A", "I-A", "E-A", "S-A", "S-B"],
        ["O", "O", "B_A", "I_A", "B_B"],
        ["O", "B-A", "I-A", "X"],
        ["O", "B", "I"],
        ["other", "name", "city"],
        ["0", "1", "2"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("strict", [False, True])
def test_the_spans_are_those_that_are_scored(labels, strict):
    draw = np.random.default_rng(0)
    types, offsets = list(dict.fromkeys(labels)), np.arange(0, 401, 8)
    gold = draw.integers(-1, len(types), 400).astype(np.int32)
    predicted = np.where((draw.random(400) < 0.3) | (gold < 0), draw.integers(0, len(types), 400), gold)
    sides = Column(types, gold), Column(types, predicted.astype(np.int32)), offsets
    with warnings.catch_warnings(action="ignore", category=gmcrf.DataWarning):
        scores, (true, guessed) = score(*sides, strict=strict), scored_spans(*sides, strict=strict)
    assert (len(true), len(guessed), len(true & guessed)) == (scores["gold"], scores["predicted"], scores["correct"])
    assert 0 < len(true & guessed) < len(true)


def test_differences_are_the_connected_groups():
    draw = random.Random(0)

    def spans():
        cuts = sorted(draw.sample(range(14), 7))
        return {(*pair, draw.choice("AB")) for pair in itertools.pairwise(cuts) if draw.random() < 0.7}

    for _ in range(200):
        gold, predicted = spans(), spans()
        groups = [{span} for span in gold ^ predicted]
        for a, b in itertools.combinations(gold ^ predicted, 2):
            if set(range(*a[:2])) & set(range(*b[:2])):
                joined = [group for group in groups if a in group or b in group]
                groups = [group for group in groups if group not in joined] + [set().union(*joined)]
        expected = sorted((sorted(group & gold), sorted(group & predicted)) for group in groups)
        assert sorted((one.gold, one.predicted) for one in differences(gold, predicted)) == expected


def test_nested_gold_is_paired_by_extent_first():
    gold, predicted = {(0, 9, "ORG"), (0, 4, "LOC"), (20, 29, "A"), (22, 25, "B")}, {(0, 4, "PER")}
    kinds = [kind_of(one.gold, one.predicted) for one in differences(gold, predicted)]
    assert kinds == ["wrong type", "missed", "missed", "missed"]


@pytest.mark.parametrize("structure", ["chain", "skip", "segments"])
def test_any_tagger_agrees_with_eval(structure, tmp_path):
    train, test = tmp_path / "train.txt", SAMPLE / "test.txt"
    train.write_text((SAMPLE / "train.txt").read_text().replace("\n\n", "\n\n-DOCSTART- -X- O\n\n"))
    model = tagging.train(str(train), structure=structure)
    errors, scores = find_errors(model, test), tagging.evaluate(model, test)
    assert_agrees(errors, scores)
    confusions = [count for *pair, count in scores["confusion"].mistakes() if "(none)" not in pair]
    assert errors.counts["wrong type"] == sum(confusions) > 0
    lines = test.read_text().split("\n")
    assert all(lines[int(error.place.split()[-1]) - 1].split()[0] == error.text.split()[0] for error in errors)


@pytest.mark.parametrize("labels", [None, "CITY"])
def test_raw_text_agrees_with_eval(labels):
    path = SAMPLE / "export.jsonl"
    texts, spans = gmcrf.read_spans(path)
    model = gmcrf.tagger().fit(texts[:4], spans[:4])
    errors = find_errors(model, path, labels=labels)
    assert_agrees(errors, tagging.evaluate(model, path, labels=labels))
    records = path.read_text().splitlines()
    assert len(errors) > 3
    for error in errors:
        line, offset = (int(part.split()[1]) for part in error.place.split(", ")[1:])
        assert json.loads(records[line - 1])["text"].startswith(error.text, offset)
        assert all(texts[error.input][start:end] == text for start, end, _, text in error.gold + error.predicted)


def test_only_answered_spans_are_errors(model):
    text = " ".join(WORDS)
    errors = find_errors(model, [text], [gmcrf.PartialSpans([], rejected=[(0, 3, "PER")])])
    assert [(error.kind, error.text) for error in errors] == [("extra", "Ann")]


def test_a_text_that_is_a_file_gives_its_line(model, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("in in\n\nin\n\nin <DAY>today</DAY>\n")
    places = [error.place for error in find_errors(model, tmp_path) if error.text == "today"]
    assert places == [f"{tmp_path / name}, line 5, offset 14" for name in ("a.txt", "b.txt")]


def test_features_show_their_word_or_else_their_number():
    for key, shown in (("word", "b"), ("suffix", "#1")):
        X = [[{"bias": 1.0, key: "a"}, {"bias": 1.0, key: "b"}]]
        [error] = find_errors(gmcrf.CRF().fit(X, [[1, 2]]), X, [[1, 1]])
        assert (error.place, error.text, error.predicted[0].label) == ("sequence 0, token 1", shown, "2")


def test_chinese_is_quoted_without_spaces():
    X = [list("我在北京")]
    [error] = find_errors(gmcrf.tagger().fit(X, [["O", "O", "B-LOC", "I-LOC"]]), X, [["O"] * 4])
    assert (error.before, error.text) == ("我在", "北京")


def test_misuse_is_named(model):
    with pytest.raises(ValueError, match="give a model, or a number of folds"):
        find_errors(None, [WORDS], [LEARNT])
    with pytest.raises(TypeError, match="give the gold as y"):
        find_errors(model, [WORDS])
    with pytest.raises(TypeError, match=r"gmcrf\.load"):
        find_errors("model.crf", [WORDS], [LEARNT])
    with pytest.raises(ValueError, match="labels applies to a file"):
        find_errors(model, [WORDS], [LEARNT], labels="PER")
    with pytest.raises(gmcrf.NotFittedError):
        find_errors(gmcrf.tagger(), [WORDS], [LEARNT])
