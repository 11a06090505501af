"""The default best labelling on graphs with cycles: its promises, its steps and its bound."""

import warnings
from itertools import combinations

import numpy as np
import pytest

import gmcrf
from gmcrf import ConvergenceWarning, FactorGraph
from gmcrf._kernels import labellings
from gmcrf._kernels.annealing import Annealer
from gmcrf._kernels.junction_plan import compile_neighbourhoods
from gmcrf.engines.composite import CompositePlan
from gmcrf.engines.junction_tree import JunctionTreeSolver
from gmcrf.engines.search import portfolio, tournament
from gmcrf.engines.tables import cells
from gmcrf.structures.factor_graph.packed_factors import PackedFactors
from gmcrf.templates import Edges, Nodes, given
from tests.engines.test_contract import LOOPY, SCORES, SEEDS, Case

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")
OPPOSED = np.array([[1, -1], [-1, 1]])


def grid(nodes, tables):
    """`tables` makes the tables of an array of edges, from its shape."""
    graph = FactorGraph()
    y = graph.add_variables(nodes.shape[:2], nodes.shape[2])
    graph.add_factors(y[..., None], nodes)
    for pairs in (np.stack([y[:, :-1], y[:, 1:]], -1), np.stack([y[:-1], y[1:]], -1)):
        graph.add_factors(pairs, tables(pairs.shape[:-1]))
    return graph


def spin_glass(seed, side):
    random = np.random.default_rng(seed)
    return grid(0.1 * random.normal(size=(side, side, 2)), lambda shape: random.normal(size=(*shape, 1, 1)) * OPPOSED)


def cases():
    return [Case(shape, scores, seed) for shape in LOOPY for scores in SCORES for seed in SEEDS]


def improving_changes(graph, best):
    changed = (
        np.where(np.arange(len(best)) == v, x, best) for v, count in enumerate(graph.states) for x in range(count)
    )
    return sum(graph.score(other) > graph.score(best) + 1e-9 for other in changed)


@pytest.mark.parametrize("memory", [0, "1GB"], ids=["local search", "pruned tree"])
def test_search_finds_the_optimum_of_small_graphs_and_bounds_it(memory):
    for case in cases():
        posterior = case.infer(engine="search", memory=memory)
        if not case.is_possible:
            with pytest.raises(gmcrf.DataError, match=r"impossible|no labelling"):
                posterior.best()
            continue
        top = case.oracle.scores.max()
        assert case.oracle.score(posterior.best()) == pytest.approx(top, rel=1e-5 * (memory == 0), abs=1e-9)
        assert posterior.bound >= top - 1e-9
        assert posterior.exact == (memory != 0)


@pytest.mark.parametrize("seed", range(3))
def test_it_beats_simple_labellings_and_no_single_change_improves_it(seed, monkeypatch):
    monkeypatch.setattr(portfolio, "MOST_ENTRANTS", 0)
    random = np.random.default_rng(seed)
    nodes = random.normal(size=(9, 9, 4))
    graph = grid(nodes, lambda shape: [random.normal(size=(*shape, 4, 4)), 3 * np.eye(4), -np.eye(4)][seed])
    posterior = graph.infer(memory=0)
    best, marginals = posterior.best(), np.asarray(posterior.marginals)
    rivals = [nodes.argmax(-1).ravel(), marginals.argmax(-1), *(np.full(81, state) for state in range(4))]
    assert graph.score(best) >= max(map(graph.score, rivals))
    assert improving_changes(graph, best) == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_tournament_of_narrow_neighbourhoods_solves_a_spin_glass(seed, monkeypatch):
    monkeypatch.setattr(tournament, "CELLS", 32)
    graph = spin_glass(seed, 12)
    assert graph.score(graph.infer(memory=0).best()) == pytest.approx(graph.score(graph.infer().best()))


def test_it_finds_a_colouring_that_messages_miss():
    random = np.random.default_rng(0)
    colours = random.integers(3, size=60)
    edges = [pair for pair in combinations(range(60), 2) if np.ptp(colours[list(pair)]) and random.random() < 0.12]
    graph = FactorGraph()
    graph.add_variables(60, 3)
    graph.add_factors(edges, np.where(np.eye(3), -np.inf, 0))
    assert graph.score(graph.infer(engine="search", memory=0).best()) == 0


def test_a_noisy_square_is_cut_exactly():
    gold = np.zeros((64, 64), int)
    gold[16:48, 16:48] = 1
    x = gold + 1.5 * np.random.default_rng(0).normal(size=gold.shape)
    graph = grid(-np.stack([x**2, (x - 1) ** 2], -1) / 4.5, lambda _: np.eye(2))
    posterior = graph.infer()
    assert (posterior.best() == gold.ravel()).mean() > 0.97
    assert (posterior.engine, posterior.exact, posterior.gap) == ("min_cut", True, 0)
    assert posterior.bound == graph.score(posterior.best())
    assert posterior.log_partition_bound >= posterior.bound
    assert (posterior.engine, posterior.exact) == ("min_cut+loopy", False)


