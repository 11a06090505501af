"""The stand-in equals pytorch-crf where that is right, and is right on the awkward inputs where that is not."""

import io
import pickle

import pytest
import torch
import torchcrf

from gmcrf.compat.torchcrf import CRF
from gmcrf.nn import UNKNOWN
from tests.nn.conftest import one_thread  # noqa: F401
from tests.oracle import Recursion

close = torch.testing.assert_close
MASK = torch.arange(6) < torch.tensor([[6], [4], [1]])


@pytest.fixture(params=["auto", "torch"])
def make(request):
    def make(tags=4, shape=MASK.shape):
        torch.manual_seed(0)
        crf = CRF(tags, batch_first=True)
        crf.backend = request.param
        for parameter in crf.parameters():
            torch.nn.init.normal_(parameter)
        return crf, torch.randn(*shape, tags, requires_grad=True), torch.randint(tags, shape)

    return make


def original(crf):
    theirs = torchcrf.CRF(crf.num_tags, crf.batch_first).double()
    theirs.load_state_dict(crf.state_dict())
    return theirs


def assert_equals_each_row_alone(crf, emissions, tags, mask, kept=None):
    """As pytorch-crf has it, in float64, for the row's tokens without any padding."""
    theirs, kept = original(crf), mask.bool() if kept is None else kept
    rows = [(emissions[row, here][None].double(), tags[row, here][None]) for row, here in enumerate(kept)]
    whole = [torch.ones_like(own, dtype=torch.bool) for _, own in rows]
    expected = torch.stack([theirs(*row, here) for row, here in zip(rows, whole)])
    found = crf(emissions, tags, mask, reduction="none")
    close(found, expected.float())
    assert crf.decode(emissions, kept) == [theirs.decode(row[0], here)[0] for row, here in zip(rows, whole)]
    return found


def assert_finite_gradients(crf, emissions, likelihoods):
    assert all(part.isfinite().all() for part in torch.autograd.grad(likelihoods.sum(), [emissions, *crf.parameters()]))


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
def test_values_gradients_and_paths_agree(batch_first, reduction):
    crf = CRF(4, batch_first).double()
    theirs, mask = original(crf), MASK if batch_first else MASK.T
    emissions, tags = torch.randn(*mask.shape, 4).double().requires_grad_(), torch.randint(4, mask.shape)
    values = [layer(emissions, tags, mask=mask, reduction=reduction) for layer in (crf, theirs)]
    close(*values)
    close(*(torch.autograd.grad(v.square().sum(), [emissions, *m.parameters()]) for v, m in zip(values, (crf, theirs))))
    assert crf.decode(emissions, mask=mask) == theirs.decode(emissions, mask=mask)


def test_the_interface_agrees():
    crf, theirs = CRF(5), torchcrf.CRF(num_tags=5)
    assert (repr(crf), crf.batch_first, list(crf.state_dict())) == (repr(theirs), False, list(theirs.state_dict()))
    for layer in (crf, theirs):
        torch.manual_seed(0)
        layer.reset_parameters()
    close(crf.state_dict(), theirs.state_dict())
    arguments = {"emissions": torch.randn(3, 2, 5), "tags": torch.ones(3, 2).long(), "mask": torch.ones(3, 2).bool()}
    close(crf(**arguments), theirs(**arguments))
    with pytest.raises(ValueError, match="positive"):
        CRF(0)


@pytest.mark.parametrize(
    "mask",
    [MASK, MASK.flip(1), MASK[:, [0, 5, 2, 4, 1, 3]], MASK.long(), MASK.byte(), MASK.float()],
    ids=["right padding", "left padding", "holes", "int64", "uint8", "float"],
)
def test_masks(make, mask):
    assert_equals_each_row_alone(*make(), mask)


@pytest.mark.parametrize("length", [1, 6])
def test_no_mask_and_no_warning(make, length):
    crf, emissions, tags = make(shape=(3, length))
    assert_equals_each_row_alone(crf, emissions, tags, None, torch.ones(3, length).bool())
    assert crf.decode(emissions) == crf.decode(emissions, torch.ones(3, length))


def test_a_fully_masked_row_has_no_loss_and_an_empty_path(make):
    (crf, emissions, tags), mask = make(), MASK & torch.tensor([[True], [False], [True]])
    assert crf(emissions, tags, mask, "none")[1] == 0
    assert list(map(len, crf.decode(emissions, mask))) == [6, 0, 1]


def test_length_0(make):
    crf, emissions, tags = make(shape=(2, 0))
    assert crf.decode(emissions) == [[], []] and crf(emissions, tags) == 0


