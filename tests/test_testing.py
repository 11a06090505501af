"""The checks of gmcrf.testing find faults."""

import subprocess
import sys

import numpy as np
import pytest

from gmcrf import CRF, Nodes
from gmcrf.templates import word
from gmcrf.testing import check_distribution, check_structure
from tests.structures.custom import Gaps, OneToken


class WrongSum(OneToken):
    def marginals(self, scores, length):
        log_z, marginals = super().marginals(scores, length)
        return log_z + 0.01, marginals


class WrongMarginals(OneToken):
    def marginals(self, scores, length):
        log_z, marginals = super().marginals(scores, length)
        return log_z, marginals[:, ::-1]


class WrongBest(OneToken):
    def best(self, scores, length):
        return self.encode(scores[:, 1].argmax(), length)


class WrongDecode(OneToken):
    def decode(self, states, length):
        return int(states.argmin()) if length else None


class NoInfinities(OneToken):
    def _totals(self, scores):
        return scores[:, 0].sum() + scores[:, 1] - scores[:, 0]


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (WrongSum(), "with random scores: log_partition is"),
        (WrongMarginals(), "input 1: marginals is"),
        (WrongBest(), "with random scores"),
        (WrongDecode(), "which encode makes"),
        (NoInfinities(), "the frequency of samples"),
    ],
)
def test_a_faulty_structure_fails(structure, message):
    with pytest.raises(AssertionError, match=message):
        check_structure(structure)


def test_inputs_with_too_many_answers_are_left_out():
    with pytest.raises(ValueError, match="give a length at which Gaps has parts"):
        check_structure(Gaps(), lengths=[0, 1, 5])


@pytest.mark.parametrize(
    ("verb", "wrong", "message"),
    [
        ("best", lambda loss=None: [["Y"]], "log-probability of best"),
        ("n_best", lambda n: [[(["X"], -0.1)]], "probabilities from n_best"),
        ("n_best", lambda n: [[(["Z"], 0.5)]], "which is not possible"),
        ("sample", lambda n, seed: [[["Y"]] * n], "frequency of samples"),
        ("entropy", np.zeros(1), "entropy is"),
        ("log_probability", lambda y: np.zeros(1), "log_probability is"),
    ],
)
def test_a_faulty_verb_fails(verb, wrong, message):
    model = CRF([Nodes(word)], c2=0.1).fit([["a"], ["b"]], [["X"], ["Y"]])
    distribution, weights = model.distribution([["a"]]), model.state_features_
    answers = [[([label], weights.get(("word=a", label), 0.0)) for label in "XY"]]
    check_distribution(distribution, answers)
    setattr(distribution, verb, wrong)
    with pytest.raises(AssertionError, match=message):
        check_distribution(distribution, answers)


def test_it_imports_neither_pytest_nor_torch():
    script = "import sys, gmcrf.testing; assert not {'pytest', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
