"""Dense vectors, against the same numbers given one by one."""

import numpy as np
import pytest

from gmcrf import CRF, Chain, DataError, Nodes
from gmcrf.templates import WordVectors, column, given, word
from tests.features.twins import assert_matches_twin, assert_same_model, marginals

KNOWN = ["the", "cat", "cats", "CATS", "東京", "unseen"]
MATRIX = np.random.default_rng(0).normal(size=(len(KNOWN), 5))


def numbers(vector):
    return {str(d): float(value) for d, value in enumerate(vector)}


def vector_corpus(seed, dimensions=7):
    rng = np.random.default_rng(seed)
    X = [rng.normal(size=(rng.integers(1, 7), dimensions)) for _ in range(25)]
    return X, [x[:, :3].argmax(axis=1).tolist() for x in X]


def each_token(function, X):
    return [[function(token) for token in x] for x in X]


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: np.asfortranarray(x, np.float32),
        lambda x: x.tolist(),
        lambda x: [{"e": row} for row in x],
        lambda x: [{"e": row.tolist()} for row in x],
        lambda x: [{"outer": {"e": tuple(row)}} for row in x],
        lambda x: [{"a": row[:2], "b": row[2:]} for row in x],
    ],
    ids=["array", "float32 columns", "lists", "array values", "list values", "nested tuples", "two keys"],
)
def test_forms_of_a_vector(form):
    (X, y), (unseen, _) = vector_corpus(1), vector_corpus(2)
    dense = CRF(pairs="all").fit(map(form, X), y)
    slow = CRF(pairs="all").fit(each_token(numbers, X), y)
    assert_same_model(dense, list(map(form, unseen)), slow, each_token(numbers, unseen))


@pytest.mark.parametrize("dimensions", [3, 16, 37])
def test_vectors_beside_sparse_features_on_nodes_and_edges(level, dimensions):
    def model_and_inputs(spell):
        def token(row):
            return {"sign": str(row[0] > 0), "e": spell(row) if row[1] > -1 else None}

        X, y = vector_corpus(1, dimensions)
        model = CRF([Nodes(given), Chain(given)], pairs="all").fit(each_token(token, X), y)
        return model, each_token(token, vector_corpus(2, dimensions)[0])

    dense, slow = model_and_inputs(np.array), model_and_inputs(numbers)
    assert_same_model(*dense, *slow)
    assert dense[0].state_features_ == pytest.approx(slow[0].state_features_, abs=0.01)


def test_word_vectors_match_their_twin():
    table = dict(zip(KNOWN, MATRIX * 0.5))

    def twin(x, t):
        near = {str(d): x[t + d][0] for d in (-1, 0, 2) if 0 <= t + d < len(x)}
        return {"tag": x[t][1], **{d: numbers(table.get(w, table.get(w.lower(), []))) for d, w in near.items()}}

    vectors = WordVectors(KNOWN, MATRIX, scale=0.5)
    features = [column(1), *(word[d].vector(vectors) for d in (-1, 0, 2))]
    model, _ = assert_matches_twin([Nodes(features), Chain()], twin, pairs="all")
    assert model.report_["weights"] == 3 * (3 + 15 + 3)


def test_the_default_scale_undoes_the_size_of_the_vectors():
    X, y = [["the", "cat"]], [["P", "Q"]]
    small, large = (CRF(Nodes(word.vector(WordVectors(KNOWN, MATRIX * size)))).fit(X, y) for size in (1, 1024))
    assert_same_model(small, [KNOWN], large, [KNOWN])


def test_two_sets_of_vectors_stay_apart():
    first, second = WordVectors(KNOWN, MATRIX), WordVectors(KNOWN, MATRIX[:, :2])
    model = CRF(Nodes(word.vector(first), word.vector(second))).fit([["the", "cat"]], [["P", "Q"]])
    assert model.report_["weights"] == 2 * (5 + 2)


def test_vectors_reach_words_that_training_never_saw(tmp_path):
    (tmp_path / "v.txt").write_text("cat 1 0\ndog 0.9 0.1\nrun 0 1\nwalk 0.1 0.9\n")
    model = CRF(Nodes(word.vector(WordVectors.read(tmp_path / "v.txt")))).fit([["cat", "run"]], [["N", "V"]])
    assert model.predict([["walk", "Dog"]]) == [["V", "N"]]
    np.testing.assert_allclose(marginals(model, [["zebra"]]), 0.5)


@pytest.mark.parametrize(
    "vector", [[1.0], [1.0, 2, 3], [1.0, np.nan], [1.0, 1e300], [1.0, "a"], [1.0, None], np.ones((2, 2))]
)
def test_a_bad_vector_names_sequence_token_and_key(vector):
    X, y = [[{"e": [1.0, 0]}], [{"e": [0, 1.0]}, {"e": vector}]], [["P"], ["Q", "P"]]
    with pytest.raises(DataError, match=r"sequence 1, token 1: .*'e'"):
        CRF().fit(X, y)
    with pytest.raises(DataError, match=r"sequence 1, token 1: .*'e'"):
        CRF().fit([X[0], X[1][:1]], [["P"], ["Q"]]).predict(X)


def test_an_unknown_vector_is_ignored():
    model = CRF().fit([[{"e": [1.0, 0]}, {"e": [0, 1.0]}]], [["P", "Q"]])
    np.testing.assert_array_equal(marginals(model, [[{"e": [1, 0], "f": [5]}]]), marginals(model, [[{"e": [1, 0]}]]))


@pytest.mark.parametrize("matrix", [np.ones((1, 2)), np.ones(2), np.ones((2, 0)), [[1, 2], [3, np.nan]]])
@pytest.mark.parametrize("scale", [None, 1.0])
def test_bad_word_vectors(matrix, scale):
    with pytest.raises(DataError):
        WordVectors(["a", "b"], matrix, scale)
