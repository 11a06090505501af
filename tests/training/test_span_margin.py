"""Training with a margin around spans."""

from dataclasses import replace

import numpy as np
import pytest

import gmcrf
from gmcrf.templates import Chain, Nodes, span_margin, word

# Two in five mentions of Rio are marked, as in a corpus whose annotators missed names.
X = [["in", "Rio"]] * 30 + [["in", "time"]] * 30
y = [["O", "B-LOC"]] * 12 + [["O", "O"]] * 48


def test_the_objective_is_the_softmax_margin_loss():
    X, y = [["Ann", "Lee", "left"], ["see", "Bo"]], [["B-P", "E-P", "O"], ["O", "S-P"]]
    model = gmcrf.CRF([Nodes(word, span_margin(1.5)), Chain()], scheme="IOBES").fit(X, y)
    model.fitted_, loss = replace(model.fitted_, temperature=1), 0
    for words, gold in zip(X, y):
        labellings = model.predict_n_best([words], 1000)[0]
        total = sum(p * np.exp(1.5 * sum(a[0] in "BS" and a != b for a, b in zip(gold, one))) for one, p in labellings)
        loss += np.log(total) - model.log_likelihood([words], [gold])[0]
    assert model.objective_ == pytest.approx(loss + np.square(model.fitted_.weights).sum(), rel=1e-4)


def test_the_default_tagger_finds_names_that_were_often_missed():
    assert gmcrf.tagger().fit(X, y).predict([X[0], X[-1]]) == [["O", "B-LOC"], ["O", "O"]]
    assert gmcrf.tagger(margin=0).fit(X, y).predict([X[0]]) == [["O", "O"]]


@pytest.mark.parametrize(
    "params", [{"scheme": "plain"}, {"trainer": "perceptron"}, {"trainer": "svm"}, {"objective": "pseudolikelihood"}]
)
def test_other_training_goes_without_the_margin(params):
    default, plain = (gmcrf.tagger(margin=margin, **params).fit(X, y) for margin in (None, 0))
    assert default.predict_marginals(X[:1]) == plain.predict_marginals(X[:1])


@pytest.mark.parametrize("margin", [-1, float("nan"), "2"])
def test_a_margin_is_checked(margin):
    with pytest.raises(ValueError, match="a margin"):
        gmcrf.tagger(margin=margin)
