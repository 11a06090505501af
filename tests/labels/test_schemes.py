import itertools
import os
import random
import string
from pathlib import Path

import numpy as np
import pytest
from seqeval import scheme as seqeval_schemes
from seqeval.metrics.sequence_labeling import get_entities

from gmcrf.data.arrays import offsets_from
from gmcrf.errors import DataError
from gmcrf.labels.schemes import SCHEMES, detect, scheme_named, spans

PREFIXES = {"IOB1": "BI", "IOB2": "BI", "IOE1": "IE", "IOE2": "IE", "IOBES": "BIES", "BILOU": "BILU"}


def pack(sequences):
    labels = [label for sequence in sequences for label in sequence]
    classes = [label for label in dict.fromkeys(labels) if label != "?"]
    codes = np.array([-1 if label == "?" else classes.index(label) for label in labels], np.int32)
    return classes, codes, offsets_from(map(len, sequences))


def found(sequences, scheme, strict=False):
    """Per sequence, its spans as (type, first token, last token)."""
    classes, codes, offsets = pack(sequences)
    result = spans(classes, codes, offsets, scheme, strict)
    lists = [[] for _ in sequences]
    for start, end, kind in zip(result.start, result.end, result.kind):
        i = np.searchsorted(offsets, start, side="right") - 1
        lists[i].append((result.kinds[kind], start - offsets[i], end - 1 - offsets[i]))
    return lists


def every_sequence(prefixes):
    labels = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("X", "Y-Z"))]
    return [list(sequence) for length in range(5) for sequence in itertools.product(labels, repeat=length)]


def conlleval(labels):
    chunks, start, before, old = [], None, "O", ""
    for t, label in enumerate([*labels, "O"]):
        now, _, new = label.partition("-")
        if before + now in ("BB", "BO", "IB", "IO", "EE", "EI", "EO") or (before != "O" and old != new):
            chunks.append((old, start, t - 1))
        if before + now in ("BB", "IB", "OB", "OI", "OE", "EE", "EI") or (now != "O" and old != new):
            start = t
        before, old = now, new
    return chunks


@pytest.mark.parametrize("scheme", ["IOB1", "IOB2", "IOE1", "IOE2"])
def test_lenient_spans_agree_with_conlleval(scheme):
    sequences = every_sequence(PREFIXES[scheme])
    assert found(sequences, scheme) == [conlleval(sequence) for sequence in sequences]


@pytest.mark.parametrize("scheme", ["IOB2", "IOE2", "IOBES"])
def test_lenient_spans_agree_with_seqeval(scheme):
    sequences = every_sequence(PREFIXES[scheme])
    assert found(sequences, scheme) == [get_entities(sequence) for sequence in sequences]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("scheme", "prefixes"), [("BILOU", "BILU"), ("BMES", "BMES")])
def test_other_letters_count_as_iobes(scheme, prefixes, strict):
    assert found(every_sequence(prefixes), scheme, strict) == found(every_sequence("BIES"), "IOBES", strict)


def seqeval_overlooks(labels, scheme, kind, first, last):
    """Whether this is one of the well-formed one-token spans that seqeval's strict mode loses."""
    before, label, after = ["O", *labels, "O"][first : first + 3]
    if scheme == "IOE1":
        return first == last and label[0] == "E" and before != label
    return scheme == "IOB1" and label[0] == after[0] == "B" and after != label


@pytest.mark.parametrize("scheme", PREFIXES)
def test_strict_spans_agree_with_seqeval(scheme):
    sequences = every_sequence(PREFIXES[scheme])
    for labels, ours in zip(sequences, found(sequences, scheme, strict=True)):
        theirs = seqeval_schemes.Tokens(labels, getattr(seqeval_schemes, scheme)).entities
        expected = [(span.tag, span.start, span.end - 1) for span in theirs]
        assert [span for span in ours if not seqeval_overlooks(labels, scheme, *span)] == expected, labels


def test_strict_keeps_the_spans_that_seqeval_overlooks():
    assert found([["E-X", "I-X"]], "IOE1", strict=True) == [[("X", 0, 0), ("X", 1, 1)]]
    assert found([["I-X", "B-X", "B-Y"]], "IOB1", strict=True) == [[("X", 0, 0), ("X", 1, 1)]]


def test_spans_beside_an_unknown_label_are_left_out():
    assert found([["B-X", "?", "I-X", "B-Y"], ["?"], ["B-X"]], "IOB2") == [[("Y", 3, 3)], [], [("X", 0, 0)]]


def test_spans_refuse_a_plain_tag():
    with pytest.raises(DataError, match="'NN' does not fit the IOB2"):
        found([["B-X", "NN"]], "IOB2")


@pytest.mark.parametrize(
    ("text", "scheme"),
    [
        ("B-ARGM-TMP I-ARGM-TMP O", "IOB2"),
        ("B-X O B-X I-X | I-X O B-Y", "IOB2"),
        ("B-X O B-Y", "IOB2"),
        ("? I-X O ? I-X O B-X", "IOB2"),
        ("I-X O I-X I-X B-X | I-Y", "IOB1"),
        ("I-X E-X O E-Y", "IOE2"),
        ("I-X E-X I-X O I-Y", "IOE1"),
        ("I-X I-X O I-Y", "IO"),
        ("S-X O", "IOBES"),
        ("B-X E-X O", "IOBES"),
        ("U-X O", "BILOU"),
        ("B-X I-X L-X", "BILOU"),
        ("B-X M-X E-X O", "BMES"),
        ("B I O B", "IOB2"),
        ("B I B B | | B I", "IOB2"),
        ("B M E S B E", "BMES"),
        ("I E O E", "IOE2"),
        ("O O", None),
        ("", None),
        ("S E I S", None),
        ("S E I O E S I", None),
        ("S M L", None),
        ("B M M B", None),
        ("E O E", None),
        ("M B S E M E B", None),
        ("-LRB- B-X", None),
        ("I-<date> <date>", "IOB2"),
        ("B-X M-X I-X", "IOB2"),
        ("B- I-", None),
        (" ".join(string.ascii_uppercase), None),
    ],
)
def test_detect(text, scheme):
    assert detect(*pack([part.split() for part in text.split("|")])) == scheme


def test_labels_that_are_not_strings_are_plain():
    assert detect(*pack([[0, 1, ("B", "X"), "O"]])) is None


def test_shuffled_letters_are_plain():
    assert detect(*pack([random.Random(0).choices("BMES", k=500)])) is None


def test_scheme_names():
    assert [scheme_named(name.lower()) for name in SCHEMES] == list(SCHEMES)
    assert [scheme_named(name) for name in ("bio", "BIOES", "Biluo")] == ["IOB2", "IOBES", "BILOU"]
    with pytest.raises(ValueError, match=r"'IOX'.*IOB1, IOB2"):
        scheme_named("IOX")


@pytest.mark.skipif("GMCRF_DATA" not in os.environ, reason="needs the corpora in GMCRF_DATA")
@pytest.mark.parametrize(
    ("name", "scheme", "count"),
    [
        ("conll2000/test.txt", "IOB2", 23852),
        ("conll2003/eng.testb", "IOB1", 5648),
        ("resume_ner/test.char.bmes", "BMES", 1630),
    ],
)
def test_real_corpora(name, scheme, count):
    text = Path(os.environ["GMCRF_DATA"], "sequences", name).read_text("utf-8")
    packed = pack([[row.split()[-1] for row in part.split("\n") if row] for part in text.split("\n\n")])
    assert detect(*packed) == scheme
    assert len(spans(*packed, scheme).start) == count
