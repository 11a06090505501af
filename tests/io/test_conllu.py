import io
import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io import files
from gmcrf.io.columns.corpus import chunks, read, read_corpus
from gmcrf.io.columns.layout import Layout, layout_for_inputs

TEXT = """\
# newdoc id = one
# text = du 10 000
1-2;du;_;_;_;_;_;_;_;_
1;de;de;ADP;a+b;_;3;case;_;_
2;le;le;DET;D;Number=Sing;3;det;_;SpaceAfter=No|Confidence=0.1
3;10 000;10 000;NUM;N;_;0;root;_;_
3.1;est;_

# newdoc
1;#;#;SYM;S;_;0;root;_;_

""".replace(";", "\t")
FORMS = [["de", "le", "10 000"], ["#"]]
UPOS = Layout("conllu", 10, (1,), (3,))


def stream(text):
    return io.BytesIO(text.encode())


def words(text):
    """The slow twin: the cells of every word row, by sentence."""
    sentences = ([line.split("\t") for line in part.split("\n")] for part in text.split("\n\n") if part)
    return [[row for row in rows if row[0].isdigit()] for rows in sentences]


def retagged(text, corpus):
    output, done = b"", 0
    for chunk in chunks(stream(text), corpus.layout):
        output += chunk.write_labels(Column(corpus.labels.types, corpus.labels.codes[done:][: chunk.inputs.size]))
        done += chunk.inputs.size
    return output.decode()


def blanked(text, columns):
    rows = (line.split("\t") for line in text.split("\n"))
    return "\n".join(
        "\t".join("_" if row[0].isdigit() and i in columns else cell for i, cell in enumerate(row)) for row in rows
    )


@pytest.mark.parametrize("size", [1, 17, 1 << 19])
@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.rstrip(), "# a note\n\n" + TEXT, TEXT.split("\n", 2)[2]]
)
def test_only_form_and_upos_are_read(monkeypatch, text, size):
    monkeypatch.setattr(files, "BLOCK_SIZE", size)
    corpus = read_corpus(stream(text))
    assert list(corpus.inputs) == FORMS
    assert corpus.labels.values() == ["ADP", "DET", "NUM", "SYM"]
    assert corpus.documents.tolist() == [0, 1, 2]
    assert [sequence for chunk in chunks(stream(text), UPOS) for sequence in chunk.inputs] == FORMS


def test_columns_by_name():
    inputs, labels = read(stream(TEXT), inputs="form,LEMMA", label="XPOS+FEATS")
    assert inputs[1] == [("#", "#")]
    assert labels == [["a\\+b+_", "D+Number=Sing", "N+_"], ["S+_"]]


@pytest.mark.parametrize("label", ["UPOS", "XPOS", "FEATS+XPOS", "UPOS+XPOS+MISC"])
def test_labels_go_back_to_their_columns(label):
    corpus = read_corpus(stream(TEXT), label=label)
    assert retagged(blanked(TEXT, corpus.layout.label), corpus) == TEXT


def test_confidence_goes_to_misc():
    (chunk,) = chunks(stream(TEXT), UPOS)
    output = chunk.write_labels(Column(["X"], np.zeros(4, np.int32)), np.full(4, 0.98)).decode()
    assert [(row[3], row[9]) for row in words(output)[0][:2]] == [
        ("X", "Confidence=0.980000"),
        ("X", "SpaceAfter=No|Confidence=0.980000"),
    ]
    assert blanked(output, (3, 9)) == blanked(TEXT, (3, 9))


def test_ranked_repeats_whole_sentences():
    (chunk,) = chunks(stream(TEXT), UPOS)
    first, second, _ = blanked(TEXT, [3]).split("\n\n")
    assert chunk.write_ranked([[("___", 0.5), ("___", 0.25)], [("_", 1)]]).decode() == (
        f"# rank = 1 probability = 0.500000\n{first}\n\n"
        f"# rank = 2 probability = 0.250000\n{first}\n\n"
        f"# rank = 1 probability = 1.000000\n{second}\n\n"
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TEXT.replace("\tcase", ""), {}, "line 4: 9 columns, but CoNLL-U has 10"),
        (TEXT.replace("case", "a\tb"), {}, "line 4: 11 columns"),
        (TEXT.replace("2\tle", "x\tle"), {}, "line 5: .* ID"),
        (TEXT.replace("\n\n# newdoc\n", "\n"), {}, "line 8: word 1 is in the middle"),
        (blanked(TEXT, [3]), {}, "no gold labels: UPOS"),
        (blanked(TEXT, [3]), {"layout": UPOS}, "no gold labels: UPOS"),
        ("# sent_id = 1\n", {}, "no tokens"),
        (TEXT, {"inputs": "FORM,UPOS"}, "UPOS is both"),
        (TEXT, {"label": "POS"}, "the columns are ID, FORM"),
        (TEXT, {"layout": layout_for_inputs(2)}, "this is CoNLL-U"),
        ("a b X\n", {"layout": Layout("conllu", 10, (1, 2), (3,))}, "reads FORM, LEMMA"),
    ],
)
def test_errors(text, options, message):
    with pytest.raises(DataError, match=message):
        read_corpus(stream(text), **options)


def test_the_suffix_decides_when_the_content_does_not(tmp_path):
    text = "1 a a X _ _ 0 root _ _\n"
    (tmp_path / "a.conllu").write_text(text)
    assert read(tmp_path / "a.conllu")[1] == [["X"]]
    assert read_corpus(stream(text)).layout.format == "columns"


def test_models_that_read_only_the_word_serve_both_formats():
    for layout in layout_for_inputs(1), Layout("columns", 2, (0,), (1,)):
        corpus = read_corpus(stream(TEXT), layout)
        assert (list(corpus.inputs), corpus.labels.values()[0]) == (FORMS, "ADP")
    assert read_corpus(stream("a b X\n"), UPOS).labels.types == ["X"]
    (chunk,) = chunks(stream("a\n"), UPOS)
    assert chunk.write_labels(Column(["X"], np.zeros(1, np.int32))) == b"a\tX\n"


def test_damaged_files_give_an_answer_or_a_data_error():
    rng = random.Random(0)
    for _ in range(1000):
        text = list(TEXT)
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice(["", "\t", " ", "\n", "\r", "#", "1", "-"])
        with suppress(DataError):
            for chunk in chunks(stream("".join(text)), UPOS):
                size = chunk.inputs.size
                chunk.write_labels(Column(["X"], np.zeros(size, np.int32)), np.ones(size))
                chunk.write_ranked([[("X" * len(sequence), 0.5)] * 2 for sequence in chunk.inputs])


@pytest.mark.skipif("GMCRF_DATA" not in os.environ, reason="GMCRF_DATA is not set")
@pytest.mark.parametrize("name", ["english_ewt/en_ewt-ud-dev", "french_sequoia/fr_sequoia-ud-train"])
def test_real_files(name):
    text = Path(os.environ["GMCRF_DATA"], f"sequences/ud_{name}.conllu").read_text("utf-8")
    corpus = read_corpus(stream(text), label="UPOS+FEATS")
    assert list(corpus.inputs) == [[row[1] for row in rows] for rows in words(text)]
    assert retagged(blanked(text, (3, 5)), corpus) == text
