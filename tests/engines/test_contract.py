"""What every engine owes, checked through FactorGraph against enumeration."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmcrf import DataError, FactorGraph
from gmcrf.engines.options import SCHEDULES
from gmcrf.io.uai import read_evidence
from tests.oracle import Enumeration, Recursion

SEEDS = range(6)


def single(random):
    return [random.integers(1, 20)], []


def chain(random):
    length = random.integers(2, 7)
    return [random.integers(2, 4)] * length, list(pairwise(range(length)))


def shuffled_chain(random):
    states, scopes = chain(random)
    return renumbered(random, states, scopes)


def forest(random):
    """Each factor joins one old variable to some new ones."""
    scopes, count = [], 1
    while count < 6:
        new = random.integers(1, 4)
        if random.random() < 0.85:
            scopes.append((random.integers(count), *range(count, count + new)))
        count += new
    return renumbered(random, random.integers(1, 4, count), scopes)


def wide_tree(random):
    """Rows that end just before, at and after the edge of a vector."""
    return renumbered(random, random.permutation([2, 3, 4, 5, 8, 9, 16, 17])[:3], [(0, 1), (0, 2)])


def loops(random):
    scopes = [*pairwise([0, 1, 2, 3, 4, 5, 0]), *(random.permutation(6)[: random.integers(2, 5)] for _ in range(3))]
    return renumbered(random, random.integers(1, 5, 6), scopes)


def clique(random):
    return [3] * 5, list(combinations(range(5), 2))


def parts(random):
    """A triangle, a path, two factors over one pair, and a lone variable."""
    return renumbered(random, random.integers(2, 4, 8), [(0, 1), (1, 2), (2, 0), (3, 4), (5, 6), (6, 5)])


def renumbered(random, states, scopes):
    ids = random.permutation(len(states))
    scopes = [tuple(random.permutation(ids[list(scopes[i])])) for i in random.permutation(len(scopes))]
    return np.array(states)[np.argsort(ids)].tolist(), scopes


SCORES = {
    "plain": lambda random, shape: random.normal(size=shape),
    "zeros": lambda random, shape: np.zeros(shape),
    "ties": lambda random, shape: random.integers(0, 2, shape).astype(float),
    "forbidden": lambda random, shape: np.where(random.random(shape) < 0.2, -np.inf, random.normal(size=shape)),
    "constraints": lambda random, shape: np.where(random.random(shape) < 0.25, -np.inf, 0.0),
    "extreme": lambda random, shape: random.choice([-1e4, 0, 1e4], shape) + random.integers(-8, 8, shape) / 4,
}
TREES = [single, chain, shuffled_chain, forest, wide_tree]
LOOPY = [loops, clique, parts]
EXACT = [
    *(("chain", shape) for shape in (single, chain)),
    *(("forest", shape) for shape in TREES),
    *((engine, shape) for engine in ("junction_tree", "auto") for shape in TREES + LOOPY),
]


class Case:
    """A random graph and its oracle. Odd seeds have evidence, and some seeds share tables."""

    def __init__(self, shape, scores, seed):
        random = np.random.default_rng([seed, *shape.__name__.encode(), *scores.encode()])
        states, scopes = shape(random)
        self.graph = FactorGraph()
        self.graph.add_variables(len(states), states)
        alike = {}
        for scope in [*((v,) for v in range(len(states)) if random.random() < 0.7), *scopes]:
            alike.setdefault(tuple(states[v] for v in scope), []).append(scope)
        self.factors = []
        for sizes, rows in alike.items():
            tables = SCORES[scores](random, sizes if seed % 3 == 0 else (len(rows), *sizes))
            self.graph.add_factors(rows, tables)
            self.factors += zip(rows, np.broadcast_to(tables, (len(rows), *sizes)))
        observed = random.permutation(len(states))[: 2 * (seed % 2)]
        self.evidence = {v: set(random.integers(states[v], size=n).tolist()) for n, v in enumerate(observed, 1)}
        masks = [((v,), [0 if s in kept else -np.inf for s in range(states[v])]) for v, kept in self.evidence.items()]
        self.oracle = Enumeration(states, [*self.factors, *masks])
        self.is_possible = self.oracle.possible.any()

    def infer(self, **options):
        return self.graph.infer(self.evidence, **options)

    def check_sums(self, posterior, tolerance):
        oracle = self.oracle
        assert posterior.log_partition == pytest.approx(oracle.log_partition, abs=tolerance)
        scopes = [*((v,) for v in range(len(oracle.states))), *(scope for scope, _ in self.factors)]
        for scope, found in zip(scopes, [*posterior.marginals, *posterior.factor_marginals], strict=True):
            assert_allclose(found, oracle.marginal(scope), rtol=0, atol=tolerance)
            assert not found[~oracle.support(scope)].any()

    def check_best(self, posterior, tolerance):
        assert self.oracle.score(posterior.best()) == pytest.approx(self.oracle.scores.max(), abs=tolerance)


@cache
def cases(shape, scores):
    return [Case(shape, scores, seed) for seed in SEEDS]


def possible_cases(shape, kinds=SCORES):
    return [case for scores in kinds for case in cases(shape, scores) if case.is_possible]


def frequencies(oracle, samples):
    return np.bincount(np.ravel_multi_index(samples.T, oracle.states), minlength=len(oracle.scores)) / len(samples)


@pytest.mark.parametrize(("engine", "shape"), EXACT)
class TestExactEngines:
    def test_sums_and_best(self, engine, shape, level):
        for case in possible_cases(shape):
            posterior = case.infer(engine=engine)
            assert posterior.exact and posterior.converged
            assert engine in ("auto", posterior.engine)
            case.check_sums(posterior, 1e-9)
            case.check_best(posterior, 1e-9)

    def test_n_best_and_entropy(self, engine, shape, level):
        for case in possible_cases(shape):
            posterior, oracle = case.infer(engine=engine), case.oracle
            labellings, probabilities = zip(*posterior.n_best(12))
            assert len(set(map(tuple, labellings))) == len(labellings)
            assert_allclose([oracle.score(labelling) for labelling in labellings], oracle.ranked_scores[:12], atol=1e-9)
            assert_allclose(probabilities, np.exp(oracle.ranked_scores[:12] - oracle.log_partition), atol=1e-9)
            assert posterior.entropy == pytest.approx(oracle.entropy, abs=1e-6)

    def test_samples(self, engine, shape, level):
        for case in possible_cases(shape):
            posterior, oracle, n = case.infer(engine=engine), case.oracle, 1000
            found, p = frequencies(oracle, posterior.sample(n, seed=0)), oracle.probabilities
            assert not found[~oracle.possible].any()
            assert (abs(found - p) <= 5 * np.sqrt(p / n) + 4 / n).all()
            assert (posterior.sample(3, seed=1) == posterior.sample(3, seed=1)).all()

    def test_probabilities_of_events(self, engine, shape):
        for case in possible_cases(shape):
            posterior, oracle = case.infer(engine=engine), case.oracle
            assert posterior.probability({0: 0}) == pytest.approx(oracle.probability({0: [0]}), abs=1e-9)
            for i in (0, oracle.scores.argmax()):
                expected = oracle.scores[i] - oracle.log_partition
                assert posterior.log_probability(oracle.labellings[i]) == pytest.approx(expected, abs=1e-9)

    def test_impossible_graphs(self, engine, shape, level):
        for case in cases(shape, "forbidden") + cases(shape, "constraints"):
            for ask in [] if case.is_possible else QUESTIONS:
                with pytest.raises(DataError, match="possible"):
                    ask(case.infer(engine=engine))


QUESTIONS = [
    lambda posterior: posterior.log_partition,
    lambda posterior: posterior.marginals,
    lambda posterior: posterior.best(),
    lambda posterior: posterior.sample(2, seed=0),
    lambda posterior: posterior.n_best(2),
    lambda posterior: posterior.entropy,
]


@pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")  # damping closes in on scores of 1e4 slowly
@pytest.mark.parametrize("shape", TREES)
@pytest.mark.parametrize("damping", [0, 0.5])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("scores", SCORES)
def test_loopy_is_exact_on_trees(scores, schedule, damping, shape, level):
    tolerance = 2e-2 if scores == "extreme" else 1e-4  # float32 has three decimals left at 1e4
    for case in possible_cases(shape, [scores]):
        posterior = case.infer(engine="loopy", schedule=schedule, damping=damping, tol=1e-6, max_iter=200)
        assert (posterior.engine, posterior.exact) == ("loopy", False)
        case.check_sums(posterior, tolerance)
        case.check_best(posterior, tolerance)


APPROXIMATE = [*({"engine": "loopy", "schedule": s} for s in SCHEDULES), {"engine": "gibbs"}, {"memory": 0}]
APPROXIMATE += [{"engine": name} for name in ("mean_field", "trw", "convex", "unrolled")]


@pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")
@pytest.mark.parametrize("shape", [forest, *LOOPY])
@pytest.mark.parametrize("options", APPROXIMATE, ids=lambda options: "-".join(map(str, options.values())))
class TestApproximateEngines:
    def test_marginals_are_distributions(self, options, shape, level):
        for case in possible_cases(shape):
            posterior = case.infer(max_iter=50, **options)
            for found in [*posterior.marginals, *posterior.factor_marginals]:
                assert found.min() >= 0 and found.sum() == pytest.approx(1, abs=1e-4)
            for variable, allowed in case.evidence.items():
                assert posterior.marginals[variable][list(allowed)].sum() == pytest.approx(1, abs=1e-4)
            assert 0 <= posterior.iterations <= 50 and posterior.residual >= 0

    def test_decoding_breaks_no_constraint(self, options, shape, level):
        for case in (case for scores in SCORES for case in cases(shape, scores)):
            posterior = case.infer(max_iter=50, **options)
            if case.is_possible:
                assert case.oracle.score(posterior.best()) > -np.inf
            else:
                with pytest.raises(DataError, match="possible"):
                    posterior.best()

    def test_zero_scores_count_the_labellings(self, options, shape, level):
        for case in cases(shape, "zeros"):
            assert case.infer(**options).log_partition == pytest.approx(case.oracle.log_partition, abs=1e-3)


@pytest.mark.parametrize("shape", [single, chain, wide_tree, clique, parts])
def test_expansion_breaks_no_constraint_and_no_single_change_improves_it(shape, level):
    for case in possible_cases(shape):
        posterior, oracle = case.infer(engine="expansion"), case.oracle
        assert oracle.score(posterior.best()) > -np.inf
        assert (posterior.engine, posterior.exact, posterior.converged) == ("expansion", False, True)
    for case in possible_cases(shape, ["plain", "ties", "extreme"]):
        best, oracle = case.infer(engine="expansion").best(), case.oracle
        assert oracle.scores[(oracle.labellings != best).sum(axis=1) <= 1].max() <= oracle.score(best) + 1e-2


def test_a_cut_is_exact_or_names_what_it_cannot_take(level):
    answered = 0
    for case in (case for shape in TREES + LOOPY for case in possible_cases(shape)):
        try:
            case.check_best(case.infer(engine="min_cut"), 1e-9)
            answered += 1
        except DataError as error:
            assert str(error).startswith("the min_cut engine cannot take")
    assert answered > 20


@pytest.mark.parametrize("shape", [forest, loops, parts])
def test_gibbs_approaches_the_truth(shape, level):
    for case in cases(shape, "plain"):
        posterior = case.infer(engine="gibbs", max_iter=10_000)
        for variable, found in enumerate(posterior.marginals):
            assert_allclose(found, case.oracle.marginal([variable]), atol=0.05)
        assert posterior.log_partition == pytest.approx(case.oracle.log_partition, abs=0.3)
        case.check_best(posterior, 1e-4)
        assert not frequencies(case.oracle, posterior.sample(20, seed=0))[~case.oracle.possible].any()


@pytest.mark.parametrize("engine", ["auto", "junction_tree", "loopy", "mean_field", "gibbs"])
def test_ties_decode_to_one_consistent_colouring(engine, level):
    graph = FactorGraph()
    y = graph.add_variables((4, 4), 3)
    for pairs in (np.stack([y[:-1], y[1:]], -1), np.stack([y[:, :-1], y[:, 1:]], -1)):
        graph.add_factors(pairs, np.where(np.eye(3), -np.inf, 0))
    assert graph.score(graph.infer(engine=engine).best()) == 0


@pytest.mark.parametrize("engine", ["auto", "forest", "junction_tree", "loopy", "gibbs"])
def test_impossible_evidence_is_refused_by_every_question(engine):
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_factors([(0, 1), (1, 2)], np.where(np.eye(2), 0, -np.inf))
    for ask in QUESTIONS[: {"loopy": 3, "gibbs": 4}.get(engine)]:
        with pytest.raises(DataError, match="evidence is impossible"):
            ask(graph.infer({0: 0, 2: 1}, engine=engine))


@pytest.mark.parametrize("engine", ["loopy", "gibbs"])
def test_approximate_engines_refuse_what_they_cannot_answer(engine):
    posterior = cases(loops, "plain")[0].infer(engine=engine)
    for ask in QUESTIONS[3 if engine == "loopy" else 4 :]:
        with pytest.raises(DataError, match="exact"):
            ask(posterior)


@pytest.mark.parametrize("engine", ["auto", "loopy", "mean_field", "gibbs"])
def test_threads_share_a_graph(engine):
    case = cases(clique, "plain")[1]

    def answers(_):
        posterior = case.infer(engine=engine)
        return np.asarray(posterior.marginals).tolist(), posterior.best().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, range(16))) == [answers(0)] * 16


@cache
def deep_path():
    random = np.random.default_rng(0)
    nodes, link = random.normal(size=(100_000, 2)), random.normal(size=(2, 2))
    graph = FactorGraph()
    y = random.permutation(graph.add_variables(len(nodes), 2))
    graph.add_factors(y[:, None], nodes)
    graph.add_factors(np.stack([y[:-1], y[1:]], axis=1), link)
    return graph, y, Recursion(nodes, link)


@pytest.mark.parametrize("engine", ["auto", "forest", "junction_tree", "loopy"])
def test_a_deep_path(engine):
    graph, y, oracle = deep_path()
    posterior = graph.infer(engine=engine)
    tolerance = 1e-9 if posterior.exact else 1e-5
    assert posterior.log_partition == pytest.approx(oracle.log_partition, rel=tolerance)
    assert_allclose(posterior.marginals[y], oracle.marginals, atol=100 * tolerance)
    assert graph.score(posterior.best()) == pytest.approx(oracle.best_score, rel=tolerance)
    if posterior.exact:
        assert posterior.sample(2, seed=0).shape == (2, len(y)) and len(posterior.n_best(2)) == 2


def test_a_forced_engine_names_what_does_not_fit():
    graph = FactorGraph()
    graph.add_variables(40, 4)
    graph.add_factors(list(combinations(range(40), 2)), np.eye(4))
    for engine in ("chain", "forest", "junction_tree"):
        with pytest.raises(DataError, match=r"\d" if engine == "junction_tree" else engine):
            graph.infer(engine=engine)
    assert graph.infer().engine == "loopy"


def test_auto_is_exact_on_the_uai_models(data):
    folder = data / "graphs/uai"
    index = json.loads((folder / "index.json").read_text())
    small = {name: facts for name, facts in index.items() if facts["log2_cells"] <= 26}
    assert len(small) == 14
    for name, facts in small.items():
        graph = FactorGraph.read_uai(folder / f"{name}.uai")
        posterior = graph.infer(read_evidence(folder / f"{name}.uai.evid"))
        assert posterior.exact, name
        printed = (folder / f"{name}.uai.PR").read_text().split()[1]
        assert round(posterior.log_partition / math.log(10), len(printed.partition(".")[2])) == float(printed), name
        found = np.concatenate([[len(row), *row] for row in posterior.marginals])
        published = np.array((folder / f"{name}.uai.MAR").read_text().split()[2:], float)
        assert_allclose(found, published, rtol=0, atol=1e-5, err_msg=name)
        assert graph.score(posterior.best()) == pytest.approx(facts["exact_map_ln_score"], abs=1e-8), name
