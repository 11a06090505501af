"""Tree-reweighted message passing against enumeration, and against a plain twin that has no forms and no vectors."""

from functools import cache, cached_property
from itertools import combinations, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmcrf
from gmcrf import _kernels
from gmcrf._kernels.monotonic_chains import Chains
from gmcrf.data.arrays import offsets_from
from gmcrf.data.graph import Graph, Group
from gmcrf.engines import TreeReweighted, reweighted
from gmcrf.engines.tables import blank_tables, cells, padded_table
from gmcrf.templates import word
from tests.engines.test_contract import LOOPY, SCORES, TREES
from tests.oracle import Enumeration, log_sum_exp

KINDS = SCORES | {
    "penalties": lambda random, shape: np.where(random.random(shape) < 0.15, -1e30, random.normal(size=shape)),
    "large": lambda random, shape: np.where(random.random(shape) < 0.15, -1e9, random.normal(size=shape)),
}


class Model:
    """A graph as engines take it. A block is (scopes, form, tables), or (scopes, "scaled", pattern, scales)."""

    def __init__(self, nodes, blocks, is_double=False):
        def rounded(scores):
            return np.asarray(scores, float if is_double else np.float32).astype(float)

        self.is_double, self.nodes = is_double, list(map(rounded, nodes))
        self.blocks = [(np.array(scopes), form, *map(rounded, numbers)) for scopes, form, *numbers in blocks]
        self.states = list(map(len, nodes))
        sizes, self.layer_of = np.unique(self.states, return_inverse=True)
        self.members = [np.flatnonzero(self.layer_of == layer) for layer in range(len(sizes))]
        self.order = np.concatenate(self.members)  # of the variables in the topology
        self.row_of = np.empty(len(nodes), np.int32)
        self.row_of[self.order] = np.concatenate([np.arange(len(members)) for members in self.members])
        groups = [*(members[:, None] for members in self.members), *(block[0] for block in self.blocks)]
        self.graph = Graph(
            tuple(sizes.tolist()),
            [Group(tuple(self.layer_of[s[0]].tolist()), self.row_of[s], offsets_from([len(s)])) for s in groups],
        )
        self.factors = []
        for scopes, form, scores, *scales in self.blocks:
            scaled = np.multiply.outer(scales[0] if scales else np.ones(len(scopes)), scores)
            self.factors += zip(map(tuple, scopes), scaled if form in ("scaled", "shared") else scores)

    @cached_property
    def oracle(self):
        return Enumeration(self.states, [*(((v,), row) for v, row in enumerate(self.nodes)), *self.factors])

    def tables(self):
        tables, dtype = blank_tables(self.graph, self.is_double), float if self.is_double else np.float32
        for table, members in zip(tables, self.members):
            cells(table)[:] = [self.nodes[v] for v in members]
        for table, (_, form, scores, *scales) in zip(tables[len(self.members) :], self.blocks):
            if form == "shared":
                table.set_shared(padded_table(table, scores))
            elif form == "scaled":
                table.set_scaled(padded_table(table, scores), scales[0].astype(dtype))
            elif form == "dense":
                cells(table)[:] = scores
            else:
                places = np.arange(table.size, dtype=np.int32).reshape(table.rows, -1)[:, : table.states].ravel()
                starts = offsets_from([len(places)] * table.count)
                table.set_sparse(starts, np.tile(places, table.count), scores.astype(dtype).ravel())
        return tables

    def solver(self, parts=None, **options):
        parts = range(self.graph.topology.part_count) if parts is None else parts
        return TreeReweighted(**options).plan(self.graph, np.array(parts, np.int32))[0]

    def labelling(self, run):
        states = np.full(len(self.nodes), -1, np.int32)
        run.decode(states)
        return states[np.argsort(self.order)]

    def rows(self, layers):
        return [layers[self.layer_of[v]][self.row_of[v], :states] for v, states in enumerate(self.states)]

    def sums(self, solver=None, weight=1.0, **options):
        """(log Z, the nodes' marginals, the factors' tables)."""
        tables, log_z = self.tables(), np.zeros(1)
        (solver or self.solver(**options)).sum(tables, np.array([weight]), True, log_z)
        return log_z[0], self.rows([table.dense for table in tables]), tables[len(self.members) :]


