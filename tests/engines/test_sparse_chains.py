"""The kernels for sparse transitions, against the textbook recursions and the dense kernels."""

import copy
from functools import cache

import numpy as np
import pytest

from gmcrf import _kernels
from gmcrf.data.arrays import offsets_from
from gmcrf.engines import chain, transitions
from gmcrf.engines.tables import SparseScores
from gmcrf.labels.recoding import Recoding
from tests.engines.chains import Batch, Scores, assert_close, batch_of, random_scores, unpadded
from tests.oracle import Recursion

LENGTHS = (0, 1, 5, 6, 0, 3, 2, 1, 6, 5, 4, 2, 3, 6, 5, 3, 12, 1, 4, 4, 3, 5, 2, 0)  # more chains than lanes
STATES = 37


def choose(monkeypatch, sparse):
    monkeypatch.setattr(transitions, "MANY_STATES", 1)
    monkeypatch.setattr(transitions, "_is_cheaper", lambda *_, **__: sparse)


def few(random, values, share=0.1, states=STATES):
    return np.where(random.random((states, states)) < share, values, 0.0)


def span_scheme(random):
    allowed = Recoding(["O", *(f"{letter}-{kind}" for kind in range(9) for letter in "BI")], "IOB2").allowed_pairs
    return np.where(allowed, few(random, random_scores(random, allowed.shape)), -np.inf)


SQUARE = (STATES, STATES)
TABLES = {
    "none": lambda random: None,
    "mild": lambda random: few(random, random_scores(random, SQUARE, 1)),
    "deep": lambda random: few(random, random.choice([-40, -17, -2.25, -2, 3], SQUARE), 0.3),
    "barred": lambda random: few(random, random_scores(random, SQUARE, forbidden=0.7), 0.6),
    "full": lambda random: random_scores(random, SQUARE) - 200,
    "scheme": span_scheme,
}
ENTRIES = {
    "none": None,
    "mild": lambda random, count: random_scores(random, count, 0.5),
    "harsh": lambda random, count: random.choice([-np.inf, -30, -5, -1, 2, 25], count),
}


@cache
def problem(table, entries, narrow):
    """A few states are far ahead at each token, so that their transitions carry nearly all the mass."""
    random, batch = np.random.default_rng(0), Batch(LENGTHS, [STATES])
    nodes = random_scores(random, (sum(LENGTHS), STATES))
    nodes[:, :3] += random.choice([0, 20], (len(nodes), 3))
    for token in np.flatnonzero(random.random(len(nodes)) < narrow):
        nodes[token, random.permutation(STATES)[random.choice([1, 2, 3, 20]) :]] = -np.inf
    batch.add(0, 1, lambda *_: Scores(dense=nodes))

    def links(count, _):
        if ENTRIES[entries] is None:
            return Scores(TABLES[table](random))
        listed = random.integers(0, (count, STATES, STATES), (6 * count, 3))
        listed[::2, 1:] %= 3
        listed = listed[np.argsort(listed[:, 0], kind="stable")]
        return Scores(TABLES[table](random), None, listed, ENTRIES[entries](random, len(listed)))

    batch.add(0, 2, links)
    return batch, [Recursion(*own) for own in batch.chains(0)]


def listing(batch, dtype):
    """Tables whose shared form names its cells, as a model's does."""
    nodes, links = batch.tables(dtype)
    if links.shared is not None:
        links.set_shared(scores := links.shared.view(SparseScores))
        scores.places = np.flatnonzero(scores).astype(np.int32)
    return [nodes, links]


def scaled_log_z(batch, dtype):
    """NaN for the chains that are left to log space."""
    chains = *listing(batch, dtype), batch.offsets
    return _kernels.sparse_sums.marginals(*chains, transitions.sparse_transitions(*chains), None, False)[0]


def check(batch, oracles, dtype):
    engine, weights = batch.engine(), np.resize([0.5, 1, 3, 2, 0, 1.25, 1], len(oracles))
    log_z, (nodes, links), scores = [o.log_partition for o in oracles], listing(batch, dtype), batch.scores[1]
    assert_close(engine.log_partition(batch.tables(dtype)), log_z, dtype)
    assert_close(engine.marginals([nodes, links], weights), log_z, dtype)
    marginals = unpadded(nodes.dense, nodes)
    assert_close(marginals, np.concatenate([w * o.marginals for w, o in zip(weights, oracles)]), dtype)
    assert not marginals[~np.concatenate([o.support for o in oracles])].any()
    pairs = np.concatenate([w * o.pair_marginals for w, o in zip(weights, oracles)])
    if scores.shared is not None:
        listed = scores.shared != 0
        assert_close(unpadded(links.totals, links)[listed], pairs.sum(axis=0)[listed], dtype)
    if scores.entries is not None:
        assert_close(links.values, pairs[tuple(scores.entries.T)], dtype)
    [states], tops = engine.best(listing(batch, dtype))
    reached = [o.score(path) for o, path in zip(oracles, batch.split(states))]
    assert tops.tolist() == reached == [o.best_score for o in oracles]


@pytest.mark.parametrize("narrow", [0, 0.6])
@pytest.mark.parametrize("entries", ENTRIES)
@pytest.mark.parametrize("table", TABLES)
def test_sums_and_best_labellings(monkeypatch, dtype, table, entries, narrow):
    choose(monkeypatch, sparse=True)
    check(*problem(table, entries, narrow), dtype)


@pytest.mark.parametrize("entries", ENTRIES)
@pytest.mark.parametrize("table", TABLES)
def test_log_space_is_left_for_extremes(level, monkeypatch, table, entries):
    """Or the test above would say little about these kernels."""
    choose(monkeypatch, sparse=True)
    assert np.isnan(scaled_log_z(problem(table, entries, 0)[0], np.float32)).mean() < 0.2