def test_minus_100_under_the_mask_is_ignored(make):
    crf, emissions, tags = make()
    assert_equals_each_row_alone(crf, emissions, tags.masked_fill(~MASK, -100), MASK)


def test_minus_100_with_120_tags_skips_the_position_and_an_unknown_tag_does_not(make):
    crf, emissions, tags = make(120)
    tags[0, 2] = -100
    assert_equals_each_row_alone(crf, emissions, tags, MASK, MASK & (tags != -100))
    each = tags[:1].repeat(120, 1)
    each[:, 2], tags[0, 2] = torch.arange(120), UNKNOWN
    close(crf(emissions[:1], tags[:1]), crf(emissions[:1].expand(120, -1, -1), each, reduction="none").logsumexp(0))


@pytest.mark.parametrize("tag", [-1, 4])
def test_a_tag_out_of_range(make, tag):
    crf, emissions, tags = make()
    tags[1, 2] = tag
    with pytest.raises(IndexError, match=f"row 1, position 2: label {tag} is out of range for 4 labels"):
        crf(emissions, tags, MASK)


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_padded_emissions_have_no_effect(make, value):
    crf, emissions, tags = make()
    emissions.data[~MASK] = value
    assert_finite_gradients(crf, emissions, assert_equals_each_row_alone(crf, emissions, tags, MASK))


def test_a_nan_emission_in_decode(make):
    crf, emissions, _ = make()
    emissions.data[1, 3, 2] = torch.nan
    with pytest.raises(ValueError, match="row 1, position 3: the emission of label 2 is nan"):
        crf.decode(emissions, MASK)


def test_minus_infinity_as_bio_constraints(make):
    crf, emissions, _ = make(3)
    crf.start_transitions.data[2] = crf.transitions.data[0, 2] = -torch.inf
    tags = torch.tensor([[0, 1, 2, 2, 0, 1]] * 3)
    assert_finite_gradients(crf, emissions, assert_equals_each_row_alone(crf, emissions, tags, torch.ones(3, 6)))


def test_a_forbidden_transition_met_only_in_padding(make):
    crf, emissions, _ = make()
    crf.transitions.data[0, 0] = -torch.inf
    assert_finite_gradients(crf, emissions, assert_equals_each_row_alone(crf, emissions, MASK.long(), MASK))


def test_an_emission_that_forbids_one_tag(make):
    crf, emissions, tags = make()
    emissions.data[:, 2, 3], tags[:, 2] = -torch.inf, 0
    assert_finite_gradients(crf, emissions, assert_equals_each_row_alone(crf, emissions, tags, MASK))


def test_bfloat16_emissions_under_a_float32_layer(make):
    crf, emissions, tags = make()
    assert_equals_each_row_alone(crf, emissions.bfloat16(), tags, MASK)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_a_half_precision_layer_on_512_tokens(make, dtype):
    crf, emissions, tags = make(9, (1, 512))
    crf, emissions, mask = crf.to(dtype), emissions.to(dtype), torch.ones(1, 512).bool()
    theirs, wide = original(crf), emissions.double()
    close(crf(emissions, tags), theirs(wide, tags, mask).float())
    # Rounded scores can tie, so paths are compared by their likelihoods.
    close(*(theirs(wide, torch.tensor(layer.decode(wide, mask)), mask) for layer in (crf, theirs)))


@torch.no_grad()
def test_10000_confident_tokens(make):
    crf, emissions, tags = make(4, (1, 10_000))
    crf.reset_parameters()
    emissions += 13 * torch.eye(4)[tags]
    nodes = emissions[0].double()
    nodes[0], nodes[-1] = nodes[0] + crf.start_transitions, nodes[-1] + crf.end_transitions
    twin = Recursion(nodes.numpy(), crf.transitions.numpy())
    assert crf(emissions, tags).item() == pytest.approx(twin.score(tags[0].numpy()) - twin.log_partition, abs=2e-3)


def test_a_shape_mismatch(make):
    crf, emissions, tags = make()
    with pytest.raises(ValueError, match=r"\(3, 6\), to go with emissions of \(3, 6, 4\), not \(3, 5\)"):
        crf(emissions, tags[:, :5])


def test_pickle(make):
    crf, emissions, tags = make()
    close(pickle.loads(pickle.dumps(crf))(emissions, tags, MASK), crf(emissions, tags, MASK))


def test_export_takes_the_place_of_scripting(make):
    crf, emissions, tags = make(shape=(3, 3))
    file, mask = io.BytesIO(), MASK[:, 2:5].contiguous()
    torch.export.save(torch.export.export(crf, (emissions, tags, torch.ones(3, 3).bool())), file)
    close(torch.export.load(file).module()(emissions, tags, mask), crf(emissions, tags, mask))
