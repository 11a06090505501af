"""Pseudolikelihood and piecewise training, against plain twins."""

from functools import reduce

import numpy as np
import pytest

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.labels.evidence import Evidence
from gmcrf.training.objectives.local import Piecewise, Pseudolikelihood
from tests.engines.chains import Scores, shape_of, unpadded
from tests.oracle import Enumeration, log_sum_exp

pytestmark = pytest.mark.usefixtures("level")
each_loss = pytest.mark.parametrize("kind", [Pseudolikelihood, Piecewise])
ALL_FORMS = "shared dense sparse"


class Problem:
    """Instances with `size` variables in each of two layers. The last of the first layer is in no factor."""

    def __init__(self, forms, states=(3, 2), sizes=(3, 0, 4), pairs=3, seed=0, **spread):
        random = np.random.default_rng(seed)
        offsets, self.weights = offsets_from(sizes), random.uniform(0.5, 2, len(sizes))
        groups = [Group((layer,), np.arange(offsets[-1], dtype=np.int32)[:, None], offsets) for layer in (0, 1)]
        for layers, count in [((0, 0), pairs), ((1,), 2), ((0, 1), 2), ((1, 0), 1), ((0, 1, 0), 2), ((1, 1), 0)]:
            counts = [count if size else 0 for size in sizes]
            scopes = [
                begin + np.resize(random.permutation(size - 1)[:2], 3)[[0, 0, 1] if len(layers) == 3 else [0, 1]]
                for begin, size in zip(np.repeat(offsets[:-1], counts), np.repeat(sizes, counts))
            ]
            scopes = np.array([scope[: len(layers)] for scope in scopes], np.int32).reshape(-1, len(layers))
            groups.append(Group(layers, scopes, offsets_from(counts)))
        self.graph = Graph(states, groups)
        self.gold = [random.integers(0, count, offsets[-1]).astype(np.int32) for count in states]
        self.scores = [
            Scores.random(random, len(group.scopes), shape_of(self.graph, group), "dense" if n < 2 else forms, **spread)
            for n, group in enumerate(groups)
        ]

    def tables(self, dtype=np.float32):
        pairs = zip(self.graph.groups, self.scores)
        return [scores.table(len(group.scopes), shape_of(self.graph, group), dtype) for group, scores in pairs]

    def summed(self):
        pairs = zip(self.graph.groups, self.scores)
        return [scores.summed(len(group.scopes), shape_of(self.graph, group)) for group, scores in pairs]

    def run(self, kind):
        tables = self.tables()
        gold = kind(self.graph, [Evidence(values, None) for values in self.gold])
        return gold.residuals(None, tables, self.weights), tables

    def cliques(self, arrays, instance):
        """Pairs of a scope, made of (layer, variable), and that clique's entry of its group's array."""
        return [
            (list(zip(group.layers, group.scopes[c].tolist())), array[c])
            for group, array in zip(self.graph.groups, arrays)
            for c in range(*group.offsets[instance : instance + 2])
        ]

    def twin(self, kind):
        """The losses, and the weighted derivatives by each group's summed scores."""
        summed = self.summed()
        derivatives = [np.zeros_like(scores) for scores in summed]
        gold = {(layer, v): state for layer, states in enumerate(self.gold) for v, state in enumerate(states)}
        losses = np.zeros(len(self.weights))
        for i, weight in enumerate(self.weights):
            cliques = [
                (*clique, out) for clique, (_, out) in zip(self.cliques(summed, i), self.cliques(derivatives, i))
            ]
            losses[i] = sum((conditionals if kind is Pseudolikelihood else pieces)(cliques, gold, weight))
        return losses, derivatives


def softmax_loss(scores, cell):
    total = log_sum_exp(scores.ravel())
    residual = np.exp(scores - total)
    residual[cell] -= 1
    return total - scores[cell], residual


def conditionals(cliques, gold, weight):
    for v in {v for scope, _, _ in cliques for v in scope}:
        slices = [
            (tuple(slice(None) if u == v else gold[u] for u in scope), table, out)
            for scope, table, out in cliques
            if v in scope
        ]
        loss, residual = softmax_loss(sum(table[cells] for cells, table, _ in slices), gold[v])
        for cells, _, out in slices:
            out[cells] += weight * residual
        yield loss


def pieces(cliques, gold, weight):
    factors = [clique for clique in cliques if len(clique[0]) > 1]
    nodes = {v: [clique for clique in cliques if clique[0] == [v]] for scope, _, _ in cliques for v in scope}
    degree = {v: sum(v in scope for scope, _, _ in factors) for v in nodes}
    factors += [([v], 0, np.zeros_like(nodes[v][0][1])) for v in nodes if not degree[v]]
    for scope, table, out in factors:
        shares = [sum(node for _, node, _ in nodes[v]) / max(degree[v], 1) for v in scope]
        loss, residual = softmax_loss(table + reduce(np.add.outer, shares), tuple(gold[v] for v in scope))
        out += weight * residual
        for axis, v in enumerate(scope):
            for _, _, node in nodes[v]:
                node += weight * residual.sum(tuple(set(range(len(scope))) - {axis})) / max(degree[v], 1)
        yield loss


