"""The layers' methods as views of their distribution. tests/structures/test_contract.py checks its answers."""

import numpy as np
import pytest
import torch

from gmcrf import DataError, FactorGraph, nn
from gmcrf.extend import ArrayEngine
from gmcrf.nn import SKIP, UNKNOWN
from tests.nn.padded import MASK, batch, randomised
from tests.structures.custom import Gaps, Permutation

BIO = ["O", "B-X", "I-X"]
PARENTS = torch.arange(-1, 3).expand(6, 4)
close = torch.testing.assert_close


@pytest.fixture(params=["auto", "torch", "skip-chain"])
def case(request):
    """A layer of tokens under the BIO scheme, and its inputs before the mask."""
    torch.manual_seed(0)
    if request.param == "skip-chain":
        return randomised(nn.SkipChainCRF(BIO, "BIO")), (batch()[0], PARENTS % 2)
    return randomised(nn.ChainCRF(BIO, "BIO", backend=request.param)), (batch()[0],)


def test_views_of_tokens(case):
    layer, inputs = case
    d, allowed = layer.distribution(*inputs, MASK), torch.tensor([[UNKNOWN, UNKNOWN, 1, 2]] * 6)
    close(layer.entropy(*inputs, mask=MASK), d.entropy)
    close(layer.decode(*inputs, MASK, allowed=allowed), d.given(allowed).best())
    close(layer.marginals(*inputs, MASK, allowed), d.given(allowed).marginals)
    close(layer(*inputs, allowed, MASK, "token_mean"), d.loss(allowed, "token_mean"))
    paths, probabilities = layer.n_best(*inputs, 4, MASK)
    assert [len(ranked) for ranked in d.n_best(4)] == [4, 4, 4, 4, 2, 1]
    for row, ranked in enumerate(d.n_best(4)):
        close(list(zip(paths[:, row], probabilities[:, row]))[: len(ranked)], ranked)
        assert (paths[len(ranked) :, row] == SKIP).all() and not probabilities[len(ranked) :, row].any()


def test_evidence_adds_up(case):
    layer, inputs = case
    first, second = torch.full((2, 6, 4), UNKNOWN)
    first[:, 0], second[:, 3] = 1, 0
    d = layer.distribution(*inputs, MASK)
    close(d.given(first).given(second).log_partition, d.given(first.maximum(second)).log_partition)
    with pytest.raises(DataError, match="row 0"):
        d.given(first).given(torch.zeros_like(first)).best()


def test_an_impossible_answer_spoils_no_other_row(case):
    layer, inputs = case
    d, labels = layer.distribution(*inputs, MASK), torch.zeros(6, 4, dtype=torch.int64)
    expected = d.log_probability(labels.clone())[1:]
    labels[0, 0] = 2
    log_p = d.log_probability(labels)
    assert log_p[0] == -torch.inf
    close(log_p[1:], expected)
    close(*(torch.autograd.grad(part.sum(), inputs[0], retain_graph=True) for part in (log_p[1:], expected)))
    with pytest.raises(DataError, match="row 0, position 0: the gold is forbidden"):
        d.loss(labels)


@pytest.mark.parametrize(("label", "message"), [(SKIP, "the label is -100, but"), (3, "label 3 is out of range")])
def test_an_answer_needs_a_label_for_each_token(case, label, message):
    layer, inputs = case
    d, labels = layer.distribution(*inputs, MASK), torch.zeros(6, 4, dtype=torch.int64)
    labels[1, 2] = label
    for verb in (d.log_probability, d.given, d.loss):
        with pytest.raises(DataError, match=f"row 1, position 2: {message}"):
            verb(labels)


def test_seeds(case):
    layer, inputs = case
    d = layer.distribution(*inputs, MASK)
    for seed in (int, np.random.default_rng, torch.Generator().manual_seed, lambda n: torch.manual_seed(n) and None):
        first, again, other = (d.sample(9, seed(n)) for n in (1, 1, 2))
        assert first.shape == (6, 9, 4) and first.equal(again) and not first.equal(other)


