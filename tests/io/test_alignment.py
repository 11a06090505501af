import random

import numpy as np
import pytest

from gmcrf.data.sequences import Column
from gmcrf.data.tokenizers import Text, Tokenizer, tokenize
from gmcrf.errors import DataError, DataWarning
from gmcrf.io.annotations.alignment import token_labels
from gmcrf.metrics.tags import evaluate, report, score_offsets


def labels_of(texts, spans):
    return token_labels(texts, Tokenizer().split(texts), spans)


def labelled(rng, text):
    spans, labels = [], []
    for start, end, _ in tokenize(text):
        if labels and labels[-1] != "O" and rng.random() < 0.4:
            spans[-1] = (spans[-1][0], end, spans[-1][2])
            labels.append(f"I-{spans[-1][2]}")
        elif rng.random() < 0.4:
            spans.append((start, end, rng.choice("XY")))
            labels.append(f"B-{spans[-1][2]}")
        else:
            labels.append("O")
    return spans, labels


def column(labels):
    types = sorted(set(labels))
    return Column(types, np.array([types.index(label) for label in labels], np.int32))


def test_whole_tokens_align_and_score_as_their_labels_do():
    rng = random.Random(0)
    pieces = ["ab", "e\u0301", "北", "😀", "\r\n", " ", "."]
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 20))) for _ in range(200)]
    gold, gold_labels = zip(*(labelled(rng, text) for text in texts))
    found, found_labels = zip(*(labelled(rng, text) for text in texts))
    assert labels_of(texts, gold) == [label for own in gold_labels for label in own]
    tokens, predicted = Tokenizer().split(texts), column(labels_of(texts, found))
    scores = score_offsets(gold, found, tokens, labels_of(texts, gold), predicted)
    assert scores == evaluate(gold_labels, found_labels)


def test_nothing_to_align():
    assert labels_of([], []) == labels_of([""], [[]]) == []
    assert labels_of(["a"], [[]]) == ["O"]


@pytest.mark.parametrize(
    ("text", "spans", "labels", "message"),
    [
        ("a Londoner", [(2, 8, "L")], ["O", "B-L"], r"widened.*text 0: \(2, 8, 'L'\) 'London' to \(2, 10\)"),
        ("Bank of Spain", [(0, 13, "G"), (8, 13, "L")], ["B-G", "I-G", "I-G"], "overlap a longer.*'Spain'"),
        ("a b c d", [(0, 3, "G"), (2, 7, "L")], ["O", "B-L", "I-L", "I-L"], "overlap a longer.*'a b'"),
        ("Spain", [(0, 5, "G"), (0, 5, "L")], [{"B-G", "B-L"}], "overlap"),
        ("a bc d", [(0, 3, "X"), (3, 6, "Y")], ["B-X", {"I-X", "B-Y"}, {"I-Y", "B-Y"}], "share a token"),
        ("ab", [(0, 1, "X"), (1, 2, "X")], ["B-X"], "share a token"),
        (Text("a b c", ["a", "c"]), [(2, 3, "X")], ["O", "O"], "cover no token"),
    ],
)
def test_misfits(text, spans, labels, message):
    with pytest.warns(DataWarning, match=message):
        assert labels_of([text], [spans]) == labels


def test_a_second_layer_is_refused():
    nested = [(0, 3, "outer"), (2, 3, "inner")]
    with pytest.raises(DataError, match=r"12 of 12 .*outer \(6\), inner \(6\).*--labels"):
        labels_of(["a b"] * 6, [nested] * 6)
    with pytest.warns(DataWarning, match="overlap"):
        labels_of(["a b"] * 54, [nested] * 6 + [nested[:1]] * 48)


def test_nested_spans_of_one_label_are_no_second_layer():
    with pytest.warns(DataWarning, match=r"overlap a longer one.*\(30\)"):
        assert labels_of(["a b"] * 30, [[(0, 3, "P"), (2, 3, "P")]] * 30) == ["B-P", "I-P"] * 30


def test_scores_use_the_spans_as_given():
    gold = [[(0, 6, "L"), (9, 12, "P"), (9, 12, "Q")]]
    found = [[(0, 8, "L"), (9, 12, "P")]]
    tokens = Tokenizer().split(["Londoner Ann"])
    scores = score_offsets(gold, found, tokens, ["B-L", {"B-P", "B-Q"}], column(["B-L", "B-P"]))
    assert [scores[key] for key in ("gold", "predicted", "correct", "accuracy", "tokens")] == [3, 2, 1, 1, 1]
    assert list(scores["labels"]) == ["L", "P", "Q"] and "overall" in report(scores)