@pytest.mark.parametrize("weight", [-1.75, -2.5, -17, -45, -1e4, -np.inf])
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_transition_that_cancels_all_the_mass(monkeypatch, dtype, weight, is_shared):
    choose(monkeypatch, sparse=True)
    nodes, table = np.full((2, STATES), -20.0), np.zeros(SQUARE)
    nodes[0, 4] = nodes[1, 9] = 0
    table[4, 9] = weight if is_shared else 0.5
    batch = batch_of([nodes] * 20, table)
    if not is_shared:
        batch.scores[1] = Scores(table, None, np.array([[c, 4, 9] for c in range(20)]), np.full(20, weight))
    check(batch, [Recursion(*own) for own in batch.chains(0)], dtype)


@pytest.mark.parametrize("entries", ["none", "harsh"])
@pytest.mark.parametrize("gap", [150, 2000])
def test_float64_is_tried_before_log_space(level, monkeypatch, entries, gap):
    choose(monkeypatch, sparse=True)
    monkeypatch.setattr(chain, "MANY_STATES", 1)
    if gap < 500:
        monkeypatch.setattr(_kernels.log_chain, "marginals", None)
    batch = copy.deepcopy(problem("deep", entries, 0)[0])
    batch.scores[0].dense[::7, 5] = batch.scores[0].dense[1::7, 6] = gap
    batch.scores[1].shared[5, 6] = -np.inf
    assert 0 < np.isnan(scaled_log_z(batch, np.float32)).mean() < 0.8
    check(batch, [Recursion(*own) for own in batch.chains(0)], np.float32)


@pytest.mark.parametrize("states", [1, 2, 4, 5, 16, 17, 65])
def test_each_width(monkeypatch, dtype, states):
    choose(monkeypatch, sparse=True)
    random = np.random.default_rng(states)
    table = few(random, random_scores(random, (states, states), 3), 0.3, states)
    batch = batch_of([random_scores(random, (length, states)) for length in LENGTHS], table)
    check(batch, [Recursion(*own) for own in batch.chains(0)], dtype)


@pytest.mark.parametrize("entries", ["none", "harsh"])
def test_ties_and_ranks_are_those_of_the_dense_kernels(monkeypatch, dtype, entries):
    batch, _ = problem("deep", entries, 0.6)
    tied = batch_of([np.zeros((4, STATES))] * 3, few(np.random.default_rng(0), -1.0, 0.5))
    found = []
    for sparse in (True, False):
        choose(monkeypatch, sparse)
        ranked = batch.engine().n_best(listing(batch, dtype), 4)
        [ties], _ = tied.engine().best(listing(tied, dtype))
        found.append([[(states.tolist(), scores.tolist()) for [states], scores in ranked], ties.tolist()])
    assert found[0] == found[1]


@pytest.mark.parametrize("entries", ["none", "harsh"])
@pytest.mark.parametrize("shares", [(1, 0.1, 0.9), (0.9, 0.9, 0.1)])
def test_windows_are_ratios_of_partition_functions(monkeypatch, dtype, entries, shares):
    choose(monkeypatch, sparse=True)
    batch, oracles = problem("deep", entries, 0.6)
    chosen = [n for n, length in enumerate(LENGTHS) if length > 3]
    allowed = np.random.default_rng(0).random((len(chosen), 3, STATES)) < np.array(shares)[:, None]
    allowed[:, :, :2] = True
    expected = []
    for n, mask in zip(chosen, allowed):
        nodes = oracles[n].nodes.copy()
        nodes[1:4][~mask] = -np.inf
        expected.append(np.exp(Recursion(nodes, oracles[n].links).log_partition - oracles[n].log_partition))
    window = batch.offsets[chosen] + 1, offsets_from([3] * len(chosen)), allowed.reshape(-1, STATES)
    assert max(expected) > 0.1
    assert_close(batch.engine().windows(listing(batch, dtype), 0, *window), expected, dtype)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["nodes", "links"])
def test_scores_that_are_not_numbers_are_not_summed(monkeypatch, dtype, bad, where):
    choose(monkeypatch, sparse=True)
    nodes, table = np.zeros((3, STATES)), np.eye(STATES)
    (nodes if where == "nodes" else table)[1, 2] = bad
    batch = batch_of([nodes], table)
    assert np.isnan(scaled_log_z(batch, dtype)).all()
    [states], _ = batch.engine().best(listing(batch, dtype))
    assert set(states.tolist()) <= set(range(STATES))


def test_the_choice_follows_the_listed_cells():
    random = np.random.default_rng(0)

    def is_sparse(states, share):
        batch = batch_of([np.zeros((20, states))] * 64, few(random, 1.0, share, states))
        return transitions.sparse_transitions(*listing(batch, np.float32), batch.offsets) is not None

    assert is_sparse(300, 0.02)
    assert not is_sparse(300, 1)
    assert not is_sparse(22, 0.3)


def test_totals_are_lent_again_only_once_nothing_views_them():
    batch = batch_of([np.zeros((5, 200))] * 20, np.eye(200))
    engine, (nodes, links) = batch.engine(), listing(batch, np.float32)

    def totals():
        engine.marginals([nodes.copy(), own := links.copy()])
        return own.totals[:]

    first, second = totals(), totals()
    assert not np.shares_memory(first, second)
    address = second.ctypes.data
    del second
    third = totals()
    assert third.ctypes.data == address
    assert np.array_equal(first[links.shared.places], third[links.shared.places])
