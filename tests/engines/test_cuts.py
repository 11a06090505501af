"""Minimum cuts and expansion moves, against enumeration and against a flow that shares nothing with theirs."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import gmcrf
from gmcrf import DataError, FactorGraph
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines import Expansion, MinCut
from gmcrf.engines.tables import blank_tables, cells, padded_table
from tests.oracle import Enumeration

NO = -np.inf
TRIANGLE = [(0, 1), (1, 2), (2, 0)]
FORMS = ["shared", "scaled", "dense", "all"]


def graph_of(states, factors):
    graph = FactorGraph()
    graph.add_variables(len(states), list(states))
    for scope, table in factors:
        graph.add_factor(list(scope), table)
    return graph


def random_pairs(random, variables, count):
    """With parallel edges, and perhaps several parts."""
    first = random.integers(variables, size=count)
    return np.c_[first, (first + random.integers(1, variables, count)) % variables]


def grid_pairs(side):
    y = np.arange(side * side).reshape(side, side)
    return np.r_[np.c_[y[:, :-1].ravel(), y[:, 1:].ravel()], np.c_[y[:-1].ravel(), y[1:].ravel()]]


class Model:
    """A pairwise model as engines take it, with its tables in a chosen form, and as plain arrays."""

    def __init__(self, nodes, pairs, pattern, scales=None, form="shared", is_double=True):
        self.nodes, self.pairs, count = nodes, pairs, len(pairs)
        scales = np.ones(count) if form == "shared" else scales
        self.edges = scales[:, None, None] * pattern
        scopes = np.arange(len(nodes))[:, None], pairs
        groups = [Group((0,) * s.shape[1], s.astype(np.int32), offsets_from([len(s)])) for s in scopes]
        self.graph = Graph((len(pattern),), groups)
        self.parts = np.arange(self.graph.topology.part_count, dtype=np.int32)
        self.tables = node_table, table = blank_tables(self.graph, is_double)
        cells(node_table)[:] = nodes
        dtype = node_table.dense.dtype
        if form in ("shared", "all"):
            table.set_shared(padded_table(table, pattern))
        if form in ("scaled", "all"):
            table.set_scaled(padded_table(table, pattern), scales.astype(dtype))
        if form == "dense":
            cells(table)[:] = self.edges
        if form == "all":
            table.set_sparse(np.arange(count + 1), np.ones(count, np.int32), np.full(count, 3, dtype))
            cells(table)[:] = -pattern
            cells(table)[:, 0, 1] -= 3

    def score(self, states):
        pair_scores = self.edges[np.arange(len(self.pairs)), *states[self.pairs].T]
        return self.nodes[np.arange(len(states)), states].sum() + pair_scores.sum()

    def solver(self, engine, parts=None):
        return engine.plan(self.graph, self.parts if parts is None else parts)[0]

    def best(self, engine, parts=None):
        states = np.full(len(self.nodes), -1, np.int32)
        self.solver(engine, parts).best(self.tables, states)
        return states

    def best_move(self, states, label):
        """The score after the best expansion, by a junction tree."""
        choices = np.c_[states, np.full(len(states), label)]
        graph = FactorGraph()
        graph.add_factors(graph.add_variables(len(states))[:, None], np.take_along_axis(self.nodes, choices, 1))
        first, second = choices[self.pairs.T]
        graph.add_factors(
            self.pairs, self.edges[np.arange(len(first))[:, None, None], first[..., None], second[:, None]]
        )
        return graph.score(graph.infer(engine="junction_tree").best())


def submodular(random, draw):
    while True:
        table = draw(random, (2, 2))
        if (table[0, 0] - table[0, 1]) + (table[1, 1] - table[1, 0]) >= 0:
            return table


def with_penalties(random, draw, penalty):
    """Equalities, implications, and forbidden rows and columns."""
    table = submodular(random, draw)
    for cell in [[], [], [1], [2], [1, 2], [0, 1], [2, 3], [0, 2], [1, 3], [1, 2, 3]][random.integers(10)]:
        table.flat[cell] = penalty
    return table


def normal(random, shape):
    return random.normal(size=shape)


def small_integers(random, shape):
    return random.integers(-1, 2, shape).astype(float)


BINARY_TABLES = {
    "plain": lambda random: submodular(random, normal),
    "ties": lambda random: submodular(random, small_integers),
    "modular": lambda random: np.add.outer(*random.normal(size=(2, 2))),
    "forbidden": lambda random: with_penalties(random, normal, NO),
    "huge": lambda random: with_penalties(random, normal, -1e25),
    "lowest": lambda random: with_penalties(random, normal, np.finfo(float).min / 100),
}


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("kind", BINARY_TABLES)
def test_cuts_equal_enumeration(kind, swapped):
    for seed in range(24):
        random = np.random.default_rng(seed)
        states = np.where(random.random(7) < 0.1, 1, 2)
        steps = random.choice([1, -1], 7) if swapped else np.ones(7, int)
        factors = [
            ((v,), small_integers(random, states[v]) if kind == "ties" else normal(random, states[v])) for v in range(7)
        ]
        for v, w in random_pairs(random, 7, random.integers(3, 13)):
            factors.append(((v, w), BINARY_TABLES[kind](random)[:: steps[v], :: steps[w]][: states[v], : states[w]]))
        if seed % 2:
            factors.append(((0,), random.permutation([0, NO]) if states[0] > 1 else [0]))
        oracle, posterior = Enumeration(states, factors), graph_of(states, factors).infer(engine="min_cut")
        if oracle.possible.any():
            assert oracle.score(posterior.best()) == pytest.approx(oracle.scores.max(), abs=1e-9, rel=1e-12)
            assert (posterior.engine, posterior.exact) == ("min_cut", True)
        else:
            with pytest.raises(DataError, match="possible"):
                posterior.best()


@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", ["grid", "random", "hub"])
def test_cuts_equal_another_maximum_flow(shape, form, is_double):
    random, count = np.random.default_rng([is_double, FORMS.index(form)]), 400
    pairs = {
        "grid": grid_pairs(20),
        "random": random_pairs(random, count, 600),
        "hub": np.r_[grid_pairs(20), np.c_[np.zeros(count - 1, int), 1:count]],
    }[shape]
    gains, scales = random.integers(-6, 7, count), random.integers(0, 3, len(pairs))
    model = Model(np.c_[np.zeros(count), gains], pairs, np.array([[0.0, -2], [-3, 0]]), scales, form, is_double)
    network = nx.DiGraph()
    arcs = [("source", v, gain) if gain > 0 else (v, "sink", -gain) for v, gain in enumerate(gains)]
    for (v, w), table in zip(pairs.tolist(), model.edges):
        arcs += [(v, w, -table[1, 0]), (w, v, -table[0, 1])]
    for v, w, capacity in arcs:
        network.add_edge(v, w, capacity=capacity + network.get_edge_data(v, w, {"capacity": 0})["capacity"])
    assert model.score(model.best(MinCut())) == gains[gains > 0].sum() - nx.maximum_flow_value(
        network, "source", "sink"
    )


@pytest.mark.parametrize("form", FORMS)
def test_an_antiferromagnet_on_a_grid_is_cut(form):
    random, pairs = np.random.default_rng(0), grid_pairs(8)
    pattern, sign = (-np.eye(2), 1) if form == "shared" else (np.eye(2), -1)
    model = Model(random.normal(size=(64, 2)), pairs, pattern, sign * random.random(len(pairs)), form)
    assert MinCut().objection(model.graph, model.parts, model.tables) is None
    assert model.score(model.best(MinCut())) == pytest.approx(model.best_move(np.zeros(64, int), 1))


@pytest.mark.parametrize("form", FORMS)
def test_a_whole_graph_is_cut_without_finding_its_parts(form):
    random, pairs = np.random.default_rng(0), np.r_[grid_pairs(8), grid_pairs(8) + 64]
    model = Model(random.normal(size=(128, 2)), pairs, np.array([[1.0, 0], [-1, 2]]), random.random(len(pairs)), form)
    groups = [group._replace(offsets=offsets_from([len(group.scopes) // 2] * 2)) for group in model.graph.groups]
    batch = Graph((2,), groups)
    states, scores = MinCut().best_of_whole(batch, model.tables)
    assert "topology" not in vars(batch) and (states == model.best(MinCut())).all()
    first = Model(model.nodes[:64], grid_pairs(8), np.eye(2))
    first.edges = model.edges[: len(pairs) // 2]
    assert scores == pytest.approx([first.score(states[:64]), model.score(states) - first.score(states[:64])])
    for pattern in (-np.eye(2), np.eye(3)):
        other = Model(np.zeros((3, len(pattern))), np.array(TRIANGLE), pattern, np.ones(3), form)
        assert not MinCut().takes_whole(other.graph, other.tables)


def test_a_cut_follows_a_chain_longer_than_its_runs():
    count = 40_000
    nodes = np.c_[np.zeros(count), np.full(count, -1.0)]
    nodes[0, 1] = count
    assert Model(nodes, np.c_[: count - 1, 1:count], np.array([[0, NO], [NO, 0]])).best(MinCut()).all()


@pytest.mark.parametrize("seed", range(12))
def test_flow_crosses_long_stiff_rings(seed):
    random = np.random.default_rng(seed)
    ring, nodes = random.permutation(1000), random.normal(size=(1000, 2)) + np.array([0, random.normal() / 4])
    nodes[ring[[0, 300, 700]], [0, 1, seed % 2]] = [-100, -1e20, NO][seed % 3]
    model = Model(nodes, np.c_[ring, np.roll(ring, 1)], np.eye(2) - 1, random.uniform(20, 200, 1000), "scaled")
    best = model.best_move(np.zeros(1000, int), 1)
    assert model.score(model.best(MinCut())) == pytest.approx(best, abs=1e-8)
    assert model.score(model.best(Expansion())) == pytest.approx(best, abs=1e-4)


def test_the_noisy_square_is_found():
    gold = np.pad(np.ones((32, 32), int), 16).ravel()
    pixels = gold + 1.5 * np.random.default_rng(0).normal(size=gold.shape)
    model = Model(-np.c_[pixels**2, (pixels - 1) ** 2] / 4.5, grid_pairs(64), np.eye(2))
    assert (model.best(MinCut()) == gold).mean() > 0.97
    assert model.score(model.best(Expansion())) == pytest.approx(model.score(model.best(MinCut())))


@pytest.mark.parametrize(
    ("states", "last", "reason"),
    [
        ([2, 2, 2], ((2, 0), -np.eye(2)), "not submodular"),
        ([2, 2, 2], ((2, 0), [[NO, 0], [0, 0]]), "not submodular"),
        ([2, 2, 2], ((2, 0), [[0, 1e-9], [0, 0]]), "not submodular"),
        ([2, 2, 2], ((0, 1, 2), np.zeros((2, 2, 2))), "joins 3 variables"),
        ([2, 2, 2, 3], ((2, 3), np.zeros((2, 3))), "3 states"),
        ([2, 2, 2, 4], ((3,), np.zeros(4)), "4 states"),
    ],
)
def test_a_forced_cut_names_the_factor_that_it_cannot_take(states, last, reason):
    graph = graph_of(states, [((0, 1), np.eye(2)), ((1, 2), np.eye(2)), last])
    with pytest.raises(DataError, match=f"(factor 2|variable 3).*{reason}"):
        graph.infer(engine="min_cut").best()


def test_a_cut_refuses_only_the_frustrated_parts():
    pairs = np.concatenate([np.add(TRIANGLE, first) for first in (0, 3, 6, 9)])
    scales = np.array([1, 1, 1, -1, -1, -1, -1, -1, 1, -1, 0, 1])
    model = Model(np.random.default_rng(0).normal(size=(12, 2)), pairs, np.eye(2), scales, "scaled")
    objection = MinCut().objection(model.graph, model.parts, model.tables)
    assert (objection.parts.tolist(), objection.group, objection.clique // 3) == ([1], 1, 1)
    with pytest.raises(ValueError, match="submodular"):
        model.best(MinCut())


@pytest.mark.parametrize(("engine", "states"), [(MinCut(), 2), (Expansion(), 5)])
def test_a_part_does_not_depend_on_the_others(engine, states):
    random = np.random.default_rng(0)
    pairs = np.concatenate([grid_pairs(6) + 36 * part for part in range(12)])
    model = Model(random.integers(-8, 8, (36 * 12, states)) / 4, pairs, np.eye(states))
    together = model.best(engine).reshape(12, 36)
    for part in range(12):
        alone = model.best(engine, model.parts[[part]]).reshape(12, 36)
        assert (alone[part] == together[part]).all() and (np.delete(alone, part, axis=0) == -1).all()


DISTANCES = np.abs(np.subtract.outer(np.arange(5.0), np.arange(5.0)))
METRICS = {
    "potts": np.eye(5),
    "truncated linear": -np.minimum(DISTANCES, 3) / 2,
    "lopsided": -np.sqrt(DISTANCES) + np.arange(5) / 4 - np.arange(5)[:, None] / 2,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", METRICS)
def test_no_expansion_improves_the_result_under_a_metric(metric, form):
    for seed in range(4):
        random = np.random.default_rng(seed)
        pairs = grid_pairs(9) if seed < 3 else random_pairs(random, 81, 110)
        nodes = np.where(random.random((81, 5)) < 0.05, NO, random.normal(size=(81, 5)))
        model = Model(nodes, pairs, METRICS[metric], 2 * random.random(len(pairs)), form, is_double=seed % 2)
        states = model.best(Expansion())
        assert max(model.best_move(states, label) for label in range(5)) == pytest.approx(model.score(states), abs=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_no_sweep_lowers_the_score_under_any_table(form):
    for seed in range(20):
        random = np.random.default_rng(seed)
        pattern = -np.minimum(DISTANCES**2, 9) if seed % 2 else random.normal(size=(5, 5))
        if form == "shared" and seed % 3:
            pattern[random.random((5, 5)) < 0.1] = [NO, -1e25][seed % 3 - 1]
        model = Model(random.normal(size=(30, 5)), random_pairs(random, 30, 60), pattern, random.normal(size=60), form)
        states = random.integers(5, size=30, dtype=np.int32)
        scores = [model.score(states)]
        for _ in range(4):
            assert model.solver(Expansion(max_iter=1)).improve(model.tables, states).iterations == 1
            scores.append(model.score(states))
        assert scores == sorted(scores) and (scores[-1] > scores[0] or scores[0] == NO)


@pytest.mark.parametrize("form", FORMS)
def test_no_single_change_improves_the_result_under_any_table(form):
    for seed in range(10):
        random = np.random.default_rng(seed)
        nodes, pattern = random.normal(size=(36, 5)), random.normal(size=(5, 5))
        model = Model(nodes, grid_pairs(6), pattern, random.normal(size=60), form)
        states = model.best(Expansion())
        changes = (np.where(np.arange(36) == v, label, states) for v in range(36) for label in range(5))
        assert max(map(model.score, changes)) == pytest.approx(model.score(states), abs=1e-5)


def test_moves_mend_broken_constraints():
    model = Model(np.random.default_rng(0).normal(size=(64, 5)), grid_pairs(8), np.where(np.eye(5), NO, 0))
    states = np.zeros(64, np.int32)
    assert model.solver(Expansion()).improve(model.tables, states).converged
    assert model.score(states) > NO


def test_variables_may_differ_in_their_labels():
    for seed in range(20):
        random = np.random.default_rng(seed)
        states = random.integers(1, 5, 5)
        factors = [((v,), random.normal(size=states[v])) for v in range(5)]
        factors += [((v, w), np.eye(states[v], states[w]) / 2) for v, w in combinations(range(5), 2)]
        oracle, best = Enumeration(states, factors), graph_of(states, factors).infer(engine="expansion").best()
        for label in range(4):
            moves = ((oracle.labellings == best) | (oracle.labellings == label)).all(axis=1)
            assert oracle.scores[moves].max() == pytest.approx(oracle.score(best), abs=1e-5)


def test_beliefs_keep_variables_from_implausible_labels():
    random = np.random.default_rng(0)
    model = Model(random.normal(size=(64, 5)), grid_pairs(8), np.eye(5))
    beliefs = np.where(random.random((64, 8)) < 0.5, -100, 0).astype(np.float32)
    states = np.zeros(64, np.int32)
    model.solver(Expansion()).improve(model.tables, states, [beliefs])
    assert states.any() and not beliefs[np.arange(64), states][states > 0].any()
    model.nodes[:, 1:][beliefs[:, 1:5] < 0] = NO
    assert max(model.best_move(states, label) for label in range(1, 5)) == pytest.approx(model.score(states), abs=1e-4)


def test_expansion_checks_its_arguments():
    model = Model(np.zeros((3, 5)), np.array(TRIANGLE), np.eye(5))
    solver = model.solver(Expansion())
    with pytest.raises(ValueError, match="out of range"):
        solver.improve(model.tables, np.full(3, 5, np.int32))
    with pytest.raises(ValueError, match="array of 15"):
        solver.improve(model.tables, np.zeros(3, np.int32), [np.zeros((3, 4), np.float32)])
    with pytest.raises(ValueError, match="max_iter"):
        Expansion(max_iter=0)


def test_expansion_leaves_larger_factors_to_the_next_engine():
    graph = graph_of([3] * 6, [*((pair, np.eye(3)) for pair in TRIANGLE), ((3, 4, 5), np.ones((3, 3, 3)))])
    with pytest.raises(DataError, match="more than two"):
        graph.infer(engine="expansion").best()
    assert graph.score(graph.infer(engine=["expansion", "junction_tree"]).best()) == 4


@pytest.mark.parametrize("engine", [MinCut(), Expansion(max_iter=7)])
def test_a_model_decodes_by_cuts_and_keeps_its_engine(engine, tmp_path):
    X, y = [list("aabba"), [], list("bbbaaab")], [list("xxyyx"), [], list("yyyxxxy")]
    templates = [gmcrf.Nodes(gmcrf.templates.word), gmcrf.Chain()]
    gmcrf.CRF(templates, inference=[engine, "forest"]).fit(X, y).save(tmp_path / "model")
    model = gmcrf.load(tmp_path / "model")
    assert model.inference.engine[0] == engine and list(model.predict(X)) == y
