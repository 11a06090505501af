import json
import random

import numpy as np
import pytest
from seqeval import scheme as seqeval_schemes
from seqeval.metrics import accuracy_score, classification_report
from sklearn.metrics import precision_recall_fscore_support

from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.metrics.tags import evaluate, report, score


def noisy_pair(labels):
    rng = random.Random(0)
    gold = [rng.choices(labels[:-1], k=rng.randrange(9)) for _ in range(300)]
    return gold, [[y if rng.random() < 0.8 else rng.choice(labels[1:]) for y in ys] for ys in gold]


def counts(scores):
    return scores["gold"], scores["predicted"], scores["correct"]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("scheme", "prefixes"), [("IOB2", "BI"), ("IOE2", "IE"), ("IOBES", "BIES")])
def test_span_scores_agree_with_seqeval(scheme, prefixes, strict):
    gold, predicted = noisy_pair(["O", *(f"{p}-{kind}" for kind in ("X", "Y-Z", "W") for p in prefixes)])
    mode = {"mode": "strict", "scheme": getattr(seqeval_schemes, scheme)} if strict else {}
    expected = classification_report(gold, predicted, output_dict=True, zero_division=0, **mode)
    scores = evaluate(gold, predicted, scheme=scheme, strict=strict)
    assert scores["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    assert list(scores["labels"]) == ["W", "X", "Y-Z"]
    for name, ours in [*scores["labels"].items(), ("micro avg", scores)]:
        theirs = expected.get(name, dict.fromkeys(expected["micro avg"], 0))
        assert [ours[key] for key in ("precision", "recall", "f1", "gold")] == pytest.approx(
            [theirs[key] for key in ("precision", "recall", "f1-score", "support")]
        )


def test_plain_scores_agree_with_scikit_learn():
    gold, predicted = noisy_pair([0, 1, 2, 3])
    scores = evaluate(gold, predicted)
    flat = [[y for ys in side for y in ys] for side in (gold, predicted)]
    expected = precision_recall_fscore_support(*flat, zero_division=0)
    for key, values in zip(("precision", "recall", "f1", "gold"), expected):
        assert [scores["labels"][name][key] for name in "0123"] == pytest.approx(values)
    assert scores["scheme"] == "plain"
    means = precision_recall_fscore_support(*flat, average="macro", zero_division=0)[:3]
    assert [scores[key] for key in ("precision", "recall", "f1")] == pytest.approx(means)
    assert json.loads(json.dumps(scores)) == scores


def test_report():
    scores = evaluate([["B-NP", "I-NP", "O"], [], ["B-VP"]], [["B-NP", "B-NP", "O"], [], ["B-VP"]])
    assert json.loads(json.dumps(scores)) == scores
    assert report(scores).splitlines() == [
        "type     accuracy  precision  recall      f1  gold  predicted  correct",
        "----------------------------------------------------------------------",
        "NP          50.00       0.00    0.00    0.00     1          2        0",
        "VP         100.00     100.00  100.00  100.00     1          1        1",
        "----------------------------------------------------------------------",
        "overall     75.00      33.33   50.00   40.00     2          3        1",
        "",
        "IOB2 spans; tokens: 4; sequences: 2 (50.00% wholly right)",
    ]


def test_unscored_tokens_take_their_spans_with_them():
    gold = [["B-X", None, "O", "B-Y"], [{"B-X", "O"}], ["B-X"]]
    scores = evaluate(gold, [["B-X", "I-X", "O", "B-Y"], ["B-Z"], ["O"]])
    assert counts(scores) == (2, 1, 1)
    assert (scores["tokens"], scores["sequences"], scores["accuracy"]) == (4, 2, 0.75)
    assert list(scores["labels"]) == ["X", "Y"]


def test_columns_may_differ_and_hold_unused_types():
    gold = Column(["NN", "O", "B-X"], np.array([2, 1, -1], np.int32))
    predicted = Column(["B-X", 7, "O"], np.array([0, 2, 1], np.int32))
    scores = score(gold, predicted, offsets_from([3]))
    assert (scores["scheme"], counts(scores)) == ("IOB2", (1, 1, 1))


def test_choice_of_scheme():
    assert evaluate([["O", "O"]], [["S-X", "O"]])["scheme"] == "IOBES"
    assert counts(evaluate([["B-X", "I-X"]], [["B-X", "O"]], scheme="plain", background=None)) == (2, 2, 1)
    assert counts(evaluate([["B-X", "O"]], [["B-X", "<pad>"]], scheme="bio")) == (1, 1, 1)
    assert list(evaluate([["B", "I", "O"]], [["B", "I", "O"]])["labels"]) == ["_"]
    with pytest.raises(DataError, match="'S-X' does not fit the IOB2"):
        evaluate([["S-X"]], [["O"]], scheme="IOB2")


@pytest.mark.parametrize("scheme", ["auto", "IOB1", "plain"])
@pytest.mark.parametrize("gold", [[], [[]], [[None]]])
def test_nothing_to_score(gold, scheme):
    scores = evaluate(gold, [["O"] * len(ys) for ys in gold], scheme=scheme, strict=True)
    assert scores["accuracy"] == scores["f1"] == scores["sequence_accuracy"] == scores["tokens"] == 0
    assert "overall" in report(scores)


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        ([["O"], ["O"]], [["O"]], "y_true has 2 sequences, but y_pred has 1"),
        ([["O"], ["O"] * 3], [["O"], ["O"] * 2], "sequence 1 has 3 labels in y_true, but 2 in y_pred"),
        (["O"], ["O"], "y_true must hold one list of labels per sequence"),
        ([[], ["O"]], [[], [{"O": 1.0}]], "y_pred, sequence 1, token 0: a dict cannot be a label"),
    ],
)
def test_bad_input(gold, predicted, message):
    with pytest.raises(DataError, match=message):
        evaluate(gold, predicted)


def test_layers_are_scored_one_by_one():
    gold = [{"tag": ["D", "N"], "chunk": ["B-NP", "I-NP"]}, {"tag": ["V"]}, None]
    predicted = [{"tag": ["D", "V"], "chunk": ["B-NP", "I-NP"]}, *[{"tag": ["V"], "chunk": ["B-VP"]}] * 2]
    scores = evaluate(iter(gold), iter(predicted))
    assert scores["tag"] == evaluate([["D", "N"], ["V"]], [["D", "V"], ["V"]])
    assert (scores["chunk"]["f1"], scores["chunk"]["tokens"]) == (1, 2)
    with pytest.raises(DataError, match=r"y_true, sequence 0: .* keyed by \['tag', 'chunk'\]"):
        evaluate([{"pos": ["V"]}], predicted[-1:])


def test_labels_that_are_numbers_find_their_counts():
    table = evaluate([[2, 10, 10]], [[2, 2, 10]])["confusion"]
    assert (table[10][2], table["10"]["2"], table[2][10], table[7][2]) == (1, 1, 0, 0)
    assert table.labels == ["2", "10"]
