"""The layers for skip-chains, trees, any cliques and any factor graph."""

import copy
import pickle

import numpy as np
import pytest
import torch

from gmcrf import DataError, FactorGraph, Inference
from gmcrf.nn import SKIP, UNKNOWN, FactorCRF, GraphCRF, SkipChainCRF, TreeCRF
from tests.nn.padded import array, batch, chain_factors, enumerated, gradcheck, randomised
from tests.oracle import Enumeration

MASK = torch.tensor([[1, 1, 1, 1, 1], [0, 1, 0, 1, 1], [0, 0, 0, 0, 0]]).bool()
PARENTS = torch.tensor([[2, 2, -1, 2, 3], [9, 2, 9, 1, 1], [0, 0, 0, 0, 0]])
KEYS = torch.tensor([[7, -1, 7, 7, -1], [7, 7, 7, 5, 7], [1, 2, 1, 2, 1]])
PAIRS = torch.tensor([[1, 4, 1], [0, 0, 1], [0, 1, 2], [0, 2, 0], [1, 1, 2]])
TRIPLES = torch.tensor([[0, 4, 3, 2]])
BIO = ["O", "B-X", "I-X"]
close = torch.testing.assert_close


def tree(**options):
    crf = randomised(TreeCRF(3, **options))
    scopes = {
        "edges": [[(2, 0), (2, 1), (2, 3), (3, 4)], [(0, 1), (0, 2)]],
        "siblings": [[(0, 1), (1, 3)], [(1, 2)]],
        "triangles": [[(2, 0, 1), (2, 1, 3)], [(0, 1, 2)]],
    }
    tables = {name: array(table) for name, table in crf.named_parameters()}
    return crf, PARENTS, [[(scope, tables[name]) for name in tables for scope in scopes[name][row]] for row in (0, 1)]


def skip_chain():
    crf = randomised(SkipChainCRF(BIO, "BIO"))
    return crf, KEYS, [[*chain_factors(crf.chain, length), ((0, 2), array(crf.skips))] for length in (5, 3)]


def cliques():
    crf, own = randomised(GraphCRF(3, {"pairs": 2, "triples": 3})), torch.randn(5, 3, 3, dtype=torch.float64)
    pairs, triples = array(crf.tables["pairs"] + own), array(crf.tables["triples"])
    own[4] = torch.nan  # that clique touches a masked position
    first = [((0, 1), pairs[1]), ((1, 2), pairs[2]), ((2, 0), pairs[3]), ((4, 3, 2), triples)]
    return crf, {"pairs": (PAIRS, own), "triples": TRIPLES}, [first, [((2, 0), pairs[0])]]