def random_model(shape, kind, seed):
    random = np.random.default_rng([seed, *shape.__name__.encode(), *kind.encode()])
    states, scopes = shape(random)
    alike, blocks = {}, []
    for scope in scopes:
        alike.setdefault(tuple(states[v] for v in scope), []).append(scope)
    for sizes, rows in alike.items():
        form = random.choice(["shared", "dense", "sparse", "scaled"])
        scores = KINDS[kind](random, sizes if form in ("shared", "scaled") else (len(rows), *sizes))
        if form == "scaled" and scores.min() > -1e9:
            blocks.append((rows, form, scores, random.normal(size=len(rows))))
        else:
            blocks.append((rows, "shared" if form == "scaled" else form, scores))
    return Model([KINDS[kind](random, (count,)) for count in states], blocks, is_double=seed % 2 == 1)


@cache
def models(shape, kinds=tuple(KINDS)):
    return [random_model(shape, kind, seed) for kind in kinds for seed in range(4)]


def at_most(low, high):
    """To float64's rounding, which the oracle has too."""
    return low <= high or low - high <= 1e-12 * (1 + abs(low))


def float32_error(model, share=2e-6):
    tables = [*model.nodes, *(table for _, table in model.factors)]
    sizes = [np.abs(table[table > -1e8]).max(initial=1) for table in tables]
    return share * (sum(sizes) + abs(np.nan_to_num(model.oracle.scores.max(), neginf=0)))


@pytest.mark.parametrize("shape", TREES + LOOPY)
def test_no_labelling_scores_above_the_bounds(shape, level):
    for model in models(shape):
        oracle, run, last = model.oracle, model.solver(tol=0).start(model.tables()), (np.inf, -np.inf)
        for count in (1, 1, 30):
            run.iterate(count)
            bound, score = run.bounds.sum(), run.scores.sum()
            assert at_most(oracle.scores.max(), bound) and bound <= last[0] and score >= last[1]
            assert score == pytest.approx(oracle.score(model.labelling(run)), rel=1e-12, abs=1e-9)
            assert score < -1e8 or at_most(oracle.scores.max(), score + run.progress.gaps[0])
            for v, row in enumerate(model.rows(run.state_bounds())):
                for state, entry in enumerate(row):
                    assert entry <= 0 and at_most(oracle.scores[oracle.labellings[:, v] == state].max(), bound + entry)
            last = bound, score


@pytest.mark.parametrize("shape", TREES + LOOPY)
def test_log_z_is_bounded_after_any_iteration(shape, level):
    for model in models(shape):
        last = np.inf
        for max_iter in (1, 2, 30):
            log_z, marginals, _ = model.sums(max_iter=max_iter, tol=0)
            assert at_most(model.oracle.log_partition, log_z) and log_z <= last
            last = log_z
        for v, row in enumerate(marginals if model.oracle.possible.any() else []):
            assert row.sum() == pytest.approx(1, abs=1e-5) and not row[model.nodes[v] == -np.inf].any()


def check_exact(model):
    oracle, run, error = model.oracle, model.solver().start(model.tables()), float32_error(model)
    assert run.iterate(1)
    assert run.bounds.sum() == pytest.approx(oracle.scores.max(), abs=error)
    assert run.scores.sum() == pytest.approx(oracle.scores.max(), abs=error)
    log_z, marginals, tables = model.sums(weight=2.0)
    assert log_z == pytest.approx(oracle.log_partition, abs=4 * error) and at_most(oracle.log_partition, log_z)
    if oracle.scores.max() < -1e8:
        return
    for v, (marginal, belief) in enumerate(zip(marginals, model.rows(run.beliefs()))):
        assert_allclose(marginal, 2 * oracle.marginal([v]), atol=4 * error)
        best = np.full(len(belief), -np.inf)
        np.maximum.at(best, oracle.labellings[:, v], oracle.scores)
        assert_allclose(np.maximum(belief, -1e7), np.maximum(best - best.max(), -1e7), atol=4 * error)
    for table, (scopes, form, *_) in zip(tables, model.blocks):
        expected = 2 * np.array([oracle.marginal(scope) for scope in scopes])
        if form == "shared":
            totals = table.totals.reshape(table.rows, -1)[:, : table.states]
            assert_allclose(totals.ravel(), expected.sum(0).ravel(), atol=8 * error)
        elif form != "scaled":
            assert_allclose(
                (cells(table) if form == "dense" else table.values).ravel(), expected.ravel(), atol=4 * error
            )


