"""Writing new files, and converting between every pair of formats that can write one."""

import io
import json
import random
import re
from itertools import product

import pandas as pd
import pytest

import gmcrf
from gmcrf import DataError, DataWarning
from gmcrf.io.formats import FORMATS, format_named

WRITERS = [name for name in FORMATS if format_named(name).writes()]
OF_TEXTS = [name for name in WRITERS if format_named(name).holds == "texts"]

X = [["Ann", "Lee", "Bo", "left", "New", "York", "."], ["😀", "<b>", "AT&T", "&lt;", '"', "北京"], ["It", "rains"]]
Y = [["B-PER", "I-PER", "B-PER", "O", "B-LOC", "I-LOC", "O"], ["O", "O", "B-ORG", "O", "O", "B-LOC"], ["O", "O"]]
TEXTS = [" ".join(words) for words in X]
SPANS = [[(0, 7, "PER"), (8, 10, "PER"), (16, 24, "LOC")], [(6, 10, "ORG"), (18, 20, "LOC")], []]


def read(path, format=None, holds=None):
    if (holds or format_named(format).holds) == "texts":
        return gmcrf.read_spans(path, format=format)
    tokens, tags = gmcrf.read(path, format=format)
    return list(tokens), tags


def expected(format):
    return (TEXTS, SPANS) if format_named(format).holds == "texts" else (X, Y)


@pytest.mark.filterwarnings("ignore:.*and not the columns LEMMA")
@pytest.mark.filterwarnings("error:.*and not the column (sentence|ID)")
@pytest.mark.parametrize(("first", "second"), list(product(WRITERS, repeat=2)))
def test_every_pair_of_formats(tmp_path, first, second):
    gmcrf.write(X, Y, tmp_path / "a", first)
    gmcrf.convert(tmp_path / "a", tmp_path / "b", second, format=first, tokenizer=str.split)
    assert read(tmp_path / "b", second) == expected(second)


@pytest.mark.parametrize("format", WRITERS)
def test_what_is_written_is_recognised(tmp_path, format):
    path = tmp_path / ("a" + "".join(format_named(format).suffixes[:1]))
    gmcrf.write(TEXTS, SPANS, path, format, tokenizer=str.split)
    assert read(path, holds=format_named(format).holds) == expected(format)


@pytest.mark.parametrize("format", OF_TEXTS)
def test_awkward_texts_come_back_the_same(tmp_path, format):
    rng, texts, spans = random.Random(0), [], []
    for _ in range(60):
        words = rng.choices(["a", "é", "北", "😀", "<P>", "</P>", "&amp;", "&", "]]>", '"', "\\"], k=7)
        gaps = rng.choices([" ", " ", "  ", "\n", "\r\n", "\t", " \n ", "\xa0"], k=7)
        starts = [len("".join(map(str.__add__, gaps[:i], words))) + len(gaps[i]) for i in range(7)]
        texts.append("".join(map(str.__add__, gaps, words)) + rng.choice(["", "\n"]))
        extents = rng.choice([[(0, 2), (3, 3)], [(1, 5), (2, 3)], [(0, 6)]])
        spans.append(
            [(starts[a], starts[b] + len(words[b]), rng.choice(["P", "1<&>", "sentence"])) for a, b in extents]
        )
    gmcrf.write(texts, spans, tmp_path / "a", format)
    assert read(tmp_path / "a", format) == (texts, spans)


def test_the_name_chooses_a_format_of_the_same_kind(tmp_path):
    gmcrf.write(X, Y, tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_bytes())[0] == {"tokens": X[0], "tags": Y[0]}
    gmcrf.write(TEXTS, SPANS, tmp_path / "a.jsonl")
    assert json.loads((tmp_path / "a.jsonl").read_bytes().splitlines()[2]) == {"text": TEXTS[2], "spans": []}
    with pytest.raises(ValueError, match="the name tells no format"):
        gmcrf.write(X, Y, tmp_path / "a.data")


def written(X, y, format, **options):
    gmcrf.write(X, y, output := io.BytesIO(), format, **options)
    return json.loads(output.getvalue())


def test_a_word_is_divided_rather_than_a_span_moved():
    with pytest.warns(DataWarning, match="words were divided"):
        record = written(["a Londoner"], [[(2, 8, "L")]], "huggingface")
    assert record == {"tokens": ["a", "London", "er"], "tags": ["O", "B-L", "O"]}


@pytest.mark.parametrize("tags", ["I-P I-P B-P O", "B-P E-P S-P O", "B-P L-P U-P O", "B_P I_P B_P O"])
def test_any_scheme_gives_the_same_spans(tags):
    assert written([list("abcd")], [tags.split()], "doccano")["label"] == [[0, 3, "P"], [4, 5, "P"]]


def test_plain_tags_give_runs():
    with pytest.warns(DataWarning, match="each run"):
        assert written([list("abc")], [["PER", "PER", "O"]], "doccano")["label"] == [[0, 3, "PER"]]


def test_predictions_are_not_gold_for_label_studio():
    [task] = written(["Ann"], [[gmcrf.Span(0, 3, "P", "Ann", 0.75)]], "label-studio")
    assert "annotations" not in task and task["predictions"][0]["score"] == 0.75