def check(problem, kind, tolerance=2e-5):
    losses, tables = problem.run(kind)
    expected, derivatives = problem.twin(kind)
    np.testing.assert_allclose(losses, expected, rtol=1e-5, atol=tolerance, equal_nan=False)
    for table, scores, wanted in zip(tables, problem.scores, derivatives):
        if scores.dense is not None:
            np.testing.assert_allclose(unpadded(table.dense, table), wanted, atol=tolerance)
            assert not table.dense.reshape(-1, table.width)[:, table.states :].any()
        if scores.shared is not None:
            np.testing.assert_allclose(unpadded(table.totals, table), wanted.sum(0), atol=tolerance)
            assert not table.totals.reshape(-1, table.width)[:, table.states :].any()
        if scores.entries is not None:
            np.testing.assert_allclose(table.values, wanted[tuple(scores.entries.T)], atol=tolerance)


@each_loss
@pytest.mark.parametrize("forms", ["", "shared", "dense", "sparse", "shared sparse", ALL_FORMS])
@pytest.mark.parametrize("states", [(3, 2), (1, 4), (18, 5)])
def test_matches_its_twin(kind, forms, states):
    check(Problem(forms, states), kind)


@each_loss
@pytest.mark.parametrize("forms", ["shared", ALL_FORMS])
@pytest.mark.parametrize("scale", [1, 40, 1e4])
def test_many_pairs_and_large_scores(kind, forms, scale):
    check(Problem(forms, (5, 3), sizes=(50, 30), pairs=55, scale=scale), kind, tolerance=1e-4)


@each_loss
@pytest.mark.parametrize("forms", ["shared", ALL_FORMS])
def test_forbidden_cells(kind, forms):
    problem = Problem(forms, (4, 3), forbidden=0.2)
    for gold in problem.gold:
        gold[:] = 0
    for scores in problem.scores:
        if scores.shared is not None:
            scores.shared.flat[0] = 1
        if scores.dense is not None:
            scores.dense[(slice(None), *[0] * (scores.dense.ndim - 1))] = -1
        if scores.entries is not None:
            scores.values[~scores.entries[:, 1:].any(1)] = 0.5
    check(problem, kind)


@each_loss
@pytest.mark.parametrize("variable", [0, 2])
def test_impossible_gold_costs_infinity(kind, variable):
    problem = Problem("shared")
    problem.scores[0].dense[variable] = -np.inf
    losses, tables = problem.run(kind)
    assert losses[0] == np.inf
    assert np.isfinite(losses[1:]).all()
    assert np.isfinite(tables[0].dense).all()


@each_loss
@pytest.mark.parametrize("forms", ["shared", ALL_FORMS])
def test_finite_differences(kind, forms):
    problem, random, step = Problem(forms, scale=1), np.random.default_rng(1), 1 / 64
    for scores, table in zip(problem.scores, problem.run(kind)[1]):
        for form, found in [(scores.shared, table.totals), (scores.dense, table.dense), (scores.values, table.values)]:
            if form is None or not form.size:
                continue
            direction = random.choice([-1, 1], form.shape)
            slope = (direction * (found if form is scores.values else unpadded(found, table))).sum()
            ends = []
            for move in (step, -2 * step):
                form += move * direction
                ends.append(problem.run(kind)[0] @ problem.weights)
            form += step * direction
            assert (ends[0] - ends[1]) / (2 * step) == pytest.approx(slope, abs=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_piecewise_bounds_the_likelihood(seed):
    problem = Problem(ALL_FORMS, sizes=(3,), seed=seed)
    cliques = problem.cliques(problem.summed(), 0)
    exact = Enumeration([3, 3, 3, 2, 2, 2], [([3 * layer + v for layer, v in scope], t) for scope, t in cliques])
    assert problem.run(Piecewise)[0][0] >= exact.log_partition - exact.score(np.concatenate(problem.gold))


@each_loss
def test_kernels_refuse_what_does_not_fit(kind):
    problem = Problem("shared")
    residuals, topology = getattr(_kernels, kind.kernel).residuals, problem.graph.topology
    gold, weights = np.concatenate(problem.gold), problem.weights
    for *arguments, message in [
        (problem.tables(), gold + 3, weights, "no gold state"),
        (problem.tables(), gold - 3, weights, "no gold state"),
        (problem.tables(), gold[:-1], weights, "int32 array"),
        (problem.tables(), gold, weights[:-1], "float64 array"),
        (problem.tables()[:-1], gold, weights, "needs a table"),
        (problem.tables(np.float64), gold, weights, "float32 tables"),
        ([*problem.tables()[:-1], Table(0, (2, 2), 2)], gold, weights, "not padded"),
    ]:
        with pytest.raises(ValueError, match=message):
            residuals(topology, *arguments)