@pytest.mark.parametrize("shape", TREES)
def test_trees_are_exact(shape, level):
    for model in models(shape):
        check_exact(model)


def test_tables_that_there_is_no_room_to_prepare_are_gathered(monkeypatch, level):
    monkeypatch.setattr(reweighted, "PREPARED_CELLS", 0)
    for model in models(TREES[-1]):
        check_exact(model)


def patterns(states):
    distance = np.abs(np.subtract.outer(range(states), range(states))).astype(float)
    return {
        "potts": 1.5 * (distance == 0) + 0.3,
        "unequal": 1.0 * (distance > 0),
        "diagonal": np.diag(np.sin(np.arange(states))) + 1,
        "peaks": np.diag(1 + np.sin(np.arange(states))),
        "narrow": 2 - 0.3 * np.minimum(distance, 3),
        "linear": -0.1 * distance,
        "truncated linear": 0.7 * np.minimum(distance, 12.5),
        "nearly linear": -0.1 * distance - 1e-3 * (distance == 5),
        "quadratic": -0.01 * distance**2,
        "truncated quadratic": 1 + np.minimum(0.003 * distance**2, 13),
        "wavy": np.cos(distance),
        "hard band": np.where(distance < 12, -distance, -np.inf),
        "colouring": np.where(distance > 0, 0, -np.inf),
        "equality": np.where(distance > 0, -1e30, 0.5),
    }


@pytest.mark.parametrize("name", patterns(1))
def test_each_form_of_pairs_gives_the_plain_tables_answers(name, level):
    random = np.random.default_rng(0)
    for states in (2, 9, 16, 70):
        pattern = patterns(states)[name]
        for scale in (1, -0.4, 0, 200) if pattern.min() > -1e9 else (1,):
            nodes = random.normal(size=(2, states)) * random.choice([1, 60])
            nodes[0, random.integers(states)] = random.choice([-np.inf, -1e30])
            block = ([(0, 1)], "shared", pattern) if scale == 1 else ([(1, 0)], "scaled", pattern, [scale])
            check_exact(Model(nodes, [block], is_double=states == 16))


def twin_bounds(model, is_max, iterations):
    """The bound after each pass. It keeps a cavity and a message for every member of every factor."""
    factors, place = model.factors, np.argsort(model.order)
    cavities = [[np.zeros(model.states[v]) for v in scope] for scope, _ in factors]
    links = [[(f, scope.index(v)) for f, (scope, _) in enumerate(factors) if v in scope] for v in range(len(place))]

    def beyond(v, step):
        return [(f, k) for f, k in links[v] if (step * (place[list(factors[f][0])] - place[v]) > 0).any()]

    splits = np.ones(len(factors))
    for side in [] if is_max else [beyond(v, step) for v in range(len(place)) for step in (1, -1)]:
        np.maximum.at(splits, [f for f, _ in side], len(side))

    def message(f, k):
        others = [cavity * (j != k) for j, cavity in enumerate(cavities[f])]
        joint = np.moveaxis(splits[f] * factors[f][1] + sum(np.ix_(*others)), k, 0).reshape(len(others[k]), -1)
        return joint.max(1) if is_max else log_sum_exp(joint, 1)

    for number, step in enumerate([1, -1] * iterations):
        bound = 0
        for v in model.order[::step]:
            behind, ahead = beyond(v, -step), beyond(v, step)
            heard = {link: message(*link) * (number > 0 or link in behind) for link in links[v]}
            belief = model.nodes[v] + sum(row / splits[f] for (f, _), row in heard.items())
            share, top = 1 / max(len(behind), len(ahead)) if is_max else 1, belief.max()
            for f, k in ahead:
                cavities[f][k] = share * (belief - top) - heard[f, k]
            bound += top + (0 if is_max else (1 - sum(1 / splits[f] for f, _ in ahead)) * log_sum_exp(belief - top))
        yield bound


