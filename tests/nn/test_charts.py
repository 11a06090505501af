"""The layers of trees and segments."""

import warnings

import numpy as np
import pytest
import torch

from gmcrf import DataError, Grammar, infer_segments, infer_tree
from gmcrf.nn import GrammarCRF, SemiMarkovCRF, SpanCRF

RULES = {("S", "S", "A"): 0.3, ("S", "A"): -0.4, ("S", "A", "S"): 0.1, ("A", "W"): 0.2, ("A", "S", "W"): -1.0}
GRAMMAR = Grammar(RULES, "S", ["W"])
LENGTHS = [4, 1, 0, 3]


def case(kind, dtype=torch.float64):
    """A layer, padded scores, and the same distribution for one row from numpy."""
    torch.manual_seed(0)
    scores = torch.randn(len(LENGTHS), 4, 2 if kind == "segments" else 4, 3, dtype=dtype)
    if kind != "segments":
        layer, grammar = (SpanCRF(3), None) if kind == "spans" else (GrammarCRF(GRAMMAR), GRAMMAR)
        layer.to(dtype).reset_parameters()
        return layer, scores, lambda row, n: infer_tree(scores[row, :n, :n].numpy(force=True), grammar)
    layer = SemiMarkovCRF(3).to(dtype)
    tables = [torch.nn.init.normal_(p).numpy(force=True) for p in (layer.transitions, *list(layer.parameters())[:2])]
    return layer, scores, lambda row, n: infer_segments(scores[row, :n].numpy(force=True), *tables)


KINDS = pytest.mark.parametrize("kind", ["spans", "grammar", "segments"])


@KINDS
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_rows_agree_with_single_inputs(kind, dtype, tolerance):
    layer, scores, single = case(kind, dtype)
    scores[1, 1:] = scores[2] = torch.nan
    rows = [single(row, n) for row, n in enumerate(LENGTHS)]
    best = layer.decode(scores, torch.tensor(LENGTHS))
    assert best == [row.best() for row in rows]
    assert layer.log_partition(scores, LENGTHS).tolist() == pytest.approx(
        [r.log_partition for r in rows], abs=tolerance
    )
    assert layer.entropy(scores, LENGTHS).tolist() == pytest.approx([row.entropy for row in rows], abs=tolerance)
    assert [[s for s, _ in own] for own in layer.n_best(scores, 3, LENGTHS)] == [
        [s for s, _ in r.n_best(3)] for r in rows
    ]
    for gold in (best, [{(0, 2)}, None, None, best[3]]):
        losses = [-row.log_probability(own) for row, own in zip(rows, gold)]
        assert layer(scores, gold, LENGTHS, "none").tolist() == pytest.approx(losses, abs=tolerance)
        assert layer(scores, gold, LENGTHS, "token_mean").item() == pytest.approx(sum(losses) / 8, abs=tolerance)
    with torch.inference_mode():
        marginals = layer.marginals(scores, LENGTHS)
    for own, row in zip(marginals.numpy(force=True), rows):
        expected = np.zeros_like(own)
        expected[tuple(map(slice, row.marginals.shape))] = row.marginals
        np.testing.assert_allclose(own, expected, atol=tolerance)
    for drawn in layer.sample(scores, 3, LENGTHS):
        assert all(row.probability(own) > 0 for row, own in zip(rows, drawn))
    assert (1, 3) in [span[:2] for span in layer.decode(scores, LENGTHS, [{(1, 3)}, None, None, None])[0]]


@KINDS
def test_gradients_match_finite_differences(kind):
    layer, scores, _ = case(kind)
    best, names = layer.decode(scores, LENGTHS), [name for name, _ in layer.named_parameters()]
    for gold in (best, [{(0, 2)}, None, None, best[3]]):

        def losses(scores, *weights, gold=gold):
            return torch.func.functional_call(layer, dict(zip(names, weights)), (scores, gold, LENGTHS, "none"))

        assert torch.autograd.gradcheck(losses, (scores.requires_grad_(), *layer.parameters()), fast_mode=True)


