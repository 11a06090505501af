"""Columns as people keep them: each form gives the clean file's tokens, and takes predictions back."""

import csv
import io
import warnings
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf import read
from gmcrf.data.sequences import Column
from gmcrf.io import files
from gmcrf.io.columns.corpus import chunks, read_several
from tests.io.kept_columns import FORMS, TAGS, WORDS, lines, table

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.DataWarning")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text=None):
    Path(name).write_bytes((FORMS[name][0] if text is None else text).encode())
    return name


def parsed(name, **options):
    X, y = read(name, **options)
    return list(map(list, X)), y


def tagged(name, layout, label="B-X", confidence=None):
    parts = []
    for chunk in chunks(name, layout):
        size = chunk.inputs.size
        parts.append(chunk.write_labels(Column([label], np.zeros(size, np.int32)), confidence and np.full(size, 0.5)))
    return b"".join(parts).decode()


def guess(tokens):
    return ["B-X", "I-X", *["O"] * (len(tokens) - 2)]


def batch(name, layout, numbers):
    """What `gmcrf select` writes if it chooses these sequences."""
    parts, first = [], 0
    for chunk in chunks(name, layout):
        parts.append(chunk.write_chosen({i: guess(x) for i, x in enumerate(chunk.inputs) if first + i in numbers}))
        first += len(chunk.inputs)
    return b"".join(parts).decode()


def ranked(name, layout):
    return b"".join(
        chunk.write_ranked([[(guess(tokens), 0.75), (["O"] * len(tokens), 0.25)] for tokens in chunk.inputs])
        for chunk in chunks(name, layout)
    ).decode()


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_corpus(name, monkeypatch):
    text, warning = FORMS[name]
    with pytest.warns(gmcrf.DataWarning, match=warning) if warning else warnings.catch_warnings(action="error"):
        X, y = gmcrf.read(saved(name))
    assert (list(map(list, X)), y) == (WORDS, TAGS)
    assert parsed(name, like=X) == parsed(saved("clean.txt", FORMS["plain.txt"][0]), like=X) == (WORDS, TAGS)
    monkeypatch.setattr(files, "BLOCK_SIZE", 11)
    assert parsed(saved(name, "\ufeff" + text.lstrip("\ufeff").replace("\n", "\r\n").rstrip("\r\n"))) == (WORDS, TAGS)


@pytest.mark.parametrize("name", FORMS)
def test_tagging_streams_and_keeps_every_line(name, monkeypatch):
    layout = read(saved(name))[0].layout
    whole = tagged(name, layout)
    assert whole.count("B-X") == sum(map(len, WORDS)) and whole.count("\n") == FORMS[name][0].count("\n")
    monkeypatch.setattr(files, "BLOCK_SIZE", 11)
    assert tagged(name, layout) == whole
    if name != "joined.tsv":  # it has no empty line to cut at
        assert max(len(chunk.inputs) for chunk in chunks(name, layout)) <= 2


@pytest.mark.parametrize("name", FORMS)
def test_a_batch_trains_with_the_predictions_as_labels(name, monkeypatch):
    layout, numbers = read(saved(name))[0].layout, [1, 4, 5, 9]
    expected = [WORDS[i] for i in numbers], [guess(WORDS[i]) for i in numbers]
    text = batch(name, layout, numbers)
    assert parsed(saved(f"batch-{name}", text)) == parsed(f"batch-{name}", like=layout) == expected
    monkeypatch.setattr(files, "BLOCK_SIZE", 11)
    assert batch(name, layout, numbers) == text


@pytest.mark.parametrize(
    ("trained", "pool", "text"),
    [
        ("plain.txt", "a.txt", lines("{word}")),
        ("plain.txt", "a.csv", table("{sparse},{word}", "sentence,word\n")),
        ("label-first.bio", "a.txt", lines("{word}")),
        ("nested.tsv", "a.txt", lines("{word}")),
        ("nested.tsv", "a.txt", lines("{i}\t{word}")),
        ("sparse.csv", "a.csv", table("{sparse},{word}", "Sentence #,Word\n")),
        ("sparse.csv", "a.txt", lines("{word}")),
        ("no-header.csv", "a.csv", table("{s},{word}")),
        ("sentence-last.csv", "a.csv", table("{word},{s}")),
        ("german.csv", "a.csv", table("{s},{word}", "Satz;Wort\n", delimiter=";")),
        ("slashes.txt", "a.txt", lines("{word}", end=" ")),
    ],
    ids=lambda value: value[:17],
)
def test_a_batch_from_a_pool_without_gold_joins_the_training_file(trained, pool, text):
    layout, numbers = read(saved(trained))[0].layout, [0, 1, 5, 9]
    expected = [WORDS[i] for i in numbers], [guess(WORDS[i]) for i in numbers]
    name = saved(f"batch-{pool}", batch(saved(pool, text), layout, numbers))
    assert parsed(name) == expected
    _, (X, y) = read_several([trained, name], {})
    assert (list(map(list, X)), y) == expected


