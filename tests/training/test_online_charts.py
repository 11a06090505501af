"""The online trainers on segments and parse trees, whose cliques fire any number of cells."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, Brackets, Chain, Nodes, PassiveAggressive, Rules, Segments
from gmcrf.structures.active_cells import ActiveCells
from gmcrf.templates import column, word

SAMPLE = Path(__file__).parents[2] / "examples/sample/train.txt"
TREES = """
(S (NP (D the) (N cat)) (VP (V saw) (NP (NP (D a) (N dog)) (PP (P with) (NP (N spots))))))
(S (NP (D a) (N dog)) (VP (V ate) (NP (N meat)) (PP (P with) (NP (N joy)))))
(S (NP (N cats)) (VP (V sleep)))
(S (NP (NP (N dogs)) (PP (P with) (NP (N spots)))) (VP (V saw) (NP (D the) (N cat))))
"""


@pytest.fixture(params=["segments", "trees"])
def task(request, tmp_path):
    """(templates, other settings, X, y)"""
    if request.param == "segments":
        X, y = gmcrf.read(SAMPLE)
        ends = [word, word.of(0), column(1), column(1).of(0)]
        return [Nodes(word, column(1)), Chain(), Segments(ends)], {"scheme": "auto"}, X[:6], y[:6]
    (tmp_path / "trees.mrg").write_text(TREES)
    templates = [Brackets(word, word.of(0), word & word.of(0)), Rules(word, word[-1])]
    return templates, {}, *gmcrf.read_treebank(tmp_path / "trees.mrg")


@pytest.mark.parametrize("name", ["sgd", "adagrad", "perceptron", "passive-aggressive", "arow"])
def test_each_trainer_learns_a_chart(task, name):
    templates, settings, X, y = task
    assert CRF(templates, trainer=name, c2=0.1, max_iter=15, **settings).fit(X, y).score(X, y) == 1


def test_the_margin_is_the_difference_of_the_scores(task):
    templates, settings, X, y = task
    losses = []

    @dataclass(frozen=True, kw_only=True)
    class FromNoise(PassiveAggressive):
        def optimiser(self, problem):
            start = np.random.default_rng(0).normal(size=problem.scorer.size).astype(np.float32)
            for block, _, _, [known] in problem.examples:
                tables = problem.scorer.tables(block, problem.scorer.prepare(start))
                gold = ActiveCells(block.plan.graph, [known.values]).scores(tables)
                behind = block.plan.best(tables)[1] - gold
                losses.extend(1 + behind[behind > 1e-4])
            return super().optimiser(replace(problem, start=start))

    model = CRF(templates, trainer=FromNoise(error_sensitive=False, block_tokens=60), max_iter=1, **settings).fit(X, y)
    assert losses
    assert model.history_[0]["objective"] == pytest.approx(sum(losses), rel=1e-5)
