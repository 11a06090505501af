"""Evidence makes a junction tree smaller, and so can make a wide graph exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmcrf
from gmcrf.templates import Nodes, given, grid
from tests.engines.test_search import grid as grid_graph
from tests.oracle import Enumeration

SIDE = 30
FREE = [(3, 3), (3, 4), (4, 3), (4, 4), (5, 4), (20, 20)]


@pytest.fixture(scope="module")
def wide():
    """A grid far too wide for a junction tree, evidence on all but a few variables, and the enumeration of those."""
    random = np.random.default_rng(0)
    graph = grid_graph(random.normal(size=(SIDE, SIDE, 3)), lambda shape: random.normal(size=(*shape, 3, 3)))
    free = [row * SIDE + column for row, column in FREE]
    evidence = {v: int(random.integers(3)) for v in range(SIDE * SIDE) if v not in free}
    factors = [((0,), [0, -np.inf, 0])]
    for scope, table in graph.factors():
        members = [free.index(v) for v in scope if v in free]
        cut = table[tuple(evidence.get(v, slice(None)) for v in scope)]
        factors.append((members, cut) if members else ((0,), np.full(3, cut)))
    return graph, evidence | {free[0]: {0, 2}}, free, Enumeration([3] * len(free), factors)


def test_every_answer_is_exact_under_evidence(wide, level):
    graph, evidence, free, oracle = wide
    assert not graph.infer().exact
    half = dict(list(evidence.items())[::2])
    for posterior in (graph.infer(evidence), graph.infer(half).given(evidence)):
        assert (posterior.engine, posterior.exact) == ("junction_tree", True)
        assert posterior.log_partition == pytest.approx(oracle.log_partition)
        assert_allclose(posterior.marginals[free], [oracle.marginal([i]) for i in range(len(free))], atol=1e-12)
        assert posterior.marginals[0][evidence[0]] == pytest.approx(1)
        [joining] = (f for f, (scope, _) in enumerate(graph.factors()) if scope == (free[0], free[1]))
        assert_allclose(posterior.factor_marginals[joining], oracle.marginal([0, 1]), atol=1e-12)
        assert graph.score(posterior.best()) == pytest.approx(oracle.scores.max())
        ranked = posterior.n_best(4)
        assert [graph.score(labelling) for labelling, _ in ranked] == pytest.approx(np.sort(oracle.scores)[:-5:-1])
        samples = posterior.sample(300, seed=0)
        assert (samples[:, 0] == evidence[0]).all()
        assert_allclose(np.eye(3)[samples[:, free[0]]].mean(axis=0), oracle.marginal([0]), atol=0.1)


def test_a_models_distribution_is_exact_given_most_labels():
    random = np.random.default_rng(0)
    y = random.integers(3, size=20).repeat(20).tolist()
    x = np.eye(3)[y] + random.normal(size=(400, 3))
    model = gmcrf.CRF([Nodes(given), grid(width=20)], objective="piecewise").fit([x], [y])
    distribution = model.distribution([x], inference="auto")
    known = distribution.given([[None if v % 20 < 2 else label for v, label in enumerate(y)]])
    assert known.exact and not distribution.exact
    assert known.entropy[0] > 0
