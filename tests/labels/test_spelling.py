"""Span tags score, train and come back alike however a corpus spells them."""

import pytest

import gmcrf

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


def test_one_stray_letter_is_refused_with_its_place():
    y = [list(tags) for tags in TAGS]
    y[2][3] = "S-LOC"
    with pytest.raises(gmcrf.DataError, match=r"sequence 2.*IOB2 scheme, which has no tag such as 'S-LOC'"):
        gmcrf.tagger().fit(WORDS, y)