CASES = {
    "tree": tree,
    "siblings": lambda: tree(siblings=True),
    "triangles": lambda: tree(triangles=True),
    "all of a tree": lambda: tree(siblings=True, triangles=True),
    "loopy tree": lambda: tree(inference=Inference("loopy", tol=1e-7)),
    "skip-chain": skip_chain,
    "cliques": cliques,
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("case", CASES)
def test_answers_equal_enumeration(case, dtype):
    crf, structure, factors = CASES[case]()
    crf, emissions = crf.to(dtype), batch(dtype=dtype, mask=MASK)[0].masked_fill(~MASK[..., None], torch.nan)
    best, marginals = crf.decode(emissions, structure, MASK), crf.marginals(emissions, structure, MASK)
    log_z, loss = crf.log_partition(emissions, structure, MASK), crf(emissions, structure, best, reduction="none")
    for row, here in enumerate(MASK[:2]):
        twin = enumerated(emissions[row, here], factors[row])
        assert log_z[row].item() == pytest.approx(twin.log_partition, abs=1e-5)
        assert loss[row].item() == pytest.approx(twin.log_partition - twin.scores.max(), abs=1e-5)
        assert array(marginals[row, here][-1]) == pytest.approx(twin.marginal([int(here.sum()) - 1]), abs=1e-5)
        if crf.inference.engine == "auto":
            drawn = crf.sample(emissions, structure, 1000, MASK)[:, row, -1]
            assert drawn.bincount(minlength=3).numpy() / 1000 == pytest.approx(array(marginals[row, -1]), abs=0.06)
    assert log_z[2] == loss[2] == 0 and (best[~MASK] == SKIP).all() and not marginals[~MASK].any()
    close(crf(emissions, structure, best, reduction="token_mean"), loss.sum() / 8)
    close(crf(emissions, structure, best), loss.mean())


@pytest.mark.parametrize("case", [case for case in CASES if "loopy" not in case])
def test_gradients(case):
    (crf, structure, _), (emissions, _) = CASES[case](), batch(mask=MASK)
    full = crf.sample(emissions, structure, 1, MASK)[0]
    assert gradcheck(crf, lambda emissions: crf.log_partition(emissions, structure, MASK), emissions)
    for labels in (full, full.masked_fill(torch.arange(5) == 3, UNKNOWN)):
        assert gradcheck(crf, lambda emissions, y=labels: crf(emissions, structure, y, MASK, "none"), emissions)


def test_each_clique_has_a_gradient_of_its_own():
    (crf, structure, _), (emissions, labels) = cliques(), batch(mask=MASK)
    own = torch.randn(5, 3, 3, dtype=torch.float64, requires_grad=True)
    assert gradcheck(crf, lambda own: crf(emissions, {**structure, "pairs": (PAIRS, own)}, labels, MASK), own)


def test_cliques_and_their_scores_may_come_in_tuples_or_lists():
    layer, emissions, scores = randomised(GraphCRF(3, {"pairs": 2})), batch()[0], torch.randn(2, 3, 3)
    lines = (0, 0, 1), (1, 0, 2)
    for given, expected in ((lines, torch.tensor(lines)), ([torch.tensor(lines), scores], (lines, scores))):
        assert layer.log_partition(emissions, {"pairs": given}).equal(
            layer.log_partition(emissions, {"pairs": expected})
        )


def test_a_skip_chain_without_skips_is_its_chain():
    crf, (emissions, _) = randomised(SkipChainCRF(BIO, "BIO")), batch(mask=MASK)
    labels = crf.chain.decode(emissions, MASK)
    close(crf(emissions, -KEYS.abs(), labels), crf.chain(emissions, labels))


@pytest.mark.parametrize("case", ["all of a tree", "skip-chain"])
@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (3, 1)])
def test_batches_with_no_cliques(case, shape):
    (crf, _, _), (emissions, labels) = CASES[case](), batch(mask=torch.ones(shape))
    crf(emissions, torch.full(shape, -1), labels * 0).backward()
    assert crf.decode(emissions, torch.full(shape, -1)).shape == shape == emissions.grad.shape[:2]


def test_crossing_skips_are_approximated_unless_exactness_is_asked_for():
    crf, keys, emissions = SkipChainCRF(9), torch.randint(40, (1, 300)), torch.zeros(1, 300, 9)
    assert crf.log_partition(emissions, keys).item() == pytest.approx(300 * np.log(9))
    with pytest.raises(DataError, match="an exact answer needs a junction tree"):
        SkipChainCRF(9, inference="junction_tree").log_partition(emissions, keys)


def test_second_derivatives_are_refused():
    (crf, parents, _), (emissions, labels) = tree(), batch(mask=MASK)
    loss = crf(emissions, parents, labels, MASK)
    [gradient] = torch.autograd.grad(loss, emissions, create_graph=True)
    for result in (gradient, crf.marginals(emissions, parents, MASK)):
        with pytest.raises(NotImplementedError, match="second derivatives"):
            (loss + result.square().sum()).backward(retain_graph=True)


