"""One contract for the chain layer's backends."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch

from gmcrf import DataError
from gmcrf.labels import schemes
from gmcrf.nn import SKIP, UNKNOWN, ChainCRF
from gmcrf.nn.bridge import chains as chain_kernels
from gmcrf.nn.device_chain import backend as chain_torch
from tests.nn.padded import MASK, array, batch, chain_twins, gradcheck, randomised

BIO = ["O", "B-X", "I-X"]
close = torch.testing.assert_close


@pytest.fixture(params=["auto", "torch"])
def make(request):
    torch.manual_seed(0)
    return lambda labels=3, scheme="plain", dtype=torch.float64, **options: randomised(
        ChainCRF(labels, scheme, backend=request.param, **options), dtype
    )


@pytest.fixture(params=["plain", "BIO"])
def crf(request, make):
    return make(BIO, request.param)


def gradients(layer, loss, emissions):
    return torch.autograd.grad(loss, [emissions, *layer.parameters()])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_answers_equal_enumeration(crf, dtype):
    emissions, _ = batch(dtype=dtype)
    crf.to(dtype)
    labels = crf.sample(emissions, 1, MASK)[0]
    log_z, loss = crf.log_partition(emissions, MASK), crf(emissions, labels, reduction="none")
    marginals, best = crf.marginals(emissions, MASK), crf.decode(emissions, MASK)
    assert log_z.dtype == loss.dtype == marginals.dtype == dtype
    near = {"abs": 1e-5 if dtype is torch.float32 else 1e-12}
    for row, (twin, here) in enumerate(zip(chain_twins(crf, emissions), MASK)):
        assert log_z[row].item() == pytest.approx(twin.log_partition, **near)
        gold = twin.scores[twin.index(labels[row, here].tolist())]
        assert loss[row].item() == pytest.approx(twin.log_partition - gold, **near)
        assert best[row, here].tolist() == twin.labellings[twin.scores.argmax()].tolist()
        for t, found in enumerate(array(marginals[row, here])):
            assert found == pytest.approx(twin.marginal([t]), **near)
    assert (best[~MASK] == SKIP).all() and not marginals[~MASK].any()


@pytest.mark.parametrize("n", [1, 5, 90])
def test_n_best_lists_the_possible_paths_in_order(crf, n):
    emissions, _ = batch()
    paths, probabilities = crf.n_best(emissions, n, MASK)
    assert paths.shape == (n, *MASK.shape) and (paths[:, ~MASK] == SKIP).all()
    for row, (twin, here) in enumerate(zip(chain_twins(crf, emissions), MASK)):
        order = np.argsort(-twin.scores)[: min(n, twin.possible.sum())]
        assert paths[: len(order), row, here].tolist() == twin.labellings[order].tolist()
        assert array(probabilities[: len(order), row]) == pytest.approx(twin.probabilities[order])
        assert (paths[len(order) :, row] == SKIP).all() and not probabilities[len(order) :, row].any()


def test_samples_follow_the_distribution_and_the_seed(crf):
    emissions, _ = batch()
    samples, again = (crf.sample(emissions, 4000, MASK, torch.Generator().manual_seed(1)) for _ in range(2))
    assert samples.equal(again) and (samples[:, ~MASK] == SKIP).all()
    assert not crf.sample(emissions, 9, MASK).equal(crf.sample(emissions, 9, MASK))
    assert crf.sample(emissions, 0, MASK).shape == (0, *MASK.shape)
    for row, (twin, here) in enumerate(zip(chain_twins(crf, emissions), MASK[:-1])):
        drawn = np.ravel_multi_index(samples[:, row, here].T.numpy(), twin.states)
        assert twin.possible[drawn].all()
        assert np.bincount(drawn, minlength=len(twin.scores)) / 4000 == pytest.approx(twin.probabilities, abs=0.03)


def spelt(labelling):
    found = schemes.spans(BIO, np.array(labelling, np.int32), np.array([0, len(labelling)]), "BIO")
    return list(zip(found.start.tolist(), found.end.tolist()))


def test_a_span_has_the_probability_of_all_the_paths_that_spell_it(crf):
    emissions = batch()[0] + torch.tensor([0, 0, 1.5])
    found = crf.spans(emissions, MASK)
    assert sum(map(len, found)) > 3
    for spans, twin, here in zip(found, chain_twins(crf, emissions), MASK):
        positions, spellings = here.nonzero()[:, 0].tolist(), list(map(spelt, twin.labellings))
        assert spans == [
            (
                positions[s],
                positions[e - 1] + 1,
                "X",
                pytest.approx(twin.probabilities @ [(s, e) in x for x in spellings]),
            )
            for s, e in spellings[twin.scores.argmax()]
        ]


def test_partial_labels_sum_over_what_is_open(crf):
    emissions, _ = batch()
    labels = crf.decode(emissions, MASK).masked_fill(torch.rand(MASK.shape) < 0.4, UNKNOWN)
    is_given = (labels[..., None] == torch.arange(3)) | (labels[..., None] == UNKNOWN)
    several = is_given | (torch.rand(is_given.shape) < 0.3)
    for gold, allowed in ((labels, is_given), (several, several)):
        masked = chain_twins(crf, emissions.masked_fill(~allowed, -torch.inf))
        expected = [a.log_partition - b.log_partition for a, b in zip(chain_twins(crf, emissions), masked)]
        assert array(crf(emissions, gold, MASK, "none")) == pytest.approx(expected)
        assert gradcheck(crf, lambda emissions, gold=gold: crf(emissions, gold, MASK, "none"), emissions)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
def test_reductions_and_their_derivatives(crf, reduction):
    emissions, _ = batch()
    labels = crf.sample(emissions, 1, MASK)[0]
    each = crf(emissions, labels, reduction="none")
    expected = {"none": each, "sum": each.sum(), "mean": each.mean(), "token_mean": each.sum() / MASK.sum()}[reduction]
    close(crf(emissions, labels, reduction=reduction), expected)
    with torch.no_grad():
        close(crf(emissions, labels, reduction=reduction), expected)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert gradcheck(crf, lambda emissions: crf(emissions, labels, reduction=reduction), emissions, check)


def test_log_z_marginals_and_ranked_probabilities_have_gradients(crf):
    emissions, _ = batch()
    assert gradcheck(crf, lambda emissions: crf.log_partition(emissions, MASK), emissions)
    assert gradcheck(crf, lambda emissions: crf.marginals(emissions, MASK), emissions)
    assert gradcheck(crf, lambda emissions: crf.n_best(emissions, 3, MASK)[1], emissions)
    assert gradcheck(crf, lambda emissions: crf.entropy(emissions, MASK), emissions)


def test_a_gradient_penalty_has_a_gradient(make):
    crf, (emissions, labels) = make(), batch()

    def penalty(emissions):
        return torch.autograd.grad(crf(emissions, labels, MASK), emissions, create_graph=True)[0].square().sum()

    assert gradcheck(crf, penalty, emissions)
    assert gradients(crf, penalty(emissions), emissions)[3].abs().sum() > 1e-3


def test_backward_can_be_repeated_with_other_weights(make):
    crf, (emissions, labels) = make(), batch()
    losses = crf(emissions, labels, MASK, "none")
    whole, each, again = (
        torch.autograd.grad(losses, crf.transitions, weights.double(), retain_graph=True)[0]
        for weights in (torch.full((6,), 2), torch.eye(6)[1], torch.ones(6))
    )
    close(whole, 2 * again)
    close(each, gradients(crf, crf(emissions[1:2], labels[1:2], MASK[1:2]), emissions)[3])


def test_gradients_accumulate_over_passes(make):
    crf, (emissions, labels) = make(), batch()
    loss, expected = (
        crf(emissions, labels, MASK, "sum"),
        gradients(crf, 3 * crf(emissions, labels, MASK, "sum"), emissions),
    )
    for _ in range(3):
        loss.backward(retain_graph=True)
    close([part.grad for part in (emissions, *crf.parameters())], expected)


def test_first_subwords_give_the_word_level_chain(crf):
    words, firsts = (
        torch.randn(2, 3, 3, dtype=torch.float64),
        torch.tensor([[0, 1, 0, 1, 1, 0], [0, 1, 1, 0, 0, 1]]) > 0,
    )
    pieces = torch.randn(2, 6, 3, dtype=torch.float64).masked_scatter(firsts[..., None], words)
    labels = crf.decode(pieces, firsts)
    assert crf.names(labels) == crf.names(crf.decode(words))
    close(crf(pieces, labels, torch.ones(2, 6, dtype=torch.int64)), crf(words, crf.decode(words)))
    close(crf.marginals(pieces, firsts)[firsts].view(2, 3, 3), crf.marginals(words))


@pytest.mark.parametrize("rubbish", [torch.nan, torch.inf, -torch.inf])
def test_whatever_is_under_the_mask_has_no_effect(make, rubbish):
    crf, (clean, labels) = make(), batch()
    dirty = clean.detach().masked_fill(~MASK[..., None], rubbish).requires_grad_()

    def answers(emissions, labels):
        loss = crf(emissions, labels, MASK)
        second = gradients(crf, crf.marginals(emissions, MASK).square().sum(), emissions)
        return (
            loss,
            gradients(crf, loss, emissions),
            second,
            crf.n_best(emissions, 2, MASK),
            crf.decode(emissions, MASK),
        )

    close(answers(dirty, labels.masked_fill(~MASK, 999)), answers(clean, labels), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(0, 4), (2, 0), (0, 0)])
def test_a_batch_with_no_positions(make, shape):
    crf, (emissions, labels) = make(), batch(mask=torch.ones(shape))
    for reduction in ("mean", "token_mean"):
        loss = crf(emissions, labels, reduction=reduction)
        assert loss == 0 and not any(gradient.any() for gradient in gradients(crf, loss, emissions))
    assert crf.decode(emissions).shape == shape and crf.marginals(emissions).shape == emissions.shape
    assert crf.sample(emissions, 2).shape == crf.n_best(emissions, 2)[0].shape == (2, *shape)
    assert crf.spans(emissions) == [[]] * shape[0]


@pytest.mark.parametrize("scale", [50, 1e4])
def test_scores_far_apart(make, scale):
    crf, (emissions, labels) = make(dtype=torch.float32), batch(dtype=torch.float32)
    crf.transitions.data *= scale
    twins = chain_twins(crf, emissions * scale)
    assert array(crf.log_partition(emissions * scale, MASK)) == pytest.approx([t.log_partition for t in twins], 1e-5)
    assert array(crf.marginals(emissions * scale)[0, 1]) == pytest.approx(twins[0].marginal([1]), abs=1e-4)
    assert all(part.isfinite().all() for part in gradients(crf, crf(emissions * scale, labels, MASK), emissions))


@pytest.mark.parametrize("low", [-1e9, torch.finfo(torch.float32).min])
def test_a_token_whose_scores_are_all_very_low(make, low):
    crf, (emissions, _) = make(BIO, "BIO", torch.float32), batch(dtype=torch.float32)
    lowered, level = (with_value(emissions, (0, 1), value) for value in (low, 0))
    close(crf.marginals(lowered), crf.marginals(level))


@pytest.mark.parametrize(("scale", "is_in_logs"), [(1, False), (10, False), (1000, True)])
def test_long_rows_with_holes_agree_across_backends(monkeypatch, scale, is_in_logs):
    """They cross several rescalings. Only scores that float64 cannot span are worth the time of log space."""
    torch.manual_seed(0)
    mask, logs, used = torch.rand(12, 40) < torch.linspace(0, 1, 12)[:, None], chain_torch.Logs, []
    monkeypatch.setattr(chain_torch, "Logs", lambda lattice: used.append(True) or logs(lattice))
    crf, (emissions, labels) = randomised(ChainCRF(BIO, "BIO")), batch(mask=mask)
    crf.transitions.data *= scale

    def answers(backend):
        crf.backend = backend
        losses = crf(emissions * scale, labels.masked_fill(labels == 2, UNKNOWN), mask, "none")
        slopes = gradients(crf, losses @ torch.arange(12.0).double(), emissions)
        return losses, slopes, crf.log_partition(emissions * scale, mask), crf.decode(emissions, mask)

    close(answers("torch"), answers("auto"))
    assert any(used) == is_in_logs


def test_results_can_be_changed_in_place(make):
    crf, (emissions, labels) = make(), batch()
    for result in (crf.marginals(emissions, MASK), crf(emissions, labels, MASK, "none")):
        [once] = torch.autograd.grad(result.square().sum(), emissions, retain_graph=True)
        close(torch.autograd.grad(result.mul_(2).square().sum(), emissions)[0], 4 * once)


@pytest.mark.parametrize("batch_first", [True, False])
def test_names_of_one_path_or_of_several_for_each_row(batch_first):
    crf, emissions = ChainCRF(np.array(BIO), batch_first=batch_first), torch.randn(2, 3, 3)
    best = crf.decode(emissions)
    assert crf.names(crf.n_best(emissions, 2)[0])[0] == crf.names(best)
    assert crf.names(best[0] if batch_first else best[:, 0]) == crf.names(best)[0]
    assert type(crf.names(best)[0][0]) is str


def test_a_count_may_be_a_tensor_and_two_labels_may_be_booleans():
    emissions, labels = batch(2)
    crf = ChainCRF(labels.max() + 1)
    assert crf.labels == [0, 1] and crf(emissions, labels.bool()) == crf(emissions, labels)


def test_ties_go_to_the_lowest_label(make):
    crf = make()
    crf.reset_parameters()
    assert not crf.decode(torch.zeros(2, 5, 3)).any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_accumulated_in_float32(make, dtype):
    crf, (emissions, labels) = make(dtype=dtype), batch(dtype=dtype, mask=torch.ones(2, 100))
    exact, wide = copy.deepcopy(crf).double(), emissions.detach().double().requires_grad_()
    loss, expected = crf(emissions, labels), exact(wide, labels)
    close(loss, expected.float())
    close(gradients(crf, loss, emissions), [part.to(dtype) for part in gradients(exact, expected, wide)])


def test_under_autocast_and_inference_mode(make):
    crf, (inputs, labels), encoder = make(dtype=torch.float32), batch(dtype=torch.float32), torch.nn.Linear(3, 3)
    with torch.autocast("cpu"):
        emissions = encoder(inputs)
        loss = crf(emissions, labels, MASK)
    assert emissions.dtype is torch.bfloat16
    close(loss, crf(emissions.float(), labels, MASK))
    loss.backward()
    assert encoder.weight.grad.any()
    expected = loss, crf.decode(emissions, MASK), crf.marginals(emissions, MASK), crf.n_best(emissions, 2, MASK)
    with torch.inference_mode():
        emissions, mask = emissions.clone(), MASK.clone()
        found = crf.decode(emissions, mask), crf.marginals(emissions, mask), crf.n_best(emissions, 2, mask)
        close((crf(emissions, labels, mask), *found), expected)


def test_time_may_come_first(make):
    crf, other, (emissions, labels) = make(BIO), make(BIO, batch_first=False), batch()
    other.load_state_dict(crf.state_dict())
    turned = emissions.transpose(0, 1).contiguous()
    close(other(turned, labels.T, MASK.T), crf(emissions, labels, MASK))
    close(other.marginals(turned, MASK.T).transpose(0, 1), crf.marginals(emissions, MASK))
    close(other.n_best(turned, 2, MASK.T)[0].mT, crf.n_best(emissions, 2, MASK)[0])
    assert other.names(other.decode(turned, MASK.T)) == crf.names(crf.decode(emissions, MASK))
    assert other.spans(turned, MASK.T) == crf.spans(emissions, MASK)


@pytest.mark.parametrize("scheme", schemes.SCHEMES)
def test_a_scheme_allows_exactly_the_well_formed_paths(scheme):
    names = ["O", *(f"{letter}-{kind}" for kind in "XY" for letter in sorted(set(schemes.LETTERS[scheme])))]
    every = np.array(list(itertools.product(range(len(names)), repeat=3)))
    reading = schemes.Reading(schemes.Tags(names), every.ravel(), np.arange(0, every.size + 1, 3))
    well_formed = every[~reading.ill_formed(scheme).reshape(-1, 3).any(axis=1)]
    paths, probabilities = ChainCRF(names, scheme).n_best(torch.zeros(1, 3, len(names)), len(every))
    assert sorted(paths[probabilities > 0].tolist()) == well_formed.tolist()


@pytest.mark.parametrize("scheme", ["IOBES", "IOE2"])
def test_labels_that_can_form_no_span_are_refused(scheme):
    labels = ["O", "B-PER", "I-PER"] if scheme == "IOBES" else ["O", "I-PER"]
    with pytest.raises(ValueError, match="can be part of no span"):
        ChainCRF(labels, scheme)


def test_forbidden_pairs_survive_copies(make):
    crf = make(dict(enumerate("abc")), forbid=[("a", "a"), (None, "b"), (None, "c"), ("c", None)])
    for twin in (crf, copy.deepcopy(crf).float(), pickle.loads(pickle.dumps(crf))):
        paths, probabilities = twin.n_best(torch.zeros(1, 2, 3), 9)
        assert twin.names(paths[probabilities > 0]) == [["a", "b"]]


def test_threads_share_out_the_rows(monkeypatch):
    crf, (emissions, labels) = randomised(ChainCRF(3)), batch()

    def answers():
        losses = crf(emissions, labels, MASK, "none")
        return losses, gradients(crf, losses @ torch.arange(6.0).double(), emissions), crf.decode(emissions, MASK)

    expected = answers()
    monkeypatch.setattr(chain_kernels, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    close(answers(), expected)
    emissions.data[4, 1, 2] = torch.nan
    with pytest.raises(DataError, match="row 4, position 1"):
        answers()


def test_tensors_stay_on_their_device():
    """Nothing can be copied from the meta device, so any step through the CPU would fail."""
    crf, (emissions, labels) = ChainCRF(BIO, "BIO").to("meta"), batch(dtype=torch.float32)
    emissions = emissions.to("meta")
    losses = crf(emissions, labels, MASK, "none")
    results = (
        crf.decode(emissions, MASK),
        crf.marginals(emissions),
        crf.sample(emissions),
        crf.entropy(emissions),
        *crf.n_best(emissions, 2),
    )
    assert all(result.is_meta for result in (losses, *results, *gradients(crf, losses.sum(), emissions)))


def test_memory_has_no_table_for_each_token(make):
    crf, (emissions, labels), sizes = make(20), batch(20, mask=torch.ones(4, 30)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: None):
        crf(emissions, labels)
    assert sum(sizes) < 3 * emissions.numel()


def with_value(tensor, place, value):
    changed = tensor.detach().clone()
    changed[place] = value
    return changed


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_score_that_is_no_number_is_placed(make, value):
    crf, (emissions, labels) = make(BIO), batch()
    bad = with_value(emissions, (3, 2, 1), value)
    questions = crf.log_partition, crf.decode, crf.marginals, crf.spans, crf.sample, crf.entropy
    for ask in (*questions, lambda x, mask: crf(x, labels, mask), lambda x, mask: crf.n_best(x, 2, mask)):
        with pytest.raises(DataError, match=f"row 3, position 2: the emission of label 'B-X' is {value}"):
            ask(bad, mask=MASK)
    crf.transitions.data[0, 2] = value
    with pytest.raises(DataError, match=rf"transitions\[0, 2\] is {value}"):
        crf.decode(emissions)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, SKIP, 4, 0], "position 2: label 4 is out of range for 4 labels"),
        ([0, -1, 0, 0], "position 1: label -1 is out of range"),
        ([0, 2**32, 0, 0], "position 1: label 4294967296 is out of range"),
        ([SKIP, 2, 0, 0], "position 1: the gold is forbidden: label 'E-X' cannot start a sequence"),
        ([0, SKIP, 2, 0], "position 2: the gold is forbidden: label 'E-X' cannot follow label 'O'"),
        ([0, 0, 1, SKIP], "position 2: the gold is forbidden: label 'B-X' cannot end a sequence"),
        ([1, UNKNOWN, 2, 0], "position 2: the gold is forbidden: label 'E-X' cannot follow label 'E-X'"),
        ([0, 0, 0, 3], "position 3: the gold is forbidden: the emission of label 'S-X' is -inf"),
    ],
)
def test_bad_gold_is_placed(make, labels, message):
    emissions = with_value(torch.randn(2, 4, 4), (1, 3, 3), -torch.inf)
    with pytest.raises(DataError, match=f"row 1, {message}"):
        make(["O", "B-X", "E-X", "S-X"], "IOBES")(emissions, torch.tensor([[0] * 4, labels]))


def test_a_row_with_no_path_is_placed(make):
    crf, emissions = make(BIO, "BIO"), torch.zeros(2, 3, 3)
    with pytest.raises(DataError, match="row 1, position 2: every emission is -inf"):
        crf.decode(with_value(emissions, (1, 2), -torch.inf))
    with pytest.raises(DataError, match="row 1, position 0: no labelling obeys the constraints: label 'I-X' cannot"):
        crf.marginals(with_value(emissions, (1, 0, slice(2)), -torch.inf))
    with pytest.raises(DataError, match="row 0, position 1: no label is allowed"):
        crf(emissions, with_value(emissions == 0, (0, 1), False))


def test_wrong_arguments():
    crf, (emissions, labels) = ChainCRF(3), batch()
    calls = {
        r"shape \(batch, length, 3\), not \(4, 3\)": lambda: crf.decode(emissions[0]),
        r"shape \(batch, length, 3\), not \(6, 4, 2\)": lambda: crf.decode(emissions[..., :2]),
        r"mask must have the shape \(6, 4\).* not \(4, 6\)": lambda: crf.decode(emissions, MASK.T),
        r"labels must have the shape \(6, 4\).* not \(6, 3\)": lambda: crf(emissions, labels[:, :3]),
        "labels must be a tensor of integers, not torch.float32": lambda: crf(emissions, labels.float()),
        "labels must be a tensor, not list": lambda: crf(emissions, labels.tolist()),
        "emissions must be a floating-point tensor, not ndarray": lambda: crf.decode(array(emissions)),
        r"mask\[1, 3\] is -10000": lambda: crf.decode(emissions, ~MASK * -1e4),
        r"mask\[1, 3\] is -99": lambda: crf.decode(emissions, ~MASK * -99),
        "labels must be a tensor of integers, not torch.bool": lambda: crf(emissions, MASK, labels.clamp(max=1)),
        "must be booleans, not torch.float32": lambda: crf(emissions, torch.eye(3)[labels]),
        "paths must be a tensor of integers": lambda: crf.names(emissions),
        "are on meta, but the layer is on cpu": lambda: crf.decode(emissions.to("meta")),
        "a loss needs labels": lambda: crf(emissions, None),
        "reduction must be one of": lambda: crf(emissions, labels, reduction="average"),
        "n must be an integer": lambda: crf.n_best(emissions, 0),
        "needs the labels' names": lambda: ChainCRF(3, "BIO"),
        "'S-X' does not fit the IOB2 scheme": lambda: ChainCRF(["O", "S-X"], "BIO"),
        "a positive count": lambda: ChainCRF(0),
        "distinct names": lambda: ChainCRF(["O", "O"]),
        "the keys 0 to 1": lambda: ChainCRF({"O": 0, "X": 1}),
        "forbid takes pairs": lambda: ChainCRF(BIO, forbid=[("O", "I-Y")]),
        "backend must be one of": lambda: ChainCRF(3, backend="cuda"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
