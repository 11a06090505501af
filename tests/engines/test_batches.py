"""Packed batches, given straight to the chain engine."""

from functools import cache

import numpy as np
import pytest

from gmcrf.data.arrays import offsets_from
from tests.engines.chains import assert_close, batch_of, random_batch, random_scores, unpadded
from tests.oracle import Enumeration, Recursion, chain_factors

MIXED = (0, 1, 5, 6, 0, 7, 2, 1, 6, 5, 4, 7, 7, 6, 5, 3, 40, 1, 4, 0)  # full bundles, part bundles and a lone chain
SHORT = (0, 1, 3, 2, 0, 3, 1)
FORMS = ["", "shared", "dense", "sparse", "shared dense", "shared sparse", "dense sparse", "shared dense sparse"]


def oracles_of(batch):
    return [[Recursion(*chain) for chain in batch.chains(layer)] for layer in range(len(batch.states))]


@cache
def problem(*arguments, **settings):
    batch = random_batch(0, *arguments, **settings)
    return batch, oracles_of(batch)


def check(batch, oracles, dtype, weighted=True):
    """Log Z, the marginals in every form of every table, and the best labelling."""
    engine, tables = batch.engine(), batch.tables(dtype)
    weights = np.resize([0.5, 1, 3, 2, 0, 1.25, 1], len(batch.lengths)) if weighted else np.ones(len(batch.lengths))
    log_z = np.sum([[chain.log_partition for chain in layer] for layer in oracles], axis=0)
    assert_close(engine.log_partition(batch.tables(dtype)), log_z, dtype)
    assert_close(engine.marginals(tables, weights if weighted else None), log_z, dtype)
    for group, scores, table in zip(batch.groups, batch.scores, tables):
        chains = oracles[group.layers[0]]
        if len(group.layers) == 1:
            expected = np.concatenate([w * chain.marginals for w, chain in zip(weights, chains)])[group.scopes[:, 0]]
            support = np.concatenate([chain.support for chain in chains])[group.scopes[:, 0]]
            assert scores.dense is None or not unpadded(table.dense, table)[~support].any()
        else:
            expected = np.concatenate([w * chain.pair_marginals for w, chain in zip(weights, chains)])
        if scores.shared is not None:
            assert_close(unpadded(table.totals, table), expected.sum(axis=0), dtype)
            assert np.array_equal(unpadded(table.shared, table), scores.shared)
        if scores.dense is not None:
            assert_close(unpadded(table.dense, table), expected, dtype)
        if scores.entries is not None:
            assert_close(table.values, expected[tuple(scores.entries.T)], dtype)

    labelling, scores = engine.best(batch.tables(dtype))
    best = np.sum([[chain.best_score for chain in layer] for layer in oracles], axis=0)
    reached = [
        [chain.score(path) for chain, path in zip(layer, batch.split(states))]
        for layer, states in zip(oracles, labelling)
    ]
    assert scores.tolist() == np.sum(reached, axis=0).tolist() == best.tolist()
    return log_z


@pytest.mark.parametrize("states", [1, 2, 3, 8, 12, 16, 17, 33, 49, 70])
@pytest.mark.parametrize("forms", ["shared", "shared sparse"])
def test_each_width(dtype, states, forms):
    check(*problem(MIXED, (states,), (forms,)), dtype)


@pytest.mark.parametrize("forms", FORMS)
def test_each_form(dtype, forms):
    check(*problem(MIXED, (5,), (forms,)), dtype)
    check(*problem(MIXED, (5,), (forms,)), dtype, weighted=False)


@pytest.mark.parametrize("forms", ["shared", "dense", "shared dense sparse"])
@pytest.mark.parametrize("scale", [2, 30, 300])
def test_impossible_and_extreme_chains_among_ordinary_ones(dtype, forms, scale):
    log_z = check(*problem(MIXED, (3,), (forms,), scale=scale, forbidden=0.3), dtype)
    assert 0 < np.isinf(log_z).sum() < np.count_nonzero(MIXED)


def test_one_chain_of_a_bundle_falls_back_to_log_space(dtype):
    random = np.random.default_rng(0)
    sequences = [random_scores(random, (length, 2)) for length in (5, 4, 5, 3, 5)]
    sequences[2][:, 1] = [-1000, 1000, 1000, 1000, -1000]
    batch = batch_of(sequences, np.array([[0.5, -np.inf], [-np.inf, 1]]))
    check(batch, oracles_of(batch), dtype)


