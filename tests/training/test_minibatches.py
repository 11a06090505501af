"""A minibatch, against the same sequences compiled by themselves."""

import numpy as np
import pytest

from gmcrf import CRF, Chain, Nodes, Skip
from gmcrf.data.sequences import TokenLists
from gmcrf.labels.evidence import Evidence
from gmcrf.templates import WordVectors, computed, equal, forbid_if, word
from gmcrf.training.objectives.likelihood import Likelihood, example
from gmcrf.training.objectives.minibatches import Minibatches
from tests.model.corpora import words

X, Y = words(0, count=40, longest=9)


def spread(sequence, scopes, classes):
    return np.outer([len(sequence[t]) for [t] in scopes], range(len(classes)))


def gold(model, y):
    return [Evidence(np.array([model.classes_.index(label) for labels in y for label in labels], np.int32), None)]


@pytest.fixture(scope="module")
def model():
    vectors = WordVectors(["the", "cat"], np.eye(2))
    nodes = Nodes(word, len, word.vector(vectors), computed(spread), forbid_if(word.matches("^cat"), "D"))
    return CRF([nodes, Chain(word, equal(word)), Skip(key=word)], tol=0.1).fit(X, Y)


def batches(model, amounts):
    network = model.fitted_
    whole = network.observed(TokenLists(X))
    return Minibatches(network.scorer, *whole, gold(model, Y), amounts, network.structure.inference, "likelihood")


def test_loss_and_gradient(model):
    network, amounts, chosen = model.fitted_, np.linspace(0.5, 2, len(X)), np.array([1, 2, 9, 17, 30, 39])
    block = network.compile(TokenLists([X[i] for i in chosen]))
    alone = example(block, gold(model, [Y[i] for i in chosen]), amounts[chosen], "likelihood")
    expected, [slope] = Likelihood(network.scorer, [alone], 1).evaluate(network.weights)

    ours, gradient = batches(model, amounts), np.empty_like(network.weights)
    assert ours.evaluate(ours.take(chosen), network.weights, gradient, [])[0] == pytest.approx(expected)
    np.testing.assert_allclose(gradient, slope, atol=1e-6)


def test_an_epoch_has_each_weighted_sequence_once_in_batches_of_one_length(model):
    amounts = (np.arange(len(X)) % 5 > 0).astype(float)
    epoch = list(batches(model, amounts).shuffled(15, np.random.default_rng(0)))
    assert sorted(np.concatenate(epoch)) == np.flatnonzero(amounts).tolist()
    for batch in epoch:
        lengths = [len(X[i]) for i in batch]
        assert sum(lengths) < 15 + 9 and np.ptp(lengths) <= 2
