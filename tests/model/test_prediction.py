"""The estimator's answers, against enumeration from its listed weights."""

import math

import numpy as np
import pytest

from gmcrf import CRF, DataError
from tests.model.corpora import dicts, distribution, marginals

X = [[{"w": w, "length": 0.3 * t} for t, w in enumerate(s.split())] for s in ["that run that run", "sees new", "a"]]
ALLOWED = [[None, {"D", "V"}, "N", None], None, ["V"]]


@pytest.fixture
def model(level):
    return CRF().fit(*dicts(0))


def restricted(probabilities, allowed):
    return {
        labels: p
        for labels, p in probabilities.items()
        if all(known is None or label in known for label, known in zip(labels, allowed or []))
    }


@pytest.mark.parametrize("allowed", [None, ALLOWED], ids=["free", "allowed"])
def test_best_marginals_and_n_best(model, allowed):
    answers = (
        model.predict(X, allowed=allowed),
        model.predict_marginals(X, allowed=allowed),
        model.predict_n_best(X, 5, allowed=allowed),
    )
    for x, known, best, rows, ranked in zip(X, allowed or [None] * 3, *answers, strict=True):
        mass = restricted(distribution(model, x), known)
        total, order = sum(mass.values()), sorted(mass, key=mass.get, reverse=True)
        assert best == model.predict_single(x, allowed=known) == list(order[0])
        assert ranked == [(list(labels), pytest.approx(mass[labels] / total, abs=1e-5)) for labels in order[:5]]
        expected = [
            pytest.approx({c: sum(p for ls, p in mass.items() if ls[t] == c) / total for c in "DNV"}, abs=1e-5)
            for t in range(len(x))
        ]
        assert rows == expected
        assert model.predict_marginals_single(x, allowed=known) == expected


def test_log_likelihood(model):
    for y in (ALLOWED, [list("DNVD"), list("VV"), ["N"]]):
        expected = [math.log(sum(restricted(distribution(model, x), known).values())) for x, known in zip(X, y)]
        np.testing.assert_allclose(model.log_likelihood(X, y), expected, atol=1e-5)


@pytest.mark.parametrize("allowed", [None, ALLOWED[0]], ids=["free", "allowed"])
def test_infer(model, allowed):
    mass = restricted(distribution(model, X[0]), allowed)
    mass = {labels: p / sum(mass.values()) for labels, p in mass.items()}
    found = model.infer(X[0], allowed=allowed)
    assert (found.engine, found.exact, found.classes) == ("chain", True, model.classes_)
    assert tuple(found.best()) == max(mass, key=mass.get)
    assert found.entropy == pytest.approx(-sum(p * math.log(p) for p in mass.values()), abs=1e-4)
    assert found.probability(list("DVNV")) == pytest.approx(mass[tuple("DVNV")], rel=1e-4)
    span = sum(p for labels, p in mass.items() if labels[1:3] == ("V", "N"))
    assert found.span_probability(1, ["V", "N"]) == pytest.approx(span, rel=1e-4)
    assert found.pair_marginals[1, found.classes.index("V"), found.classes.index("N")] == pytest.approx(span, rel=1e-4)
    np.testing.assert_allclose(found.marginals, marginals(model, X[:1], allowed=[allowed]), atol=1e-6)
    samples = found.sample(2000, seed=0)
    assert samples == found.sample(2000, seed=0)
    assert set(map(tuple, samples)) <= set(mass)
    assert samples.count(found.best()) / 2000 == pytest.approx(max(mass.values()), abs=0.04)


def test_allowed_labels_stay_with_their_tokens_over_many_blocks():
    model = CRF(n_jobs=2).fit(*dicts(0))
    inputs, labels = dicts(1, count=3000)
    forced = [tags[::-1] for tags in labels]
    assert model.predict(inputs, allowed=forced) == forced
    assert model.log_likelihood(inputs, forced)[-1] == pytest.approx(model.log_likelihood(inputs[-1:], forced[-1:])[0])


@pytest.mark.parametrize(
    ("allowed", "message"),
    [([["D"]], "2 tokens but 1"), ([["D", "X"]], "token 1.*'X'"), ([["D", set()]], "token 1"), ([], "1 sequences")],
)
def test_bad_allowed_labels(allowed, message):
    with pytest.raises(DataError, match=message):
        CRF().fit(*dicts(0)).predict(X[1:2], allowed=allowed)


@pytest.mark.parametrize("n", [0, -1, 2.5])
def test_a_bad_n(n):
    with pytest.raises(ValueError, match="n must"):
        CRF().fit(*dicts(0)).predict_n_best(X, n)


def test_score_is_token_accuracy():
    model, (inputs, gold) = CRF().fit(*dicts(0)), dicts(1)
    right = [a == b for found, tags in zip(model.predict(inputs), gold) for a, b in zip(found, tags)]
    assert model.score(inputs, gold) == model.evaluate(inputs, gold)["accuracy"] == sum(right) / len(right)


def test_evidence_is_read_when_it_is_given():
    model = CRF().fit([["a", "b"], ["b", "a"]], [["A", "B"], ["B", "A"]])
    evidence = [["B", {"A"}]]
    given = model.distribution([["a", "b"]]).given(evidence)
    evidence[0][0] = "A"
    evidence[0][1].add("B")
    assert given.best() == [["B", "A"]]
