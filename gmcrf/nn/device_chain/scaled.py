"""Forward-backward in two of torch's operations a step, which is what counts on an accelerator.

With M = exp(transitions - their peak) and N = exp(nodes), none of which is above 1,

    arriving[t] = leaving[t-1] @ M        leaving[t] = arriving[t] * N[t] + FLOOR

and `leaving` is rescaled every few steps. The backward pass is the same on the mirrored rows with M transposed, so
one batched product serves both. The work is in float64, which neither autocast nor TF32 touches.

FLOOR is more than underflow can take away, so both passes err upwards, by about FLOOR beside each token's
total[t] = sum(arriving[t] * N[t] * the backward pass's arriving[t]). So totals far above it prove the result right.
"""

import torch
from torch import Tensor

from gmcrf.nn.device_chain.lattice import Lattice, are_possible

FLOOR, LEAST_TOTAL = 1e-250, 1e-180
STRIDE = 8  # steps between rescalings; values grow by at most classes ** STRIDE, far less than LEAST_TOTAL / FLOOR
DEVICES = ("cpu", "cuda", "meta")  # others may lack float64


class Scaled:
    """`terms` is (any, rows), and sums to log Z less the lattice's peaks. Results hold only if `is_sure`."""

    def __init__(self, lattice: Lattice) -> None:
        live, steps, lengths = lattice.live, lattice.steps, lattice.lengths
        mirror = (lengths - 1 - steps).where(live, steps)[..., None].expand_as(lattice.nodes)
        nodes, transitions = lattice.nodes.double().exp(), lattice.transitions.double()
        peak = transitions.max()
        self._moves = (transitions - peak).exp()
        both_ways = torch.stack([nodes, nodes.gather(0, mirror)], dim=1), torch.stack([self._moves, self._moves.T])
        arriving, leaving, scales = _passes(*both_ways)
        self._arriving, self._leaving, self._live = arriving[:, 0], leaving[:, 0], live
        self._onward = nodes * arriving[:, 1].gather(0, mirror)
        self._totals = torch.linalg.vecdot(self._arriving, self._onward).where(live, 1)
        # The first token's total lacks only what the backward pass took out on its way there.
        self.terms = torch.cat([self._totals[:1].log(), (scales[:-1, 1].log() + peak).where(live[1:], 0)])
        self.is_sure = lattice.is_sound & (self._totals > LEAST_TOTAL).all() & are_possible(peak)

    def marginals(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Times each row's weight: those of the tokens, and those of the transitions, summed."""
        onward = self._onward * (self._live * weights / self._totals)[..., None]
        return self._arriving * onward, self._moves * (self._leaving[:-1].flatten(0, 1).T @ onward[1:].flatten(0, 1))


def _passes(nodes: Tensor, moves: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`arriving` and `leaving`, in the shape of the (steps, 2, rows, classes) nodes, and what the latter was divided
    by. `leaving` takes the place of the nodes.
    """
    arriving, scales, floor = torch.empty_like(nodes), nodes.new_ones(nodes.shape[:3]), nodes.new_full((), FLOOR)
    arriving[0] = 1
    ins, outs = arriving.unbind(), nodes.unbind()
    for t, (before, after) in enumerate(zip(ins, outs)):
        if t:
            torch.bmm(outs[t - 1], moves, out=before)
        torch.addcmul(floor, before, after, out=after)
        if t % STRIDE == STRIDE - 1:
            after /= torch.sum(after, dim=2, out=scales[t])[..., None]
    return arriving, nodes, scales