def test_a_loose_bound_warns_at_the_callers_line_and_a_close_one_does_not():
    with pytest.warns(ConvergenceWarning, match="may not be the best") as caught:
        posterior = spin_glass(0, 8).infer(memory=0)
        posterior.best()
    assert caught[0].filename == __file__
    assert not posterior.converged and posterior.gap > 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        posterior = grid(np.random.default_rng(0).normal(size=(30, 30, 5)), lambda _: np.eye(5)).infer(memory=0)
        posterior.best()
    assert posterior.converged


def test_a_time_limit_holds_more_rounds(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(portfolio.time, "monotonic", lambda: next(clock) / 100)
    monkeypatch.setattr(portfolio, "thread_count", lambda _: 1)
    monkeypatch.setattr(portfolio, "MOST_ENTRANTS", 0)
    graph = spin_glass(1, 14)
    default, none, longer = (graph.score(graph.infer(memory=0, time_limit=t).best()) for t in (None, 0, 1))
    assert none == default < longer == pytest.approx(graph.score(graph.infer().best()))


def test_the_answer_does_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(portfolio, "MOST_ENTRANTS", 8)
    monkeypatch.setattr(portfolio, "THREADED_WORK", 0)
    answers = []
    for threads in (1, 3):
        monkeypatch.setattr(portfolio, "thread_count", lambda _, threads=threads: threads)
        answers.append(spin_glass(2, 20).infer(memory=0).best().tolist())
    assert answers[0] == answers[1]


def test_a_models_inputs_get_the_same_labels_alone_and_in_a_batch():
    nx = pytest.importorskip("networkx")
    X = [nx.gnm_random_graph(14, 45, seed) for seed in range(5)]
    for graph in X:
        nx.set_node_attributes(graph, {node: str(node % 4) for node in graph}, "hint")
    y = [[nx.greedy_color(graph)[node] % 3 for node in graph] for graph in X]
    model = gmcrf.CRF([Nodes(given), Edges()]).fit(X, y)
    search = gmcrf.Inference("search", memory=0)
    batch = model.distribution(X, inference=search)
    assert batch.best() == [model.distribution([x], inference=search).best()[0] for x in X]
    exact = model.distribution(X, inference="junction_tree")
    lost = exact.log_probability(exact.best()) - exact.log_probability(batch.best())
    assert (batch.gap >= lost - 1e-4).all() and not exact.gap.any()
    assert (model.distribution(X, inference="loopy").log_partition_bound >= exact.log_partition).all()


class Steps:
    """A case without evidence, in the kernels' form, where variables are numbered layer after layer."""

    def __init__(self, case, seed):
        self.packed, self.graph = PackedFactors(*case.graph.snapshot()), case.graph
        self.topology, self.tables = self.packed.graph.topology, self.packed.tables(True)
        self.parts = np.arange(self.topology.part_count, dtype=np.int32)
        self.order, self.random = np.concatenate(self.packed.members), np.random.default_rng(seed)
        self.problem = self.topology, self.parts, self.tables

    def draw(self):
        return self.random.integers(self.graph.states[self.order]).astype(np.int32)

    def by_id(self, states):
        return states[np.argsort(self.order)].astype(np.int64)

    def score(self, states):
        return self.graph.score(self.by_id(states))


@pytest.fixture(scope="module")
def all_steps():
    return [Steps(case, seed) for seed, case in enumerate(cases())]


def test_scores_and_ceilings_are_sums_over_the_factors(all_steps):
    for steps in all_steps:
        states = steps.draw()
        assert labellings.part_scores(*steps.problem, states).sum() == pytest.approx(steps.score(states))
        nodes = sum(cells(table).max(axis=1).sum() for table in steps.tables[: len(steps.packed.members)])
        factors = sum(table.max() for scope, table in steps.graph.factors() if len(scope) > 1)
        assert labellings.ceilings(*steps.problem).sum() == pytest.approx(nodes + factors)


def test_climbing_and_crossing_never_lose(all_steps):
    for steps in all_steps:
        ours, theirs = steps.draw(), steps.draw()
        least = max(steps.score(ours), steps.score(theirs))
        labellings.cross(*steps.problem, ours, theirs)
        assert steps.score(ours) >= least - 1e-9
        labellings.climb(*steps.problem, ours)
        assert steps.score(ours) >= least - 1e-9
        changed = np.where(steps.random.random(len(ours)) < 0.3, theirs, ours)
        labellings.climb(*steps.problem, changed, ours)
        for optimum in (ours, changed):
            assert steps.score(optimum) == -np.inf or not improving_changes(steps.graph, steps.by_id(optimum))


def test_the_best_constant_is_the_best_of_them(all_steps):
    for steps in (steps for steps in all_steps if len(steps.parts) == 1):
        states, sizes = steps.draw(), steps.graph.states
        labellings.best_constant(*steps.problem, states)
        scores = [steps.graph.score(np.minimum(state, sizes - 1)) for state in range(sizes.max())]
        assert steps.score(states) == pytest.approx(max(scores))


def test_a_neighbourhood_is_solved_exactly_and_a_narrow_one_never_loses(all_steps):
    for steps in all_steps:
        start = steps.draw()
        masks = [steps.random.random(cells(nodes).shape) < 0.6 for nodes in steps.tables[: len(steps.packed.members)]]
        rows = [row for mask in masks for row in mask]
        choices = [sorted({state, *np.flatnonzero(row)}) for state, row in zip(start, rows)]
        top = max(
            steps.score(np.array([own[i] for own, i in zip(choices, at)])) for at in np.ndindex(*map(len, choices))
        )
        for width in (1e6, 2) if top > -np.inf else ():
            states = start.copy()
            plan = compile_neighbourhoods(steps.topology, steps.parts, masks, states, width, 3, 0)
            JunctionTreeSolver(plan).best(steps.tables, states)
            assert steps.score(start) - 1e-9 <= steps.score(states)
            assert width == 2 or steps.score(states) == pytest.approx(top)


def test_slow_annealing_mostly_ends_at_the_optimum_within_its_masks():
    hits = 0
    for case in (Case(shape, "plain", seed) for shape in LOOPY for seed in (0, 2, 4, 6)):
        steps = Steps(case, 0)
        states = steps.draw()
        masks = [np.ones(cells(nodes).shape, bool) for nodes in steps.tables[: len(steps.packed.members)]]
        Annealer(*steps.problem, masks).run(steps.parts, states, 3000, 5, True, 0)
        labellings.climb(*steps.problem, states)
        hits += steps.score(states) == pytest.approx(case.oracle.scores.max())
        for mask in masks:
            mask[:, 1:] = False
        Annealer(*steps.problem, masks).run(steps.parts, states, 2, 5, True, 0)
        assert not states.any()
    assert hits >= 10


def colouring(graph, seed, size=200):
    """Add a satisfiable colouring with many constraints, and some soft pairs."""
    random, y = np.random.default_rng(seed), graph.add_variables(size, 3)
    colours, pairs = random.integers(3, size=size), random.integers(size, size=(9 * size, 2))
    graph.add_factors(
        y[pairs[colours[pairs[:, 0]] != colours[pairs[:, 1]]][: 2 * size]], np.where(np.eye(3), -np.inf, 0)
    )
    graph.add_factors(np.c_[y, np.roll(y, 1)], random.normal(size=(3, 3)))
    return graph


@pytest.mark.parametrize("seed", range(3))
def test_the_search_itself_meets_many_constraints(seed, monkeypatch):
    monkeypatch.delattr(CompositePlan, "_rescue")
    graph = colouring(FactorGraph(), seed)
    posterior = graph.infer()
    assert -np.inf < graph.score(posterior.best()) <= posterior.bound < np.inf


def test_mending_one_part_leaves_the_others_and_the_bound():
    def image():
        return grid(0.3 * np.random.default_rng(0).normal(size=(40, 40, 2)), lambda _: 0.5 * np.eye(2))

    graph = colouring(image(), 0)
    posterior = graph.infer(engine=["min_cut", "trw"])
    assert (posterior.best()[:1600] == image().infer().best()).all()
    assert -np.inf < graph.score(posterior.best()) <= posterior.bound < np.inf


@pytest.mark.parametrize("engine", ["auto", "trw"])
@pytest.mark.parametrize("form", ["node", "shared", "scaled", "negative"])
def test_a_large_score_does_not_hide_the_rest(form, engine):
    def solve(large):
        graph, table = spin_glass(0, 24), np.eye(2) - (not large)
        if form == "node":
            graph.add_factor([0], 1e9 * table[0])
        elif form == "shared":
            graph.add_factors([[0, 30], [5, 100]], 1e9 * table)
        else:
            sign = 1 if form == "scaled" else -1
            graph.add_factors([[0, 30], [5, 100]], sign * table, scales=sign * np.array([1e9, 2e9]))
        posterior = graph.infer(engine=engine)
        return spin_glass(0, 24).score(posterior.best()), posterior.gap

    assert solve(large=True) == pytest.approx(solve(large=False), abs=1e-2)


def test_a_seed_may_be_a_numpy_integer():
    assert (spin_glass(0, 24).infer(seed=np.int64(3)).best() == spin_glass(0, 24).infer(seed=3).best()).all()


def test_a_long_narrow_graph_is_solved_exactly():
    random = np.random.default_rng(0)
    table = random.normal(size=(24, 24))
    posterior = grid(random.normal(size=(300, 2, 24)), lambda _: table).infer(memory="8MB")
    assert posterior.exact and posterior.gap == 0 and posterior.exact