def test_bad_input_is_placed():
    emissions, labels = torch.zeros(2, 3, 3), torch.zeros(2, 3, dtype=torch.int64)
    trees, skips, pairs, roots = TreeCRF(3), SkipChainCRF(BIO, "BIO"), GraphCRF(3, {"pairs": 2}), labels - 1
    second, line = torch.tensor([[0, 0, 0], [0, 1, 0]]), torch.arange(-1, 2).expand(2, 3)
    sets, trees.edges.data[0, 2] = torch.eye(3).bool()[2 * second], -torch.inf
    calls = {
        "row 1, position 1: the emission of label 0 is inf": lambda: trees.decode(
            1 / (1 - second[..., None] - emissions), roots
        ),
        "row 1, position 1: every emission is -inf": lambda: trees.decode(
            (1 - second[..., None] - emissions).log(), roots
        ),
        "row 1, position 1: label 3 is out of range": lambda: trees(emissions, roots, 3 * second),
        "row 1, position 1: the parent 3 is neither": lambda: trees.decode(emissions, 4 * second - 1),
        "row 1, position 1: its ancestors form a cycle": lambda: trees.decode(emissions, 2 * second - 1),
        r"parents must have the shape \(2, 3\)": lambda: trees.decode(emissions, roots.T),
        r"row 1, position 1: the gold is forbidden: the labels \[0, 2\]": lambda: trees(emissions, line, 2 * second),
        "row 1, position 1: the gold is forbidden: label 'I-X' cannot": lambda: skips(emissions, roots, sets),
        "row 1, position 1: no labelling obeys": lambda: skips.decode(sets.float().log(), roots),
        "keys must be a tensor of integers, not torch.bool": lambda: skips.decode(emissions, second > 0),
        r"a dict with the keys \['pairs'\]": lambda: pairs.decode(emissions, {}),
        r"shape \(cliques, 3\)": lambda: pairs.decode(emissions, {"pairs": [[0, 1]]}),
        r"row 1, positions \[0, 3\] are not in": lambda: pairs.decode(emissions, {"pairs": [[1, 0, 3]]}),
        r"row 1, positions \[2, 2\]: a position is repeated": lambda: pairs.decode(emissions, {"pairs": [[1, 2, 2]]}),
        r"row 1, positions \[0, 2\]: the score at \[0, 0\] is nan": lambda: pairs.decode(
            emissions, {"pairs": ([[1, 0, 2]], emissions[:1] / 0)}
        ),
    }
    for message, call in calls.items():
        with pytest.raises(DataError, match=message):
            call()


