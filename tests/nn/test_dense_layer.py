"""The dense CRF as a torch layer."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from gmcrf import DataError
from gmcrf.nn import DenseCRF
from gmcrf.tasks.images import refine
from tests.structures.dense_twins import blobs, lattice_matrix


def batch(shape, labels, seeds):
    """(scores, images, labels), with the channels first."""
    probabilities, images, truth = (torch.tensor(np.array(a)) for a in zip(*(blobs(shape, labels, s) for s in seeds)))
    return probabilities.log().movedim(-1, 1).float(), images.movedim(-1, 1), truth


@pytest.mark.parametrize("shape", [(40,), (12, 15), (4, 5, 6), (130, 130)])
def test_it_starts_as_refine(shape):
    scores, images, _ = batch(shape, 3, [0, 1])
    refined = DenseCRF(3, iterations=2, n_jobs=4)(scores, images)
    assert torch.equal(refined, DenseCRF(3, iterations=2, n_jobs=1)(scores, images))
    for row in range(2):
        expected = refine(scores[row].exp().movedim(0, -1), images[row].movedim(0, -1), iterations=2)
        assert np.allclose(refined[row].detach().exp().movedim(0, -1), expected, atol=1e-4)


def test_values_and_gradients_equal_those_of_a_twin_with_matrices():
    torch.manual_seed(0)
    scores, colours, positions = (torch.randn(2, size, 50, dtype=torch.float64) for size in (3, 2, 2))
    layer = DenseCRF(3, smooth_width=0.5, bilateral_width=2, colour_width=1, bilateral_weight=2).double()
    layer.compatibility.data += torch.randn(3, 3) / 2
    matrices = [
        torch.tensor(np.array([lattice_matrix(row.T.numpy()) for row in features]))
        for features in (positions.flip(1) / 0.5, torch.cat([positions.flip(1) / 2, colours], 1))
    ]
    expected = scores.requires_grad_()
    for _ in range(5):
        marginals = layer.compatibility @ expected.softmax(1)
        expected = scores + sum(weight * marginals @ matrix.mT for weight, matrix in zip(layer.weights, matrices))
    upstream, inputs = torch.randn_like(scores), [scores, layer.weights, layer.compatibility]

    def derivatives(result):
        first = torch.autograd.grad(result, inputs, upstream, create_graph=True)
        return result, *first, *torch.autograd.grad(first[0].square().sum(), inputs)

    for ours, theirs in zip(derivatives(layer(scores, colours, positions)), derivatives(expected.log_softmax(1))):
        assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()


def test_training_through_it_helps():
    """The network must learn to put its inputs' labels in order, and the kernels start far too weak."""
    torch.manual_seed(0)
    network, layer = torch.nn.Conv2d(3, 3, 1), DenseCRF(3, iterations=3, smooth_weight=0.1, bilateral_weight=0.1)
    optimiser = torch.optim.Adam([*network.parameters(), *layer.parameters()], lr=0.15)
    scores, images, truth = batch((16, 16), 3, range(4))
    for _ in range(30):
        optimiser.zero_grad()
        cross_entropy(layer(network(scores.roll(1, 1)), images), truth).backward()
        optimiser.step()
    scores, images, truth = batch((16, 16), 3, range(4, 8))
    unary = network(scores.roll(1, 1))
    untrained = DenseCRF(3, iterations=3, smooth_weight=0.1, bilateral_weight=0.1)
    before, after = ((crf(unary, images).argmax(1) == truth).float().mean() for crf in (untrained, layer))
    assert before < 0.75 and after > 0.9


def test_forbidden_labels_half_precision_and_empty_batches():
    scores, images, _ = batch((6, 7), 3, [0])
    scores[:, 2] = -torch.inf
    scores = scores.bfloat16().requires_grad_()
    layer = DenseCRF(3)
    refined = layer(scores, images.bfloat16())
    cross_entropy(refined, torch.zeros(1, 6, 7, dtype=torch.long)).backward()
    assert refined.dtype == torch.float32 and refined[:, 2].isneginf().all()
    assert all(tensor.grad.isfinite().all() for tensor in (scores, *layer.parameters()))
    with torch.autocast("cpu"):
        assert torch.equal(layer(scores, images), refined)
    assert layer(scores[:0], images[:0]).shape == (0, 3, 6, 7)


def test_likely_mistakes_are_named():
    scores, images, _ = batch((6, 7), 4, [0, 1])
    layer = DenseCRF(4)
    with pytest.raises(DataError, match=r"scores must have the shape \(batch, 4,"):
        layer(scores.movedim(1, -1), images)
    with pytest.raises(DataError, match=r"images must have the shape \(2, channels, 6, 7\)"):
        layer(scores, images[:1])
    with pytest.raises(DataError, match="colour_width"):
        layer(scores, images / 255)
    with pytest.raises(NotImplementedError, match="detach"):
        layer(scores, images.float().requires_grad_())


def test_one_dark_image_does_not_stop_a_batch():
    image = 255 * torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    layer, scores = DenseCRF(2), torch.zeros(2, 2, 8, 8)
    assert layer(scores, torch.cat([image, 0.04 * image])).isfinite().all()
    with pytest.raises(DataError, match="rescale"):
        layer(scores, torch.cat([image, image]) / 255)
