"""Mean field, against enumeration and a twin in numpy."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmcrf
from gmcrf import DataError, FactorGraph
from gmcrf.engines import MeanField
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.tables import cells
from gmcrf.templates import Nodes, bias, equal, given, grid
from tests.engines.regions import PICTURES, grid_edges, picture
from tests.engines.table_forms import one_instance, tables_of, written_out
from tests.engines.test_contract import LOOPY, forest, possible_cases, single, wide_tree
from tests.oracle import Enumeration

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")


def product(rows):
    joint = np.ones(())
    for row in rows:
        joint = np.multiply.outer(joint, row)
    return joint


def enumerated_bound(oracle, q):
    """E[score] + entropy, over every labelling."""
    chances = product(q).ravel()
    return chances[chances > 0] @ (oracle.scores[chances > 0] - np.log(chances[chances > 0]))


def twin(states, factors):
    """Coordinate ascent from the uniform distribution. Under weak couplings there is one optimum."""
    q = [np.full(count, 1 / count) for count in states]
    for v in list(range(len(states))) * 25:
        field = np.zeros(states[v])
        for scope, table in factors:
            if v in scope:
                terms = table * product(np.ones(states[v]) if u == v else q[u] for u in scope)
                field += np.moveaxis(terms, scope.index(v), 0).reshape(states[v], -1).sum(axis=1)
        q[v] = np.exp(field) / np.exp(field).sum()
    return q


@pytest.mark.parametrize("kinds", ["shared", "dense", "scaled", "sparse", "shared dense scaled sparse"])
def test_every_form_and_arity_agrees_with_the_twin(kinds, dtype):
    random = np.random.default_rng(0)
    groups = [((0, 0), [(0, 1), (2, 1), (0, 1)]), ((1, 0), [(0, 0), (1, 2)]), ((0, 1, 0, 1), [(2, 1, 0, 0)])]
    graph = one_instance([3, 9], [3, 2], groups)
    scores = [{"dense": random.normal(size=shape)} for shape in ((3, 3), (2, 9))]
    for (_, scopes), shape in zip(groups, graph.shapes[2:]):
        table = 0.4 * (np.eye(3) if shape == (3, 3) else random.normal(size=shape))
        forms = {"shared": table, "dense": 0.4 * random.normal(size=(len(scopes), *shape))}
        forms |= {"scaled": (table, random.normal(size=len(scopes))), "sparse": random.normal(size=len(scopes))}
        scores.append({kind: forms[kind] for kind in kinds.split()})
    scopes = [(group.scopes + 3 * np.array(group.layers)).tolist() for group in graph.groups]
    factors = [factor for pair in zip(scopes, written_out(graph, scores)) for factor in zip(*pair)]
    states = [3, 3, 3, 9, 9]
    q, tables = twin(states, factors), tables_of(graph, scores, dtype == np.float64)

    log_z = plan_for(graph, Inference(MeanField(tol=1e-8))).marginals(tables, np.array([2.0]))
    assert log_z[0] == pytest.approx(enumerated_bound(Enumeration(states, factors), q), abs=1e-5)
    for table, rows in zip(tables, scopes):
        expected = 2 * np.array([product(q[v] for v in scope) for scope in rows])
        if table.values is not None:
            assert_allclose(table.values, expected.reshape(len(rows), -1)[:, 0], atol=1e-5)
        if table.shared is not None:
            totals = table.totals.reshape(*table.shape[:-1], -1)[..., : table.states]
            assert_allclose(totals, expected.sum(axis=0), atol=1e-5)
        if table.dense is not None:
            assert_allclose(cells(table), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [single, forest, wide_tree, *LOOPY])
def test_log_z_is_the_bound_of_its_marginals_at_every_iteration(shape):
    for case in possible_cases(shape):
        for max_iter in (1, 2, 5, 200):
            posterior = case.infer(engine="mean_field", max_iter=max_iter)
            rounding = 1e-6 * max(10, abs(case.oracle.scores[case.oracle.possible]).max())
            assert posterior.log_partition <= case.oracle.log_partition + rounding
            expected = enumerated_bound(case.oracle, posterior.marginals)
            assert posterior.log_partition == pytest.approx(expected, abs=rounding)


@pytest.mark.parametrize("shape", LOOPY)
def test_no_single_change_improves_the_best_labelling(shape):
    for case in possible_cases(shape, ["plain", "ties", "forbidden"]):
        posterior, oracle = case.infer(engine="mean_field"), case.oracle
        neighbours = (oracle.labellings != posterior.best()).sum(axis=1) == 1
        assert (oracle.scores[neighbours] <= oracle.score(posterior.best()) + 1e-5).all()
        assert oracle.score([row.argmax() for row in posterior.marginals]) <= oracle.score(posterior.best()) + 1e-5


@pytest.mark.parametrize("name", PICTURES)
def test_no_label_floods_a_picture(name):
    problem = picture(**PICTURES[name])
    posterior = problem.graph.infer(engine="mean_field", max_iter=80)
    assert problem.accuracy(np.argmax(posterior.marginals, axis=1)) > 0.94
    assert problem.accuracy(posterior.best()) > 0.94


@pytest.mark.parametrize("penalty", [-np.inf, -1e9])
def test_a_constraint_does_not_make_it_flood(penalty):
    """The first stripe may not touch the last."""
    problem, apart = picture(labels=4, noise=0.8), np.zeros((4, 4))
    apart[1, 3] = apart[3, 1] = penalty
    problem.graph.add_factors(grid_edges(48), apart)
    posterior = problem.graph.infer(engine="mean_field")
    assert problem.accuracy(np.argmax(posterior.marginals, axis=1)) > 0.94
    assert posterior.log_partition > problem.graph.score(problem.gold)


def test_it_says_when_it_finds_no_possible_labelling():
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_factors(list(pairwise([0, 1, 2, 0])), np.where(np.eye(2), -np.inf, 0))
    for ask in (lambda p: p.log_partition, lambda p: p.marginals, lambda p: p.best()):
        with pytest.raises(DataError, match="mean_field engine found no labelling that obeys the constraints"):
            ask(graph.infer(engine="mean_field"))


def test_a_part_does_not_depend_on_the_others():
    def add_part(graph, side, table):
        y = graph.add_variables(side * side, 3)
        graph.add_factors(y[:, None], np.random.default_rng(side).normal(size=(len(y), 3)))
        graph.add_factors(y[grid_edges(side)], table)
        return y

    parts = [(4, np.eye(3)), (5, np.where(np.eye(3), -np.inf, 0)), (6, 5 * np.eye(3))]
    together = FactorGraph()
    ids = [add_part(together, *part) for part in parts]
    marginals = together.infer(engine="mean_field").marginals
    for part, y in zip(parts, ids):
        add_part(graph := FactorGraph(), *part)
        assert_allclose(marginals[y], graph.infer(engine="mean_field").marginals, atol=1e-7)


def test_a_model_trains_with_it_and_is_saved(tmp_path):
    random = np.random.default_rng(0)
    y = [(np.arange(64) < cut).astype(int) for cut in random.integers(16, 48, 6)]
    X = [(labels + 0.5 * random.normal(size=64))[:, None] for labels in y]
    templates = [Nodes(given, bias), grid(equal(), width=8, bias=False)]
    model = gmcrf.CRF(templates, inference=MeanField(), max_iter=20).fit(X, y)
    model.save(tmp_path / "model")
    loaded = gmcrf.load(tmp_path / "model")
    assert loaded.inference.engine == MeanField(max_iter=30, tol=3e-3)
    assert np.mean(np.array(list(loaded.predict(X))) == y) > 0.9