@pytest.mark.parametrize("format", ["huggingface", "xml", "inline"])
def test_crossing_spans_are_refused_unless_the_longest_is_wanted(tmp_path, format):
    arguments = ["a b cd"], [[(0, 3, "P"), (2, 6, "Q")]], tmp_path / "a", format
    with pytest.raises(DataError, match=r"text 0: .*'b cd' \(Q\).*--longest"):
        gmcrf.write(*arguments)
    assert not list(tmp_path.iterdir())
    gmcrf.write(*arguments, longest=True)
    assert read(tmp_path / "a", format)[1] in ([[(2, 6, "Q")]], [["O", "B-Q", "I-Q"]])


@pytest.mark.parametrize(
    ("X", "y", "format", "message"),
    [
        ([["a"]], [[None]], "doccano", "unknown labels"),
        ([["a", "b"]], [[1, 0]], "doccano", "not all span tags"),
        ([["a"]], [["O", "O"]], "huggingface", "1 token, but labels for 2"),
        ([[{"w": "a"}]], [["O"]], "huggingface", "only words and tuples"),
        (["a"], [gmcrf.PartialSpans([(0, 1, "P")])], "doccano", "only partly annotated"),
        (["a"], [[(0, 2, "P")]], "doccano", "runs past"),
        (["a\0"], [[]], "xml", "XML cannot hold"),
        (["a"], [[]], "brat", "folder of files"),
    ],
)
def test_what_a_format_cannot_hold(X, y, format, message):
    with pytest.raises(DataError, match=message):
        gmcrf.write(X, y, io.BytesIO(), format)


def test_other_annotation_is_left_out_with_a_warning():
    row = {"tokens": ["a"], "tags": ["B-P"], "pos": ["N"]}
    with pytest.warns(DataWarning, match="the fields pos were left out"):
        gmcrf.convert(io.BytesIO(json.dumps(row).encode()), io.BytesIO(), "doccano")
    with pytest.warns(DataWarning, match="other columns were left out"):
        gmcrf.convert(io.BytesIO(b"a N B-P\nb V O\n"), io.BytesIO(), "doccano")
    row = {"text": "a", "entities": [], "relations": [{"from_id": 1}]}
    with pytest.warns(DataWarning, match="relations were left out"):
        gmcrf.convert(io.BytesIO(json.dumps(row).encode()), io.BytesIO(), "spacy")


def test_only_columns_of_annotation_are_reported():
    content = b"sentence_id,word,pos,tag\n1,Ann,N,B-P\n1,ran,V,O\n"
    with pytest.warns(DataWarning, match="and not the column pos$"):
        gmcrf.convert(io.BytesIO(content), io.BytesIO(), "columns", inputs="word")


@pytest.mark.parametrize("format", ["columns", "csv", "word-tag", "huggingface"])
def test_further_inputs_come_back(tmp_path, format):
    rows = [[(word, tag[0]) for word, tag in zip(*pair)] for pair in zip(X, Y)]
    gmcrf.write(rows, Y, tmp_path / "a", format)
    assert read(tmp_path / "a", format) == (rows, Y)


@pytest.mark.filterwarnings("ignore:.*and not the columns LEMMA")
@pytest.mark.parametrize("format", ["columns", "csv", "conllu", "word-tag"])
def test_documents_are_kept(tmp_path, format):
    content = b"-DOCSTART-\tO\n\nAnn\tB-P\nran\tO\n\nBo\tB-P\n\n-DOCSTART-\tO\n\nCy\tB-P\nsat\tO\n\n"
    gmcrf.convert(io.BytesIO(content), tmp_path / "a", format)
    gmcrf.convert(tmp_path / "a", output := io.BytesIO(), "columns", format=format)
    assert output.getvalue() == content
    with pytest.warns(DataWarning, match="does not mark where documents begin"):
        gmcrf.convert(io.BytesIO(content), io.BytesIO(), "doccano")


def test_brat_keeps_a_long_run_of_texts_without_spans(tmp_path):
    texts, spans = ["Ann"] * 40, [[(0, 3, "P")]] * 20 + [[]] * 20
    gmcrf.write(texts, spans, tmp_path / "a", "brat")
    assert read(tmp_path / "a", "brat") == (texts, spans)


def test_a_table_is_written(tmp_path):
    table = pd.DataFrame({"tokens": X, "tags": Y})
    for examples in [(table, None), (table, table.tags), (table.tokens, table.tags)]:
        gmcrf.write(*examples, tmp_path / "a.conll")
        assert read(tmp_path / "a.conll", "columns") == (X, Y)


LISTS = pd.DataFrame({"tokens": X, "tags": Y})
TABLES_IN_JSON = {
    **{orient: LISTS.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
    "lists": json.dumps({"tokens": X, "tags": Y}),
    "tokens": LISTS.assign(sent=range(3)).explode(["tokens", "tags"]).to_json(orient="records", lines=True),
    "wrapped": json.dumps({"data": LISTS.to_dict("records")}),
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("shape", TABLES_IN_JSON)
def test_the_way_in_that_a_refusal_names_works(tmp_path, monkeypatch, shape):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.json").write_text(TABLES_IN_JSON[shape])
    with pytest.raises(DataError, match="which gmcrf does not read") as error:
        gmcrf.convert("a.json", "b.conll")
    code = re.search(r"in Python, (.*\))", str(error.value))[1]
    exec(code, {"gmcrf": gmcrf, "json": json, "pandas": pd, "PATH": "a.json"})
    assert read(next(tmp_path.glob("data.json*")), holds="tokens") == (X, Y)
