"""The confusion table against plain counting."""

import json
import random
from collections import Counter

import pytest
from seqeval.metrics.sequence_labeling import get_entities

import gmcrf
from gmcrf.metrics.confusion import NONE, Confusion
from gmcrf.metrics.tags import report


def random_labels(seed, labels):
    rng = random.Random(seed)
    gold = [rng.choices(labels, k=rng.randrange(9)) for _ in range(60)]
    return gold, [[label if rng.random() < 0.7 else rng.choice(labels) for label in own] for own in gold]


def cells(table):
    return {(gold, predicted): count for gold, row in table.items() for predicted, count in row.items()}


@pytest.mark.parametrize("seed", range(3))
def test_plain_tags_are_counted_by_token(seed):
    gold, predicted = random_labels(seed, ["a", "b", 3, None])
    pairs = [(str(a), str(b)) for own in zip(gold, predicted) for a, b in zip(*own) if a is not None]
    assert cells(gmcrf.evaluate(gold, predicted)["confusion"]) == Counter(pairs)


@pytest.mark.parametrize("seed", range(3))
def test_spans_are_matched_by_extent(seed):
    gold, predicted = random_labels(seed, ["O", "B-A", "I-A", "B-B", "I-B"])
    true, found = ({(start, end): kind for kind, start, end in get_entities(own)} for own in (gold, predicted))
    scores = gmcrf.evaluate(gold, predicted, scheme="IOB2")
    assert cells(scores["confusion"]) == Counter((true.get(at, NONE), found.get(at, NONE)) for at in true | found)
    assert Confusion.of_spans(*(own.items() for own in (true, found))) == scores["confusion"]
    assert json.loads(json.dumps(scores))["confusion"] == scores["confusion"]


def test_a_place_may_hold_several_spans():
    table = Confusion.of_spans([(0, "a"), (0, "b"), (0, "c")], [(0, "a"), (0, "d"), (1, "e"), (1, "e")])
    assert cells(table) == {("a", "a"): 1, ("b", "d"): 1, ("c", NONE): 1, (NONE, "e"): 2}
    assert table["a"]["b"] == table["z"]["a"] == 0


def test_few_labels_make_a_grid_and_many_a_list():
    scores = gmcrf.evaluate([["名", "名", "V"]], [["名", "V", "V"]])
    assert report(scores, confusion=True).splitlines()[-3:] == ["    V  名", "V   1   .", "名  1   1"]
    many = gmcrf.evaluate([[*range(50), 7]], [[*range(50), 8]])["confusion"]
    assert str(many).splitlines()[-1].split() == ["1", "50.0%", "7", "8"]
