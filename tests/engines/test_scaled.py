"""A table times a number for each factor must act everywhere as the separate tables that it stands for."""

import pickle
import re
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmcrf import DataError, FactorGraph
from gmcrf.engines.tables import cells, in_dense_form
from gmcrf.extend import ArrayEngine, Query
from gmcrf.structures.factor_graph.packed_factors import PackedFactors
from tests.oracle import Enumeration

CHAIN = [list(pairwise(range(6)))]
EDGES = [(0, 1), (0, 2), (0, 3), (2, 4), (2, 5)]
SHAPES = {
    "chain": CHAIN,
    "folded chain": [*CHAIN, [(1, 2), (3, 4)]],
    "tree": [EDGES[:3], [(2, 4, 5)]],
    "triangles": [EDGES, [(0, 1, 2), (0, 2, 3), (2, 4, 5)]],
    "siblings": [EDGES, [(1, 2), (2, 3), (4, 5)]],
    "loops": [[*CHAIN[0], (5, 0), (1, 4), (4, 1)], [(0, 2, 4), (5, 3, 1)]],
}
EXACT = [
    ("chain", "chain"),
    ("chain", "folded chain"),
    ("forest", "chain"),
    ("forest", "tree"),
    ("triangles", "triangles"),
    ("triangles", "siblings"),
    *((engine, "loops") for engine in ("junction_tree", "auto")),
]


def multiples(table, scales):
    return np.array([np.where(table == -np.inf, table, scale * np.nan_to_num(table, neginf=0)) for scale in scales])


def example(shape, forbids, scaled=(0, 1), size=1.0, states=3):
    """A graph in which the groups with these numbers are scaled and the others shared, and its factors."""
    random, graph, factors = np.random.default_rng([forbids, *shape.encode()]), FactorGraph(), []
    graph.add_variables(6, states)
    for number, scopes in enumerate([[(v,) for v in range(6)], *SHAPES[shape]], -1):
        table = random.normal(size=[states] * len(scopes[0]))
        if forbids and number >= 0:
            table.flat[1] = -np.inf
        scales = size * random.permutation(np.linspace(-1, 1.5, 11))[: len(scopes)]
        scales[-1] = 0
        if number < 0 or number in scaled:
            graph.add_factors(scopes, table, scales=scales)
            factors += zip(scopes, multiples(table, scales))
        else:
            graph.add_factors(scopes, table)
            factors += [(scope, table) for scope in scopes]
    return graph, factors


def check_sums(posterior, factors, oracle, tolerance):
    assert posterior.log_partition == pytest.approx(oracle.log_partition, abs=tolerance)
    assert_allclose(posterior.marginals, [oracle.marginal([v]) for v in range(6)], atol=tolerance)
    for (scope, _), marginal in zip(factors, posterior.factor_marginals, strict=True):
        assert_allclose(marginal, oracle.marginal(scope), atol=tolerance)


@pytest.mark.parametrize(("engine", "shape"), EXACT)
@pytest.mark.parametrize("forbids", [False, True])
@pytest.mark.parametrize(("scaled", "size"), [((0,), 1), ((0, 1), 1), ((0,), 900)])
def test_exact_engines(engine, shape, forbids, scaled, size, level):
    graph, factors = example(shape, forbids, scaled, size)
    posterior, oracle = graph.infer(engine=engine), Enumeration(graph.states, factors)
    check_sums(posterior, factors, oracle, 1e-8)
    assert oracle.score(posterior.best()) == pytest.approx(oracle.scores.max())
    assert_allclose([oracle.score(labelling) for labelling, _ in posterior.n_best(5)], oracle.ranked_scores[:5])
    assert posterior.entropy == pytest.approx(oracle.entropy, abs=1e-6)
    samples = posterior.sample(2000, seed=0)
    assert_allclose((samples[..., None] == np.arange(3)).mean(axis=0), posterior.marginals, atol=0.05)
    expected = np.where(oracle.possible, np.asarray(posterior.marginals)[range(6), oracle.labellings].sum(axis=1), 0)
    assert expected[oracle.index(posterior.best("hamming"))] == pytest.approx(expected.max())