def grid_pairs(height, width):
    ids = np.arange(height * width).reshape(height, width)
    return np.concatenate([np.c_[a[:-1].ravel(), a[1:].ravel()] for a in (ids, ids.T)])


def grid(states, pattern, seed=0, side=4):
    random, pairs = np.random.default_rng(seed), grid_pairs(side, side)
    block = pairs, "scaled", pattern, random.normal(1, 1, len(pairs))
    return Model(random.normal(size=(side * side, states)), [block])


def test_the_bounds_are_those_of_a_plain_twin(level):
    grids = [grid(20, patterns(20)[name]) for name in ("potts", "narrow", "linear")]
    for model in [*models(LOOPY[0], ("plain",)), *models(LOOPY[1], ("plain",)), *grids]:
        run = model.solver(tol=0).start(model.tables())
        run.iterate(3)
        assert run.bounds[0] == pytest.approx(min(twin_bounds(model, True, 3)), abs=1e-4)
        bounds = list(twin_bounds(model, False, 3))
        assert model.sums(max_iter=3, tol=0)[0] == pytest.approx(min(bounds[::2]), abs=3e-4)
        assert (np.diff(bounds[1:]) < 1e-9).all()


@pytest.mark.parametrize("penalty", [-1e6, -1e30, -1e300])
def test_a_huge_penalty_acts_as_a_constraint(penalty):
    random, pairs = np.random.default_rng(0), grid_pairs(6, 6)
    nodes, tables = random.normal(size=(36, 4)), random.normal(size=(len(pairs), 4, 4)) / 2
    masks = [random.random(scores.shape) < 0.1 for scores in (nodes, tables)]
    answers = []
    for score in (-np.inf, penalty):
        model = Model(np.where(masks[0], score, nodes), [(pairs, "dense", np.where(masks[1], score, tables))], True)
        run = model.solver(tol=0).start(model.tables())
        run.iterate(200)
        answers.append([run.bounds[0], run.scores[0], model.sums()[0]])
    assert_allclose(*answers, atol=1e-3)


def test_the_gap_closes_on_an_attractive_binary_grid(level):
    random, pairs = np.random.default_rng(0), grid_pairs(30, 30)
    model = Model(random.normal(size=(900, 2)), [(pairs, "scaled", np.eye(2), random.random(len(pairs)))])
    run = model.solver(tol=0).start(model.tables())
    assert run.iterate(1000) and run.progress.converged
    assert 0 <= run.progress.gaps[0] <= 2e-6 * run.scores[0]


def test_copies_that_share_only_a_fixed_variable_get_their_best_labellings_at_once():
    """No single pass is best in every copy. The shared variable comes last, and adds a chain to no other."""
    random, pairs = np.random.default_rng(0), np.concatenate([grid_pairs(5, 5) + 25 * n for n in range(12)])
    nodes, tables = random.normal(size=(300, 3)), 2 * random.normal(size=(len(pairs), 3, 3))
    hub = np.c_[np.arange(24, 300, 25), np.full(12, 300)], "shared", np.zeros((3, 3))
    scores = []
    for joins in ([], [hub]):
        model = Model([*nodes, [0, -np.inf, -np.inf]], [(pairs, "dense", tables), *joins])
        run = model.solver(tol=0).start(model.tables())
        run.iterate(2)
        scores.append(run.scores.sum())
    assert scores[1] == pytest.approx(scores[0])