@pytest.fixture
def mixed():
    """Two state counts, a cycle, a constraint, equal shared tables, a constant, and scores for parts of a call."""
    graph = FactorGraph()
    y, z = graph.add_variables(4, 3), graph.add_variables(["z"], ["off", "on"])
    nodes = graph.add_factors(y[::-1, None], np.zeros(3))
    links, skips = (graph.add_factors(s, np.zeros((3, 3))) for s in ([[0, 1], [1, 2], [2, 3]], [[0, 2], [1, 3]]))
    gate = graph.add_factor([0, *z, 3], np.where(np.eye(3)[:, None] * [[0], [1]], -np.inf, 0.5))
    constant, nothing = graph.add_factor([], 0.25), graph.add_factors(np.empty((0, 2), int), np.zeros((3, 3)))
    ids = [nodes, links, skips, gate, constant, nothing, [links[1], skips[0]]]
    shapes = [(4, 3), (3, 3), (3, 3), (3, 2, 3), (), (3, 3), (2, 3, 3)]
    return graph, ids, [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def test_a_factor_graph_equals_enumeration(mixed):
    graph, ids, tensors = mixed
    factors = list(graph.factors())
    for own, tensor in zip(map(np.atleast_1d, ids), tensors):
        for place, factor in enumerate(own):
            scope = factors[factor][0]
            factors.append((scope, array(tensor if tensor.dim() == len(scope) else tensor[place])))
    twin, crf, scores = Enumeration(graph.states, factors), FactorCRF(graph), list(zip(ids, tensors))
    graph.add_variables(1)
    for layer in (crf, copy.deepcopy(crf), pickle.loads(pickle.dumps(crf))):
        assert layer.log_partition(scores).item() == pytest.approx(twin.log_partition)
    assert crf(scores, torch.tensor([0, 1, 2, 1, 1])).item() == pytest.approx(
        twin.log_partition - twin.score([0, 1, 2, 1, 1])
    )
    loss = crf(scores, {"z": "on", 1: {0, 2}})
    assert (-loss).exp().item() == pytest.approx(twin.probability({4: [1], 1: [0, 2]}))
    close(crf.log_partition(scores) - crf.log_partition(scores, {"z": "on", 1: {0, 2}}), loss)
    assert crf.infer(scores).log_partition == pytest.approx(twin.log_partition)
    assert crf.infer(scores).marginals["z"] == pytest.approx(twin.marginal([4]))


@pytest.mark.parametrize("count", [6, 7])
def test_a_factor_graph_has_gradients(mixed, count):
    graph, ids, tensors = mixed
    crf = FactorCRF(graph)

    def results(*tensors):
        scores = list(zip(ids, tensors))
        return crf.log_partition(scores, {0: 1}), crf(scores, [0, 1, 2, 1, 1]), crf(scores, {"z": "on"})

    assert torch.autograd.gradcheck(results, tensors[:count], fast_mode=True)


@pytest.mark.parametrize("form", ["scaled", "multiples", "equal"])
@pytest.mark.parametrize("scopes", [[(0, 1), (1, 2), (2, 3)], [(0, 1), (1, 2), (2, 3), (3, 0)] * 8], ids=len)
@pytest.mark.parametrize("is_shared", [False, True])
def test_scores_add_to_tables_of_any_form(form, scopes, is_shared):
    random, graph = np.random.default_rng(0), FactorGraph()
    scales = np.ones(len(scopes)) if form == "equal" else random.normal(size=len(scopes))
    tables = scales[:, None, None] * np.eye(3)
    graph.add_variables(4, 3)
    ids = graph.add_factors(scopes, np.eye(3), scales=scales) if form == "scaled" else graph.add_factors(scopes, tables)
    added = torch.tensor(random.normal(size=(3, 3) if is_shared else tables.shape) / 4, requires_grad=True)
    twin, crf = Enumeration(graph.states, zip(scopes, tables + array(added))), FactorCRF(graph)
    log_z = crf.log_partition([(ids, added)])
    log_z.backward()
    marginals = np.array([twin.marginal(scope) for scope in scopes])
    assert log_z.item() == pytest.approx(twin.log_partition)
    assert array(added.grad) == pytest.approx(marginals.sum(axis=0) if is_shared else marginals)
    assert crf.infer([(ids, added)]).log_partition == pytest.approx(twin.log_partition)
    assert crf([(ids, added)], [0, 1, 1, 2]).item() == pytest.approx(twin.log_partition - twin.score([0, 1, 1, 2]))


def test_a_factor_graphs_bad_input_is_placed(mixed):
    graph, ids, tensors = mixed
    calls = {
        r"scores\[0\] must have the shape \(3,\), or \(4, 3\)": ([(ids[0], tensors[1])], {}),
        r"scores\[0\] must be a pair": (tensors, {}),
        "factor ids are integers from 0 to 10": ([(11, tensors[1])], {}),
        r"factor 4: the score at \[0, 0\] is nan": ([(ids[1], tensors[1] * torch.nan)], {}),
        "the evidence is impossible: factor 9": ([], [0, 0, 0, 0, 1]),
    }
    for message, arguments in calls.items():
        with pytest.raises(DataError, match=message):
            FactorCRF(graph)(*arguments)
