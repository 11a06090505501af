"""`score` and `f1` are the task's own measure, which finding nothing cannot earn."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import gmcrf

WORDS = [["Ada", "Lind", "visited", "Oslo"], ["the", "ferry", "took", "Bo"]]
TEXTS = ["Ada Lind visited Oslo", "the ferry took Bo"]


def test_a_background_tag_is_left_out():
    scores = gmcrf.evaluate([["PER", "PER", "O", "O", "LOC"]], [["PER", "O", "O", "LOC", "LOC"]])
    assert (scores["precision"], scores["recall"], scores["background"]) == (2 / 3, 2 / 3, ["O"])
    assert scores["accuracy"] == 0.6


def test_numbered_tags_get_a_mean_over_labels():
    gold, nothing = [[1, 2] + [0] * 18], [[0] * 20]
    scores = gmcrf.evaluate(gold, nothing)
    assert (scores["average"], scores["f1"]) == ("macro", pytest.approx(36 / 38 / 3))
    assert gmcrf.evaluate(gold, nothing, background=0)["f1"] == 0
    with pytest.raises(gmcrf.DataError, match="none of the labels"):
        gmcrf.evaluate(gold, nothing, background=7)


@pytest.mark.parametrize(("background", "item"), [(0, 1), (False, True), ("NA", "PER")])
def test_finding_nothing_beside_an_unnamed_background_scores_the_macro_f1(background, item):
    X, y = [["word"] * 20] * 6, [[background] * 9 + [item] + [background] * 10] * 6
    assert cross_val_score(gmcrf.tagger(), X, y, cv=2).tolist() == pytest.approx([38 / 39 / 2] * 2)


def test_the_letter_o_of_an_alphabet_is_no_background():
    scores = gmcrf.evaluate([list("WORDS")], [list("WARDS")])
    assert (scores["background"], scores["f1"]) == ([], 0.8)


def test_cross_validation_that_finds_no_span_scores_nothing():
    texts = [f"on that day w{i} said that it was so" for i in range(9)]
    assert cross_val_score(gmcrf.tagger(), texts, [[(12, 14, f"T{i}")] for i in range(9)], cv=3).mean() == 0


@pytest.mark.parametrize(
    ("template", "X", "y", "gold", "expected"),
    [
        (None, WORDS, [["B-P", "I-P", "O", "B-L"], ["O", "O", "O", "B-P"]], ["B-P", "O", "O", "B-L"], 2 / 3),
        (None, WORDS, [["P", "P", "O", "LOC"], ["O", "O", "O", "P"]], ["P", "O", "O", "LOC"], 6 / 7),
        (None, WORDS, [["N", "N", "V", "N"], ["D", "A", "V", "A"]], ["N", "D", "V", "N"], 7 / 8),
        (None, TEXTS, [[(0, 8, "P"), (17, 21, "L")], [(15, 17, "P")]], [(0, 3, "P"), (17, 21, "L")], 2 / 3),
        (
            gmcrf.Brackets(gmcrf.templates.word),
            WORDS,
            [[(0, 4, "S"), (0, 2, "NP")], [(0, 4, "S"), (0, 2, "NP")]],
            [(0, 4, "S"), (2, 4, "NP")],
            3 / 4,
        ),
    ],
    ids=["span tags", "background", "plain", "texts", "trees"],
)
def test_score_suits_the_labels_and_a_weight_counts_as_repeats(template, X, y, gold, expected):
    model = gmcrf.CRF(template and [template], c2=0.01).fit(X * 5, y * 5)
    assert model.score(X, y) == 1
    assert model.score(X, [gold, y[1]]) == pytest.approx(expected)
    repeated = model.score([X[0]] * 3 + [X[1]], [gold] * 3 + [y[1]])
    assert model.score(X, [gold, y[1]], sample_weight=np.array([3, 1])) == pytest.approx(repeated)


def test_gold_in_another_scheme_is_converted_for_accuracy():
    model = gmcrf.tagger().fit(WORDS * 5, [["B-P", "I-P", "O", "B-L"], ["O", "O", "O", "B-P"]] * 5)
    scores = model.evaluate(WORDS, [["B-P", "E-P", "O", "S-L"], ["O", "O", "O", "S-P"]])
    assert (scores["f1"], scores["accuracy"], scores["sequence_accuracy"]) == (1, 1, 1)
