"""The pass for triangles against enumeration on small trees, and against the junction tree on large ones."""

from dataclasses import replace

import numpy as np
import pytest

import gmcrf
from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.graph import Graph
from gmcrf.data.trees import Trees
from gmcrf.engines.inference import Inference, plan_for
from gmcrf.engines.tables import SparseScores
from gmcrf.engines.triangles import recognise
from gmcrf.errors import DataError
from gmcrf.structures.base import Options
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.templates import word
from gmcrf.training.objectives.likelihood import Likelihood
from tests.engines.chains import Scores, assert_close, random_scores, unpadded
from tests.engines.test_junction_tree import FORMS, Model
from tests.training.compiled import compile_corpus
from tests.training.graph_problems import GraphProblem, Twin, constant, in_a_row
from tests.training.test_graphs import blurred

MIXES = ["triples", "triples pairs", "triples siblings", "pairs siblings", "siblings triples pairs"]
SPREADS = {
    "plain": {},
    "forbidden": {"forbidden": 0.15},
    "mostly forbidden": {"forbidden": 0.45},
    "cancelling": {"scale": 15, "forbidden": 0.1},
    "steep": {"scale": 45, "forbidden": 0.1},
    "extreme": {"scale": 1e4, "forbidden": 0.1},
    "ties": {"scale": 0.005, "forbidden": 0.05},
}


