"""Span tags score, train and come back alike however a corpus spells them."""

import pytest

import gmcrf
from gmcrf.labels.spelling import span_types

WORDS = [["Ada", "Lind", "visited", "Oslo"], ["the", "ferry", "took", "Bo", "Ek", "Cy"]] * 5
TAGS = [["B-PER", "I-PER", "O", "B-LOC"], ["O", "O", "O", "B-PER", "I-PER", "B-PER"]] * 5
GUESSES = [["B-PER", "O", "O", "B-LOC"], ["O", "O", "O", "B-PER", "I-PER", "B-PER"]] * 5


def grobid(tag):
    return "<other>" if tag == "O" else f"I-<{tag[2:]}>" if tag[0] == "B" else f"<{tag[2:]}>"


SPELLINGS = {
    "lower case": str.lower,
    "underscore": lambda tag: tag.replace("-", "_"),
    "dot": lambda tag: tag.replace("-", "."),
    "letter last": lambda tag: "-".join(tag.split("-")[::-1]),
    "zero": lambda tag: tag.replace("O", "0") if tag == "O" else tag,
    "other": lambda tag: "Other" if tag == "O" else tag,
    "grobid": grobid,
    "slash": lambda tag: tag.replace("-", "/"),
    "bar, letter last": lambda tag: "|".join(tag.split("-")[::-1]),
    "space": lambda tag: tag.replace("-", " "),
    "no separator": lambda tag: tag.replace("-", ""),
    "words": lambda tag: {"B": "Begin", "I": "Inside", "O": "Outside"}[tag[0]] + tag[1:],
}


@pytest.fixture(params=SPELLINGS)
def respell(request):
    return lambda y: [list(map(SPELLINGS[request.param], tags)) for tags in y]


def test_f1_counts_spans(respell):
    scores = gmcrf.evaluate(respell(TAGS), respell(GUESSES))
    assert (scores["scheme"], scores["f1"], scores["accuracy"]) == ("IOB2", 0.75, 0.9)


def test_finding_nothing_scores_nothing(respell):
    assert gmcrf.evaluate(respell(TAGS), respell([["O"] * len(tags) for tags in TAGS]))["f1"] == 0


def test_a_model_is_the_standard_one_in_the_users_spelling(respell):
    standard, model = (gmcrf.tagger().fit(WORDS, y) for y in (TAGS, respell(TAGS)))
    new = [["took", "Lind", "Ek", "to", "Oslo"], ["Lind"]]
    assert model.predict(new) == respell(standard.predict(new))
    assert model.objective_ == pytest.approx(standard.objective_)
    assert gmcrf.loads(model.to_bytes()).predict(WORDS) == respell(TAGS)
    assert [span.text for span in model.spans("Ada Lind visited Oslo")] == ["Ada Lind", "Oslo"]


def test_labels_that_only_look_like_span_tags_stay_plain():
    y = [["SIZE_M", "SIZE_L", "SIZE_S", "SIZE_M"], ["SIZE_L", "SIZE_L", "SIZE_M", "SIZE_S", "SIZE_M", "SIZE_S"]] * 5
    assert gmcrf.evaluate(y, y)["scheme"] == "plain"
    assert gmcrf.tagger().fit(WORDS, y).predict(WORDS) == y


@pytest.mark.parametrize(
    "labels",
    [
        ["LOC", "MISC", "O"],
        ["IN", "MD", "LS", "EX"],
        ["S/NP", "NP", "S/S", "N"],
        ["BAD", "SAD", "MAD"],
        ["Inside", "Outside"],
        ["End-Org", "Attack", "O"],
    ],
)
def test_plain_tags_that_begin_with_a_scheme_letter_stay_whole(labels):
    assert gmcrf.evaluate([labels], [labels])["scheme"] == "plain"
    assert span_types(labels) == labels


@pytest.mark.parametrize(
    "labels", [["B-cell", "T-cell", "O"], ["VITAMIN_B", "DRUG", "O"], ["B-MWE", "I-MWE", "NN", "VB", "DT", "X"]]
)
def test_a_few_span_tags_among_plain_ones_make_no_scheme(labels):
    assert gmcrf.evaluate([labels], [labels])["scheme"] == "plain"


def test_mixed_spellings_are_scored_as_spans():
    gold, guesses = ([[tag.replace("I-", "I_") for tag in tags] for tags in y] for y in (TAGS, GUESSES))
    with pytest.warns(gmcrf.DataWarning, match=r"\['I_PER'\] are spelt unlike"):
        scores = gmcrf.evaluate(gold, guesses)
    assert (scores["scheme"], scores["f1"]) == ("IOB2", 0.75)


def test_a_common_extra_label_counts_as_o():
    gold, guesses = ([[*tags, "[SEP]"] for tags in y] for y in (TAGS, GUESSES))
    with pytest.warns(gmcrf.DataWarning, match=r"SEP.* count as O"):
        scores = gmcrf.evaluate(gold, guesses)
    assert (scores["scheme"], scores["f1"]) == ("IOB2", 0.75)


def test_word_pieces_train_as_plain_tags_and_cut_no_span():
    X, gold, guesses = ([[row[0], "X", *row[1:]] for row in rows] for rows in (WORDS, TAGS, GUESSES))
    model = gmcrf.tagger().fit(X, gold)
    assert model.predict(X) == gold
    with pytest.warns(gmcrf.DataWarning, match="'X' is no span tag"):
        scores = gmcrf.evaluate(gold, guesses)
        assert model.evaluate(X, gold)["gold"] == 20
    assert (scores["scheme"], scores["f1"], scores["accuracy"]) == ("IOB2", 0.75, 0.9)


def test_one_stray_letter_is_refused_with_its_place():
    y = [list(tags) for tags in TAGS]
    y[2][3] = "S-LOC"
    with pytest.raises(gmcrf.DataError, match=r"sequence 2.*IOB2 scheme, which has no tag such as 'S-LOC'"):
        gmcrf.tagger().fit(WORDS, y)