def test_many_rows_are_solved_in_blocks():
    torch.manual_seed(0)
    scores, lengths = torch.randn(40, 30, 30, 5, requires_grad=True), torch.randint(1, 31, (40,))
    layer = SpanCRF(5)
    gold = layer.decode(scores, lengths)
    losses = layer(scores, gold, lengths, "none")
    [gradient] = torch.autograd.grad(losses.sum(), scores)
    for row in (0, 17, 39):
        loss = layer(scores[row : row + 1], gold[row : row + 1], lengths[row : row + 1])
        assert loss.item() == losses[row].item()
        assert torch.equal(torch.autograd.grad(loss, scores)[0][row], gradient[row])


@pytest.fixture
def torch_struct():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield pytest.importorskip("torch_struct")


def test_trees_agree_with_torch_struct(torch_struct):
    torch.manual_seed(0)
    scores, lengths = torch.randn(3, 12, 12, 4, dtype=torch.float64), torch.tensor([12, 7, 2])
    theirs, ours = torch_struct.TreeCRF(scores.clone(), lengths), SpanCRF(4)
    torch.testing.assert_close(ours.log_partition(scores, lengths), theirs.partition)
    torch.testing.assert_close(ours.marginals(scores, lengths), theirs.marginals)
    torch.testing.assert_close(ours.entropy(scores, lengths), theirs.entropy)
    best = [{(i, j + 1, label) for i, j, label in row.nonzero().tolist()} for row in theirs.argmax]
    assert list(map(set, ours.decode(scores, lengths))) == best


def test_segments_agree_with_torch_struct(torch_struct):
    """Its potentials are [position, length, current, previous], and it sums over a label before the start."""
    torch.manual_seed(0)
    scores, ours = torch.randn(2, 9, 3, 4, dtype=torch.float64), SemiMarkovCRF(4).double()
    torch.nn.init.normal_(ours.transitions)
    ours.start_transitions.data = ours.transitions.logsumexp(0).detach()
    edges = torch.nn.functional.pad(scores, (0, 0, 1, 0))[..., None] + ours.transitions.detach().T
    theirs = torch_struct.SemiMarkovCRF(edges)
    torch.testing.assert_close(ours.log_partition(scores), theirs.partition)
    torch.testing.assert_close(ours.marginals(scores), theirs.marginals[:, :, 1:].sum(-1))


@KINDS
def test_bad_input_names_its_place(kind):
    layer, scores, _ = case(kind)
    with pytest.raises(DataError, match="row 3: its length is 5"):
        layer.decode(scores, [4, 4, 4, 5])
    with pytest.raises(DataError, match="must have the shape"):
        layer.decode(scores[..., :2])
    with pytest.raises(DataError, match="4 sequences but 1 lists"):
        layer(scores, [None])
    with pytest.raises(DataError, match="row 0: the gold is forbidden"):
        layer(scores, [{(0, 2), (1, 3)}, None, None, None])
    scores[3, 0, 1, 2] = torch.nan
    with pytest.raises(DataError, match=r"scores\[3, 0, 1, 2\] is nan"):
        layer.log_partition(scores)


def test_a_long_gold_segment_is_named():
    with pytest.raises(DataError, match=r"\(1, 4, 'PER'\) is longer than the maximum of 2"):
        SemiMarkovCRF(["O", "PER"])(torch.zeros(1, 4, 2, 2), [[(0, 1, "O"), (1, 4, "PER")]])


def test_a_tree_that_the_grammar_lacks_is_refused():
    tree = [(0, 2, "S"), (0, 1, "W"), (1, 2, "W")]
    with pytest.raises(DataError, match="row 0: the gold is forbidden"):
        GrammarCRF(GRAMMAR)(torch.zeros(1, 2, 2, 3), [tree])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("spread", [0.0, 25.0, 36.0, 100.0])
def test_a_constant_on_a_span_of_every_tree_changes_only_log_z(level, dtype, spread):
    """Single words and the root are in every tree. Their sums over labels go in and out of the unshifted range."""
    random = torch.Generator().manual_seed(0)
    scores = torch.randint(-16, 16, (4, 6, 6, 19), generator=random).to(dtype) / 8
    shifts = torch.diag_embed(torch.randint(-1, 2, (4, 6), generator=random) * spread)
    shifts[:, 0, -1] = spread * torch.tensor([1, -1, 1, -1])
    layer, shifted = SpanCRF(19), scores + shifts[..., None]
    torch.testing.assert_close(layer.log_partition(shifted), layer.log_partition(scores) + shifts.sum((1, 2)))
    torch.testing.assert_close(layer.marginals(shifted), layer.marginals(scores), rtol=1e-5, atol=0)
