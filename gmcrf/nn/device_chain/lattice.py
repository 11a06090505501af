"""A batch of chains as the recursions in torch's own operations read it."""

import torch
from torch import Tensor

from gmcrf.nn import batches
from gmcrf.nn.batches import Chains
from gmcrf.nn.tensors import precision_of

NEVER = -1e30  # stands in for -inf, whose differences and derivatives are NaN


class Lattice:
    """Each row's tokens are moved to its front, so that no step of a recursion needs the mask. What a recursion
    computes past a row's end is finite, and is ignored. With labels, the rows are followed by a copy of each in
    which only the gold is allowed.

    nodes       (steps, rows, classes) scores, with the start's and the end's, less their peaks
    peaks       (steps, rows): each token's largest score
    live, last  (steps, rows): whether the row has a token at this step, and whether that is its last
    is_sound    whether all scores are numbers or -inf, and every token has a possible label
    """

    def __init__(self, chains: Chains) -> None:
        dtype, labels = precision_of(chains[:4]), chains.labels
        emissions, transitions, start, end = (scores.to(dtype) for scores in chains[:4])
        here = batches.kept(emissions, chains.mask, labels)
        self._length = here.shape[1]
        if not self._length:  # one masked position spares every recursion a special case
            emissions, here, labels = _add_position(emissions), _add_position(here), None
        self._rows, steps = (torch.arange(size, device=here.device) for size in here.shape)
        counts = here.cumsum(dim=1)
        lengths = counts[:, -1]
        self._here, self._step_at = here, (counts - 1).where(here, lengths[:, None] + steps - counts)
        tokens = self._rows, self._step_at.argsort(dim=1).T
        self.steps = steps[:, None]
        live, last = self.steps < lengths, self.steps == lengths - 1

        are_numbers = torch.cat([transitions.flatten(), start, end]).max() < torch.inf
        if chains.forbidden is not None:
            transitions, start, end = batches.constrain((transitions, start, end), chains.forbidden)
        nodes = emissions[tokens] + end.where(last[..., None], 0)
        nodes[0] += start
        nodes = nodes.where(live[..., None], 0)
        self.has_gold = labels is not None
        if labels is not None:
            is_open = batches.allowed(labels[tokens], len(start)) | ~live[..., None]
            nodes = torch.cat([nodes, nodes.where(is_open, -torch.inf)], dim=1)
            lengths, live, last = (torch.cat([part, part], dim=-1) for part in (lengths, live, last))
        self.peaks = nodes.detach().amax(dim=2)
        self.nodes, self.transitions = (nodes - self.peaks[..., None]).clamp(min=NEVER), transitions.clamp(min=NEVER)
        self.lengths, self.live, self.last = lengths, live, last
        self.is_sound = are_numbers & self.peaks.isfinite().all()

    def at_end(self, values: Tensor) -> Tensor:
        """(rows, ...) from (steps, rows, ...). An empty row gives its first step's."""
        return values[(self.lengths - 1).clamp(min=0), torch.arange(values.shape[1], device=values.device)]

    def unpack(self, values: Tensor, fill: int) -> Tensor:
        """(rows, length, width) from (steps, rows, width): each token back at its position."""
        step_at, here = self._step_at[:, : self._length], self._here[:, : self._length, None]
        return values[step_at, self._rows[:, None]].where(here, fill)


def are_possible(scores: Tensor) -> Tensor:
    return ((scores > NEVER / 2) & (scores < torch.inf)).all()


def _add_position(values: Tensor) -> Tensor:
    return torch.cat([values, values.new_zeros(len(values), 1, *values.shape[2:])], dim=1)
