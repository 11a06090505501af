"""The junction tree against enumeration, and its planner on large graphs."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from gmcrf._kernels.domains import Domains
from gmcrf._kernels.junction_plan import compile_parts
from gmcrf._kernels.topology import Topology
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Group
from gmcrf.engines.junction_tree import JunctionTreeSolver
from tests.engines.chains import Scores, assert_close, unpadded
from tests.oracle import Enumeration, Recursion


def plan(topology, parts, most_cells, memory):
    steps, left, cells, sizes = compile_parts(Domains(topology), parts, most_cells, memory)
    solver = JunctionTreeSolver(steps) if len(left) < max(len(parts), 1) else None
    return solver, SimpleNamespace(parts=left, cells=cells, bytes=sizes)


FORMS = ["shared", "dense", "sparse", "shared dense", "shared sparse", "shared dense sparse"]


def planned(topology, most_cells=np.inf, memory=2 * 2**30):
    parts = np.arange(topology.part_count, dtype=np.int32)
    return plan(topology, parts, np.full(len(parts), most_cells, float), memory)


class Model:
    """A batch of graphs. `counts` is (layers, instances): the variables that each has."""

    def __init__(self, states, counts):
        self.states, self.starts = tuple(states), [offsets_from(own) for own in counts]
        self.bases = offsets_from(np.sum(counts, axis=1))
        self.instances = np.concatenate([np.repeat(np.arange(len(own)), own) for own in counts])
        self.count, self.groups, self.scores = len(counts[0]), [], []

    def add(self, layers, scopes, scores):
        scopes = np.array(scopes, np.int32).reshape(-1, len(layers))
        owners = self.instances[self.bases[layers[0]] + scopes[:, 0]]
        self.groups.append(Group(tuple(layers), scopes, offsets_from(np.bincount(owners, minlength=self.count))))
        self.scores.append(scores)

    def sized(self):
        for group, scores in zip(self.groups, self.scores):
            yield group, scores, (len(group.scopes), tuple(self.states[layer] for layer in group.layers))

    def topology(self):
        return Topology(self.states, self.groups)

    def solver(self):
        solver, refused = planned(self.topology())
        assert not len(refused.parts)
        return solver

    def tables(self, dtype=np.float64):
        return [scores.table(*size, dtype) for _, scores, size in self.sized()]

    def members(self, group):
        """Each clique's instance, and its variables as that instance numbers them."""
        for scope in group.scopes + self.bases[list(group.layers)]:
            instance = self.instances[scope[0]]
            yield instance, np.searchsorted(np.flatnonzero(self.instances == instance), scope)

    def oracles(self):
        factors = [[] for _ in range(self.count)]
        for group, scores, size in self.sized():
            for (instance, scope), table in zip(self.members(group), scores.summed(*size)):
                factors[instance].append((scope, table))
        states = np.repeat(self.states, np.diff(self.bases))
        return [Enumeration(states[self.instances == i], own) for i, own in enumerate(factors)]


def random_model(seed, states=(2, 3, 1), most=(5, 3, 2), instances=3, groups=5, **spread):
    """The last instance has no variables. Scopes may repeat, and variables may be isolated."""
    random = np.random.default_rng(seed)
    model = Model(states, [[n, *random.integers(0, n + 1, instances - 1), 0] for n in most])
    for layer, size in enumerate(states):
        count = model.starts[layer][-1]
        model.add([layer], range(count), Scores.random(random, count, (size,), "dense", **spread))
    for _ in range(groups):
        layers = random.integers(0, len(states), random.choice([2, 2, 2, 3, 3, 4]))
        scopes = []
        for i in np.repeat(range(instances), random.integers(0, 5, instances)):
            own = [list(random.permutation(range(starts[i], starts[i + 1]))) for starts in model.starts]
            if all(len(own[layer]) >= np.sum(layers == layer) for layer in layers):
                scopes.append([own[layer].pop() for layer in layers])
        shape = tuple(states[layer] for layer in layers)
        forms = random.choice(FORMS) if scopes else "shared"
        model.add(layers.tolist(), scopes, Scores.random(random, len(scopes), shape, forms, **spread))
    return model


def plain_model(scopes, states, shared=None, nodes=None):
    """One instance of one layer, with one shared table."""
    count, arity = np.max(scopes) + 1, np.shape(scopes)[1]
    model = Model([states], [[count]])
    model.add([0], np.arange(count), Scores(dense=np.zeros((count, states)) if nodes is None else nodes))
    model.add([0] * arity, scopes, Scores(shared=np.zeros((states,) * arity) if shared is None else shared))
    return model