def random_parents(random, size):
    """Each node comes after its parent."""
    return [-1, *(random.integers(0, (node + 1) // 2) for node in range(1, size))][:size]


def scopes_of(parents, numbers):
    scopes, last = {"pairs": [], "siblings": [], "triples": []}, {}
    for node, parent in enumerate(parents):
        if parent >= 0:
            scopes["pairs"].append(numbers[[parent, node]])
        if parent >= 0 and parent in last:
            scopes["siblings"].append(numbers[[last[parent], node]])
            scopes["triples"].append(numbers[[parent, last[parent], node]])
        last[parent] = node
    return scopes


def forest(random, trees, states, mix, forms="shared", listed=0.6, **spread):
    """The nodes of each tree are numbered, and its cliques listed, in a random order."""
    model = Model([states], [list(map(len, trees))])
    size = model.starts[0][-1]
    model.add([0], range(size), Scores.random(random, size, (states,), "dense", **spread))
    own = [scopes_of(tree, start + random.permutation(len(tree))) for tree, start in zip(trees, model.starts[0])]
    for kind in mix.split():
        scopes = [scope for tree in own for scope in random.permutation(tree[kind])]
        shape = (states,) * (3 if kind == "triples" else 2)
        scores = Scores.random(random, len(scopes), shape, forms if kind == "pairs" else "shared", **spread)
        if kind != "pairs":
            scores.shared[random.random(shape) > listed] = 0
        model.add([0] * len(shape), scopes, scores)
    return model


def engine_of(model, name="auto"):
    return plan_for(Graph(model.states, model.groups), Inference(engine=name))


def listing(tables):
    """Shared tables list their scores, and the zeros in every 50th cell."""
    for table in tables:
        if table.shared is not None:
            scores = table.shared.view(SparseScores)
            cells = np.arange(table.size)
            scores.places = np.flatnonzero(
                (table.shared != 0) | ((cells % 50 == 0) & (cells % table.width < table.states))
            )
            table.set_shared(scores)
    return tables


@pytest.fixture(scope="module", params=SPREADS)
def cases(request):
    random = np.random.default_rng(0)
    models = []
    for number in range(len(MIXES) * len(FORMS)):
        trees = [random_parents(random, size) for size in (6, 0, 1, random.integers(2, 6))]
        mix, forms = MIXES[number % len(MIXES)], FORMS[number % len(FORMS)]
        models.append(forest(random, trees, 3 if number % 4 else 2, mix, forms, **SPREADS[request.param]))
    return [(model, model.oracles()) for model in models]


def test_marginals(cases, dtype, level):
    weights = np.array([-0.5, 1, 0, 2])
    for model, oracles in cases:
        engine, tables = engine_of(model), model.tables(dtype)
        log_z = engine.marginals(tables, weights)
        assert engine.name == "triangles" and engine.exact
        assert_close(log_z, [oracle.log_partition for oracle in oracles], np.float64)
        assert_close(engine.log_partition(model.tables(dtype)), log_z, np.float64)
        for (group, scores, (count, shape)), table in zip(model.sized(), tables):
            members = list(model.members(group))
            expected = np.reshape([weights[i] * oracles[i].marginal(scope) for i, scope in members], (count, *shape))
            known = np.isfinite(log_z)[[i for i, _ in members]]  # an impossible instance may have possible parts
            if scores.dense is not None:
                found = unpadded(table.dense, table)
                support = np.array([oracles[i].support(scope) for i, scope in members])
                assert_close(found[known], expected[known], dtype)
                assert not found[known][~support[known]].any()
            if scores.entries is not None:
                listed = known[scores.entries[:, 0]]
                assert_close(table.values[listed], expected[tuple(scores.entries.T)][listed], dtype)
            if scores.shared is not None and known.all():
                assert_close(unpadded(table.totals, table), expected.sum(0), np.float64)


def test_best_and_n_best(cases, dtype, level):
    for model, oracles in cases:
        engine = engine_of(model)
        (states,), scores = engine.best(model.tables(dtype))
        for i, (oracle, (_, ranked)) in enumerate(zip(oracles, engine.n_best(model.tables(dtype), 5), strict=True)):
            assert oracle.score(states[model.instances == i]) == scores[i] == oracle.scores.max()
            assert_close(ranked, oracle.ranked_scores[:5], np.float64)


def assert_same_as_junction_tree(model, dtype):
    engines = engine_of(model), engine_of(model, "junction_tree")
    found, expected = listing(model.tables(dtype)), model.tables(dtype)
    assert engines[0].name == "triangles"
    assert_close(engines[0].marginals(found), engines[1].marginals(expected), np.float64)
    for ours, theirs in zip(found, expected):
        if ours.dense is not None:
            assert_close(ours.dense, theirs.dense, dtype, slack=100 if dtype == np.float64 else 1)
        if ours.shared is not None:
            assert_close(ours.totals[ours.shared.places], theirs.totals[ours.shared.places], dtype, slack=100)
    assert_close(engines[0].best(listing(model.tables(dtype)))[1], engines[1].best(model.tables(dtype))[1], np.float64)


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("spread", ["plain", "forbidden", "cancelling", "extreme"])
def test_many_labels(mix, spread, dtype, level):
    random = np.random.default_rng(1)
    trees = [random_parents(random, size) for size in (25, 6)]
    assert_same_as_junction_tree(forest(random, trees, 21, mix, random.choice(FORMS), 0.07, **SPREADS[spread]), dtype)


@pytest.mark.parametrize("parent_of", [lambda node: 0, lambda node: (node - 1) // 2 * 2], ids=["wide", "deep"])
def test_ten_thousand_children_or_levels(parent_of, dtype):
    tree = [-1, *map(parent_of, range(1, 20_001))]
    assert_same_as_junction_tree(forest(np.random.default_rng(2), [tree], 3, "pairs triples"), dtype)


@pytest.mark.parametrize("penalty", [-5, -20, -59, -1e4, -np.inf])
def test_a_state_that_lags_far_behind_and_then_wins(penalty, dtype, level):
    """Changing state costs `penalty`, and the state that the first children prefer is forbidden to the last."""
    nodes = np.zeros((41, 2))
    nodes[1:, 1], nodes[-1, 0] = -25, -np.inf
    model = Model([2], [[41]])
    model.add([0], range(41), Scores(dense=nodes))
    changes = np.broadcast_to([[0, penalty], [penalty, 0]], (2, 2, 2))
    model.add([0] * 3, [(0, child, child + 1) for child in range(1, 40)], Scores(changes))
    assert_same_as_junction_tree(model, dtype)


@pytest.mark.parametrize("forms", ["dense", "shared sparse", "shared"])
def test_tables_that_the_junction_tree_takes_over(forms):
    random = np.random.default_rng(3)
    model = forest(random, [random_parents(random, 8)], 18, "pairs triples")
    model.scores[2] = Scores.random(random, len(model.groups[2].scopes), (18,) * 3, forms)
    assert_same_as_junction_tree(model, np.float64)


@pytest.mark.parametrize(
    "groups",
    [
        [[(0, 1, 2), (1, 2, 3)]],  # two parents
        [[(0, 1, 2), (0, 1, 3)]],  # two next children
        [[(0, 1, 2), (0, 2, 1)]],  # a ring of children
        [[(0, 1, 2), (1, 0, 3)]],  # a ring of parents
        [[(0, 1, 2), (0, 1, 2)]],
        [[(0, 1, 2), (0, 2, 3)], [(0, 1), (1, 3)]],
        [[(0, 1), (1, 2), (0, 3)], [(2, 3)]],  # cousins
        [[(0, 1, 2)], [(0, 2, 3)]],
    ],
)
def test_other_shapes_go_to_other_engines(groups):
    random = np.random.default_rng(4)
    model = Model([2], [[4]])
    for scopes in [[(node,) for node in range(4)], *groups]:
        forms = "dense" if len(scopes[0]) == 1 else "shared"
        model.add([0] * len(scopes[0]), scopes, Scores.random(random, len(scopes), (2,) * len(scopes[0]), forms))
    assert "junction_tree" in engine_of(model).name
    assert_close(engine_of(model).log_partition(model.tables()), [model.oracles()[0].log_partition], np.float64)
    with pytest.raises(DataError, match="ordered trees"):
        engine_of(model, "triangles")


def test_the_kernel_checks_its_arguments(level):
    model = forest(np.random.default_rng(5), [[-1, 0, 0, 0]], 3, "pairs triples")
    families = recognise(Graph(model.states, model.groups))[1]
    nodes, pairs, _ = model.tables()
    good = {
        "families": families,
        "nodes": nodes,
        "pairs": pairs,
        "triples": np.zeros(3, np.int32),
        "scores": np.ones(1),
    }
    wrong = [
        *({"families": families._replace(**{name: getattr(families, name) + 4})} for name in families._fields[:-1]),
        {"families": families._replace(starts=np.zeros(2, np.int64))},
        {"nodes": pairs},
        {"pairs": Table(3, (2, 3), pairs.width)},
        {"pairs": Table(2, (3, 3), pairs.width)},
        {"triples": np.full(3, 3, np.int32)},
        {"scores": np.ones(2)},
    ]
    for change in wrong:
        with pytest.raises(ValueError):
            _kernels.triangles.best(**good | change, states=np.zeros(4, np.int32))
    nodes.dense[1] = np.nan
    states = np.full(4, -1, np.int32)
    _kernels.triangles.best(**good, states=states)
    assert set(states) <= {0, 1, 2}


def tree_problem(mix):
    """Templates with features and constraints, and their twins."""

    def shaped(tokens, random):
        parents, numbers = random_parents(random, len(tokens)), random.permutation(len(tokens))
        moved = {numbers[node]: numbers[parent] if parent >= 0 else -1 for node, parent in enumerate(parents)}
        return gmcrf.Tree(
            [moved[node] for node in sorted(moved)], {"word": random.choice(["a", "b"], len(tokens)).tolist()}
        )

    def twin(name, kind, features, banned):
        def scopes(x):
            return scopes_of(x.parents, np.arange(len(x)))[kind]

        return Twin(name, ("label",) * len(banned), scopes, features, bans=lambda x, scope, labels: labels == banned)

    def its_word(x, scope):
        return {f"word={x[scope[-1]]['word']}": 1.0}

    kinds = {
        "pairs": (
            gmcrf.ParentChild(word, forbid=[(1, 2)]),
            twin("parent_child", "pairs", lambda *clique: constant(*clique) | its_word(*clique), (1, 2)),
        ),
        "siblings": (gmcrf.Siblings(forbid=[(0, 0)]), twin("siblings", "siblings", constant, (0, 0))),
        "triples": (gmcrf.Triangles(forbid=[(2, 1, 1)]), twin("triangles", "triples", constant, (2, 1, 1))),
    }
    nodes = gmcrf.Nodes(word), Twin("nodes", ("label",), in_a_row(1), its_word)
    templates, twins = zip(nodes, *(kinds[kind] for kind in mix.split()))
    return GraphProblem(list(templates), list(twins), "triangles", lengths=(6, 4, 1, 5, 2, 3, 6, 5), shaped=shaped)


@pytest.mark.parametrize("mix", [*MIXES, "pairs", "siblings"])
def test_a_fitted_model(mix, level):
    problem = tree_problem(mix)
    model = gmcrf.CRF(problem.templates, c1=0.05, c2=0.3, tol=1e-3).fit(problem.X, problem.y)
    assert model.infer(problem.X[0]).engine == ("triangles" if mix in MIXES else "forest")
    order = [model.infer(problem.X[0]).classes.index(label) for label in range(3)]
    for x, graph, best in zip(problem.X, problem.enumerations(problem.weights_of(model)), model.predict(problem.X)):
        p = model.infer(x)
        assert_close(graph.score(best), graph.scores.max(), np.float32)
        assert_close(p.log_partition, graph.log_partition, np.float32)
        assert_close(p.marginals[:, order], [graph.marginal([node]) for node in range(len(x))], np.float32)
        assert_close([graph.score(labels) for labels, _ in p.n_best(4)], graph.ranked_scores[:4], np.float32)
        shares = np.bincount(list(map(graph.index, p.sample(500, seed=0))), minlength=len(graph.scores)) / 500
        assert np.abs(np.cumsum(shares - graph.probabilities)).max() < 0.1 and not shares[~graph.possible].any()


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("is_partial", [False, True])
def test_gradients(mix, is_partial, level):
    """With only the weights of tuples that the gold has, and half of those at zero."""
    problem = tree_problem(mix)
    y, amounts = blurred(problem) if is_partial else problem.y, np.linspace(0.5, 2, len(problem.X))
    batch = Trees.of(problem.X)
    structure, gold = GraphStructure.build(problem.templates, batch, y, Options())
    corpus = compile_corpus(structure, batch, gold, amounts, False, 1, 2)
    objective = Likelihood(corpus.network.scorer, corpus.examples, 2)
    ones = replace(corpus.network, weights=np.ones(objective.size, np.float32))
    keys = [problem.key_of(weight) for number in range(len(ones.potentials)) for weight in ones.listed(number)]
    weights, direction = random_scores(np.random.default_rng(6), (2, len(keys)), 1.0)
    weights[::2] = 0
    loss, parts = objective.evaluate(weights.astype(np.float32))
    low, expected, high = (
        amounts @ problem.likelihood(dict(zip(keys, weights + step * direction)), y) for step in (-1e-5, 0, 1e-5)
    )
    assert_close(loss, expected, np.float32)
    assert_close(np.sum(parts, axis=0) @ direction, (high - low) / 2e-5, np.float32, slack=10)