def test_a_batch_has_one_header_and_its_own_ids_and_comments():
    text = "doc,sentence,word,tag\nd1,1,a,O\n,,b,B-Y\n,2,c,O\n,,=d,O\n"
    assert batch(saved("a.csv", text), read("a.csv")[0].layout, [1]) == (
        "doc,sentence,word,tag\nd1,2,c,B-X\n,,'=d,I-X\n"
    )
    text = "# sent_id = 1\na O\nb B-Y\n\n# sent_id = 2\nc O\nd O\n"
    assert batch(saved("a.txt", text), read("a.txt")[0].layout, [1]) == "# sent_id = 2\nc B-X\nd I-X\n\n"


@pytest.mark.parametrize("format", ["columns", "csv", "conllu", "word-tag", "marked"])
def test_a_batch_keeps_documents_apart(format):
    X, y = read(saved("documents.csv"), documents=True)
    assert [len(tokens) for tokens in X] == [20] * 4
    if format == "marked":
        rows = FORMS["restarts.csv"][0].splitlines(keepends=True)
        saved("pool", rows[0] + "".join("-DOCSTART-\n" * (n % 20 == 0) + row for n, row in enumerate(rows[1:])))
    else:
        gmcrf.write(X, y, "pool", format)
    layout = read("pool", documents=True)[0].layout
    chosen, labels = read(saved("batch", batch("pool", layout, [0, 2, 3])), documents=True)
    assert list(map(list, chosen)) == [list(X[i]) for i in (0, 2, 3)] and labels == [guess(X[0])] * 3
    assert len(chosen.sentences) == 10


def test_n_best_lists_of_a_table_have_columns_for_ranks(monkeypatch):
    saved("a.csv", 'sentence,word,tag\n1,a,O\n,",",B-Y\n2,c,O\n,d,O\n')
    monkeypatch.setattr(files, "BLOCK_SIZE", 11)
    assert ranked("a.csv", read("a.csv")[0].layout).splitlines()[:6] == [
        "sentence,word,tag,prediction,rank,probability",
        "1,a,O,B-X,1,0.750000",
        ',",",B-Y,I-X,1,0.750000',
        "1,a,O,O,2,0.250000",
        ',",",B-Y,O,2,0.250000',
        "2,c,O,B-X,1,0.750000",
    ]


def test_n_best_lists_of_other_files_have_comments():
    first, second = "# rank = 1 probability = 0.750000\n", "\n# rank = 2 probability = 0.250000\n"
    saved("a.txt", "a/O b/B-Y\n")
    assert ranked("a.txt", read("a.txt")[0].layout) == f"{first}a/B-X b/I-X\n{second}a/O b/O\n"
    top = "# global.columns = FORM NE\n"
    saved("a.conllup", f"{top}a\tO\nb\tB-Y\n")
    assert ranked("a.conllup", read("a.conllup")[0].layout) == f"{top}{first}a\tB-X\nb\tI-X\n{second}a\tO\nb\tO\n"


def test_a_header_names_the_columns():
    saved("a.csv", table("{s},{word},{pos},{tag}", "Sentence #,Word,POS,Tag\n"))
    assert read("a.csv")[0][0][0][1] == "NNP"
    assert parsed("a.csv", inputs="word", label="Tag") == (WORDS, TAGS)
    assert read("a.csv", inputs="Word", label="POS")[1][0][0] == "NNP"
    with pytest.raises(gmcrf.DataError, match="'NER', but the columns are Sentence #, Word, POS, Tag"):
        read("a.csv", label="NER")
    layout = read("a.csv")[0].layout
    saved("b.csv", table("{tag},{pos},{word},{s}", "Tag,POS,Word,Sentence #\n"))
    assert parsed("b.csv", like=layout) == parsed("a.csv")
    assert tagged("b.csv", layout, confidence=True).startswith("Tag,POS,Word,Sentence #,prediction,confidence\nB-PER")
    assert parsed(saved("c.csv", tagged("a.csv", layout, confidence=True))) == parsed("a.csv")


def test_joined_tables_repeat_their_header():
    assert parsed(saved("a.csv", 2 * ("\ufeff" + FORMS["sparse.csv"][0]))) == (WORDS * 2, TAGS * 2)


def test_a_last_column_that_is_rarely_set_is_no_id():
    saved("a.csv", "word,tag,flag\n" + "a,O,0\nb,B-X,0\n" * 9 + "c,O,1\n")
    assert [len(tokens) for tokens in read("a.csv")[0]] == [19]


def test_an_empty_token_is_kept_with_a_warning():
    with pytest.warns(gmcrf.DataWarning, match="line 2: the token is empty"):
        X, y = gmcrf.read(saved("a.tsv", "a\tB-X\n\tO\nb\tO\n"))
    assert (list(X[0]), y) == (["a", "", "b"], [["B-X", "O", "O"]])