@pytest.mark.parametrize("states", [2, 3])
@pytest.mark.parametrize("forbids", [False, True])
@pytest.mark.parametrize(("engine", "tolerance"), [("loopy", 1e-3), ("gibbs", 0.1)])
def test_approximate_engines(engine, tolerance, forbids, states, level):
    for shape in ("chain", "tree"):
        graph, factors = example(shape, forbids, states=states)
        posterior, oracle = graph.infer(engine=engine), Enumeration(graph.states, factors)
        check_sums(posterior, factors, oracle, tolerance)
        assert oracle.score(posterior.best()) == pytest.approx(oracle.scores.max(), abs=1e-4)


def test_chains_with_many_states(level):
    """Their shared tables would go to the sparse kernels."""
    random, states = np.random.default_rng(0), 64
    table, scales, nodes = np.eye(states), 4 * random.normal(size=20), random.normal(size=(21, states))
    table[0, 1] = -np.inf
    posteriors = []
    for arguments in ({"tables": table, "scales": scales}, {"tables": multiples(table, scales)}):
        graph = FactorGraph()
        graph.add_factors(graph.add_variables(21, states)[:, None], nodes)
        graph.add_factors(list(pairwise(range(21))), **arguments)
        posteriors.append(graph.infer(engine="chain"))
    scaled, separate = posteriors
    assert_allclose(scaled.marginals, separate.marginals, atol=1e-12)
    assert_array_equal(scaled.best(), separate.best())


def test_an_array_engine_sees_each_factors_scores():
    class Enumerating(ArrayEngine):
        queries = Query.MAX

        def best(self, component):
            cliques = [factor for scopes, tables in component.factors for factor in zip(scopes, tables)]
            oracle = Enumeration([3] * 6, [*(((v,), row) for v, row in enumerate(component.nodes)), *cliques])
            return oracle.labellings[oracle.scores.argmax()]

    graph, factors = example("loops", True)
    best = graph.infer(engine=Enumerating()).best()
    assert graph.score(best) == pytest.approx(Enumeration(graph.states, factors).scores.max())


def test_the_graph_gives_the_products_back(tmp_path):
    graph, factors = example("loops", True)
    graph.write_uai(tmp_path / "model.uai")
    oracle = Enumeration(graph.states, factors)
    twins = [pickle.loads(pickle.dumps(graph)), FactorGraph.from_networkx(graph.to_networkx())]
    for twin in (graph, *twins, FactorGraph.read_uai(tmp_path / "model.uai")):
        for (scope, table), expected in zip(twin.factors(), factors, strict=True):
            assert scope == expected[0] and not (twin is graph and table.flags.writeable)
            assert_allclose(table, expected[1], atol=1e-14)
        assert_allclose([twin.score(labelling) for labelling in oracle.labellings[::7]], oracle.scores[::7])
    with pytest.raises(DataError, match="impossible: factor 7 over"):
        graph.infer({1: 0, 2: 1}).best()


def test_tables_without_padding_hold_the_same_scores():
    packed = PackedFactors(*example("loops", True, scaled=(0,))[0].snapshot())
    for narrow, padded in zip(packed.tables(True, is_padded=False), packed.tables(True), strict=True):
        assert narrow.width == 3 < padded.width
        assert_array_equal(cells(in_dense_form(narrow)), cells(in_dense_form(padded)))


def test_scales_of_one_factor_and_of_constants():
    graph = FactorGraph()
    graph.add_variables(2)
    graph.add_factors([[0, 1]], [[1, -np.inf], [0, 2]], scales=[-3])
    graph.add_factors([[], []], 2, scales=[1, 4])
    assert [graph.score(labelling) for labelling in np.ndindex(2, 2)] == [7, -np.inf, 10, 4]


@pytest.mark.parametrize(
    ("table", "scales", "message"),
    [
        (np.ones((2, 2, 2)), [1, 2], "with scales there is one table, which must have the shape (2, 2)"),
        (np.eye(2), [1, 2, 3], "the scales must have the shape (2,), one for each factor, not (3,)"),
        (np.eye(2), 1, "the scales must have the shape (2,)"),
        (np.eye(2), ["a", "b"], "scales must be a rectangular array of numbers"),
        (np.eye(2), [1, np.nan], "factor 1 over [1, 2]: the scale is nan"),
        (np.eye(2), [1, -np.inf], "factor 1 over [1, 2]: the scale is -inf"),
        (-1e200 * np.eye(2), [1, 1e200], "factor 1 over [1, 2]: its scale, 1e+200, makes the scores overflow"),
        (np.full((2, 2), np.inf), [1, 1], "the score at [0, 0] is inf"),
    ],
)
def test_bad_scales(table, scales, message):
    graph = FactorGraph()
    graph.add_variables(3)
    with pytest.raises(DataError, match=re.escape(message)):
        graph.add_factors([[0, 1], [1, 2]], table, scales=scales)
    assert graph.n_factors == 0