def grid(rows, columns):
    ids = np.arange(rows * columns).reshape(rows, columns)
    return np.concatenate(
        [np.stack([a.ravel(), b.ravel()], 1) for a, b in [(ids[:-1], ids[1:]), (ids.T[:-1], ids.T[1:])]]
    )


def summed(model, dtype=np.float64, weights=None):
    tables, log_z = model.tables(dtype), np.zeros(model.count)
    model.solver().sum(tables, weights, True, log_z)
    return log_z, tables


KINDS = {
    "plain": {},
    "forbidden": {"forbidden": 0.06},
    "steep": {"scale": 40, "forbidden": 0.03},
    "extreme": {"scale": 1e4, "forbidden": 0.03},
    "ties": {"scale": 0.005, "forbidden": 0.03},
    "binary": {"states": (2,), "most": (11,), "groups": 12},
    "wide": {"states": (19, 9, 2), "most": (1, 2, 2), "groups": 8},
}


@pytest.fixture(scope="module", params=KINDS)
def cases(request):
    models = [random_model(seed, **KINDS[request.param]) for seed in range(10)]
    return [(model, model.oracles()) for model in models]


def test_marginals(cases, dtype):
    weights = np.array([1, -0.5, 2, 1])
    for model, oracles in cases:
        log_z, tables = summed(model, dtype, weights)
        assert_close(log_z, [oracle.log_partition for oracle in oracles], np.float64)
        is_possible = np.isfinite(log_z)
        for (group, scores, (count, shape)), table in zip(model.sized(), tables):
            members = list(model.members(group))
            expected = np.reshape([weights[i] * oracles[i].marginal(scope) for i, scope in members], (count, *shape))
            known = is_possible[[i for i, _ in members]]  # an impossible instance may have possible parts
            if scores.dense is not None:
                assert_close(unpadded(table.dense, table)[known], expected[known], dtype)
                assert not table.dense.reshape(-1, table.width)[:, table.states :].any()
            if scores.entries is not None:
                listed = known[scores.entries[:, 0]]
                assert_close(table.values[listed], expected[tuple(scores.entries.T)][listed], dtype)
            if scores.shared is not None and known.all():
                assert_close(unpadded(table.totals, table), expected.sum(0), dtype)


def test_best_n_best_and_entropy(cases, dtype):
    for model, oracles in cases:
        solver, tables = model.solver(), model.tables(dtype)  # none of these calls changes the tables
        states, log_z = np.full(len(model.instances), -1, np.int32), np.ones(model.count)
        solver.best(tables, states)
        solver.sum(tables, None, False, log_z)
        entropies, ranked = solver.entropy(tables), solver.n_best(tables, 25)
        assert states.min() >= 0
        for i, (oracle, (labellings, scores)) in enumerate(zip(oracles, ranked, strict=True)):
            assert_close(log_z[i], 1 + oracle.log_partition, np.float64)
            assert oracle.score(states[model.instances == i]) == oracle.scores.max()
            assert_close(scores, oracle.ranked_scores[:25], np.float64)
            assert_close(scores, [oracle.score(labelling) for labelling in labellings], np.float64)
            assert len(set(map(tuple, labellings))) == len(labellings)
            if oracle.possible.any():
                assert_close(entropies[i], oracle.entropy, np.float64)


def test_samples(cases, level):
    for model, oracles in cases[:4]:
        samples = model.solver().sample(model.tables(), 4000, np.random.default_rng(0))
        for i, oracle in enumerate(oracles):
            if oracle.states and oracle.possible.any():
                drawn = np.ravel_multi_index(tuple(samples[:, model.instances == i].T), oracle.states)
                assert oracle.possible[drawn].all()
                shares = np.bincount(drawn, minlength=len(oracle.scores)) / len(drawn)
                assert np.abs(np.cumsum(shares - oracle.probabilities)).max() < 0.035


def test_an_impossible_part_has_zero_marginals(dtype):
    model = plain_model([[0, 1], [1, 2], [2, 0]], 2, np.where(np.eye(2), -np.inf, 0))
    log_z, (nodes, links) = summed(model, dtype)
    assert log_z == -np.inf
    assert not nodes.dense.any() and not links.totals.any()


def test_a_state_that_underflows_is_not_lost(level):
    """Each link costs state 1 a little, until the last node forbids state 0."""
    nodes = np.tile([0, -30.0], (100, 1))
    nodes[-1, 0] = -np.inf
    log_z, (found, _) = summed(plain_model(grid(1, 100), 2, np.where(np.eye(2), 0, -np.inf), nodes))
    assert_close(log_z, [-3000], np.float64)
    assert_close(found.dense[:, 1], np.ones(100), np.float64)


