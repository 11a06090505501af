"""Gibbs sampling and simulated annealing, against enumeration."""

from itertools import combinations

import numpy as np
import pytest

from gmcrf import _kernels
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.gibbs import Gibbs, GibbsSolver
from gmcrf.errors import DataError
from tests.engines.chains import Scores, shape_of, unpadded
from tests.oracle import Enumeration

pytestmark = pytest.mark.usefixtures("level")
ALL_FORMS = "shared dense sparse"


class Model:
    """One instance. `nodes` has each layer's scores, and a group is (layers, scopes, Scores)."""

    def __init__(self, nodes, groups):
        groups = [((n,), np.arange(len(rows))[:, None], Scores(dense=rows)) for n, rows in enumerate(nodes)] + groups
        self.scores = [scores for _, _, scores in groups]
        self.graph = Graph(
            tuple(rows.shape[1] for rows in nodes),
            [Group(layers, np.array(scopes, np.int32), offsets_from([len(scopes)])) for layers, scopes, _ in groups],
        )
        self.topology = self.graph.topology
        bases = offsets_from(map(len, nodes))
        self.scopes = [group.scopes + bases[list(group.layers)] for group in self.graph.groups]
        self.states = [rows.shape[1] for rows in nodes for _ in rows]

    def exact(self):
        factors = []
        for scopes, group, scores in zip(self.scopes, self.graph.groups, self.scores):
            factors += zip(scopes, scores.summed(len(scopes), shape_of(self.graph, group)))
        return Enumeration(self.states, factors)

    def tables(self, dtype=np.float64):
        pairs = zip(self.graph.groups, self.scores)
        return [scores.table(len(group.scopes), shape_of(self.graph, group), dtype) for group, scores in pairs]

    def solver(self, parts=None, **options):
        parts = np.arange(self.topology.part_count) if parts is None else parts
        return GibbsSolver(self.topology, parts, Gibbs(**options))

    def sum(self, dtype=np.float64, weight=1.0, overwrite=True, **options):
        tables, log_z = self.tables(dtype), np.zeros(1)
        progress = self.solver(**options).sum(tables, np.array([weight]), overwrite, log_z)
        return log_z[0], tables, progress

    def best(self, dtype=np.float64, **options):
        states = np.full(len(self.states), -1, np.int32)
        return states, self.solver(**options).best(self.tables(dtype), states)

    def sample(self, n, seed=0, **options):
        return self.solver(**options).sample(self.tables(), n, np.random.default_rng(seed))


def mixed(forms, seed=0, scale=0.6, **spread):
    """A loop with a factor of three, a separate pair, and a variable alone."""
    random, states = np.random.default_rng(seed), (3, 2)
    nodes = [Scores.random(random, 4, (count,), "dense", scale=scale, **spread).dense for count in states]
    groups = []
    for layers, scopes in [
        ((0, 0), [[0, 1], [2, 1], [2, 0]]),
        ((1, 0), [[0, 0], [2, 3]]),
        ((0, 1, 1), [[1, 0, 1], [2, 1, 0]]),
    ]:
        shape = tuple(states[layer] for layer in layers)
        groups.append((layers, scopes, Scores.random(random, len(scopes), shape, forms, scale=scale, **spread)))
    return Model(nodes, groups)


def pairwise(nodes, scopes, table):
    return Model([np.asarray(nodes, float)], [((0, 0), list(scopes), Scores(np.asarray(table, float)))])


def all_different(variables, states, offset=0):
    """With as many states as variables, no single move leads from one feasible labelling to another."""
    nodes = Scores.random(np.random.default_rng(2), variables, (states,), "dense", scale=1).dense
    return pairwise(nodes, combinations(range(variables), 2), np.where(np.eye(states), -np.inf, offset))


def check_sum(model, dtype, tolerance=0.03, **options):
    exact = model.exact()
    log_z, tables, progress = model.sum(dtype, weight=2.0, **options)
    assert log_z == pytest.approx(exact.log_partition, abs=8 * tolerance)
    assert progress.converged
    for table, scores, scopes in zip(tables, model.scores, model.scopes):
        wanted = np.array([exact.marginal(scope) for scope in scopes])
        if scores.dense is not None:
            found = unpadded(table.dense, table)
            np.testing.assert_allclose(found / 2, wanted, atol=tolerance)
            np.testing.assert_allclose(table.dense.sum(1), 2, rtol=1e-5)
            assert not found[wanted == 0].any()
        if scores.shared is not None:
            found = unpadded(table.totals, table)
            np.testing.assert_allclose(found / 2 / len(scopes), wanted.mean(0), atol=tolerance)
            assert table.totals.sum() == pytest.approx(2 * len(scopes))
            assert not found[wanted.sum(0) == 0].any()
        if scores.entries is not None:
            np.testing.assert_allclose(table.values / 2, wanted[tuple(scores.entries.T)], atol=tolerance)


@pytest.mark.parametrize("forms", ["shared", "dense", "sparse", ALL_FORMS])
@pytest.mark.parametrize("forbidden", [0, 0.06])
def test_matches_enumeration(dtype, forms, forbidden):
    model = mixed(forms, forbidden=forbidden)
    exact = model.exact()
    assert exact.possible.any()
    check_sum(model, dtype, tolerance=0.04)
    states, progress = model.best(dtype, max_iter=200)
    assert states.tolist() in exact.best
    assert progress[:3] == (200, 0, True)


