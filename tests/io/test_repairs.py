import pickle
import random
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from gmcrf.data.tokenizers import Text
from gmcrf.errors import DataError, DataWarning
from gmcrf.io.annotations.repairs import checked_spans

WORDS = ["Ann", "cafe\u0301", "Zoë", "北京", "𠮷田", "😀", "👩‍🚒", "1,000", "Liverpool", "\ud83d"]


def sample(rng):
    text, spans = "", []
    for word in rng.choices(WORDS, k=rng.randint(1, 12)):
        if rng.random() < 0.4:
            spans.append((len(text), len(text) + len(word), "X"))
        text += word + rng.choice([" ", "\r\n", ", ", "\n"])
    return text, spans


def count(text, utf16, crlf):
    text = text.replace("\r\n", "\n") if crlf else text
    return len(text.encode("utf-16-le", "surrogatepass")) // 2 if utf16 else len(text)


def checked(texts, spans):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return checked_spans(texts, spans), " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "spans",
    [
        [(3, 6, "P")],
        iter([[np.int64(3), 6.0, "P"]]),
        [{"start": 3, "end": 6, "label": "P", "text": "Ann"}],
        [SimpleNamespace(start=3, end=6, label="P")],
        [SimpleNamespace(start=1, end=2, label=380, start_char=3, end_char=6, label_="P")],
        {"entities": [(3, 6, "P")]},
    ],
)
def test_forms(spans):
    assert repr(checked_spans(["Hi Ann"], [spans])) == "[[(3, 6, 'P')]]"


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([["O", "B-P"]], "texts need .* spans, .* list of tokens"),
        ([[], []], "1 text, but spans for 2"),
        (None, "for each text"),
        ([None], "text 0: expected a list of spans"),
        ([(3, 6, "P")], "3 is not a span"),
        ([[(3, 6)]], "not a span"),
        ([[(3, 5.5, "P")]], "whole numbers"),
        ([[(3, 6, "")]], "not a span"),
        ([[(3, 7, "P"), (4, 4, "P"), (5, 3, "P")]], r"\(3\): text 0: \(3, 7, 'P'\) runs past.*empty.*before it starts"),
        ([[(-3, 6, "P")]], "runs past"),
    ],
)
def test_refusals(spans, message):
    with pytest.raises(DataError, match=message):
        checked_spans(["Hi Ann"], spans)


def test_huge_offsets():
    with pytest.raises(DataError, match="runs past"):
        checked_spans(["😀 Ann"], [[(2, 10**30, "P")]])


def test_one_warning_per_kind_with_every_case():
    texts = [Text("Hi Ann !", place=f"a, line {i}") for i in range(7)]
    with pytest.warns(DataWarning) as caught:
        assert checked_spans(texts, [[(2, 7, "P"), (3, 6, "P"), (2, 3, "P")]] * 7) == [[(3, 6, "P")]] * 7
    trimmed, repeated, blank = (warning.message for warning in caught)
    assert "trimmed (7): a, line 0: (2, 7, 'P') to (3, 6); " in str(trimmed) and str(trimmed).endswith("2 more")
    assert len(trimmed.cases) == len(repeated.cases) == len(blank.cases) == 7


def test_recorded_text():
    def quoting(text):
        return checked(["Ann met Bob and Bob"], [[{"start": 1, "end": 4, "label": "P", "text": text}]])

    spans, message = quoting("Ann")
    assert spans == [[(0, 3, "P")]] and "moved" in message
    spans, message = quoting("Bob")
    assert spans == [[(1, 3, "P")]] and "not 'Bob'" in message


def test_many_spans_move_each_to_its_whole_word():
    names = [f"Name{i}" for i in range(200)]  # some begin others
    text = " ".join(names)
    given = [{"start": 1, "end": 3, "label": "P", "text": name} for name in names]
    [spans], message = checked([text], [given])
    assert [text[start:end] for start, end, _ in spans] == names and "(200)" in message


def test_a_tie_is_reported_unless_other_records_settle_it():
    spans, message = checked(["😀去北京了"], [[(2, 4, "L")]])
    assert spans == [[(2, 4, "L")]] and "as '北京', but is '去北' in UTF-16" in message
    texts = ["😀去北京了", *["😀😀 Liverpool won"] * 3]
    assert checked(texts, [[(2, 4, "L")], *[[(3, 12, "L")]] * 3]) == ([[(2, 4, "L")], *[[(3, 12, "L")]] * 3], "")
    spans, message = checked(texts, [[(3, 5, "L")], *[[(5, 14, "L")]] * 3])
    assert spans[0] == [(2, 4, "L")] and "two ways" not in message


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize("crlf", [False, True])
@pytest.mark.parametrize("utf16", [False, True])
def test_every_counting_is_recovered_and_stays(utf16, crlf, quoted):
    rng = random.Random(0)
    texts, truth = zip(*(sample(rng) for _ in range(200)))
    given = [
        [
            {"start": count(text[:a], utf16, crlf), "end": count(text[:b], utf16, crlf), "label": label}
            | ({"text": text[a:b]} if quoted else {})
            for a, b, label in spans
        ]
        for text, spans in zip(texts, truth)
    ]
    spans, message = checked(texts, given)
    assert spans == list(truth)
    assert bool(message) == (utf16 or crlf)
    for text, own, raw, right in zip(texts, pickle.loads(pickle.dumps(spans)), given, truth):
        assert checked_spans([text], [own]) == [own]
        alone, message = checked([text], [raw])
        assert quoted or alone == [right] or "two ways" in message