def test_a_long_chain_in_any_numbering(dtype):
    random = np.random.default_rng(0)
    nodes, link = random.integers(-9, 9, (3000, 5)) / 2, random.integers(-9, 9, (5, 5)) / 2
    numbers = random.permutation(len(nodes))
    log_z, (found, _) = summed(plain_model(numbers[grid(1, len(nodes))], 5, link, nodes[np.argsort(numbers)]), dtype)
    oracle = Recursion(nodes, link)
    assert_close(log_z, [oracle.log_partition], np.float64)
    assert_close(unpadded(found.dense, found)[numbers], oracle.marginals, dtype)


LOW_WIDTH = {
    "star": lambda n: [[0, leaf] for leaf in range(1, n)],
    "tree": lambda n: np.stack([np.arange(1, n), np.random.default_rng(0).integers(np.arange(1, n))], 1),
    "second order": lambda n: np.arange(n - 2)[:, None] + np.arange(3),
    "fan": lambda n: np.concatenate([grid(1, n), [[0, leaf] for leaf in range(2, n)]]),
    "strip": lambda n: grid(4, n // 4),
}


@pytest.mark.parametrize("shape", LOW_WIDTH)
def test_zero_scores_count_the_labellings_of_large_thin_graphs(shape):
    log_z, (nodes, _) = summed(plain_model(LOW_WIDTH[shape](40_000), 3))
    assert_close(log_z, [40_000 * np.log(3)], np.float64)
    assert_close(unpadded(nodes.dense, nodes), np.full((40_000, 3), 1 / 3), np.float64)


def test_a_grid_is_swept():
    assert planned(plain_model(grid(20, 20), 2).topology(), most_cells=400 * 2**21)[0]


@pytest.mark.parametrize("scopes", [grid(128, 128), grid(200, 200), list(combinations(range(100), 2))])
@pytest.mark.parametrize("memory", [2 * 2**30, np.inf])
def test_hopeless_parts_are_refused(scopes, memory):
    solver, refused = planned(plain_model(scopes, 2).topology(), memory=memory)
    assert solver is None
    assert refused.parts.tolist() == [0] and refused.bytes[0] > 2 * 2**30 and refused.cells[0] > 2**28


def test_limits_apply_to_each_part():
    model = plain_model([*combinations(range(8), 2), (8, 9)], 3)
    cells = sum(3**k for k in range(1, 9))
    assert not len(planned(model.topology(), most_cells=cells)[1].parts)
    for limit in [{"most_cells": cells - 1}, {"memory": 30_000}]:
        solver, refused = planned(model.topology(), **limit)
        assert (refused.parts.tolist(), refused.cells.tolist()) == ([0], [cells])
        tables, log_z, states = model.tables(), np.zeros(1), np.full(10, -1, np.int32)
        solver.sum(tables, None, True, log_z)
        solver.best(tables, states)
        assert_close(log_z, [np.log(9)], np.float64)
        assert tables[0].dense.any(axis=1).tolist() == (states == 0).tolist() == [False] * 8 + [True] * 2
    assert not len(planned(model.topology(), memory=refused.bytes[0])[1].parts)


def test_a_part_is_planned_alike_in_any_company():
    alone = planned(plain_model(grid(12, 12), 3).topology(), memory=3e6)[1]
    both = planned(plain_model(np.concatenate([grid(13, 11), 143 + grid(12, 12)]), 3).topology(), memory=3e6)[1]
    assert (alone.cells[0], alone.bytes[0]) == (both.cells[-1], both.bytes[-1])


def test_threads_share_a_solver():
    model = plain_model(grid(9, 9), 3, np.eye(3))
    solver = model.solver()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: solver.entropy(model.tables())[0], range(8)))) == 1


def test_arguments_are_checked():
    model = plain_model(grid(2, 2), 2)
    solver, part = model.solver(), np.zeros(1, np.int32)
    for call in [
        lambda: plan(model.topology(), part + 1, np.ones(1), 1e9),
        lambda: plan(model.topology(), part, np.ones(0), 1e9),
        lambda: solver.sum(model.tables(), None, True, np.zeros(0)),
        lambda: solver.sum(model.tables(), np.ones(0), True, np.zeros(1)),
        lambda: solver.best(model.tables(), np.zeros(3, np.int32)),
        lambda: solver.entropy(model.tables()[:1]),
        lambda: solver.n_best(plain_model(grid(2, 2), 3).tables(), 1),
    ]:
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize("score", [np.nan, np.inf])
def test_broken_scores_give_no_finite_answer(score, level):
    model = plain_model(grid(3, 3), 2, np.array([[0, score], [0, 0]]))
    assert not np.isfinite(summed(model)[0]).any()
    assert model.solver().sample(model.tables(), 3, np.random.default_rng(0)).max() <= 1