def ring(tables, **scales):
    """The graph, and the table of its pairs in each precision."""
    graph, count = FactorGraph(), len(scales.get("scales", tables))
    ids = graph.add_variables(count, np.shape(tables)[-1])
    graph.add_factors(np.stack([ids, np.roll(ids, 1)], axis=1), tables, **scales)
    packed = PackedFactors(*graph.snapshot())
    return graph, lambda is_double=True: packed.tables(is_double)[1]


def test_float32_takes_any_split_between_table_and_scales():
    for size in (1e-60, 1, 1e60):
        table = ring(size * np.eye(2), scales=np.array([1, 2, -3]) / size)[1](False)
        assert table.dense is None
        assert_allclose(cells(in_dense_form(table)), multiples(np.eye(2), [1, 2, -3]), rtol=1e-6)
    penalties = cells(ring(np.eye(2), scales=[1, -1e300, 2])[1](False))
    assert_allclose(penalties, multiples(np.eye(2), [1, -1e30, 2]), rtol=1e-6)
    with pytest.raises(DataError, match="factor 1: approximate engines take scores up to"):
        ring(np.eye(2), scales=[1, 1e300, 2])[1](False)


W = np.random.default_rng(0).normal(size=(700, 1, 1))
DISTANCES = abs(np.arange(7)[:, None] - np.arange(7))
LATE = np.arange(700)[:, None, None] >= 690


@pytest.mark.parametrize(
    ("tables", "form"),
    [
        (W * np.eye(7), "scaled"),
        ((W * np.eye(7)).astype(np.float32), "scaled"),
        ((9 * W).astype(int) * DISTANCES, "scaled"),
        (-W * np.minimum(DISTANCES, 3), "scaled"),
        (-W * np.minimum(DISTANCES**2, 10.7), "scaled"),
        (LATE * W * DISTANCES, "scaled"),
        (np.exp(-730 * ~LATE) * DISTANCES, "scaled"),
        (np.where(DISTANCES == 6, -np.inf, W * DISTANCES), "scaled"),
        ((W * DISTANCES).transpose(0, 2, 1)[::-2], "scaled"),
        (0 * W + np.sqrt(DISTANCES), "shared"),
        (0 * W * DISTANCES, "shared"),
        (np.broadcast_to(np.eye(7), (700, 7, 7)), "shared"),
        (W * DISTANCES + 1e-13 * LATE * np.eye(7), "dense"),
        (np.where(LATE, -np.inf, W * (1 + DISTANCES)), "dense"),
        (np.where(LATE & (DISTANCES == 6), -np.inf, 0), "dense"),
        (W + DISTANCES, "dense"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_forms_are_recognised_only_where_the_numbers_come_back(tables, form):
    graph, table_of = ring(tables)
    table = table_of()
    assert form == ("dense" if table.dense is not None else "shared" if table.scales is None else "scaled")
    assert_array_equal([scores for _, scores in graph.factors()], tables)
    assert_array_equal(cells(in_dense_form(table)), tables)


@pytest.mark.parametrize("score", [np.nan, np.inf])
@pytest.mark.parametrize("factor", [0, 695])
def test_bad_scores_are_placed_among_multiples(score, factor):
    tables = W * (1 + DISTANCES)
    tables[factor] = score
    with pytest.raises(DataError, match=f"factor {factor} over"):
        ring(tables)


def test_recognised_pieces_of_a_chain_stay_a_chain():
    graph, links = FactorGraph(), list(pairwise(range(101)))
    graph.add_variables(101, 7)
    graph.add_factors(links[:50], W[:50] * np.eye(7))
    graph.add_factors(links[50:], np.broadcast_to(DISTANCES, (50, 7, 7)))
    assert graph.infer(engine="chain").log_partition == pytest.approx(graph.infer(engine="forest").log_partition)


def test_multiples_are_not_copied():
    tables = W * np.eye(40)
    tracemalloc.start()
    ring(tables)[1]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tables.nbytes / 8
