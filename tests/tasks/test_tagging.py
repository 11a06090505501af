"""The tagging recipe, and models from Python applied to files."""

import io
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, Chain, DataError, Nodes
from gmcrf.tasks import tagging
from gmcrf.templates import WordVectors, column, gazetteer, word

SAMPLE = Path(__file__).parents[2] / "examples/sample"


def tagged(model, text, **options):
    output = io.BytesIO()
    tagging.tag(model, io.BytesIO(text.encode()), output, format="columns", **options)
    return output.getvalue().decode()


@pytest.fixture(scope="module")
def chunker():
    return gmcrf.tagger().fit(*gmcrf.read(SAMPLE / "train.txt"))


@pytest.mark.parametrize("name", ["train.txt", "test.txt"])
def test_the_sample_is_well_formed_iob2(name):
    _, y = gmcrf.read(SAMPLE / name)
    for labels in y:
        assert all(label[0] != "I" or label[1:] == before[1:] for before, label in zip(["O", *labels], labels))


def test_the_tagger_learns_the_sample(chunker):
    scores = tagging.evaluate(chunker, SAMPLE / "test.txt")
    assert scores == chunker.evaluate(*gmcrf.read(SAMPLE / "test.txt"))
    assert scores["scheme"] == "IOB2"
    assert scores["f1"] > 0.8


def test_rows_of_a_file_and_tuples_get_the_same_answers(chunker):
    X, _ = gmcrf.read(SAMPLE / "test.txt")
    assert chunker.predict_marginals([list(map(tuple, x)) for x in X]) == chunker.predict_marginals(X)
    assert chunker.predict(X[3:7]) == chunker.predict(X)[3:7]


def test_a_file_of_many_chunks_and_blocks(chunker):
    text = (SAMPLE / "test.txt").read_text() + "\n"
    assert tagged(chunker, text * 350, confidence=True) == tagged(chunker, text, confidence=True) * 350


def test_parameters_override_the_tuned_ones():
    model = gmcrf.tagger(c1=0.123, c2=4.5, scheme="plain")
    assert (model.c1, model.c2, model.scheme) == (0.123, 4.5, "plain")


def test_vectors_from_a_path_or_an_object(tmp_path):
    (tmp_path / "v.txt").write_text("cat 1 0\nyak 1 0\nrun 0 1\nhop 0 1\n")
    for vectors in (tmp_path / "v.txt", WordVectors(["cat", "yak", "run", "hop"], np.eye(2).repeat(2, axis=0))):
        model = gmcrf.tagger(vectors=vectors).fit([["cat"], ["run"]], [["N"], ["V"]])
        assert model.predict([["yak"], ["hop"]]) == [["N"], ["V"]]


def test_a_model_trained_on_words_reads_the_first_column():
    model = CRF([Nodes(word), Chain()]).fit([["a", "b"]], [[1, 2]])
    assert tagged(model, "a\nb\n") == "a\t1\nb\t2\n"
    assert tagged(model, "a x 1\nb y 1\n") == "a x 1 1\nb y 1 2\n"
    assert tagging.evaluate(model, io.BytesIO(b"a 1\nb 1\n"))["accuracy"] == 0.5


def test_a_gazetteer_tells_which_columns_are_read():
    model = CRF(Nodes(gazetteer(["x"], field=column(1)))).fit([[("a", "x"), ("a", "y")]], [["P", "Q"]])
    assert tagged(model, "b y\nb x\n") == "b y Q\nb x P\n"
    with pytest.raises(DataError, match="line 1"):
        tagged(model, "b\n")


def test_a_function_of_the_token_is_given_what_it_had_in_training():
    model = CRF(Nodes(lambda token: token[1])).fit([[("aa", "x"), ("aa", "y")]], [["P", "Q"]])
    try:
        text = tagged(model, "ax y\nay x\n")
    except DataError as error:  # the columns that a function reads cannot be known, so refusing is right too
        assert "from Python" in str(error)
    else:
        assert text == "ax y Q\nay x P\n"


@pytest.mark.parametrize(
    ("templates", "X", "y"),
    [
        (None, [[{"w": "a"}, {"w": "b"}]], [["P", "Q"]]),
        (Nodes(column("w")), [[{"w": "a"}, {"w": "b"}]], [["P", "Q"]]),
        ([Nodes(word, layer="a"), Nodes(word, layer="b")], [["a", "b"]], [{"a": [1, 2], "b": [2, 1]}]),
    ],
    ids=["dicts", "keys", "layers"],
)
def test_models_that_cannot_read_files(templates, X, y):
    with pytest.raises(DataError, match="from Python"):
        tagged(CRF(templates).fit(X, y), "a\n")


def test_a_list_of_a_files_sentences_keeps_its_layout():
    X, y = gmcrf.read(SAMPLE / "train.txt", inputs="1,0")
    assert gmcrf.tagger().fit(X[:5] + X[5:9], y[:9]).layout_ == X.layout


def test_lists_nested_too_deep_are_refused():
    for X, y in ([[["a"]], [["X"]]], gmcrf.read(SAMPLE / "test.txt")):
        with pytest.raises(gmcrf.DataError, match="nested too deep"):
            gmcrf.tagger().fit(X, y).predict([list(X)])
