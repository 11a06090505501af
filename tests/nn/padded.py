"""Small padded batches, and their twins by enumeration."""

import numpy as np
import torch

from tests.oracle import Enumeration

# Full, right padding, left padding, holes, one token, none.
MASK = torch.tensor([[1, 1, 1, 1], [1, 1, 1, 0], [0, 0, 1, 1], [1, 0, 1, 1], [0, 1, 0, 0], [0, 0, 0, 0]]).bool()


def randomised(layer, dtype=torch.float64):
    for parameter in layer.to(dtype).parameters():
        torch.nn.init.normal_(parameter)
    return layer


def batch(classes=3, dtype=torch.float64, mask=MASK):
    return torch.randn(*mask.shape, classes, dtype=dtype, requires_grad=True), torch.randint(classes, mask.shape)


def array(tensor):
    return tensor.detach().double().numpy()


def chain_factors(layer, length):
    transitions, start, end = map(array, (layer.transitions, layer.start_transitions, layer.end_transitions))
    if layer.forbidden is not None:
        barrier = np.where(layer.forbidden.numpy(), -np.inf, 0)
        transitions, start, end = transitions + barrier[:-1, :-1], start + barrier[-1, :-1], end + barrier[:-1, -1]
    ends = [((0,), start), ((length - 1,), end)] if length else []
    return [*ends, *(((t - 1, t), transitions) for t in range(1, length))]


def enumerated(emissions, factors):
    """Of one row's tokens."""
    nodes = [((t,), scores) for t, scores in enumerate(array(emissions))]
    return Enumeration([emissions.shape[1]] * len(emissions), [*nodes, *factors])


def chain_twins(layer, emissions, mask=MASK):
    return [enumerated(row[here], chain_factors(layer, int(here.sum()))) for row, here in zip(emissions, mask)]


def gradcheck(layer, result, emissions, check=torch.autograd.gradcheck):
    """Finite differences move the parameters in place, so the layer sees them."""
    return check(lambda emissions, *_: result(emissions), (emissions, *layer.parameters()), fast_mode=True)
