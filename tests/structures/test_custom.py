"""A user's structure: its default score, and the messages for its mistakes."""

import numpy as np
import pytest

import gmcrf
from gmcrf.extend import Parts
from gmcrf.templates import word
from gmcrf.testing import check_structure
from tests.structures.custom import OneToken, Permutation

X, Y = [["a", "b", "c"], ["b", "a"], []], [1, 0, None]


def test_the_default_score_reads_any_form_of_an_answer():
    inputs, answers = [["a", "b"], ["b", "a"]], [[1, 0], [0, 1]]
    model = gmcrf.CRF([Parts(Permutation(), word.of(0) & word)], c2=0.01).fit(inputs, answers)
    right = model.predict(inputs)
    assert model.score(inputs, [dict(enumerate(right[0])), [None, right[1][1]]]) == 1
    assert model.score(inputs, [right[0][::-1], right[1]]) == 0.5


@pytest.mark.parametrize(
    ("name", "method", "cause"),
    [
        ("best", lambda self, scores, length: None, "best must give a class number"),
        ("best", lambda self, scores, length: (0, 1, 0, 1), "best must give a class number"),
        ("marginals", lambda self, scores, length: scores, "marginals must give log Z and an array"),
        ("marginals", lambda self, scores, length: (np.nan, scores), "marginals gave NaN"),
        ("marginals", lambda self, scores, length: (0.0, scores - 1), "marginals must give probabilities"),
        ("encode", lambda self, answer, length: ["other"] * length, "encode must give a class number"),
    ],
)
def test_a_faulty_method_is_named(name, method, cause):
    faulty = type("Faulty", (OneToken,), {name: method})()
    with pytest.raises(gmcrf.DataError, match=f"Faulty.{cause}"):
        gmcrf.CRF([Parts(faulty, word)]).fit(X[:1], Y[:1])
    with pytest.raises((gmcrf.DataError, AssertionError)):
        check_structure(faulty)


def test_an_error_in_encode_gives_the_sequence():
    with pytest.raises(IndexError) as raised:
        gmcrf.CRF([Parts(Permutation(), word)]).fit([["a"], ["a", "b"]], [[0], [0]])
    assert raised.value.__notes__ == ["This is the answer for sequence 1: [0]"]


def test_structures_that_hold_arrays_are_compared():
    first, second, third = OneToken(), OneToken(), OneToken()
    first.costs, second.costs, third.costs = np.ones(3), np.ones(3), np.zeros(3)
    assert first == second != third