def test_rows_of_several_vectors(dtype):
    random = np.random.default_rng(0)
    check_sum(pairwise(random.normal(size=(3, 19)), [[0, 1], [1, 2], [2, 0]], random.normal(size=(19, 19))), dtype)


@pytest.mark.parametrize("offset", [0, -1e4, 1e4])
def test_crosses_between_feasible_regions(offset):
    model = all_different(4, 4, offset)
    check_sum(model, np.float64, max_iter=4000)
    assert model.best()[0].tolist() in model.exact().best


def test_scores_that_oppose_the_constraints():
    nodes = [[1e4, 0]] * 3 + [[0, 2e4]] * 3
    model = pairwise(nodes, [(v, v + 1) for v in range(5)], np.where(np.eye(2), 0, -np.inf))
    assert model.best()[0].tolist() == [1] * 6
    assert model.sum()[0] == pytest.approx(6e4, abs=1)
    assert not np.ptp(model.sample(20), axis=1).any()


@pytest.mark.parametrize("scale", [0.02, 1e4])
def test_best_at_any_scale(scale):
    model = mixed("dense", scale=scale)
    assert model.best()[0].tolist() in model.exact().best


def test_colours_a_large_graph():
    ring = [(v, (v + step) % 200) for v in range(200) for step in (1, 2, 7)]
    model = pairwise(np.zeros((200, 5)), ring, np.where(np.eye(5), -np.inf, 0))
    for states in [model.best(max_iter=20)[0], *model.sample(2, max_iter=20)]:
        assert np.diff(states[np.array(ring)]).all()


def test_runs_that_disagree_have_not_converged():
    model = pairwise(np.zeros((6, 2)), combinations(range(6), 2), 20 * np.eye(2))
    progress = model.sum(max_iter=100)[2]
    assert (progress.iterations, progress.converged) == (100, False)
    assert model.sum(max_iter=100, tol=1)[2].converged


def test_lone_variables_are_exact():
    model = Model([np.array([[0.0, 1, -np.inf], [2, 2, 1e4]])], [])
    check_sum(model, np.float64, tolerance=1e-9)
    assert model.best()[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    "make", [lambda: all_different(3, 2), lambda: pairwise([[0, 0], [-np.inf, -np.inf]], [[0, 1]], np.eye(2))]
)
def test_no_possible_labelling(make):
    model = make()
    log_z, tables, progress = model.sum(max_iter=50)
    assert (log_z, progress.converged) == (-np.inf, False)
    assert not tables[0].dense.any()
    assert not tables[1].totals.any()
    states, progress = model.best(max_iter=50)
    assert (model.exact().score(states), progress.converged) == (-np.inf, False)
    with pytest.raises(DataError, match="found no possible labelling"):
        model.sample(1, max_iter=50)


@pytest.mark.parametrize("make", [lambda: mixed(ALL_FORMS, forbidden=0.06), lambda: all_different(3, 3)])
def test_samples_follow_the_model(make):
    model = make()
    exact, samples = model.exact(), model.sample(2000)
    assert (samples.dtype, samples.shape) == (np.int32, (2000, len(model.states)))
    assert min(map(exact.score, samples)) > -np.inf
    for pair in combinations(range(len(model.states)), 2):
        counts = np.zeros_like(exact.marginal(pair))
        np.add.at(counts, tuple(samples[:, pair].T), 1 / len(samples))
        np.testing.assert_allclose(counts, exact.marginal(pair), atol=0.04)
    assert np.array_equal(model.sample(5), model.sample(5))
    assert not np.array_equal(model.sample(5), model.sample(5, seed=1))
    assert model.sample(0).shape == (0, len(model.states))


def test_a_part_depends_only_on_itself_and_the_seed():
    model = mixed(ALL_FORMS)
    log_z, together, _ = model.sum(max_iter=20)
    parts, before, total = model.topology.variable_parts(), model.tables(), 0
    for part in range(model.topology.part_count):
        alone, tables, _ = model.sum(max_iter=20, parts=[part])
        total += alone
        for table, old, new, scopes in zip(tables, before, together, model.scopes):
            assert np.array_equal(table.dense, np.where(parts[scopes[:, :1]] == part, new.dense, old.dense))
        states = model.best(max_iter=2, parts=[part])[0]
        assert np.array_equal(states, np.where(parts == part, model.best(max_iter=2)[0], -1))
    assert total == log_z != model.sum(max_iter=20, seed=1)[0]


@pytest.mark.parametrize("sweeps", [1, 20])
def test_log_z_alone_leaves_the_tables(sweeps):
    model = mixed(ALL_FORMS)
    log_z, tables, _ = model.sum(overwrite=False, max_iter=sweeps)
    assert log_z == model.sum(max_iter=sweeps)[0]
    for table, old in zip(tables, model.tables()):
        assert np.array_equal(table.dense, old.dense)
        assert table.totals is None


def test_kernels_refuse_what_does_not_fit():
    model = mixed("shared")
    with pytest.raises(ValueError, match="indices must lie"):
        model.sum(parts=[3])
    with pytest.raises(ValueError, match="float64 array"):
        model.solver().sum(model.tables(), None, True, np.zeros(0))
    with pytest.raises(ValueError, match="int32 array"):
        model.solver().best(model.tables(), np.zeros(2, np.int32))
    with pytest.raises(ValueError, match="needs a table"):
        _kernels.gibbs.sample(model.topology, model.tables()[1:], 1, 1, 0)
