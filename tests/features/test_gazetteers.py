import random

import pytest

from gmcrf import CRF, Chain, Nodes
from gmcrf.templates import column, gazetteer, word
from tests.features.twins import WORDS, assert_matches_twin, features_of


def longest_matches(entries, words):
    tags = []
    while (t := len(tags)) < len(words):
        size = max((len(entry) for entry in entries if words[t : t + len(entry)] == entry), default=0)
        tags += ["O"] if not size else ["S"] if size == 1 else ["B", *"I" * (size - 2), "E"]
    return tags


def tags_of(field, *sentences):
    """The field's value at each token, read from the attributes of a model with a label for each token."""
    X = [sentence.split(" ") for sentence in sentences]
    y = [[(i, t) for t in range(len(x))] for i, x in enumerate(X)]
    values = {
        label: name[-1] for name, label in CRF(Nodes(field, word)).fit(X, y).state_features_ if name[:5] != "word="
    }
    return ["".join(values[label] for label in labels) for labels in y]


@pytest.mark.parametrize("seed", range(3))
def test_matches_its_twin(seed):
    rng = random.Random(seed)
    entries = [rng.choices("DNV", k=rng.randint(1, 4)) for _ in range(6)]
    names = [[rng.choice(WORDS[:6])] for _ in range(3)]

    def twin(x, t):
        tags = longest_matches(entries, [token[1] for token in x])
        known = longest_matches(names, [token[0] for token in x])
        return {"now": tags[t], "before": tags[t - 1] if t else "start", "both": known[t] + x[t][1]}

    field = gazetteer(entries, field=column(1))
    model, _ = assert_matches_twin([Nodes(field, field[-1], gazetteer(names) & column(1)), Chain()], twin)
    assert len(features_of(model)) > 6


@pytest.mark.parametrize(
    ("entries", "sentence", "expected"),
    [
        (["New York", "New York City", "York"], "in New York City York New York New", "OBIESBEO"),
        (["New York City Hall", "New", "City"], "New York City", "SOS"),
        (["U.S. Army"], "U.S. Army U . S . Army", "BEBIIIE"),
        (["Coca"], "Coca-Cola Coca", "OS"),
        (["東京都"], "東 京 都 東京 都", "BIEBE"),
        (["paris"], "Paris paris", "OS"),
        (["", " ", "a"], "a  b", "SOO"),
    ],
)
def test_longest_leftmost_matches(entries, sentence, expected):
    assert tags_of(gazetteer(entries), sentence) == [expected]


def test_no_match_crosses_sequences():
    assert tags_of(gazetteer(["New York"]), "in New", "York is", "New York") == ["OO", "OO", "BE"]


def test_ignore_case():
    assert tags_of(gazetteer(["Große Straße"], ignore_case=True), "GROSSE STRASSE x") == ["BEO"]


def test_entries_from_a_file(tmp_path):
    (tmp_path / "places.txt").write_bytes("\ufeffSão Paulo\r\n\r\n  Rome \r\n".encode())
    assert tags_of(gazetteer(tmp_path / "places.txt"), "São Paulo or Rome") == ["BEOS"]


def test_two_gazetteers_of_one_name_stay_apart():
    X, y = [["Rome"], ["Ann"], ["dog"]], [["LOC"], ["PER"], ["O"]]
    assert CRF(Nodes(gazetteer(["Rome"]), gazetteer(["Ann"])), pairs="all").fit(X, y).predict(X) == y
