"""The online trainers on segments, parse trees, users' structures and users' engines."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest

from gmcrf import CRF, Chain, DataError, Nodes, PassiveAggressive
from gmcrf.extend import ArrayEngine
from gmcrf.structures.active_cells import ActiveCells
from gmcrf.templates import forbid_if, word
from tests.model.corpora import words

ONLINE = ["sgd", "adagrad", "perceptron", "passive-aggressive", "arow"]


@pytest.mark.parametrize("name", ONLINE)
def test_each_trainer_learns_each_structure(task, name):
    templates, settings, X, y, _ = task
    assert CRF(templates, trainer=name, c2=0.1, max_iter=15, **settings).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("name", ["lbfgs", *ONLINE])
def test_each_trainer_learns_beside_partial_answers(task, name):
    templates, settings, X, y, partial = task
    model = CRF(templates, trainer=name, c2=0.1, max_iter=60 if name == "lbfgs" else 15, tol=1e-3, **settings)
    assert model.fit(X + X, partial + y).score(X, y) == 1


class Enumeration(ArrayEngine):
    """It only maximises."""

    exact = True

    def best(self, component):
        labellings = np.array(list(product(*(range(len(row)) for row in component.nodes))))
        totals = component.nodes[np.arange(len(component.nodes)), labellings].sum(axis=1)
        for scopes, scores in component.factors:
            for scope, table in zip(scopes, scores):
                totals += table[tuple(labellings[:, scope].T)]
        return labellings[totals.argmax()]


@pytest.mark.parametrize("is_partial", [False, True])
def test_an_engine_that_only_maximises_trains_with_the_perceptron(is_partial):
    X, y = words(0, count=12, longest=4)
    given = [[None, *labels[1:]] if is_partial and i % 2 else labels for i, labels in enumerate(y)]
    templates = [Nodes(word, forbid_if(word.matches("^cat"), "D")), Chain()]
    model = CRF(templates, inference=Enumeration(), trainer="perceptron", max_iter=8).fit(X, given)
    assert model.report_["engine"] == "Enumeration"
    assert model.score(X, y) >= CRF(templates, trainer="perceptron", max_iter=8).fit(X, given).score(X, y) - 0.05 > 0.7
    with pytest.raises(DataError, match="sequence 12: no labelling fits"):
        model.fit([*X, ["cat"]], [*given, ["D"]])


def test_the_margin_is_the_difference_of_the_scores(task):
    templates, settings, X, y, _ = task
    losses = []

    @dataclass(frozen=True, kw_only=True)
    class FromNoise(PassiveAggressive):
        def optimiser(self, problem):
            scorer = problem.likelihood.scorer
            start = np.random.default_rng(0).normal(size=scorer.size).astype(np.float32)
            for block, _, _, [known], _ in problem.likelihood.blocks:
                tables = scorer.tables(block, scorer.prepare(start))
                gold = ActiveCells(block.plan.graph, [known.values]).scores(tables)
                behind = block.plan.best(tables)[1] - gold
                losses.extend(1 + behind[behind > 1e-4])
            return super().optimiser(replace(problem, start=start))

    model = CRF(templates, trainer=FromNoise(error_sensitive=False, block_tokens=60), max_iter=1, **settings).fit(X, y)
    assert losses
    assert model.history_[0]["objective"] == pytest.approx(sum(losses), rel=1e-5)