def test_every_transition_forbidden(dtype):
    batch = batch_of([np.zeros((length, 2)) for length in (1, 2, 1, 0)], np.full((2, 2), -np.inf))
    assert np.isinf(check(batch, oracles_of(batch), dtype)).tolist() == [False, True, False, False]


@pytest.mark.parametrize("lengths", [(0,), (0, 0), (1,), (1, 1, 1), (0, 2), (50,) * 9])
@pytest.mark.parametrize("forms", ["shared", "shared dense sparse"])
def test_uniform_batches(dtype, lengths, forms):
    check(*problem(lengths, (3,), (forms,)), dtype)


def test_more_unary_groups(dtype):
    check(*problem(MIXED, (5,), ("shared",), tuple(FORMS)), dtype)


@pytest.mark.parametrize("links", [("shared", "dense", "sparse"), (None, "shared", None), (None, None, None)])
def test_independent_layers_with_and_without_links(dtype, links):
    check(*problem(MIXED, (3, 17, 2), links, ("shared dense",)), dtype)


@cache
def two_layers(forms):
    """Each instance is enumerated as one graph: the variables of the first layer, then those of the second."""
    batch, graphs = random_batch(1, SHORT, (3, 2), (forms, "shared"), ("dense",), forbidden=0.04), []
    for length, first, second in zip(SHORT, batch.chains(0), batch.chains(1)):
        moved = [(np.add(scope, length), table) for scope, table in chain_factors(*second)]
        graphs.append(Enumeration([3] * length + [2] * length, chain_factors(*first) + moved))
    assert all(graph.possible.any() for graph in graphs)
    return batch, graphs


@pytest.mark.parametrize("forms", [None, "shared", "shared dense sparse"])
class TestQuestions:
    def test_n_best(self, dtype, forms):
        batch, graphs = two_layers(forms)
        for n in (1, 5, 1000):
            for (labellings, scores), graph in zip(batch.engine().n_best(batch.tables(dtype), n), graphs, strict=True):
                rows = np.hstack(labellings).tolist()
                assert scores.tolist() == list(map(graph.score, rows)) == graph.ranked_scores[:n].tolist()
                assert len(set(map(tuple, rows))) == len(rows)

    def test_entropy(self, dtype, forms):
        batch, graphs = two_layers(forms)
        assert_close(batch.engine().entropy(batch.tables(dtype)), [graph.entropy for graph in graphs], dtype)

    def test_samples(self, dtype, forms):
        (batch, graphs), count = two_layers(forms), 4000
        layers = batch.engine().sample(batch.tables(dtype), count, np.random.default_rng(0))
        for graph, *parts in zip(graphs, *(batch.split(layer.T) for layer in layers)):
            if graph.states:
                drawn = np.bincount(np.ravel_multi_index(np.vstack(parts), graph.states), None, len(graph.scores))
                expected = count * graph.probabilities
                assert (np.abs(drawn - expected) <= 4.5 * np.sqrt(expected) + 2 * graph.possible).all()

    def test_windows(self, dtype, forms):
        (batch, graphs), random = two_layers(forms), np.random.default_rng(0)
        spans = [(i, a, b) for i, length in enumerate(SHORT) for a in range(length) for b in range(a + 1, length + 1)]
        masks = [random.random((b - a, 3)) < 0.7 for _, a, b in spans]
        starts, bounds = np.array([batch.offsets[i] + a for i, a, _ in spans]), offsets_from(map(len, masks))
        expected = [
            graphs[i].probability(dict(enumerate(map(np.flatnonzero, mask), a)))
            for (i, a, _), mask in zip(spans, masks)
        ]
        assert_close(batch.engine().windows(batch.tables(dtype), 0, starts, bounds, np.vstack(masks)), expected, dtype)


def test_an_impossible_chain_has_no_n_best(dtype):
    batch = batch_of([np.zeros((2, 2)), np.zeros((1, 2))], np.full((2, 2), -np.inf))
    assert [len(scores) for _, scores in batch.engine().n_best(batch.tables(dtype), 5)] == [0, 2]


@pytest.mark.parametrize(("start", "length"), [(-1, 1), (1, 2), (4, 1), (0, 0)])
def test_a_window_must_lie_within_a_sequence(start, length):
    batch = batch_of([np.zeros((2, 2))] * 2, np.zeros((2, 2)))
    with pytest.raises(ValueError, match="within one sequence"):
        batch.engine().windows(
            batch.tables(np.float64), 0, np.array([start]), offsets_from([length]), np.ones((length, 2), bool)
        )