def test_a_stalled_bound_ends_the_run_with_its_gap():
    model = Model(np.zeros((3, 2)), [(list(combinations(range(3), 2)), "shared", 1 - np.eye(2))])
    progress = model.solver().best(model.tables(), np.zeros(3, np.int32))
    assert progress.iterations < 10 and progress.converged and progress.gaps.tolist() == [1]


def test_a_run_can_be_paused_and_a_part_ignores_its_batch(level):
    random = np.random.default_rng(0)
    pairs = np.concatenate([grid_pairs(4, 4), 16 + grid_pairs(3, 5), 31 + np.array(list(pairwise(range(4))))])
    model = Model(random.normal(size=(36, 3)), [(pairs, "dense", 2 * random.normal(size=(len(pairs), 3, 3)))])
    whole = model.solver().start(model.tables())
    whole.iterate(12)
    for part in range(4):
        alone, inside = model.solver([part]).start(model.tables()), model.graph.topology.variable_parts() == part
        for _ in range(4):
            alone.iterate(3)
        assert (alone.bounds[0], alone.scores[0]) == (whole.bounds[part], whole.scores[part])
        assert_array_equal(model.labelling(alone), np.where(inside, model.labelling(whole), -1))
        beliefs = alone.beliefs()[0]
        assert not beliefs.max(1).any() and not beliefs[~inside].any()


@pytest.mark.parametrize("shape", LOOPY)
def test_the_marginals_are_the_gradient_of_the_bound(shape):
    random = np.random.default_rng(0)
    for model in models(shape, ("plain",)):
        steps = [random.normal(size=table.shape) / 50 for _, table in model.factors]
        moves = [random.normal(size=row.shape) / 50 for row in model.nodes]

        def sums(sign, model=model, steps=steps, moves=moves):
            blocks = [([scope], "dense", [table + sign * step]) for (scope, table), step in zip(model.factors, steps)]
            return Model([row + sign * move for row, move in zip(model.nodes, moves)], blocks).sums(tol=0, max_iter=300)

        _, marginals, tables = sums(0)
        slope = sum((p * step).sum() for p, step in zip([*marginals, *map(cells, tables)], [*moves, *steps]))
        assert (sums(1)[0] - sums(-1)[0]) / 2 == pytest.approx(slope, abs=2e-4)


def test_warm_sums_go_on_from_the_last_and_forget_its_constraints():
    model = grid(5, patterns(5)["potts"])
    solver, (expected, marginals, _) = model.solver(max_iter=2).fresh(warm=True), model.sums(tol=1e-6)
    clamped = model.tables()
    cells(clamped[0])[:, 1:] = -np.inf
    solver.sum(clamped, None, False, np.zeros(1))
    results = [model.sums(solver) for _ in range(40)]
    assert results[0][0] > results[-1][0] == pytest.approx(expected, abs=1e-4)
    assert_allclose(results[-1][1], marginals, atol=1e-3)


def test_it_trains_a_model_with_cycles(tmp_path):
    X = [list("abcabcab"), list("cabbacca"), list("bbacabac")]
    y = [[token.upper() for token in x] for x in X]
    model = gmcrf.CRF([gmcrf.Nodes(word), gmcrf.Chain(), gmcrf.Skip(word)], inference=TreeReweighted(50)).fit(X, y)
    model.save(tmp_path / "model")
    assert gmcrf.load(tmp_path / "model").predict(X) == y


def test_the_kernels_check_their_arguments_and_restore_the_rounding():
    model = grid(3, np.eye(3))
    topology, lanes = model.graph.topology, _kernels.padded(1)
    for parts in ([1], [0, 0]):
        with pytest.raises(ValueError, match=r"indices|twice"):
            Chains(topology, np.array(parts, np.int32), lanes)
    chains = Chains(topology, np.zeros(1, np.int32), lanes)
    with pytest.raises(ValueError, match="contiguous"):
        _kernels.reweighting.Reweighting(chains, model.tables(), np.zeros(chains.message_size - 1, "f"), True, False, 0)
    with pytest.raises(ValueError, match="max_iter"):
        TreeReweighted(max_iter=0)
    model.sums()
    assert np.float64(1) + np.float64(1e-30) == 1