def test_a_loss_of_ones_own_reads_the_names(case):
    layer, inputs = case
    best = layer.distribution(*inputs, MASK).best(lambda true, predicted: predicted != "B-X")
    close(best, torch.where(MASK, 1, SKIP))


def test_a_distribution_has_its_rows_first():
    layer, (emissions, labels) = nn.ChainCRF(3, batch_first=False), batch()
    turned, expected = emissions.transpose(0, 1), nn.ChainCRF(3).distribution(emissions, MASK)
    close(layer.distribution(turned, MASK.T).log_probability(labels), expected.log_probability(labels))
    close(layer.decode(turned, MASK.T, labels.T), labels.masked_fill(~MASK, SKIP).T)
    close(layer.entropy(turned, MASK.T), expected.entropy)
    assert layer.sample(turned, 2, MASK.T).shape == (2, 4, 6)


class Greedy(ArrayEngine):
    def best(self, component):
        return component.nodes.argmax(axis=1)


@pytest.mark.parametrize("inference", [Greedy(), [Greedy()]])
def test_an_engine_that_only_maximises_decodes(inference):
    layer, (emissions, labels) = randomised(nn.TreeCRF(3, inference=inference)), batch()
    close(layer.decode(emissions, PARENTS, MASK), emissions.argmax(dim=2).masked_fill(~MASK, SKIP))
    with pytest.raises(DataError, match="need an engine that sums, not Greedy"):
        layer(emissions, PARENTS, labels)
    graph = FactorGraph()
    nodes = graph.add_factors(graph.add_variables(4, 3)[:, None], np.zeros(3))
    close(nn.FactorCRF(graph, inference=inference).decode([(nodes, emissions[0])]), emissions[0].argmax(dim=1))


def test_views_of_a_factor_graph_have_no_rows():
    graph, table = FactorGraph(), torch.randn(3, 3, dtype=torch.float64, requires_grad=True)
    graph.add_variables(3, 3)
    scores = [(graph.add_factors([[0, 1], [1, 2], [2, 0]], np.zeros((3, 3))), table)]
    layer, evidence = nn.FactorCRF(graph), {0: 1}
    posterior = layer.infer(scores, evidence)
    assert layer.decode(scores, evidence).tolist() == posterior.best().tolist()
    assert layer.entropy(scores, evidence).item() == pytest.approx(posterior.entropy)
    close(layer.marginals(scores, evidence), torch.from_numpy(posterior.marginals[:]))
    assert [p.item() for _, p in layer.n_best(scores, 2, evidence)] == pytest.approx(
        [p for _, p in posterior.n_best(2)]
    )
    assert layer.sample(scores, 5, evidence)[:, 0].tolist() == [1] * 5
    log_z = nn.log_partition(graph, scores, evidence)
    assert log_z.shape == () and log_z.item() == pytest.approx(posterior.log_partition)
    close(torch.autograd.grad(log_z, table)[0], torch.from_numpy(posterior.factor_marginals[:].sum(axis=0)))


def test_the_layer_of_a_custom_structure_refuses_bad_input():
    layer, scores = nn.StructuredCRF(Permutation()), torch.zeros(2, 3, 3, 2)
    assert layer(scores, [[2, 0, 1], [None, 0]], [3, 2], "none").exp().tolist() == pytest.approx([6, 2])
    calls = {
        "row 1: the gold is forbidden": lambda: layer(scores, [[0, 1, 2], [0, 0, 1]]),
        r"shape \(batch, length, length, 2\), not \(2, 3, 2\)": lambda: layer.decode(scores[:, 0]),
        r"shape \(batch, length, length, 2\), not \(2, 3, 2, 2\)": lambda: layer.decode(scores[:, :, :2]),
        r"scores\[0, 0, 0, 0\] is nan": lambda: layer.decode(scores / 0),
        "read the same positions": lambda: nn.StructuredCRF(Gaps()).decode(torch.zeros(1, 2, 2, 3)),
    }
    for message, call in calls.items():
        with pytest.raises(DataError, match=message):
            call()
    with pytest.raises(TypeError, match="needs an instance"):
        nn.StructuredCRF(Permutation)