def test_a_long_table_without_sentences_gives_a_warning():
    with pytest.warns(gmcrf.DataWarning, match="600 tokens are one sequence"):
        gmcrf.read(saved("a.csv", "word,tag\n" + "a,O\nb,B-X\n" * 300))


def test_a_named_format_overrules_the_guess():
    saved("a.txt", "a/NN b/VB\nc/NN d/VB\n")
    assert parsed("a.txt") == ([["a", "b"], ["c", "d"]], [["NN", "VB"]] * 2)
    assert parsed("a.txt", format="columns") == ([["a/NN", "c/NN"]], [["b/VB", "d/VB"]])
    saved("b.txt", "a b,x\nc d,y\n")
    assert parsed("b.txt") == ([["a", "c"]], [["b,x", "d,y"]])
    assert parsed("b.txt", format="csv") == ([["a b", "c d"]], [["x", "y"]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'word,tag\na,O\n",O\nb,O\n', "line 3: a quoted cell does not end"),
        ("a.csv", 'word,tag\na,O\n",O\nb,O\n",O\n', "line 3: a quoted cell does not end"),
        ("a.csv", "word,tag\na,O\nb,O\n,,O\nc,O\n", "line 4: 3 columns, but line 1 has 2; a cell with ',' needs"),
        ("a.csv", "word,tag\na,O\nb,\n", "line 3: the label is empty"),
        ("a.csv", "Corpus\n" + "a,O\n" * 5, "line 1: 1 column, but the rows below it have 2"),
        ("a.csv", "word,tag\n" + ",O\n,B-X\n" * 10, "should be the words, but column word is always ''"),
        ("a.csv", "word,tag\n", "has no tokens"),
        ("a.txt", "a/O b/O c/O d/O e/O\n" * 3 + "f/O g\n", "line 4: 'g' lacks a tag"),
        ("a.conllup", "# global.columns = ID FORM NE\n1\ta\n", "line 2: 2 columns, but the file names 3"),
    ],
)
def test_faults_are_named_with_their_line(name, text, message):
    with pytest.raises(gmcrf.DataError, match=message):
        read(saved(name, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("format", ["columns", "csv", "conllu", "word-tag"])
def test_a_new_file_reads_back(format, encoding):
    X, y = [*WORDS, ["Zoë"], ["#", "a/b", "=1+1", "'=x", "-"]], [*TAGS, ["O"], ["O", None, {"O", "B-LOC"}, "O", "O"]]
    gmcrf.write(X, y, "new", format, encoding=encoding)
    assert parsed("new", encoding=encoding) == (X, y)


@pytest.mark.parametrize(
    ("format", "word", "encoding", "message"),
    [
        ("columns", "a\tb", "utf-8", "cannot be written as columns; CSV can hold it"),
        ("columns", "-DOCSTART-", "utf-8", "cannot be written as columns"),
        ("word-tag", "New York", "utf-8", "cannot be written as word-tag; CSV can hold it"),
        ("csv", "Zoë", "ascii", "'ë' cannot be written in ascii"),
        ("csv", "a", "nonesuch", "not a known text encoding"),
    ],
)
def test_what_a_new_file_cannot_hold_is_refused(format, word, encoding, message):
    with pytest.raises(gmcrf.DataError, match=message):
        gmcrf.write([["a", word, "b"]], [["O", "B-X", "O"]], "new", format, encoding=encoding)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("block", [3, 1000])
def test_csv_holds_tabs_and_line_breaks(block, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_SIZE", block)
    X, y = [["a\tb", "c\nd", "e\x85f g"], ["g", "h"]], [["O", "B-X", "O"], ["O", "O"]]
    gmcrf.write(X, y, "new.csv")
    assert parsed("new.csv") == (X, y)
    layout = read("new.csv")[0].layout
    assert parsed(saved("batch.csv", batch("new.csv", layout, [0]))) == (X[:1], [guess(X[0])])


def test_no_cell_of_csv_is_a_formula():
    words = ["=1+1", "@SUM(A1)", "+x", "-x", "-5", "-"]
    gmcrf.write([words], [["O", "=A", "O", "O", "O", "O"]], "new.csv")
    saved("raw.csv", "word,tag,=note\n" + "".join(f"{word},O,=B\n" for word in words))
    layout = read("new.csv")[0].layout
    outputs = [tagged("raw.csv", layout, "=A"), ranked("raw.csv", layout), batch("raw.csv", layout, [0])]
    for text in Path("new.csv").read_text(), *outputs:
        cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
        assert {cell for cell in cells if cell.startswith(tuple("=@+-"))} == {"-5", "-"}
        assert list(read(saved("again.csv", text), like=layout)[0][0])[:6] == words
