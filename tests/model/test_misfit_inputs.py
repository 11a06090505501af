"""Data that does not fit the model gets the right result, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import gmcrf
from gmcrf.templates import Nodes, WordVectors, gazetteer, word

TEXTS = ["Ada Lind moved to Oslo", "the ferry took Bo"]
X, y = [text.split() for text in TEXTS], [["B-P", "I-P", "O", "O", "B-L"], ["O", "O", "O", "B-P"]]


@pytest.fixture(scope="module")
def model():
    return gmcrf.tagger().fit(TEXTS * 5, [[(0, 8, "P"), (18, 22, "L")], [(15, 17, "P")]] * 5)


def test_a_table_of_one_column_is_its_rows(model):
    assert model.spans(pd.DataFrame({"text": TEXTS})) == model.spans(TEXTS)
    with pytest.raises(gmcrf.DataError, match=r"none of \['id', 'blurb'\] is known to hold"):
        model.spans(pd.DataFrame({"id": [1, 2], "blurb": TEXTS}))
    with pytest.raises(gmcrf.DataError, match="X is a dict"):
        model.predict({"text": TEXTS})


def test_the_tokenisers_tokens_are_read_as_words(model):
    assert model.predict_single(gmcrf.tokenize(TEXTS[0])) == y[0]
    with pytest.raises(gmcrf.DataError, match="the model reads words"):
        gmcrf.tagger().fit(X, y).predict_single([(0, 3, "Ada")])


@pytest.mark.parametrize("vector", [np.array([0.5, 1.0]), [0.5, 1.0]])
def test_a_vector_beside_a_word_does_not_become_a_string(vector):
    with pytest.raises(gmcrf.DataError, match="column 1 holds a vector"):
        gmcrf.tagger().fit([[(token, vector) for token in tokens] for tokens in X], y)


def test_tokens_that_are_vectors_are_dense_features():
    rows = np.random.default_rng(0).normal(size=(40, 1, 2))
    labels = [["up" if row[0, 0] > 0 else "down"] for row in rows]
    assert gmcrf.tagger().fit(list(rows), labels).predict([np.array([[3.0, 0.1]]), np.array([[-3.0, 0.1]])]) == [
        ["up"],
        ["down"],
    ]


@pytest.mark.parametrize("value", [-1.0, "-1.0", ["-1.0"]])
def test_a_vectors_key_must_hold_a_vector(value):
    model = gmcrf.CRF().fit([[{"v": [1.0]}], [{"v": [-1.0]}]] * 9, [["A"], ["B"]] * 9)
    with pytest.raises(gmcrf.DataError, match="key 'v' must hold a vector of 1 numbers"):
        model.predict_single([{"v": value}])


def test_a_numbers_key_must_not_hold_a_vector():
    model = gmcrf.CRF().fit([[{"v": 1.0}], [{"v": -1.0}]] * 9, [["A"], ["B"]] * 9)
    with pytest.raises(gmcrf.DataError, match="key 'v' holds a vector, which it was not in training"):
        model.predict_single([{"v": [1.0]}])


def test_vectors_must_match_some_word():
    vectors = WordVectors(["/c/en/ada", "/c/en/oslo"], np.eye(2))
    with pytest.raises(gmcrf.DataError, match=r"no training word has a vector.*/c/en/ada"):
        gmcrf.tagger(vectors=vectors).fit(X, y)


def test_gazetteers_must_match_some_word(tmp_path):
    for entry, cause in (("OSLO", "ignore_case"), ("Ada_Lind", "spaces between"), ("Oslo,LOC", "a name alone")):
        with pytest.raises(gmcrf.DataError, match=f"'names' matches nothing.*{cause}"):
            gmcrf.CRF([Nodes(word, gazetteer([entry], "names"))]).fit(X, y)
    with pytest.warns(gmcrf.DataWarning, match="'names' matches nothing"):
        gmcrf.CRF([Nodes(word, gazetteer(["Lima"], "names"))]).fit(X, y)
    (tmp_path / "names.tsv").write_text("\nOslo\tLOC\n")
    with pytest.raises(gmcrf.DataError, match="line 2: it has several columns"):
        gazetteer(tmp_path / "names.tsv", "names")


def test_labels_that_break_with_the_model_are_refused():
    with pytest.raises(gmcrf.DataError, match="'NNP' does not fit the model's IOB2 tags"):
        gmcrf.tagger().fit(X, y).partial_fit([["Ada"]], [["NNP"]])
